// RUN: irgrad-opt %s -p name-sizes | filecheck %s
// RUN: irgrad-run %s -p name-sizes --func undo --interpret -i 3=2 -i 1=0 | filecheck %s --check-prefix=SUMMED
// RUN: irgrad-run %s -p name-sizes --func undo --interpret -i 3=2 -i 3=0 | filecheck %s --check-prefix=KEPT
// RUN: not irgrad-opt %s -p specialize,name-sizes 2>&1 | filecheck %s --check-prefix=AGAIN
// AGAIN: error: @stretch takes symbolic sizes: leave out specialize

// Either size may be 1, so they get a third symbol, and nothing is required of them.
// CHECK-LABEL: func.func @stretch(%x: tensor<?xf32, [#core.extent<d0>]>, %y: tensor<?xf32, [#core.extent<d1>]>)
// CHECK:         %[[N:.+]] = core.broadcast_size
// CHECK-NEXT:    kernel.size %[[N]] {symbol = d2}
// CHECK-NOT:     core.broadcast_size
// CHECK-NOT:     kernel.require
// CHECK:         core.broadcast %x : tensor<?xf32, [#core.extent<d2>]>
func.func @stretch(%x: tensor<?xf32>, %y: tensor<?xf32>) -> tensor<?xf32> {
  %a = core.dim %x {axis = 0} : tensor<i64>
  %b = core.dim %y {axis = 0} : tensor<i64>
  %both = core.broadcast_size %a, %b : tensor<i64>
  %again = core.broadcast_size %both, %a : tensor<i64>
  %wide = core.broadcast %x, %again : tensor<?xf32>
  func.return %wide : tensor<?xf32>
}

// CHECK-LABEL: func.func @undo
// CHECK:         core.reshape %x : tensor<?x?xf32, [#core.extent<d2>, #core.extent<d1>]>
// CHECK-NEXT:    core.reduce_sum {{.*}} {axes = [0]}
// SUMMED: float32[1] = [6]
// KEPT:   float32[3] = [2, 2, 2]
func.func @undo(%x: tensor<?xf32>, %like: tensor<?xf32>) -> tensor<?xf32> {
  %n = core.dim %like {axis = 0} : tensor<i64>
  %y = core.sum_to %x, %n : tensor<?xf32>
  func.return %y : tensor<?xf32>
}

// CHECK-LABEL: func.func @known(%x: tensor<2xf32>) -> tensor<2xf32>
// CHECK-NEXT:    %y = core.exp %x
func.func @known(%x: tensor<2xf32>) -> tensor<2xf32> {
  %y = core.exp %x : tensor<2xf32>
  func.return %y : tensor<2xf32>
}
