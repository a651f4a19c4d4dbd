// RUN: irgrad-opt %s -p specialize,layout,permute-contractions | filecheck %s

// CHECK-LABEL: func.func @heads
// CHECK-NEXT:  kernel.contract %p, %v {over = [7], lhs = [i1, i0, k0], rhs = [i1, k0, i2]} : tensor<7x3x32xf32>
// CHECK-NEXT:  func.return
func.func @heads(%p: tensor<3x7x7xf32>, %v: tensor<3x7x32xf32>) -> tensor<7x3x32xf32> {
  %y = core.matmul %p, %v : tensor<3x7x32xf32>
  %joined = core.transpose %y {perm = [1, 0, 2]} : tensor<7x3x32xf32>
  func.return %joined : tensor<7x3x32xf32>
}

// CHECK-LABEL: func.func @factors_trade_places
// CHECK-NEXT:  kernel.contract %g, %x {over = [9], lhs = [k0, i0], rhs = [k0, i1]} : tensor<64x40xf32>
// CHECK-NEXT:  func.return
func.func @factors_trade_places(%x: tensor<9x40xf32>, %g: tensor<9x64xf32>) -> tensor<64x40xf32> {
  %t = core.transpose %x {perm = [1, 0]} : tensor<40x9xf32>
  %y = core.matmul %t, %g : tensor<40x64xf32>
  %turned = core.transpose %y {perm = [1, 0]} : tensor<64x40xf32>
  func.return %turned : tensor<64x40xf32>
}

// Neither factor is contiguous along the new last axis.
// CHECK-LABEL: func.func @tile_would_be_lost
// CHECK-NEXT:  kernel.contract
// CHECK-NEXT:  kernel.view
func.func @tile_would_be_lost(%a: tensor<40x9xf32>, %b: tensor<9x64xf32>) -> tensor<64x40xf32> {
  %y = core.matmul %a, %b : tensor<40x64xf32>
  %turned = core.transpose %y {perm = [1, 0]} : tensor<64x40xf32>
  func.return %turned : tensor<64x40xf32>
}
