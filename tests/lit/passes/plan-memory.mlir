// RUN: irgrad-opt %s -p specialize,layout,fuse,plan-memory | filecheck %s

// Each product needs its operand whole, so two slots take turns.
// CHECK-LABEL: func.func @slots_are_reused
// CHECK-SAME:  attributes {arena = 512 : i64}
// CHECK:       kernel.launch {{.*}} places = [0]}
// CHECK:       kernel.launch {{.*}} places = [256]}
// CHECK:       kernel.launch {{.*}} places = [0]}
// CHECK:       kernel.launch {{.*}} places = ["result"]}
func.func @slots_are_reused(%x: tensor<8x8xf32>) -> tensor<8x8xf32> {
  %a = core.matmul %x, %x : tensor<8x8xf32>
  %b = core.matmul %a, %x : tensor<8x8xf32>
  %c = core.matmul %b, %x : tensor<8x8xf32>
  %d = core.matmul %c, %x : tensor<8x8xf32>
  func.return %d : tensor<8x8xf32>
}

// CHECK-LABEL: func.func @run_time_size
// CHECK-SAME:  attributes {arena = #core.extent<n0*64>}
func.func @run_time_size(%x: tensor<?x16xf32>, %w: tensor<16x16xf32>) -> tensor<?x16xf32> {
  %a = core.matmul %x, %w : tensor<?x16xf32>
  %b = core.matmul %a, %w : tensor<?x16xf32>
  func.return %b : tensor<?x16xf32>
}

// CHECK-LABEL: func.func @update_in_place
// CHECK-SAME:  attributes {arena = 0 : i64}
// CHECK:       places = ["parameter"]
func.func @update_in_place(%g: tensor<8xf32>) {
  %w = builtin.parameter {parameter_name = "w"} : tensor<8xf32>
  %new = core.subtract %w, %g : tensor<8xf32>
  builtin.set_parameter %new {parameter_name = "w"}
  func.return
}

// In place, the second half would read what the first half has written.
// CHECK-LABEL: func.func @update_that_moves_elements
// CHECK:       places = [0]
func.func @update_that_moves_elements() {
  %w = builtin.parameter {parameter_name = "w"} : tensor<8xf32>
  %new = core.flip %w {axes = [0]} : tensor<8xf32>
  builtin.set_parameter %new {parameter_name = "w"}
  func.return
}

// The kernel that checks the indices may fail halfway, so its result waits in the arena.
// CHECK-LABEL: func.func @update_that_can_fail
// CHECK:       places = [0]
func.func @update_that_can_fail(%table: tensor<9xf32>, %rows: tensor<8xi64>) {
  %new = core.gather %table, %rows : tensor<8xf32>
  builtin.set_parameter %new {parameter_name = "w"}
  func.return
}
