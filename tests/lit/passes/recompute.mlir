// RUN: irgrad-opt %s -p 'recompute{checkpoints=kept},simplify' | filecheck %s

// The copy outlasts `simplify`. It waits for the gradient, but reads its parameter directly.
// CHECK-LABEL: func.func @an_inner_value_is_computed_again
// CHECK:         %g = core.multiply %seed, %kept
// CHECK-NEXT:    %[[SUM:.+]] = core.reduce_sum %g
// CHECK-NEXT:    %[[SIGNAL:.+]] = core.broadcast %[[SUM]]
// CHECK-NEXT:    %[[X:.+]] = core.after %x, %[[SIGNAL]]
// CHECK-NEXT:    %[[INNER:.+]] = core.multiply %[[X]], %w {role = "backward"}
// CHECK-NEXT:    %dx = core.divide %g, %[[INNER]]
func.func @an_inner_value_is_computed_again(%x: tensor<4xf32>, %seed: tensor<4xf32>) -> tensor<4xf32> {
  %w = builtin.parameter {parameter_name = "w"} : tensor<4xf32>
  %inner = core.multiply %x, %w : tensor<4xf32>
  %kept = core.log %inner : tensor<4xf32>
  %y = core.exp %kept : tensor<4xf32>
  %g = core.multiply %seed, %kept {role = "backward"} : tensor<4xf32>
  %dx = core.divide %g, %inner {role = "backward"} : tensor<4xf32>
  func.return %dx : tensor<4xf32>
}

// CHECK-LABEL: func.func @a_draw_is_repeated_from_its_state
// CHECK:         core.random_bits %state {draw = 3}
// CHECK:         %[[STATE:.+]] = core.after %state
// CHECK-NEXT:    core.random_bits %[[STATE]] {draw = 3,
func.func @a_draw_is_repeated_from_its_state(%state: tensor<2xi64>, %seed: tensor<4xf32>) -> (tensor<4xf32>, tensor<4xf32>) {
  %bits = core.random_bits %state {draw = 3} : tensor<4xi64>
  %noise = core.cast %bits : tensor<4xf32>
  %kept = core.sin %noise : tensor<4xf32>
  %dx = core.multiply %seed, %noise {role = "backward"} : tensor<4xf32>
  func.return %kept, %dx : tensor<4xf32>, tensor<4xf32>
}

// CHECK-LABEL: func.func @what_is_used_or_made_later_is_kept
// CHECK-NOT:     core.after
// CHECK:         %g = core.multiply %seed, %later
// CHECK-NEXT:    %dx = core.multiply %g, %skip
func.func @what_is_used_or_made_later_is_kept(%x: tensor<4xf32>, %seed: tensor<4xf32>) -> tensor<4xf32> {
  %skip = core.exp %x : tensor<4xf32>
  %kept = core.sin %skip : tensor<4xf32>
  %later = core.add %kept, %skip : tensor<4xf32>
  %g = core.multiply %seed, %later {role = "backward"} : tensor<4xf32>
  %dx = core.multiply %g, %skip {role = "backward"} : tensor<4xf32>
  func.return %dx : tensor<4xf32>
}
