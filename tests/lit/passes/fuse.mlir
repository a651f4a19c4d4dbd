// RUN: irgrad-opt %s -p decompose,layout,fuse | filecheck %s

// The two axes merge, since every access runs straight through them.
// CHECK-LABEL: func.func @pointwise
// CHECK-NEXT:  kernel.launch %x {space = [24]}
// CHECK:       %[[X:.+]] = kernel.load {{.*}} {at = i0} : f32
// CHECK-NEXT:  %[[E:.+]] = core.exp %[[X]] : f32
// CHECK-NEXT:  %[[Y:.+]] = core.multiply %[[E]], %[[X]] : f32
// CHECK-NEXT:  kernel.store {{.*}}, %[[Y]] {at = i0}
// CHECK-NOT:   kernel.launch
func.func @pointwise(%x: tensor<6x4xf32>) -> tensor<6x4xf32> {
  %e = core.exp %x : tensor<6x4xf32>
  %y = core.multiply %e, %x : tensor<6x4xf32>
  func.return %y : tensor<6x4xf32>
}

// CHECK-LABEL: func.func @bias_and_activation_ride_on_the_matmul
// CHECK-NEXT:  kernel.launch %x, %w, %b {space = [8, 5]} : tensor<8x5xf32> {
// CHECK:       %[[SUM:.+]] = kernel.loop {axes = ["k0"], over = [3], combine = ["dot"]}
// CHECK:       core.add %[[SUM]]
// CHECK-NEXT:  core.tanh
// CHECK-NOT:   kernel.launch
func.func @bias_and_activation_ride_on_the_matmul(%x: tensor<8x3xf32>, %w: tensor<3x5xf32>, %b: tensor<5xf32>) -> tensor<8x5xf32> {
  %p = core.matmul %x, %w : tensor<8x5xf32>
  %rows = core.broadcast %b : tensor<8x5xf32>
  %z = core.add %p, %rows : tensor<8x5xf32>
  %y = core.tanh %z : tensor<8x5xf32>
  func.return %y : tensor<8x5xf32>
}

// CHECK-LABEL: func.func @softmax_is_one_kernel
// CHECK-NEXT:  kernel.launch %x {space = [16]}
// CHECK:       kernel.loop {axes = ["k0"], over = [10], combine = ["max"]}
// CHECK:       kernel.loop {axes = ["k1"], over = [10], combine = ["sum"]}
// CHECK:       kernel.loop {axes = ["k2"], over = [10]}
// CHECK:       kernel.store {{.*}} {at = i0*10 + k2}
// CHECK-NOT:   kernel.launch
func.func @softmax_is_one_kernel(%x: tensor<16x10xf32>) -> tensor<16x10xf32> {
  %y = nn.softmax %x {axis = 1} : tensor<16x10xf32>
  func.return %y : tensor<16x10xf32>
}

// CHECK-LABEL: func.func @sibling_sums_share_a_loop
// CHECK-NEXT:  kernel.launch %x {space = [10]}
// CHECK:       kernel.loop {axes = ["k0"], over = [16], combine = ["sum", "sum"]}
// CHECK-NOT:   kernel.launch
func.func @sibling_sums_share_a_loop(%x: tensor<16x10xf32>) -> (tensor<10xf32>, tensor<10xf32>) {
  %sum = core.reduce_sum %x {axes = [0]} : tensor<10xf32>
  %squares = core.multiply %x, %x : tensor<16x10xf32>
  %energy = core.reduce_sum %squares {axes = [0]} : tensor<10xf32>
  func.return %sum, %energy : tensor<10xf32>, tensor<10xf32>
}

// The update is fused into the product, and waits for the other reader of the old weights.
// CHECK-LABEL: func.func @update_comes_last
// CHECK:       core.exp
// CHECK:       %[[NEW:.+]] = kernel.launch %x, %g, %w {space = [3, 5]}
// CHECK:       core.subtract
// CHECK:       builtin.set_parameter %[[NEW]]
func.func @update_comes_last(%x: tensor<3x8xf32>, %g: tensor<8x5xf32>) -> tensor<3x5xf32> {
  %w = builtin.parameter {parameter_name = "w"} : tensor<3x5xf32>
  %dw = core.matmul %x, %g : tensor<3x5xf32>
  %new = core.subtract %w, %dw : tensor<3x5xf32>
  builtin.set_parameter %new {parameter_name = "w"}
  %y = core.exp %w : tensor<3x5xf32>
  func.return %y : tensor<3x5xf32>
}

