// RUN: irgrad-opt %s -p 'layout{target=avx512}' | filecheck %s

// Four places of four channels fill a vector. Their window is three taps wider.
// CHECK-LABEL: func.func @places
// CHECK:       kernel.contract {{.*}} {over = [5, 8, 8], {{.*}} : tensor<16x28x7x1x16xf32>
func.func @places(%x: tensor<16x8x32x32xf32>, %w: tensor<4x8x5x5xf32>) -> tensor<16x4x28x28xf32> {
  %y = core.conv %x, %w {stride = [1, 1], low = [0, 0], high = [0, 0], dilation = [1, 1]} : tensor<16x4x28x28xf32>
  func.return %y : tensor<16x4x28x28xf32>
}

// Five taps of three channels are the columns, and a sum moves each tap to its place.
// CHECK-LABEL: func.func @input_gradient
// CHECK:       kernel.contract {{.*}} {over = [5, 1, 16], {{.*}} : tensor<16x32x1x28x1x1x15xf32>
// CHECK:       kernel.reduce {{.*}} over = [5]
func.func @input_gradient(%y: tensor<16x16x28x28xf32>, %w: tensor<16x3x5x5xf32>) -> tensor<16x3x32x32xf32> {
  %x = core.conv_input_grad %y, %w {stride = [1, 1], low = [0, 0], high = [0, 0], dilation = [1, 1]} : tensor<16x3x32x32xf32>
  func.return %x : tensor<16x3x32x32xf32>
}

// CHECK-LABEL: func.func @filter_gradient
// CHECK:       kernel.contract {{.*}} {over = [16, 28, 32], {{.*}} : tensor<5x8x15xf32>
func.func @filter_gradient(%x: tensor<16x8x32x32xf32>, %y: tensor<16x3x28x28xf32>) -> tensor<3x8x5x5xf32> {
  %w = core.conv_filter_grad %x, %y {stride = [1, 1], low = [0, 0], high = [0, 0], dilation = [1, 1]} : tensor<3x8x5x5xf32>
  func.return %w : tensor<3x8x5x5xf32>
}

// Sixteen channels need no help. An image of three is padded in the order that it has.
// CHECK-LABEL: func.func @wide
// CHECK:       kernel.contract {{.*}} {over = [3, 3, 3], lhs = [i0, k2, i1 + k0, i2 + k1], {{.*}} : tensor<16x32x32x1x16xf32>
func.func @wide(%x: tensor<16x3x32x32xf32>, %w: tensor<16x3x3x3xf32>) -> tensor<16x16x32x32xf32> {
  %y = core.conv %x, %w {stride = [1, 1], low = [1, 1], high = [1, 1], dilation = [1, 1]} : tensor<16x16x32x32xf32>
  func.return %y : tensor<16x16x32x32xf32>
}

// With one tap and a stride, the product is dense and a view spreads it out.
// CHECK-LABEL: func.func @one_tap
// CHECK:       kernel.contract {{.*}} : tensor<2x4x1x4x1x1x16xf32>
func.func @one_tap(%y: tensor<2x32x4x4xf32>, %w: tensor<32x16x1x1xf32>) -> tensor<2x16x8x8xf32> {
  %x = core.conv_input_grad %y, %w {stride = [2, 2], low = [0, 0], high = [0, 0], dilation = [1, 1]} : tensor<2x16x8x8xf32>
  func.return %x : tensor<2x16x8x8xf32>
}
