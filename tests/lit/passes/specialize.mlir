// RUN: irgrad-opt %s --split-input-file --verify-diagnostics -p specialize | filecheck %s

// Sizes that must agree become one symbol, and data ops become arguments.
// CHECK-LABEL: func.func @unified
// CHECK-SAME:    (%x: tensor<?xf32, [#core.extent<n0>]>, %y: tensor<?xf32, [#core.extent<n0>]>)
// CHECK-NOT:     guards
// CHECK-NEXT:    %z = core.add %x, %y
func.func @unified(%x: tensor<?xf32>) -> tensor<?xf32> {
  %y = core.data {name = "y"} : tensor<?xf32>
  %z = core.add %x, %y : tensor<?xf32>
  func.return %z : tensor<?xf32>
}

// -----

// Size operands go, and their arithmetic moves into the types.
// CHECK-LABEL: func.func @derived
// CHECK-NEXT:    %y = core.reshape %x : tensor<?xf32, [#core.extent<n0*3>]>
// CHECK-NEXT:    func.return %y
func.func @derived(%x: tensor<?x3xf32>) -> tensor<?xf32> {
  %rows = core.dim %x {axis = 0} : tensor<i64>
  %three = core.full {value = 3} : tensor<i64>
  %count = core.multiply %rows, %three : tensor<i64>
  %y = core.reshape %x, %count : tensor<?xf32>
  func.return %y : tensor<?xf32>
}

// -----

// CHECK-LABEL: func.func @guarded
// CHECK-SAME:    attributes {guards = [#core.extent<n0 - 5>]}
func.func @guarded(%x: tensor<?xf32>) -> tensor<2xf32> {
  %y = core.slice %x {start = [3]} : tensor<2xf32>
  func.return %y : tensor<2xf32>
}

// -----

// CHECK-LABEL: func.func @forced(%x: tensor<2x7xf32>, %w: tensor<7x3xf32>)
func.func @forced(%x: tensor<2x?xf32>, %w: tensor<7x3xf32>) -> tensor<2x3xf32> {
  %y = core.matmul %x, %w : tensor<2x3xf32>
  func.return %y : tensor<2x3xf32>
}

// -----

// CHECK-LABEL: func.func @size_from_data
// CHECK-NEXT:  kernel.size %n {symbol = d0}
// CHECK-NEXT:  core.broadcast %x : tensor<?xf32, [#core.extent<d0>]>
func.func @size_from_data(%x: tensor<f32>, %n: tensor<i64>) -> tensor<?xf32> {
  %y = core.broadcast %x, %n : tensor<?xf32>
  func.return %y : tensor<?xf32>
}

// -----

func.func @callee() { func.return }
func.func @caller() {
  // expected-error @+1 {{specialize cannot follow calls: run inline first}}
  func.call @callee() : () -> ()
  func.return
}
