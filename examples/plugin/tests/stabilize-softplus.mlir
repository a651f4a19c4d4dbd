// RUN: irgrad-opt %s -p stabilize-softplus | filecheck %s
// RUN: irgrad-run %s --func naive -i 1000 | filecheck %s --check-prefix=COMPILED
// RUN: irgrad-run %s --func naive -i 1000 --interpret | filecheck %s --check-prefix=AS-WRITTEN

// The pass is part of every compilation.
// COMPILED:   = 1000
// AS-WRITTEN: = inf

// CHECK-LABEL: func.func @naive
// CHECK-NEXT:    %y = example.softplus %x
// CHECK-NEXT:    func.return %y
func.func @naive(%x: tensor<f32>) -> tensor<f32> {
  %e = core.exp %x : tensor<f32>
  %y = core.log1p %e : tensor<f32>
  func.return %y : tensor<f32>
}

// CHECK-LABEL: func.func @unrelated
// CHECK-NEXT:    %y = core.log1p %x
func.func @unrelated(%x: tensor<f32>) -> tensor<f32> {
  %y = core.log1p %x : tensor<f32>
  func.return %y : tensor<f32>
}
