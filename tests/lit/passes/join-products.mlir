// RUN: irgrad-opt %s -p join-products,simplify | filecheck %s

// CHECK-LABEL: func.func @weight
// CHECK-DAG:   core.concat %x, %y, %x, %y {axis = 0} : tensor<8x40xf32>
// CHECK-DAG:   core.concat %x, %x, %y, %y {axis = 0} : tensor<8x40xf32>
// CHECK:       core.matmul
// CHECK-NEXT:  core.add %decay
// CHECK-NEXT:  func.return
func.func @weight(%x: tensor<2x40xf32>, %y: tensor<2x40xf32>, %decay: tensor<40x40xf32>) -> tensor<40x40xf32> {
  %xt = core.transpose %x {perm = [1, 0]} : tensor<40x2xf32>
  %yt = core.transpose %y {perm = [1, 0]} : tensor<40x2xf32>
  %a = core.matmul %xt, %x : tensor<40x40xf32>
  %b = core.matmul %yt, %x : tensor<40x40xf32>
  %c = core.matmul %xt, %y : tensor<40x40xf32>
  %d = core.matmul %yt, %y : tensor<40x40xf32>
  %0 = core.add %a, %b : tensor<40x40xf32>
  %1 = core.add %0, %decay : tensor<40x40xf32>
  %2 = core.add %1, %c : tensor<40x40xf32>
  %3 = core.add %2, %d : tensor<40x40xf32>
  func.return %3 : tensor<40x40xf32>
}

// Copying these factors would cost more than it saves.
// CHECK-LABEL: func.func @deep_products_stay
// CHECK-NOT:   core.concat
func.func @deep_products_stay(%x: tensor<8x8xf32>, %y: tensor<8x8xf32>) -> tensor<8x8xf32> {
  %a = core.matmul %x, %x : tensor<8x8xf32>
  %b = core.matmul %y, %x : tensor<8x8xf32>
  %c = core.matmul %x, %y : tensor<8x8xf32>
  %d = core.matmul %y, %y : tensor<8x8xf32>
  %0 = core.add %a, %b : tensor<8x8xf32>
  %1 = core.add %c, %d : tensor<8x8xf32>
  %2 = core.add %0, %1 : tensor<8x8xf32>
  func.return %2 : tensor<8x8xf32>
}
