// RUN: irgrad-opt %s -p specialize,layout,split-reductions | filecheck %s

// The last part of a prime length is shorter.
// CHECK-LABEL: func.func @total
// CHECK-NEXT:  %[[PARTS:.+]] = kernel.reduce %x {combine = "sum", over = [min(14287, -i0*14287 + 100003)], index = [i0*14287 + k0]} : tensor<7xf32>
// CHECK-NEXT:  kernel.reduce %[[PARTS]] {combine = "sum", over = [7], index = [k0]} : tensor<f32>
func.func @total(%x: tensor<100003xf32>) -> tensor<f32> {
  %s = core.reduce_sum %x {axes = [0]} : tensor<f32>
  func.return %s : tensor<f32>
}

// CHECK-LABEL: func.func @weight_gradient
// CHECK-NEXT:  %[[PARTS:.+]] = kernel.contract %x, %g {over = [256], {{.*}} : tensor<16x8x16xf32>
// CHECK-NEXT:  kernel.reduce %[[PARTS]] {combine = "sum", over = [16]
func.func @weight_gradient(%x: tensor<4096x8xf32>, %g: tensor<4096x16xf32>) -> tensor<8x16xf32> {
  %t = core.transpose %x {perm = [1, 0]} : tensor<8x4096xf32>
  %y = core.matmul %t, %g : tensor<8x16xf32>
  func.return %y : tensor<8x16xf32>
}

// A run-time length may be any, so the count of parts is a run-time value too.
// CHECK-LABEL: func.func @open_length
// CHECK-NEXT:  %[[PARTS:.+]] = kernel.reduce %x {combine = "max", over = [min(256, -i0*256 + n0)]
// CHECK-NEXT:  kernel.reduce %[[PARTS]] {combine = "max", over = [floordiv(n0 + 255, 256)]
func.func @open_length(%x: tensor<?x64xf32>) -> tensor<64xf32> {
  %s = core.reduce_max %x {axes = [0]} : tensor<64xf32>
  func.return %s : tensor<64xf32>
}

// CHECK-LABEL: func.func @rows_stay_whole
// CHECK-NEXT:  kernel.reduce %x {combine = "sum", over = [2000]
// CHECK-NEXT:  func.return
func.func @rows_stay_whole(%x: tensor<500x2000xf32>) -> tensor<500xf32> {
  %s = core.reduce_sum %x {axes = [1]} : tensor<500xf32>
  func.return %s : tensor<500xf32>
}

// Each thread reads the half of the weight that it updates.
// CHECK-LABEL: func.func @a_trained_weight_is_halved
// CHECK:       kernel.contract {{.*}}over = [400]{{.*}} : tensor<2x64x500xf32>
func.func @a_trained_weight_is_halved(%x: tensor<64x800xf32>) -> tensor<64x500xf32> {
  %w = builtin.parameter {parameter_name = "w"} : tensor<800x500xf32>
  %y = core.matmul %x, %w : tensor<64x500xf32>
  %new = core.tanh %w : tensor<800x500xf32>
  builtin.set_parameter %new {parameter_name = "w"}
  func.return %y : tensor<64x500xf32>
}

// CHECK-LABEL: func.func @many_long_rows_stay_whole
// CHECK-NEXT:  kernel.contract {{.*}}over = [2000]{{.*}} : tensor<2000x32xf32>
func.func @many_long_rows_stay_whole(%p: tensor<2000x2000xf32>, %v: tensor<2000x32xf32>) -> tensor<2000x32xf32> {
  %y = core.matmul %p, %v : tensor<2000x32xf32>
  func.return %y : tensor<2000x32xf32>
}
