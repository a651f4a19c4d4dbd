// RUN: irgrad-opt %s -p specialize,layout,hoist-invariants | filecheck %s

// The transposed copy of the weight is made once. The bias is still broadcast for free inside.
// CHECK-LABEL: func.func @weight_and_bias
// CHECK-DAG:   kernel.view %w {index = [i1, i0]}
// CHECK-DAG:   core.exp %b
// CHECK:       core.scan
// CHECK-NOT:   core.exp
// CHECK:       kernel.contract
// CHECK-NEXT:  kernel.view {{.*}} {index = [i1]} : tensor<2x4xf32>
func.func @weight_and_bias(%h: tensor<2x4xf32>, %steps: tensor<9xi64>, %w: tensor<4x4xf32>, %b: tensor<4xf32>) -> tensor<2x4xf32> {
  %last = core.scan %h, %steps, %w, %b {carried = 1, sliced = 1} : tensor<2x4xf32> {
  ^bb0(%state: tensor<2x4xf32>, %step: tensor<i64>, %weight: tensor<4x4xf32>, %bias: tensor<4xf32>):
    %turned = core.transpose %weight {perm = [1, 0]} : tensor<4x4xf32>
    %product = core.matmul %state, %turned : tensor<2x4xf32>
    %scale = core.exp %bias : tensor<4xf32>
    %rows = core.broadcast %scale : tensor<2x4xf32>
    %next = core.add %product, %rows : tensor<2x4xf32>
    core.yield %next
  }
  func.return %last : tensor<2x4xf32>
}

// The copy pays even for one row, since all trips share it.
// CHECK-LABEL: func.func @one_row
// CHECK:       kernel.view %w {index = [i1, i0]}
// CHECK:       core.scan
func.func @one_row(%h: tensor<1x4xf32>, %steps: tensor<9xi64>, %w: tensor<4x4xf32>) -> tensor<1x4xf32> {
  %last = core.scan %h, %steps, %w {carried = 1, sliced = 1} : tensor<1x4xf32> {
  ^bb0(%state: tensor<1x4xf32>, %step: tensor<i64>, %weight: tensor<4x4xf32>):
    %turned = core.transpose %weight {perm = [1, 0]} : tensor<4x4xf32>
    %next = core.matmul %state, %turned : tensor<1x4xf32>
    core.yield %next
  }
  func.return %last : tensor<1x4xf32>
}

// With no trip at all, a bad index must not raise.
// CHECK-LABEL: func.func @check_stays
// CHECK:       core.scan
// CHECK:       core.check_index
func.func @check_stays(%total: tensor<f32>, %steps: tensor<?xi64>, %table: tensor<5xf32>, %at: tensor<i64>) -> tensor<f32> {
  %last = core.scan %total, %steps, %table, %at {carried = 1, sliced = 1} : tensor<f32> {
  ^bb0(%state: tensor<f32>, %step: tensor<i64>, %rows: tensor<5xf32>, %row: tensor<i64>):
    %term = core.gather %rows, %row : tensor<f32>
    %next = core.add %state, %term : tensor<f32>
    core.yield %next
  }
  func.return %last : tensor<f32>
}

// CHECK-LABEL: func.func @stacks_are_shared
// CHECK:       %[[STACK:[a-z]+]] = core.scan
// CHECK:       func.return %[[STACK]], %[[STACK]], %rows
func.func @stacks_are_shared(%rows: tensor<9x4xf32>) -> (tensor<9x4xf32>, tensor<9x4xf32>, tensor<9x4xf32>) {
  %once, %twice, %same = core.scan %rows {carried = 0, sliced = 1} : tensor<9x4xf32>, tensor<9x4xf32>, tensor<9x4xf32> {
  ^bb0(%row: tensor<4xf32>):
    %y = core.exp %row : tensor<4xf32>
    core.yield %y, %y, %row
  }
  func.return %once, %twice, %same : tensor<9x4xf32>, tensor<9x4xf32>, tensor<9x4xf32>
}
