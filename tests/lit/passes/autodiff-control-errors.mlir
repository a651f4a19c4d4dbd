// RUN: irgrad-opt %s --split-input-file --verify-diagnostics -p autodiff
// RUN: irgrad-opt %s --split-input-file --verify-diagnostics -p 'autodiff{mode=forward}'

func.func @opaque(%x: tensor<f32>) -> tensor<f32> {
  // expected-error @+1 {{has no derivative: 'f' runs in Python}}
  %y = core.call_host %x {callee = "f"} : tensor<f32>
  func.return %y : tensor<f32>
}

// -----

func.func @captured(%x: tensor<f32>) -> tensor<f32> {
  // expected-error @+1 {{a value that the forward function uses but does not take as an input}}
  %y = core.custom_gradient %x, %x {inputs = 1} : tensor<f32> {
  ^bb0(%input: tensor<f32>, %capture: tensor<f32>):
    core.yield %capture
  } {
  ^bb0(%a: tensor<f32>, %result: tensor<f32>, %cotangent: tensor<f32>, %b: tensor<f32>):
    core.yield %cotangent
  }
  func.return %y : tensor<f32>
}
