// RUN: irgrad-translate %s --to llvm --func f --target avx2 | filecheck %s --check-prefix=LLVM
// LLVM: target triple = "x86_64
// LLVM: fmul <8 x float>

// RUN: irgrad-translate %s --to asm --func f --target avx512 --sizes 64 \
// RUN:   | filecheck %s --check-prefix=AVX512
// AVX512: vmulps {{.*}}zmm

// RUN: irgrad-translate %s --to asm --target neon -p 'autodiff{func=f}' --func f_grad -o %t
// RUN: filecheck %s --input-file %t --check-prefix=NEON
// NEON: fmul v{{[0-9]+}}.4s

// RUN: not irgrad-translate %s --to llvm --func f --sizes 2,3 2>&1 | filecheck %s --check-prefix=SIZES
// SIZES: irgrad-translate: error: @f has 1 open sizes
// RUN: not irgrad-translate %s --to llvm --func f --target z80 2>&1 | filecheck %s --check-prefix=TARGET
// TARGET: irgrad-translate: error: there is no target 'z80'

func.func @square(%x: tensor<?xf32>) -> tensor<?xf32> {
  %y = core.multiply %x, %x : tensor<?xf32>
  func.return %y : tensor<?xf32>
}

func.func @f(%x: tensor<?xf32>) -> tensor<?xf32> {
  %y = func.call @square(%x) : (tensor<?xf32>) -> tensor<?xf32>
  func.return %y : tensor<?xf32>
}
