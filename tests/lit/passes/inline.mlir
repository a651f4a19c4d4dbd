// RUN: irgrad-opt %s --split-input-file --verify-diagnostics -p 'inline{func=main}' | filecheck %s

// CHECK:       builtin.module
// CHECK-NEXT:  func.func @main(%x: tensor<f32>)
// CHECK-NEXT:    %[[A:.+]] = core.exp %x
// CHECK-NEXT:    %y = core.exp %[[A]]
// CHECK-NEXT:    func.return %y, %x
// CHECK-NEXT:  }
// CHECK-NEXT:  }
func.func @inner(%x: tensor<f32>) -> tensor<f32> {
  %0 = core.exp %x : tensor<f32>
  func.return %0 : tensor<f32>
}
func.func @main(%x: tensor<f32>) -> (tensor<f32>, tensor<f32>) {
  %y, %same = func.call @outer(%x) : (tensor<f32>) -> (tensor<f32>, tensor<f32>)
  func.return %y, %same : tensor<f32>, tensor<f32>
}
func.func @outer(%x: tensor<f32>) -> (tensor<f32>, tensor<f32>) {
  %0 = func.call @inner(%x) : (tensor<f32>) -> tensor<f32>
  %1 = func.call @inner(%0) : (tensor<f32>) -> tensor<f32>
  func.return %1, %x : tensor<f32>, tensor<f32>
}

// -----

// A read after a write is the value written, and only the last write stays.
// CHECK:      func.func @main()
// CHECK-NEXT:   %[[OLD:.+]] = builtin.parameter
// CHECK-NEXT:   %[[ONCE:.+]] = core.add %[[OLD]], %[[OLD]]
// CHECK-NEXT:   %[[TWICE:.+]] = core.add %[[ONCE]], %[[ONCE]]
// CHECK-NEXT:   builtin.set_parameter %[[TWICE]]
// CHECK-NEXT:   func.return
func.func @double() {
  %w = builtin.parameter {parameter_name = "w"} : tensor<f32>
  %0 = core.add %w, %w : tensor<f32>
  builtin.set_parameter %0 {parameter_name = "w"}
  func.return
}
func.func @main() {
  func.call @double() : () -> ()
  func.call @double() : () -> ()
  func.return
}

// -----

func.func @main() {
  func.call @again() : () -> ()
  func.return
}
func.func @again() {
  // expected-error @+1 {{the call of @main is recursive}}
  func.call @main() : () -> ()
  func.return
}

// -----

func.func @main() {
  func.call @fed() : () -> ()
  func.return
}
func.func @fed() {
  // expected-error @+1 {{a function that is called must take its inputs as arguments}}
  %x = core.data {name = "x"} : tensor<f32>
  func.return
}

// -----

func.func @main() {
  %w = builtin.parameter {parameter_name = "w"} : tensor<2xf32>
  func.call @other_shape() : () -> ()
  func.return
}
func.func @other_shape() {
  // expected-error @+1 {{parameter 'w' is float32[3] here, but float32[2] elsewhere}}
  %w = builtin.parameter {parameter_name = "w"} : tensor<3xf32>
  func.return
}
