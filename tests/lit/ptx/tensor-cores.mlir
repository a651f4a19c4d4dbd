// RUN: irgrad-opt %s -p 'decompose,specialize,layout,narrow-factors' | filecheck %s --check-prefix=NARROW
// RUN: irgrad-opt %s -p 'compile{target=cuda}' | filecheck %s --check-prefixes=CHECK,EXACT
// RUN: irgrad-opt %s -p 'compile{target=cuda-tf32}' | filecheck %s --check-prefixes=CHECK,TF32

// The product reads both factors where they are, and so is the only kernel.
// NARROW-LABEL: func.func @half_precision
// NARROW:       %[[VIEW:.+]] = kernel.view %b {{.*}} : tensor<64x64xbf16>
// NARROW-NEXT:  kernel.contract %a, %[[VIEW]] {{.*}} : tensor<64x64xf32>
// CHECK-LABEL:  func.func @half_precision
// CHECK-NEXT:   kernel.launch %a, %b {{.*}} cores = "bf16"
// CHECK-NOT:    kernel.launch
// CHECK:        ldmatrix.sync.aligned.m8n8.x4.shared.b16
// CHECK:        mma.sync.aligned.m16n8k16.row.col.f32.bf16.bf16.f32
func.func @half_precision(%a: tensor<64x64xbf16>, %b: tensor<64x64xbf16>) -> tensor<64x64xbf16> {
  %t = core.transpose %b {perm = [1, 0]} : tensor<64x64xbf16>
  %y = core.matmul %a, %t : tensor<64x64xbf16>
  func.return %y : tensor<64x64xbf16>
}

// One factor is float32, so the product stays one of float32, and is rounded only on request.
// NARROW-LABEL: func.func @single_precision
// NARROW:       %[[WIDE:.+]] = core.cast %b
// NARROW:       kernel.contract %a, %[[WIDE]]
// CHECK-LABEL:  func.func @single_precision
// EXACT-NOT:    mma.sync
// TF32:         cvt.rna.tf32.f32
// TF32:         mma.sync.aligned.m16n8k8.row.col.f32.tf32.tf32.f32
func.func @single_precision(%a: tensor<64x64xf32>, %b: tensor<64x64xf16>) -> tensor<64x64xf32> {
  %wide = core.cast %b : tensor<64x64xf32>
  %y = core.matmul %a, %wide : tensor<64x64xf32>
  func.return %y : tensor<64x64xf32>
}
