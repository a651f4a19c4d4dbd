// RUN: irgrad-opt %s -p 'decompose,layout,fuse{merge=false}' | filecheck %s

// CHECK-LABEL: func.func @each_op_has_a_kernel
// CHECK-NEXT:  %[[E:.+]] = kernel.launch %x
// CHECK:       core.exp
// CHECK-NOT:   core.multiply
// CHECK:       kernel.launch {{.*}}%[[E]]
// CHECK:       core.multiply
func.func @each_op_has_a_kernel(%x: tensor<6x4xf32>) -> tensor<6x4xf32> {
  %e = core.exp %x : tensor<6x4xf32>
  %y = core.multiply %e, %x : tensor<6x4xf32>
  func.return %y : tensor<6x4xf32>
}
