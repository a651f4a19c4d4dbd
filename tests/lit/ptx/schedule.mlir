// RUN: irgrad-opt %s -p 'lower{target=cuda}' | filecheck %s

// CHECK-LABEL: func.func @a_thread_takes_a_run_of_a_large_tensor
// CHECK:       kernel.launch %x {space = [1048576], lanes = 4, team = 1, along = ["i0"]
func.func @a_thread_takes_a_run_of_a_large_tensor(%x: tensor<1024x1024xf32>) -> tensor<1024x1024xf32> {
  %y = core.exp %x : tensor<1024x1024xf32>
  func.return %y : tensor<1024x1024xf32>
}

// CHECK-LABEL: func.func @a_warp_takes_a_row
// CHECK:       kernel.launch %x {space = [8192], team = 32, along = ["k0", "k1", "k2"]
// CHECK-NOT:   kernel.launch
func.func @a_warp_takes_a_row(%x: tensor<8192x512xf32>) -> tensor<8192x512xf32> {
  %y = nn.softmax %x {axis = 1} : tensor<8192x512xf32>
  func.return %y : tensor<8192x512xf32>
}

// CHECK-LABEL: func.func @neighbouring_threads_take_neighbouring_columns
// CHECK:       kernel.launch %x {space = [512], team = 32, along = ["i0"]
func.func @neighbouring_threads_take_neighbouring_columns(%x: tensor<128x512xf32>) -> tensor<512xf32> {
  %y = core.reduce_sum %x {axes = [0]} : tensor<512xf32>
  func.return %y : tensor<512xf32>
}

// CHECK-LABEL: func.func @a_long_sum_with_few_results_is_split
// CHECK:       %[[PARTS:.+]] = kernel.launch %a, %b {space = [{{[0-9]+}}, 32, 32], {{.*}}panel =
// CHECK:       kernel.launch %[[PARTS]] {space = [1024], team =
func.func @a_long_sum_with_few_results_is_split(%a: tensor<32x16384xf32>, %b: tensor<16384x32xf32>) -> tensor<32x32xf32> {
  %y = core.matmul %a, %b : tensor<32x32xf32>
  func.return %y : tensor<32x32xf32>
}

// CHECK-LABEL: func.func @a_transposed_factor_is_read_in_place
// CHECK-NEXT:  kernel.launch %a, %b {space = [256, 128], {{.*}}panel = {{.*}}along = ["k0", "k0"]
// CHECK-NOT:   kernel.launch
func.func @a_transposed_factor_is_read_in_place(%a: tensor<256x64xf32>, %b: tensor<128x64xf32>) -> tensor<256x128xf32> {
  %t = core.transpose %b {perm = [1, 0]} : tensor<64x128xf32>
  %y = core.matmul %a, %t : tensor<256x128xf32>
  func.return %y : tensor<256x128xf32>
}

// CHECK-LABEL: func.func @padding_is_read_in_place
// CHECK:       kernel.launch %x, {{.*}}panel =
func.func @padding_is_read_in_place(%x: tensor<8x1x100xf32>, %w: tensor<16x1x5xf32>) -> tensor<8x16x100xf32> {
  %y = core.conv %x, %w {stride = [1], low = [2], high = [2], dilation = [1]} : tensor<8x16x100xf32>
  func.return %y : tensor<8x16x100xf32>
}

// CHECK-LABEL: func.func @the_members_of_a_scatter_own_rows
// CHECK:       kernel.launch {{.*}} {space = [16], team = 512,
func.func @the_members_of_a_scatter_own_rows(%rows: tensor<40x16xf32>, %picks: tensor<40xi64>) -> tensor<1000x16xf32> {
  %y = core.scatter_add %rows, %picks : tensor<1000x16xf32>
  func.return %y : tensor<1000x16xf32>
}
