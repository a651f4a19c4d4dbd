// RUN: irgrad-run %s -p autodiff --func f_grad -i '[0, 1000]' -i '[1, 1]' | filecheck %s
// RUN: irgrad-run %s --interpret -p autodiff --func f_grad -i '[0, 1000]' -i '[1, 1]' | filecheck %s
// RUN: irgrad-opt %s -p 'vectorize{size=3}' | filecheck %s --check-prefix=BATCH
// RUN: irgrad-translate %s --to llvm | filecheck %s --check-prefix=LLVM

// CHECK:      result 0: float32[2] = [0.693{{[0-9]*}}, 1000]
// CHECK-NEXT: result 1: float32[2] = [0.5, 1]
// BATCH:      example.softplus %x : tensor<3x2xf32>
// LLVM:       define
func.func @f(%x: tensor<2xf32>) -> tensor<2xf32> {
  %y = example.softplus %x : tensor<2xf32>
  func.return %y : tensor<2xf32>
}
