// RUN: irgrad-opt %s -p 'lower{target=cuda}' | filecheck %s

// Neither product may use the arena where the other does.
// CHECK-LABEL: func.func @independent_kernels_share_a_wave
// CHECK:       kernel.launch %x, %v {{.*}} wave = 1, places = [0]}
// CHECK:       kernel.launch %x, %w {{.*}} wave = 1, places = [1024]}
// CHECK:       kernel.launch {{.*}} wave = 2, places = ["result"]}
func.func @independent_kernels_share_a_wave(%x: tensor<16x16xf32>, %v: tensor<16x16xf32>, %w: tensor<16x16xf32>) -> tensor<16x16xf32> {
  %a = core.matmul %x, %v : tensor<16x16xf32>
  %b = core.matmul %x, %w : tensor<16x16xf32>
  %y = core.matmul %a, %b : tensor<16x16xf32>
  func.return %y : tensor<16x16xf32>
}

// CHECK-LABEL: func.func @work_on_parameters_overlaps_the_copying_of_inputs
// CHECK:       kernel.launch %w {{.*}} wave = 0,
// CHECK:       kernel.launch %x, {{.*}} wave = 1,
func.func @work_on_parameters_overlaps_the_copying_of_inputs(%x: tensor<16x16xf32>) -> tensor<16x16xf32> {
  %w = builtin.parameter {parameter_name = "w"} : tensor<16x16xf32>
  %e = core.exp %w : tensor<16x16xf32>
  %y = core.matmul %x, %e : tensor<16x16xf32>
  func.return %y : tensor<16x16xf32>
}

// CHECK-LABEL: func.func @a_write_follows_the_check_and_the_reader
// CHECK:       kernel.launch %rows {{.*}} wave = 1,
// CHECK:       %picked = kernel.launch {{.*}} wave = 2,
// CHECK:       %new = kernel.launch {{.*}} wave = 3, places = ["parameter"]}
func.func @a_write_follows_the_check_and_the_reader(%rows: tensor<5xi64>) -> tensor<5x64xf32> {
  %w = builtin.parameter {parameter_name = "w"} : tensor<8x64xf32>
  %picked = core.gather %w, %rows : tensor<5x64xf32>
  %new = core.add %w, %w : tensor<8x64xf32>
  builtin.set_parameter %new {parameter_name = "w"}
  func.return %picked : tensor<5x64xf32>
}

// Waves form within a region, and no kernel moves past control flow.
// CHECK-LABEL: func.func @a_branch_ends_a_run_of_kernels
// CHECK:       core.if
// CHECK:       kernel.launch {{.*}} wave = 1,
// CHECK:       kernel.launch {{.*}} wave = 1,
// CHECK:       core.yield
// CHECK:       kernel.launch {{.*}} wave = 2,
// CHECK:       core.yield
// CHECK:       kernel.launch {{.*}} wave = 3,
func.func @a_branch_ends_a_run_of_kernels(%flag: tensor<i1>, %x: tensor<2xf32>, %z: tensor<3xf32>) -> tensor<2xf32> {
  %y, %w = core.if %flag, %x, %z : tensor<2xf32>, tensor<3xf32> {
  ^bb0(%a: tensor<2xf32>, %b: tensor<3xf32>):
    %e = core.exp %a : tensor<2xf32>
    %s = core.sin %b : tensor<3xf32>
    core.yield %e, %s
  } {
  ^bb0(%c: tensor<2xf32>, %d: tensor<3xf32>):
    core.yield %c, %d
  }
  %head = core.slice %w {start = [0]} : tensor<2xf32>
  %sum = core.add %y, %head : tensor<2xf32>
  func.return %sum : tensor<2xf32>
}
