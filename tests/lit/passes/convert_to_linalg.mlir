// RUN: irgrad-opt %s -p lift-parameters,convert-to-linalg | filecheck %s
// RUN: irgrad-opt %s -p lift-parameters,convert-to-linalg | not grep -E '(core|nn|kernel)\.[a-z_]+ '
// RUN: not irgrad-opt %s -p convert-to-linalg 2>&1 | filecheck %s --check-prefix=STATE
// RUN: not irgrad-opt %s -p lift-parameters,convert-to-linalg,simplify 2>&1 | filecheck %s --check-prefix=LAST
// RUN: not irgrad-opt %S/Inputs/host_calls.mlir -p convert-to-linalg 2>&1 | filecheck %s --check-prefix=FAULTS
// LAST:        error: simplify cannot follow convert-to-linalg
// FAULTS:      error: cannot convert to linalg, because of these ops:
// FAULTS-NEXT:   host_calls.mlir:2:3: core.call_host runs 'pick' in Python
// FAULTS-NEXT:   host_calls.mlir:4:3: dist.all_reduce has no counterpart

// CHECK-LABEL: func.func @layer(%x: tensor<?x3xf32>, %w: tensor<3x2xf32> {irgrad.parameter = "w"}) -> tensor<?x2xf32>
// CHECK:         %[[ROWS:.+]] = tensor.dim %x
// CHECK:         tensor.empty(%[[ROWS]]) : tensor<?x2xf32>
// CHECK:         linalg.matmul ins(%x, %w
// CHECK:         math.tanh
func.func @layer(%x: tensor<?x3xf32>) -> tensor<?x2xf32> {
  // STATE: convert_to_linalg.mlir:18:3: builtin.parameter needs lift-parameters to run first
  %w = builtin.parameter {parameter_name = "w"} : tensor<3x2xf32>
  %h = core.matmul %x, %w : tensor<?x2xf32>
  %y = core.tanh %h : tensor<?x2xf32>
  func.return %y : tensor<?x2xf32>
}

// CHECK-LABEL: func.func @unsigned(%x: tensor<4xi8>, %y: tensor<4xi8>)
// CHECK:         arith.cmpi ult
func.func @unsigned(%x: tensor<4xui8>, %y: tensor<4xui8>) -> tensor<4xi1> {
  %z = core.less %x, %y : tensor<4xi1>
  func.return %z : tensor<4xi1>
}

// CHECK-LABEL: func.func @view
// CHECK-NEXT:    tensor.empty
// CHECK-NEXT:    linalg.generic {indexing_maps = [affine_map<(d0, d1) -> (d1, d0)>
func.func @view(%x: tensor<2x3xf32>) -> tensor<3x2xf32> {
  %y = core.transpose %x {perm = [1, 0]} : tensor<3x2xf32>
  func.return %y : tensor<3x2xf32>
}

// CHECK-LABEL: func.func @rows
// CHECK:         cf.assert {{.*}}convert_to_linalg.mlir:43:3: an index is out of range
// CHECK:         tensor.extract %table
func.func @rows(%table: tensor<5x2xf32>, %picks: tensor<3xi64>) -> tensor<3x2xf32> {
  %y = core.gather %table, %picks : tensor<3x2xf32>
  func.return %y : tensor<3x2xf32>
}

// The first loop counts the trips, and the second fills the stack.
// CHECK-LABEL: func.func @stacks
// CHECK:         scf.while
// CHECK:         scf.for
// CHECK:           tensor.insert_slice
func.func @stacks(%go: tensor<i1>, %x: tensor<f32>) -> tensor<?xf32> {
  %done, %last, %all = core.while %go, %x {carried = 2} : tensor<i1>, tensor<f32>, tensor<?xf32> {
  ^bb0(%flag: tensor<i1>, %y: tensor<f32>):
    %next = core.multiply %y, %y : tensor<f32>
    %falls = core.less %next, %y : tensor<i1>
    core.yield %falls, %next, %y
  }
  func.return %all : tensor<?xf32>
}
