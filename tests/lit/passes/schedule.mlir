// RUN: irgrad-opt %s -p 'decompose,specialize,layout,fuse,schedule{target=avx512}' | filecheck %s --check-prefixes=CHECK,AVX512
// RUN: irgrad-opt %s -p 'decompose,specialize,layout,fuse,schedule{target=avx2}' | filecheck %s --check-prefixes=CHECK,AVX2
// RUN: irgrad-opt %s -p 'decompose,specialize,layout,fuse,schedule{target=neon}' | filecheck %s --check-prefixes=CHECK,NEON

// The tile fills the target's registers. A wide matrix is packed, and a long sum cut into blocks.
// CHECK-LABEL: func.func @matmul
// AVX512-NEXT: vector = ["i1"], lanes = 16, tile = [5, 80], depth = 750, pack = true}
// AVX2-NEXT:   vector = ["i1"], lanes = 8, tile = [4, 24], depth = 1000, pack = true}
// NEON-NEXT:   vector = ["i1"], lanes = 4, tile = [5, 20], depth = 1000, pack = true}
func.func @matmul(%a: tensor<600x3000xf32>, %b: tensor<3000x768xf32>) -> tensor<600x768xf32> {
  %y = core.matmul %a, %b : tensor<600x768xf32>
  func.return %y : tensor<600x768xf32>
}

// CHECK-LABEL: func.func @small_kernel_is_one_task
// AVX512-NEXT: {space = [64], block = [64], vector = ["i0"], lanes = 8}
// AVX2-NEXT:   {space = [64], block = [64], vector = ["i0"], lanes = 4}
// NEON-NEXT:   {space = [64], block = [64], vector = ["i0"], lanes = 2}
func.func @small_kernel_is_one_task(%x: tensor<64xf64>) -> tensor<64xf64> {
  %y = core.exp %x : tensor<64xf64>
  func.return %y : tensor<64xf64>
}

// CHECK-LABEL: func.func @rows_run_along_their_loops
// CHECK-NEXT:  vector = ["k0", "k1", "k2"]
func.func @rows_run_along_their_loops(%x: tensor<?x1000xf32>) -> tensor<?x1000xf32> {
  %y = nn.softmax %x {axis = 1} : tensor<?x1000xf32>
  func.return %y : tensor<?x1000xf32>
}

// CHECK-LABEL: func.func @columns_run_side_by_side
// CHECK-NEXT:  vector = ["i0"]
func.func @columns_run_side_by_side(%x: tensor<100x250xf32>) -> tensor<250xf32> {
  %y = core.reduce_sum %x {axes = [0]} : tensor<250xf32>
  func.return %y : tensor<250xf32>
}

// CHECK-LABEL: func.func @transpose
// AVX512-NEXT: vector = ["i1"], lanes = 16, tile = [16, 16]}
func.func @transpose(%x: tensor<300x200xf32>) -> tensor<200x300xf32> {
  %y = core.transpose %x {perm = [1, 0]} : tensor<200x300xf32>
  func.return %y : tensor<200x300xf32>
}

// A tile reads short runs of the transposed factor, the old weights and the new ones.
// CHECK-LABEL: func.func @weight_update_is_prefetched
// AVX512-NEXT: prefetch = [0, 2, 3]}
func.func @weight_update_is_prefetched(%x: tensor<200x600xf32>, %g: tensor<200x512xf32>, %w: tensor<600x512xf32>) -> tensor<600x512xf32> {
  %t = core.transpose %x {perm = [1, 0]} : tensor<600x200xf32>
  %d = core.matmul %t, %g : tensor<600x512xf32>
  %y = core.subtract %w, %d : tensor<600x512xf32>
  func.return %y : tensor<600x512xf32>
}

// CHECK-LABEL: func.func @a_wide_scalar_costs_no_lanes
// AVX512-NEXT: lanes = 16}
func.func @a_wide_scalar_costs_no_lanes(%x: tensor<64xf32>, %rate: tensor<f64>) -> tensor<64xf32> {
  %narrow = core.cast %rate : tensor<f32>
  %rates = core.broadcast %narrow : tensor<64xf32>
  %y = core.multiply %x, %rates : tensor<64xf32>
  func.return %y : tensor<64xf32>
}

// CHECK-LABEL: func.func @the_next_row_is_prefetched
// CHECK-NEXT:  prefetch = [0, 1]}
func.func @the_next_row_is_prefetched(%x: tensor<900x1000xf32>) -> tensor<900x1000xf32> {
  %y = nn.softmax %x {axis = 1} : tensor<900x1000xf32>
  func.return %y : tensor<900x1000xf32>
}

// CHECK-LABEL: func.func @a_long_sum_has_several_totals
// AVX512-NEXT: vector = ["k0"], lanes = 64}
func.func @a_long_sum_has_several_totals(%x: tensor<9x1000xf32>) -> tensor<9xf32> {
  %y = core.reduce_sum %x {axes = [1]} : tensor<9xf32>
  func.return %y : tensor<9xf32>
}

// Alone, the thin product would be one task.
// CHECK-LABEL: func.func @a_small_kernel_follows_its_neighbours
// AVX512-NEXT: {space = [1024, 16], block = [512, 16]
func.func @a_small_kernel_follows_its_neighbours(%x: tensor<1024x2xf32>, %v: tensor<2x16xf32>, %w: tensor<16x512xf32>) -> tensor<1024x512xf32> {
  %h = core.matmul %x, %v : tensor<1024x16xf32>
  %y = core.matmul %h, %w : tensor<1024x512xf32>
  func.return %y : tensor<1024x512xf32>
}

// Alone, each of these would be two tasks.
// CHECK-LABEL: func.func @small_kernels_stay_on_one_thread
// AVX512-COUNT-4: {space = [240, 64], block = [240, 64]
func.func @small_kernels_stay_on_one_thread(%x: tensor<240x64xf32>, %w: tensor<64x64xf32>) -> tensor<240x64xf32> {
  %a = core.matmul %x, %w : tensor<240x64xf32>
  %b = core.matmul %a, %w : tensor<240x64xf32>
  %c = core.matmul %b, %w : tensor<240x64xf32>
  %d = core.matmul %c, %w : tensor<240x64xf32>
  func.return %d : tensor<240x64xf32>
}

// Many columns take four vectors at once, though that does not divide them.
// CHECK-LABEL: func.func @sum_of_many_columns
// AVX512-NEXT: vector = ["i0"], lanes = 64}
// AVX2-NEXT:   vector = ["i0"], lanes = 32}
// NEON-NEXT:   vector = ["i0"], lanes = 16}
func.func @sum_of_many_columns(%x: tensor<50x1111xf32>) -> tensor<1111xf32> {
  %y = core.reduce_sum %x {axes = [0]} : tensor<1111xf32>
  func.return %y : tensor<1111xf32>
}
