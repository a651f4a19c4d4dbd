// RUN: irgrad-opt %s --split-input-file -p autodiff | filecheck %s

// The original stays, and the derivative of tanh reuses the forward result.
// CHECK-LABEL: func.func @tanh(%x: tensor<4xf32>) -> tensor<4xf32>
// CHECK-LABEL: func.func @tanh_grad(%x: tensor<4xf32>, %seed: tensor<4xf32>)
// CHECK-SAME:    -> (tensor<4xf32>, tensor<4xf32>)
// CHECK-NEXT:    %y = core.tanh %x
// CHECK-NEXT:    %[[SQUARE:.+]] = core.multiply %y, %y {role = "backward"}
// CHECK-NEXT:    %[[ONE:.+]] = core.full {value = 1.0, role = "backward"}
// CHECK-NEXT:    %[[SLOPE:.+]] = core.subtract %[[ONE]], %[[SQUARE]]
// CHECK-NEXT:    %[[DX:.+]] = core.multiply %seed, %[[SLOPE]]
// CHECK-NEXT:    func.return %y, %[[DX]]
func.func @tanh(%x: tensor<4xf32>) -> tensor<4xf32> {
  %y = core.tanh %x : tensor<4xf32>
  func.return %y : tensor<4xf32>
}

// -----

// Integers get no seed and no gradient. An input that the result ignores gets zeros.
// CHECK-LABEL: func.func @mixed_grad(%x: tensor<2xf32>, %n: tensor<i32>, %unused: tensor<3xf64>, %seed: tensor<2xf32>)
// CHECK-NEXT:    %[[ZERO:.+]] = core.full {value = 0.0} : tensor<3xf64>
// CHECK-NEXT:    func.return %n, %x, %seed, %[[ZERO]]
func.func @mixed(%x: tensor<2xf32>, %n: tensor<i32>, %unused: tensor<3xf64>)
    -> (tensor<i32>, tensor<2xf32>) {
  func.return %n, %x : tensor<i32>, tensor<2xf32>
}

// -----

// Parameters come after the inputs, even one that the result ignores. Writes stay.
// CHECK-LABEL: func.func @state_grad(%seed: tensor<2xf32>)
// CHECK:         builtin.set_parameter %y {parameter_name = "last"}
// CHECK-NEXT:    %[[DX:.+]] = core.multiply %seed, %w
// CHECK-NEXT:    %[[DW:.+]] = core.multiply %seed, %x
// CHECK-NEXT:    %[[ZERO:.+]] = core.full {value = 0.0} : tensor<5xf32>
// CHECK-NEXT:    func.return %y, %[[DX]], %[[DW]], %[[ZERO]]
func.func @state() -> tensor<2xf32> {
  %w = builtin.parameter {parameter_name = "w"} : tensor<2xf32>
  %unused = builtin.parameter {parameter_name = "unused"} : tensor<5xf32>
  %x = core.data {name = "x"} : tensor<2xf32>
  %y = core.multiply %x, %w : tensor<2xf32>
  builtin.set_parameter %y {parameter_name = "last"}
  func.return %y : tensor<2xf32>
}

// -----

// With no function named, it takes main. The uses of a value add up, through calls too.
// CHECK-NOT:   @negate_grad
// CHECK-LABEL: func.func @main_grad
// CHECK-NOT:     func.call
// CHECK:         %[[BACK:.+]] = core.negate %seed {role = "backward"}
// CHECK-NEXT:    %[[DX:.+]] = core.add %seed, %[[BACK]]
// CHECK-NEXT:    func.return %z, %[[DX]]
func.func @negate(%x: tensor<f32>) -> tensor<f32> {
  %y = core.negate %x : tensor<f32>
  func.return %y : tensor<f32>
}
func.func @main(%x: tensor<f32>) -> tensor<f32> {
  %y = func.call @negate(%x) : (tensor<f32>) -> tensor<f32>
  %z = core.add %x, %y : tensor<f32>
  func.return %z : tensor<f32>
}

// -----

// The gradient sums to the operand's size at run time, which may be 1.
// CHECK-LABEL: func.func @open_broadcast_grad
// CHECK:         %[[SIZE:.+]] = core.dim %x {axis = 0, role = "backward"}
// CHECK-NEXT:    core.sum_to %seed, %[[SIZE]]
func.func @open_broadcast(%x: tensor<?xf32>, %n: tensor<i64>) -> tensor<?xf32> {
  %y = core.broadcast %x, %n : tensor<?xf32>
  func.return %y : tensor<?xf32>
}

// -----

// CHECK-LABEL: func.func @stopped_grad
// CHECK-NEXT:    %held = core.stop_gradient %x
// CHECK-NEXT:    %y = core.exp %held
// CHECK-NEXT:    %[[ZERO:.+]] = core.full {value = 0.0}
// CHECK-NEXT:    func.return %y, %[[ZERO]]
func.func @stopped(%x: tensor<f32>) -> tensor<f32> {
  %held = core.stop_gradient %x : tensor<f32>
  %y = core.exp %held : tensor<f32>
  func.return %y : tensor<f32>
}