// The flat axis is split, so that no index needs a division.
// CHECK-LABEL: func.func @axes_split
// CHECK-NEXT:  kernel.launch %x {space = [4, 6]}
// CHECK:       kernel.load {{.*}} {at = i0 + i1*4}
func.func @axes_split(%x: tensor<6x4xf32>) -> tensor<24xf32> {
  %t = core.transpose %x {perm = [1, 0]} : tensor<4x6xf32>
  %y = core.reshape %t : tensor<24xf32>
  func.return %y : tensor<24xf32>
}

// CHECK-LABEL: func.func @padding_is_a_guard
// CHECK:       %[[INSIDE:.+]] = core.and
// CHECK-NEXT:  kernel.load {{.*}}, %[[INSIDE]] {at = i0 - 2}
func.func @padding_is_a_guard(%x: tensor<5xf32>) -> tensor<8xf32> {
  %y = core.pad %x {start = [2]} : tensor<8xf32>
  func.return %y : tensor<8xf32>
}

// Fused, each exponential would be computed a hundred times.
// CHECK-LABEL: func.func @costly_work_is_not_repeated
// CHECK-NEXT:  %[[E:.+]] = kernel.launch %x {space = [5]}
// CHECK:       kernel.launch %[[E]] {space = [100, 5]}
func.func @costly_work_is_not_repeated(%x: tensor<5xf32>) -> tensor<100x5xf32> {
  %e = core.exp %x : tensor<5xf32>
  %y = core.broadcast %e : tensor<100x5xf32>
  func.return %y : tensor<100x5xf32>
}

// CHECK-LABEL: func.func @equal_pieces_are_written_together
// CHECK:       kernel.launch %x {space = [6, 4]}
// CHECK-NOT:   kernel.launch
// CHECK:       kernel.store {{.*}} {at = i0*8 + i1}
// CHECK-NEXT:  kernel.store {{.*}} {at = i0*8 + i1 + 4}
// CHECK-NOT:   kernel.launch
// CHECK:       func.return
func.func @equal_pieces_are_written_together(%x: tensor<6x4xf32>) -> tensor<6x8xf32> {
  %shared = core.exp %x : tensor<6x4xf32>
  %other = core.tanh %shared : tensor<6x4xf32>
  %y = core.concat %shared, %other {axis = 1} : tensor<6x8xf32>
  func.return %y : tensor<6x8xf32>
}

// CHECK-LABEL: func.func @a_trip_shares_one_launch
// CHECK:       kernel.launch
// CHECK-NOT:   kernel.launch
// CHECK:       core.yield
func.func @a_trip_shares_one_launch(%a: tensor<9x4xf32>, %b: tensor<9x4xf32>) -> (tensor<9x4xf32>, tensor<9x4xf32>) {
  %ys, %zs = core.scan %a, %b {carried = 0, sliced = 2} : tensor<9x4xf32>, tensor<9x4xf32> {
  ^bb0(%p: tensor<4xf32>, %q: tensor<4xf32>):
    %y = core.exp %p : tensor<4xf32>
    %z = core.tanh %q : tensor<4xf32>
    core.yield %y, %z
  }
  func.return %ys, %zs : tensor<9x4xf32>, tensor<9x4xf32>
}

// The second loop leaves each exp in the result, and the third scales it there.
// CHECK-LABEL: func.func @softmax_takes_exp_once
// CHECK:       %[[WEIGHT:.+]] = core.exp
// CHECK-NEXT:  kernel.store %[[RESULT:.+]], %[[WEIGHT]]
// CHECK-NOT:   core.exp
// CHECK:       kernel.load %[[RESULT]]
// CHECK-NOT:   core.exp
// CHECK:       func.return
func.func @softmax_takes_exp_once(%x: tensor<9x40xf32>) -> tensor<9x40xf32> {
  %y = nn.softmax %x {axis = 1} : tensor<9x40xf32>
  func.return %y : tensor<9x40xf32>
}
