// The pass applies to its own output, in any mix of modes, also by way of text.

// RUN: irgrad-opt %s -p 'autodiff,prune{func=f_grad keep=1}' -o %t
// RUN: irgrad-opt %t -p 'autodiff{func=f_grad wrt=0},prune{func=f_grad_grad keep=1},simplify' \
// RUN:   | filecheck %s
// RUN: irgrad-run %t --interpret -p 'autodiff{func=f_grad wrt=0 mode=forward}' \
// RUN:   --func f_grad_tangent -i 0.5 -i 1 -i 1 | filecheck %s --check-prefix=VALUES

// CHECK-LABEL: func.func @f_grad_grad(%x: tensor<f32>, %seed: tensor<f32>, %seed_1: tensor<f32>)
// CHECK-NEXT:    %[[SEEDS:.+]] = core.multiply %seed_1, %seed
// CHECK-NEXT:    %[[SINE:.+]] = core.sin %x
// CHECK-NEXT:    %[[SECOND:.+]] = core.negate %[[SINE]]
// CHECK-NEXT:    %[[SCALED:.+]] = core.multiply %[[SEEDS]], %[[SECOND]]
// CHECK-NEXT:    func.return %[[SCALED]]

// VALUES:      result 0: float32[] = 0.87758
// VALUES-NEXT: result 1: float32[] = -0.47943
func.func @f(%x: tensor<f32>) -> tensor<f32> {
  %y = core.sin %x : tensor<f32>
  func.return %y : tensor<f32>
}
