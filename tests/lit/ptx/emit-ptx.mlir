// RUN: irgrad-opt %s -p 'compile{target=cuda}' | filecheck %s
// RUN: irgrad-translate %s --func wide_accesses --to ptx --target cuda-sm75 | filecheck %s --check-prefix OLD

// CHECK-LABEL: func.func @wide_accesses
// CHECK:       define i64 @step(ptr %runtime, ptr %buffers)
// CHECK:       .entry wave
// CHECK:       .entry wave
// CHECK:       griddepcontrol.wait
// CHECK:       ld.global.v4.b32
// CHECK-NOT:   ex2.approx
// CHECK:       fma.rn.f32
// CHECK:       st.global.v4.b32
// OLD:         // wave 1
// OLD:         .target sm_75
// OLD-NOT:     griddepcontrol
func.func @wide_accesses(%x: tensor<1048576xf32>) -> tensor<1048576xf32> {
  %y = core.exp %x : tensor<1048576xf32>
  func.return %y : tensor<1048576xf32>
}

// CHECK-LABEL: func.func @a_row_is_folded_by_shuffles
// CHECK-NOT:   atom.
// CHECK-COUNT-5: shfl.sync.bfly.b32
// CHECK-NOT:   atom.
func.func @a_row_is_folded_by_shuffles(%x: tensor<8192x512xf32>) -> tensor<8192xf32> {
  %y = core.reduce_sum %x {axes = [1]} : tensor<8192xf32>
  func.return %y : tensor<8192xf32>
}

// CHECK-LABEL: func.func @a_product_goes_through_shared_memory
// CHECK:       st.shared.v4.b32
// CHECK:       bar.sync 0
// CHECK:       ld.shared.v4.b32
// CHECK:       fma.rn.f32
// CHECK-NOT:   mma
func.func @a_product_goes_through_shared_memory(%a: tensor<512x512xf32>) -> tensor<512x512xf32> {
  %y = core.matmul %a, %a : tensor<512x512xf32>
  func.return %y : tensor<512x512xf32>
}

// CHECK-LABEL: func.func @the_first_bad_index_is_recorded
// CHECK:       atom.{{.*}}cas.b64
func.func @the_first_bad_index_is_recorded(%table: tensor<8xf32>, %rows: tensor<5xi64>) -> tensor<5xf32> {
  %y = core.gather %table, %rows : tensor<5xf32>
  func.return %y : tensor<5xf32>
}
