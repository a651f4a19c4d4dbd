// RUN: irgrad-opt %s -p 'layout,winograd{target=avx512}' | filecheck %s
// RUN: irgrad-opt %s -p 'lower{target=avx512 func=padded}' | filecheck %s --check-prefix=LOWER
// RUN: irgrad-opt %s -p 'layout,winograd{target=cuda}' | filecheck %s --check-prefix=GPU
// RUN: irgrad-opt %s -p 'lower{target=avx512 func=filter_gradient}' | filecheck %s --check-prefix=PAD

// GPU-NOT: slides

// One kernel pads the image, and computes it, on its way to the transform.
// CHECK-LABEL: func.func @padded
// CHECK:       kernel.contract {{.*}} slides = [i1 + k0, i2 + k1]
// LOWER:       kernel.launch {{.*}} winograd = [4, 2], chunk = [1, 4, 16, 32]
// LOWER:       kernel.loop {{.*}} slides = [i1 + k0, i2 + k1]
// LOWER:       kernel.load %{{.+}}, %{{.+}} {at
// LOWER-NEXT:  core.abs
func.func @padded(%x: tensor<8x16x16x32xf32>, %w: tensor<32x32x3x3xf32>) -> tensor<8x32x16x16xf32> {
  %a = core.abs %x : tensor<8x16x16x32xf32>
  %t = core.transpose %a {perm = [0, 3, 1, 2]} : tensor<8x32x16x16xf32>
  %y = core.conv %t, %w {stride = [1, 1], low = [1, 1], high = [1, 1], dilation = [1, 1]} : tensor<8x32x16x16xf32>
  func.return %y : tensor<8x32x16x16xf32>
}

// The taps of an input's gradient run backwards, until they are turned round.
// CHECK-LABEL: func.func @input_gradient
// CHECK:       kernel.contract {{.*}} rhs = [k2, -k0 + 2, -k1 + 2, {{.*}} slides = [i1 + k0, i3 + k1]
func.func @input_gradient(%y: tensor<8x32x16x16xf32>, %w: tensor<32x32x3x3xf32>) -> tensor<8x32x16x16xf32> {
  %x = core.conv_input_grad %y, %w {stride = [1, 1], low = [1, 1], high = [1, 1], dilation = [1, 1]} : tensor<8x32x16x16xf32>
  func.return %x : tensor<8x32x16x16xf32>
}

// The channels come first, which is the quickest order to transpose to a parameter's.
// CHECK-LABEL: func.func @filter_gradient
// CHECK:       kernel.contract {{.*}} slides = [i1 + k1, i2 + k2]} : tensor<32x3x3x1x32xf32>
// PAD-NOT:     tensor<8x18x18x32xf32>
// PAD:         winograd = [4, 4]
func.func @filter_gradient(%a: tensor<8x16x16x32xf32>, %y: tensor<8x32x16x16xf32>) -> tensor<32x32x3x3xf32> {
  %x = core.transpose %a {perm = [0, 3, 1, 2]} : tensor<8x32x16x16xf32>
  %w = core.conv_filter_grad %x, %y {stride = [1, 1], low = [1, 1], high = [1, 1], dilation = [1, 1]} : tensor<32x32x3x3xf32>
  func.return %w : tensor<32x32x3x3xf32>
}

// Each axis of four taps becomes two taps by two phases.
// CHECK-LABEL: func.func @strided
// CHECK:       kernel.contract {{.*}} {over = [2, 2, 2, 2, 32], {{.*}} slides = [i1 + k0, i2 + k2]
func.func @strided(%x: tensor<32x32x16x16xf32>, %w: tensor<64x32x4x4xf32>) -> tensor<32x64x8x8xf32> {
  %y = core.conv %x, %w {stride = [2, 2], low = [1, 1], high = [1, 1], dilation = [1, 1]} : tensor<32x64x8x8xf32>
  func.return %y : tensor<32x64x8x8xf32>
}

// With three channels, the transforms would cost more than they save.
// CHECK-LABEL: func.func @few_channels
// CHECK-NOT:   slides
func.func @few_channels(%x: tensor<32x3x32x32xf32>, %w: tensor<32x3x3x3xf32>) -> tensor<32x32x32x32xf32> {
  %y = core.conv %x, %w {stride = [1, 1], low = [1, 1], high = [1, 1], dilation = [1, 1]} : tensor<32x32x32x32xf32>
  func.return %y : tensor<32x32x32x32xf32>
}

// CHECK-LABEL: func.func @dilated
// CHECK-NOT:   slides
func.func @dilated(%x: tensor<8x32x16x16xf32>, %w: tensor<32x32x3x3xf32>) -> tensor<8x32x16x16xf32> {
  %y = core.conv %x, %w {stride = [1, 1], low = [2, 2], high = [2, 2], dilation = [2, 2]} : tensor<8x32x16x16xf32>
  func.return %y : tensor<8x32x16x16xf32>
}
