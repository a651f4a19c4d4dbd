// RUN: irgrad-opt %s -p 'decompose{keep=core.cumsum},layout,fuse,plan-memory' | filecheck %s

// The work before the sum rides along, and the total is in float64.
// CHECK-LABEL: func.func @one_pass
// CHECK-NEXT:    kernel.launch %x {space = [3]
// CHECK:           kernel.loop {axes = ["k0"], over = [100]}
// CHECK:             core.exp
// CHECK:             kernel.running_sum %{{.+}} : f64
// CHECK-NOT:     kernel.launch
func.func @one_pass(%x: tensor<3x100xf32>) -> tensor<3x100xf32> {
  %0 = core.exp %x : tensor<3x100xf32>
  %y = core.cumsum %0 : tensor<3x100xf32>
  func.return %y : tensor<3x100xf32>
}

// CHECK-LABEL: func.func @up_the_columns
// CHECK-NEXT:    kernel.launch %x {space = [3]
// CHECK:           kernel.load %{{.+}} {at = [[AT:.+]]} : i32
// CHECK-NEXT:      %[[SUM:.+]] = kernel.running_sum %{{.+}} : i32
// CHECK-NEXT:      kernel.store %{{.+}}, %[[SUM]] {at = [[AT]]}
// CHECK-NOT:     kernel.launch
func.func @up_the_columns(%x: tensor<100x3xi32>) -> tensor<100x3xi32> {
  %0 = core.transpose %x {perm = [1, 0]} : tensor<3x100xi32>
  %1 = core.cumsum %0 {reverse = true} : tensor<3x100xi32>
  %y = core.transpose %1 {perm = [1, 0]} : tensor<100x3xi32>
  func.return %y : tensor<100x3xi32>
}

// CHECK-LABEL: func.func @a_result_is_read_with_no_copy
// CHECK-NEXT:    %y = kernel.launch %x {{.*}}places = ["result"]
// CHECK:         %z = kernel.launch %y
// CHECK-NOT:     kernel.launch
func.func @a_result_is_read_with_no_copy(%x: tensor<9xf32>) -> (tensor<9xf32>, tensor<9xf32>) {
  %y = core.cumsum %x : tensor<9xf32>
  %z = core.exp %y : tensor<9xf32>
  func.return %y, %z : tensor<9xf32>, tensor<9xf32>
}

// CHECK-LABEL: func.func @two_results_are_two_arrays
// CHECK-COUNT-2: places = ["result"]
func.func @two_results_are_two_arrays(%x: tensor<9xf32>) -> (tensor<9xf32>, tensor<9xf32>) {
  %y = core.cumsum %x : tensor<9xf32>
  func.return %y, %y : tensor<9xf32>, tensor<9xf32>
}
