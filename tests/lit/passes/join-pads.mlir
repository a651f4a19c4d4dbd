// RUN: irgrad-opt %s -p specialize,join-pads | filecheck %s

// The pieces come in any order, and zeros fill the gap.
// CHECK-LABEL: func.func @apart
// CHECK-NOT:   core.pad
// CHECK:       %[[B:.+]] = core.add %b,
// CHECK:       %[[C:.+]] = core.add %c,
// CHECK:       %[[GAP:.+]] = core.full {value = 0{{.*}}} : tensor<5x1xf32>
// CHECK:       %[[A:.+]] = core.add %a,
// CHECK:       core.concat %[[B]], %[[C]], %[[GAP]], %[[A]] {axis = 1}
func.func @apart(%a: tensor<5x2xf32>, %b: tensor<5x2xf32>, %c: tensor<5x3xf32>) -> tensor<5x8xf32> {
  %last = core.pad %a {start = [0, 6]} : tensor<5x8xf32>
  %first = core.pad %b {start = [0, 0]} : tensor<5x8xf32>
  %middle = core.pad %c {start = [0, 2]} : tensor<5x8xf32>
  %two = core.add %last, %first : tensor<5x8xf32>
  %all = core.add %two, %middle : tensor<5x8xf32>
  func.return %all : tensor<5x8xf32>
}

// CHECK-LABEL: func.func @overlapping
// CHECK-NOT:   core.concat
func.func @overlapping(%a: tensor<5xf32>, %b: tensor<4xf32>) -> tensor<8xf32> {
  %first = core.pad %a {start = [0]} : tensor<8xf32>
  %last = core.pad %b {start = [4]} : tensor<8xf32>
  %all = core.add %first, %last : tensor<8xf32>
  func.return %all : tensor<8xf32>
}
