// RUN: irgrad-opt %s -p 'decompose,specialize,layout,pair-factors{target=avx512-bf16}' | filecheck %s
// RUN: irgrad-opt %s -p 'compile{target=avx512-bf16}' | filecheck %s --check-prefix=CODE
// RUN: irgrad-opt %s -p 'compile{target=avx512}' | filecheck %s --check-prefix=PLAIN
// RUN: not irgrad-opt %s -p 'lower{target=avx512-bf16},emit-llvm{target=avx2}' 2>&1 | filecheck %s --check-prefix=LACKING

// PLAIN-NOT: dpbf16ps
// LACKING:   multiplies pairs, which this target cannot do

// The rows of %a are read as they lie. Two rows of %b are joined.
// CHECK-LABEL: func.func @terms_in_pairs
// CHECK:       kernel.pairs {{.*}} : tensor<128xi32>
// CHECK:       core.or {{.*}} : tensor<16x64xi32>
// CHECK:       kernel.contract {{.*}} {over = [16], {{.*}} pairs = true} : tensor<8x64xf32>
// CODE-LABEL:  func.func @terms_in_pairs
// CODE:        kernel.launch %a, %{{.+}} {space = [8, 64]
// CODE-NEXT:   ^bb{{.+}}: tensor<128xi32>, %{{.+}}: tensor<16x64xi32>, %{{.+}}: tensor<8x64xbf16>):
// CODE:        @llvm.x86.avx512bf16.dpbf16ps.512
func.func @terms_in_pairs(%a: tensor<8x32xbf16>, %b: tensor<32x64xbf16>) -> tensor<8x64xbf16> {
  %y = core.matmul %a, %b : tensor<8x64xbf16>
  func.return %y : tensor<8x64xbf16>
}

// CHECK-LABEL: func.func @an_odd_axis_gets_a_zero
// CHECK:       kernel.view %a {{.*}}within =
// CHECK:       kernel.contract {{.*}} {over = [3], {{.*}} pairs = true}
func.func @an_odd_axis_gets_a_zero(%a: tensor<8x5xbf16>, %b: tensor<5x64xbf16>) -> tensor<8x64xbf16> {
  %y = core.matmul %a, %b : tensor<8x64xbf16>
  func.return %y : tensor<8x64xbf16>
}

// CHECK-LABEL: func.func @float16_stays
// CHECK-NOT:   pairs
func.func @float16_stays(%a: tensor<8x32xf16>, %b: tensor<32x64xf16>) -> tensor<8x64xf16> {
  %y = core.matmul %a, %b : tensor<8x64xf16>
  func.return %y : tensor<8x64xf16>
}
