// RUN: irgrad-opt %s -p layout | filecheck %s

// A transposed first operand is read in place.
// CHECK-LABEL: func.func @transposed_lhs
// CHECK-NEXT:  kernel.contract %x, %g {over = [8], lhs = [k0, i0], rhs = [k0, i1]}
// CHECK-NEXT:  func.return
func.func @transposed_lhs(%x: tensor<8x3xf32>, %g: tensor<8x5xf32>) -> tensor<3x5xf32> {
  %t = core.transpose %x {perm = [1, 0]} : tensor<3x8xf32>
  %y = core.matmul %t, %g : tensor<3x5xf32>
  func.return %y : tensor<3x5xf32>
}

// The second operand must be contiguous along the columns, so it is copied.
// CHECK-LABEL: func.func @transposed_rhs
// CHECK-NEXT:  %[[T:.+]] = kernel.view %w {index = [i1, i0]} : tensor<5x3xf32>
// CHECK-NEXT:  kernel.contract %g, %[[T]] {over = [5], lhs = [i0, k0], rhs = [k0, i1]}
func.func @transposed_rhs(%g: tensor<8x5xf32>, %w: tensor<3x5xf32>) -> tensor<8x3xf32> {
  %t = core.transpose %w {perm = [1, 0]} : tensor<5x3xf32>
  %y = core.matmul %g, %t : tensor<8x3xf32>
  func.return %y : tensor<8x3xf32>
}

// CHECK-LABEL: func.func @outer_product_is_pointwise
// CHECK-NOT:   kernel.contract
// CHECK:       core.multiply
func.func @outer_product_is_pointwise(%a: tensor<8x1xf32>, %b: tensor<1x5xf32>) -> tensor<8x5xf32> {
  %y = core.matmul %a, %b : tensor<8x5xf32>
  func.return %y : tensor<8x5xf32>
}

// The image is padded and turned once. The activation and the sum then stay channels-last.
// CHECK-LABEL: func.func @channels_last
// CHECK-NEXT:  %[[X:.+]] = kernel.view %x {index = [i0, i3, i1 - 1, i2 - 1], within = {{.*}} : tensor<2x8x8x5xf32>
// CHECK-NEXT:  %[[W:.+]] = kernel.view %w {{.*}} : tensor<3x3x5x1x4xf32>
// CHECK-NEXT:  kernel.contract %[[X]], %[[W]] {over = [3, 3, 5], lhs = [i0, i1 + k0, i2 + k1, k2]
// CHECK:       %[[A:.+]] = core.tanh {{.*}} : tensor<2x6x6x4xf32>
// CHECK-NEXT:  %[[S:.+]] = kernel.reduce %[[A]] {combine = "sum", over = [6, 6], index = [i0, k0, k1, i1]}
// CHECK-NEXT:  func.return %[[S]]
func.func @channels_last(%x: tensor<2x5x6x6xf32>, %w: tensor<4x5x3x3xf32>) -> tensor<2x4xf32> {
  %c = core.conv %x, %w {stride = [1, 1], low = [1, 1], high = [1, 1], dilation = [1, 1]} : tensor<2x4x6x6xf32>
  %a = core.tanh %c : tensor<2x4x6x6xf32>
  %s = core.reduce_sum %a {axes = [2, 3]} : tensor<2x4xf32>
  func.return %s : tensor<2x4xf32>
}

// With stride 2, each phase of the input meets only half of the taps.
// CHECK-LABEL: func.func @strided_input_gradient
// CHECK:       kernel.contract {{.*}} {over = [2, 5], {{.*}} : tensor<1x4x2x1x3xf32>
func.func @strided_input_gradient(%g: tensor<1x5x4xf32>, %w: tensor<5x3x4xf32>) -> tensor<1x3x8xf32> {
  %x = core.conv_input_grad %g, %w {stride = [2], low = [1], high = [1], dilation = [1]} : tensor<1x3x8xf32>
  func.return %x : tensor<1x3x8xf32>
}

// CHECK-LABEL: func.func @views_compose
// CHECK-NEXT:  kernel.view %x {index = [-i1*2 + 5, i0]} : tensor<4x3xf32>
// CHECK-NEXT:  func.return
func.func @views_compose(%x: tensor<6x4xf32>) -> tensor<4x3xf32> {
  %f = core.flip %x {axes = [0]} : tensor<6x4xf32>
  %s = core.slice %f {start = [0, 0], step = [2, 1]} : tensor<3x4xf32>
  %t = core.transpose %s {perm = [1, 0]} : tensor<4x3xf32>
  func.return %t : tensor<4x3xf32>
}

// CHECK-LABEL: func.func @indices_are_checked
// CHECK:       %[[ROWS:.+]] = core.check_index %rows
// CHECK-NEXT:  core.gather %table, %[[ROWS]]
func.func @indices_are_checked(%table: tensor<9x4xf32>, %rows: tensor<5xi64>) -> tensor<5x4xf32> {
  %y = core.gather %table, %rows : tensor<5x4xf32>
  func.return %y : tensor<5x4xf32>
}

// CHECK-LABEL: func.func @unchanged
// CHECK-NEXT:  %y = core.exp %x : tensor<6x4xf32>
// CHECK-NEXT:  func.return %y
func.func @unchanged(%x: tensor<6x4xf32>) -> tensor<6x4xf32> {
  %y = core.exp %x : tensor<6x4xf32>
  func.return %y : tensor<6x4xf32>
}

// With few rows, the small factor and the result are transposed in the place of the large factor.
// CHECK-LABEL: func.func @few_rows_by_a_transpose
// CHECK-NEXT:  %[[TURNED:.+]] = kernel.view %x {index = [i1, i0]}
// CHECK-NEXT:  kernel.contract %w, %[[TURNED]] {{.*}} : tensor<300x8xf32>
func.func @few_rows_by_a_transpose(%x: tensor<8x200xf32>, %w: tensor<300x200xf32>) -> tensor<8x300xf32> {
  %t = core.transpose %w {perm = [1, 0]} : tensor<200x300xf32>
  %y = core.matmul %x, %t : tensor<8x300xf32>
  func.return %y : tensor<8x300xf32>
}
