// RUN: irgrad-opt %s --split-input-file --verify-diagnostics -p 'specialize,layout,pack-weights{target=avx512}' | filecheck %s

// A wide matrix is cut into panels of 64 columns, and the product's columns with it.
// CHECK-LABEL: func.func @dense(
// CHECK-SAME:  %[[W:[^:]+]]: tensor<4x128x64xf32>)
// CHECK-NOT:   builtin.parameter
// CHECK:       kernel.contract %x, %[[W]] {over = [128], lhs = [i0, k0], rhs = [i1, k0, i2]} : tensor<8x4x64xf32>
// CHECK-LABEL: func.func @dense_pack() -> tensor<4x128x64xf32>
// CHECK:       kernel.view %{{.+}} {index = [i1, i0*64 + i2]}
func.func @dense(%x: tensor<8x128xf32>) -> tensor<8x256xf32> {
  %w = builtin.parameter {parameter_name = "w"} : tensor<128x256xf32>
  %y = core.matmul %x, %w : tensor<8x256xf32>
  func.return %y : tensor<8x256xf32>
}

// -----

// What is computed from the weights alone goes with them.
// CHECK-LABEL: func.func @scaled(
// CHECK-NOT:   core.abs
// CHECK-LABEL: func.func @scaled_pack() -> tensor<128x200xf32>
// CHECK:       core.abs
func.func @scaled(%x: tensor<?x128xf32>) -> tensor<?x200xf32> {
  %w = builtin.parameter {parameter_name = "w"} : tensor<128x200xf32>
  %a = core.abs %w : tensor<128x200xf32>
  %y = core.matmul %x, %a : tensor<?x200xf32>
  func.return %y : tensor<?x200xf32>
}

// -----

// A weight that is being trained would be packed for nothing.
// CHECK-LABEL: func.func @trained(%x: tensor<128x128xf32>) {
// CHECK-NOT:   _pack
func.func @trained(%x: tensor<128x128xf32>) {
  %w = builtin.parameter {parameter_name = "w"} : tensor<128x256xf32>
  %y = core.matmul %x, %w : tensor<128x256xf32>
  builtin.set_parameter %y {parameter_name = "w"}
  func.return
}

// -----

// A factor that an input affects is no weight.
// CHECK-LABEL: func.func @mixed(
// CHECK-NOT:   _pack
func.func @mixed(%x: tensor<8x128xf32>, %shift: tensor<128x256xf32>) -> tensor<8x256xf32> {
  %w = builtin.parameter {parameter_name = "w"} : tensor<128x256xf32>
  %s = core.add %w, %shift : tensor<128x256xf32>
  %y = core.matmul %x, %s : tensor<8x256xf32>
  func.return %y : tensor<8x256xf32>
}

// -----

// expected-error @below {{already has a @f_pack}}
func.func @f(%x: tensor<8x128xf32>) -> tensor<8x256xf32> {
  %w = builtin.parameter {parameter_name = "w"} : tensor<128x256xf32>
  %y = core.matmul %x, %w : tensor<8x256xf32>
  func.return %y : tensor<8x256xf32>
}
func.func @f_pack() {
  func.return
}
