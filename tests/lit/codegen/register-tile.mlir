// RUN: irgrad-translate %s --to asm --target avx512 | filecheck %s
// RUN: irgrad-translate %s --to asm --target avx2 | filecheck %s

// The sums of a tile stay in registers, however many constants its epilogue has.

func.func @dense(%x: tensor<?x256xf32>, %w: tensor<256x192xf32>) -> tensor<?x192xf32> {
  %0 = core.matmul %x, %w : tensor<?x192xf32>
  %1 = core.tanh %0 : tensor<?x192xf32>
  func.return %1 : tensor<?x192xf32>
}

// CHECK:     vfmadd231ps
// CHECK-NOT: vmovaps
// CHECK:     jl
