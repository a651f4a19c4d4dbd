// RUN: irgrad-opt %s -o %t
// RUN: filecheck %s --input-file %t
// RUN: irgrad-opt %t --mlir-print-op-generic | irgrad-opt | diff - %t

// CHECK-LABEL: func.func @attributes(%x: tensor<2x3xf32>) -> tensor<3xf32> {
// CHECK-NEXT:    %t = core.transpose %x {perm = [1, 0]} : tensor<3x2xf32>
// CHECK-NEXT:    %s = core.reduce_sum %t {axes = [1], role = "backward"} : tensor<3xf32>
// CHECK-NEXT:    func.return %s : tensor<3xf32>
func.func @attributes(%x: tensor<2x3xf32>) -> tensor<3xf32> {
  %t = core.transpose %x {perm = [1, 0]} : tensor<3x2xf32>
  %s = core.reduce_sum %t {role = "backward", axes = [1]} : tensor<3xf32>
  return %s : tensor<3xf32>
}

// An attribute that has its default value is left out, but -0.0 is not 0.
// CHECK-LABEL: func.func @defaults
// CHECK-NEXT:    core.pad %x {start = [1]} : tensor<4xf32>
// CHECK-NEXT:    core.pad %x {start = [1], fill = -0.0} : tensor<4xf32>
func.func @defaults(%x: tensor<2xf32>) {
  %a = core.pad %x {start = [1], step = [], fill = 0} : tensor<4xf32>
  %b = core.pad %x {start = [1], fill = -0.0} : tensor<4xf32>
  func.return
}

// CHECK-LABEL: func.func @open_sizes
// CHECK-NEXT:    %n = core.dim %x {axis = 0} : tensor<i64>
// CHECK-NEXT:    %wide = core.broadcast %row, %n : tensor<?x3xf32>
// CHECK-NEXT:    %cut = core.slice %x, %n, %n {start = [?, 0]} : tensor<?x3xf32>
func.func @open_sizes(%x: tensor<?x3xf32>, %row: tensor<3xf32>) {
  %n = core.dim %x {axis = 0} : tensor<i64>
  %wide = core.broadcast %row, %n : tensor<?x3xf32>
  %cut = core.slice %x, %n, %n {start = [?, 0]} : tensor<?x3xf32>
  func.return
}

// CHECK-LABEL: func.func @symbolic_sizes
// CHECK-SAME:    attributes {guards = [#core.extent<n - 2>]}
// CHECK-NEXT:    core.full {value = floordiv(n, 2) + n*2 - 1} : tensor<i64>
// CHECK-NEXT:    core.reshape %x : tensor<?xf32, [#core.extent<n*3>]>
func.func @symbolic_sizes(%x: tensor<?x3xf32, [#core.extent<n>]>)
    attributes {guards = [#core.extent<n - 2>]} {
  %size = core.full {value = n + n - 1 + floordiv(n, 2)} : tensor<i64>
  %flat = core.reshape %x : tensor<?xf32, [#core.extent<3*n>]>
  func.return
}

// CHECK-LABEL: func.func @state
// CHECK-NEXT:    %x = core.data {name = "x"} : tensor<2xf32>
// CHECK-NEXT:    %w = builtin.parameter {parameter_name = "w"} : tensor<2xf32>
// CHECK-NEXT:    builtin.set_parameter %x {parameter_name = "w", role = "update"}
func.func @state() {
  %x = core.data {name = "x"} : tensor<2xf32>
  %w = builtin.parameter {parameter_name = "w"} : tensor<2xf32>
  builtin.set_parameter %x {parameter_name = "w", role = "update"}
  func.return
}

// CHECK-LABEL: func.func @special_numbers
// CHECK-NEXT:    {value = -inf}
// CHECK-NEXT:    {value = nan}
// CHECK-NEXT:    {value = -nan}
// CHECK-NEXT:    {value = -0.0}
// CHECK-NEXT:    {value = 1.0e-07}
// CHECK-NEXT:    {value = -9223372036854775808}
// CHECK-NEXT:    {value = true}
func.func @special_numbers() {
  %0 = core.full {value = -inf} : tensor<f32>
  %1 = core.full {value = nan} : tensor<f32>
  %2 = core.full {value = -nan} : tensor<f64>
  %3 = core.full {value = -0.0} : tensor<f32>
  %4 = core.full {value = 1.0e-7} : tensor<f32>
  %5 = core.full {value = -9223372036854775808} : tensor<i64>
  %6 = core.full {value = true} : tensor<i1>
  func.return
}

// CHECK-LABEL: func.func @dense_arrays
// CHECK-NEXT:    dense<[0xFF800000, 0x7FC00000, 1.0, 0.1, 1.0e+20]> : tensor<5xf32>
// CHECK-NEXT:    dense<[0.0, -0.0]> : tensor<2xf64>
// CHECK-NEXT:    dense<7> : tensor<2x2xi16>
// CHECK-NEXT:    dense<[1, 255]> : tensor<2xui8>
// CHECK-NEXT:    dense<[true, false]> : tensor<2xi1>
// CHECK-NEXT:    dense<> : tensor<0x3xf32>
func.func @dense_arrays() {
  %0 = core.constant {value = dense<[0xFF800000, 0x7FC00000, 0x3F800000, 0.1, 1.0e20]> : tensor<5xf32>} : tensor<5xf32>
  %1 = core.constant {value = dense<[0.0, -0.0]> : tensor<2xf64>} : tensor<2xf64>
  %2 = core.constant {value = dense<[[7, 7], [7, 7]]> : tensor<2x2xi16>} : tensor<2x2xi16>
  %3 = core.constant {value = dense<"0x01FF"> : tensor<2xui8>} : tensor<2xui8>
  %4 = core.constant {value = dense<[true, false]> : tensor<2xi1>} : tensor<2xi1>
  %5 = core.constant {value = dense<> : tensor<0x3xf32>} : tensor<0x3xf32>
  func.return
}

// CHECK-LABEL: func.func @"odd names"
// CHECK-NEXT:    %h_2 = core.data {name = "a \22b\22\0A\\ \C3\A9"}
// CHECK-NEXT:    %h_1 = core.negate %h_2
// CHECK-NEXT:    %h_1_2 = core.negate %h_1
// CHECK-NEXT:    %h = core.negate %h_1_2
func.func @"odd names"() {
  %h_2 = core.data {name = "a \"b\"\n\\ é"} : tensor<f32>
  %h_1 = core.negate %h_2 : tensor<f32>
  %h_1_2 = core.negate %h_1 : tensor<f32>
  %h = core.negate %h_1_2 : tensor<f32>
  func.return
}

// CHECK-LABEL: func.func @calls(%x: tensor<2x3xf32>)
// CHECK-NEXT:    %y = func.call @attributes(%x) : (tensor<2x3xf32>) -> tensor<3xf32>
!matrix = tensor<2x3xf32>
func.func @calls(%x: !matrix) {
  %y = call @attributes(%x) : (!matrix) -> tensor<3xf32>
  func.return
}
