// RUN: irgrad-opt %s -p overlap-collectives | filecheck %s
// RUN: irgrad-opt %s -p lower | filecheck %s --check-prefix=LOWERED

// The first gradient is packed and sent before the second is computed.
// CHECK-LABEL: func.func @overlaps
// CHECK-NEXT:  %first = core.matmul
// CHECK-NEXT:  %flat = core.reshape %first
// CHECK-NEXT:  %[[ONE:.+]] = dist.begin %flat {kind = "sum"}
// CHECK-NEXT:  %second = core.matmul
// CHECK-NEXT:  %[[TWO:.+]] = dist.begin %second {kind = "max", group = 2}
// CHECK-NEXT:  dist.finish %[[ONE]] : tensor<16xf32>
// CHECK-NEXT:  dist.finish %[[TWO]] : tensor<4x4xf32>
// LOWERED-LABEL: func.func @overlaps
// LOWERED:       combine = ["dot"]
// LOWERED-NOT:   combine = ["dot"]
// LOWERED:       dist.begin
// LOWERED:       combine = ["dot"]
// LOWERED:       dist.begin
// LOWERED:       dist.finish
func.func @overlaps(%x: tensor<4x4xf32>, %y: tensor<4x4xf32>) -> (tensor<16xf32>, tensor<4x4xf32>) {
  %first = core.matmul %x, %y : tensor<4x4xf32>
  %second = core.matmul %y, %x : tensor<4x4xf32>
  %flat = core.reshape %first : tensor<16xf32>
  %sum = dist.all_reduce %flat : tensor<16xf32>
  %most = dist.all_reduce %second {combine = "max", group = 2} : tensor<4x4xf32>
  func.return %sum, %most : tensor<16xf32>, tensor<4x4xf32>
}

// A collective whose operand is ready first still begins second.
// CHECK-LABEL: func.func @keeps_the_order
// CHECK-NEXT:  core.matmul
// CHECK-NEXT:  dist.begin %late {kind = "broadcast", root = 1}
// CHECK-NEXT:  dist.begin %x {kind = "gather"}
func.func @keeps_the_order(%x: tensor<4x4xf32>) -> (tensor<4x4xf32>, tensor<2x4x4xf32>) {
  %late = core.matmul %x, %x : tensor<4x4xf32>
  %theirs = dist.broadcast %late {root = 1} : tensor<4x4xf32>
  %all = dist.all_gather %x {ranks = 2} : tensor<2x4x4xf32>
  func.return %theirs, %all : tensor<4x4xf32>, tensor<2x4x4xf32>
}

// One that needs the result of another begins once that has finished.
// CHECK-LABEL: func.func @chained
// CHECK-NEXT:  dist.begin
// CHECK-NEXT:  dist.finish
// CHECK-NEXT:  core.exp
// CHECK-NEXT:  dist.begin
func.func @chained(%x: tensor<4xf32>) -> tensor<4xf32> {
  %sum = dist.all_reduce %x : tensor<4xf32>
  %grown = core.exp %sum : tensor<4xf32>
  %again = dist.all_reduce %grown : tensor<4xf32>
  func.return %again : tensor<4xf32>
}

// Other ranks take part, so equal, unused and empty collectives all stay.
// LOWERED-LABEL:   func.func @unused
// LOWERED-COUNT-3: dist.begin
// LOWERED-COUNT-3: dist.finish
func.func @unused(%x: tensor<4xf32>, %empty: tensor<0xf32>) -> tensor<4xf32> {
  %sum = dist.all_reduce %x : tensor<4xf32>
  %same = dist.all_reduce %x : tensor<4xf32>
  %nothing = dist.all_reduce %empty : tensor<0xf32>
  func.return %x : tensor<4xf32>
}

// CHECK-LABEL: func.func @unchanged
// CHECK-NEXT:  core.matmul
// CHECK-NEXT:  core.exp
func.func @unchanged(%x: tensor<4x4xf32>) -> (tensor<4x4xf32>, tensor<4x4xf32>) {
  %square = core.matmul %x, %x : tensor<4x4xf32>
  %grown = core.exp %x : tensor<4x4xf32>
  func.return %square, %grown : tensor<4x4xf32>, tensor<4x4xf32>
}
