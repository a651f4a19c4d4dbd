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

// The first state is updated in place. The second reads all of its old value, so it takes turns.
// CHECK-LABEL: func.func @loop_state
// CHECK:       core.scan
// CHECK:       places = ["state0"]
// CHECK:       places = ["result"]
func.func @loop_state(%sum: tensor<8xf32>, %h: tensor<4xf32>, %rows: tensor<9x8xf32>) -> (tensor<8xf32>, tensor<4xf32>) {
  %total, %last = core.scan %sum, %h, %rows {carried = 2, sliced = 1} : tensor<8xf32>, tensor<4xf32> {
  ^bb0(%partial: tensor<8xf32>, %state: tensor<4xf32>, %row: tensor<8xf32>):
    %more = core.add %partial, %row : tensor<8xf32>
    %next = core.flip %state {axes = [0]} : tensor<4xf32>
    core.yield %more, %next
  }
  func.return %total, %last : tensor<8xf32>, tensor<4xf32>
}

// CHECK-LABEL: func.func @size_from_data
// CHECK:       places = ["slot0"]
func.func @size_from_data(%x: tensor<9x4xf32>, %n: tensor<i64>, %w: tensor<4x4xf32>) -> tensor<?x4xf32> {
  %head = core.slice %x, %n {start = [0, 0]} : tensor<?x4xf32>
  %a = core.matmul %head, %w : tensor<?x4xf32>
  %b = core.matmul %a, %w : tensor<?x4xf32>
  func.return %b : tensor<?x4xf32>
}

// Each loop of the softmax keeps to its own row, so the weights take the place of the scores.
// CHECK-LABEL: func.func @rows_in_place
// CHECK:       places = [0]
// CHECK:       places = [0]
// CHECK:       places = ["result"]
func.func @rows_in_place(%x: tensor<9x48xf32>, %w: tensor<48x48xf32>) -> tensor<9x48xf32> {
  %scores = core.matmul %x, %w : tensor<9x48xf32>
  %top = core.reduce_max %scores {axes = [1]} : tensor<9xf32>
  %column = core.reshape %top : tensor<9x1xf32>
  %spread = core.broadcast %column : tensor<9x48xf32>
  %weights = core.subtract %scores, %spread : tensor<9x48xf32>
  %y = core.matmul %weights, %w : tensor<9x48xf32>
  func.return %y : tensor<9x48xf32>
}
