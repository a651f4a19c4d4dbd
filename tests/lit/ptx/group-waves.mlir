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
