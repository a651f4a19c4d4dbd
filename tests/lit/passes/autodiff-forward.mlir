// RUN: irgrad-opt %s --split-input-file -p 'autodiff{mode=forward}' | filecheck %s

// CHECK-LABEL: func.func @product_tangent(%a: tensor<2x3xf32>, %b: tensor<3x4xf32>, %seed: tensor<2x3xf32>, %seed_1: tensor<3x4xf32>)
// CHECK-NEXT:    %c = core.matmul %a, %b
// CHECK-NEXT:    %[[LEFT:.+]] = core.matmul %seed, %b
// CHECK-NEXT:    %[[RIGHT:.+]] = core.matmul %a, %seed_1
// CHECK-NEXT:    %[[SUM:.+]] = core.add %[[LEFT]], %[[RIGHT]]
// CHECK-NEXT:    func.return %c, %[[SUM]]
func.func @product(%a: tensor<2x3xf32>, %b: tensor<3x4xf32>) -> tensor<2x4xf32> {
  %c = core.matmul %a, %b : tensor<2x4xf32>
  func.return %c : tensor<2x4xf32>
}

// -----

// The fill is a constant, so the tangent is padded with zeros.
// CHECK-LABEL: func.func @padded_tangent
// CHECK:         core.pad %seed {start = [1]} : tensor<4xf32>
func.func @padded(%x: tensor<2xf32>) -> tensor<4xf32> {
  %y = core.pad %x {start = [1], fill = 7.0} : tensor<4xf32>
  func.return %y : tensor<4xf32>
}

// -----

// A zero tangent stays symbolic: nothing is computed from it.
// CHECK-LABEL: func.func @stepped_tangent
// CHECK-NEXT:    %whole = core.floor %x
// CHECK-NEXT:    %y = core.sin %whole
// CHECK-NEXT:    %[[ZERO:.+]] = core.full {value = 0.0}
// CHECK-NEXT:    func.return %y, %[[ZERO]]
func.func @stepped(%x: tensor<f32>) -> tensor<f32> {
  %whole = core.floor %x : tensor<f32>
  %y = core.sin %whole : tensor<f32>
  func.return %y : tensor<f32>
}
