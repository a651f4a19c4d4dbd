// RUN: irgrad-opt %s --split-input-file -p 'vectorize{in-axes=0,none size=5}' | filecheck %s

// What is shared is computed once, and the batch joins the rows of one product.
// CHECK-LABEL: func.func @layer_batched(%x: tensor<5x2x3xf32>, %w: tensor<3x4xf32>) -> tensor<5x2x4xf32>
// CHECK-NEXT:    %e = core.exp %w : tensor<3x4xf32>
// CHECK-NEXT:    %[[ROWS:.+]] = core.reshape %x : tensor<10x3xf32>
// CHECK-NEXT:    core.matmul %[[ROWS]], %e : tensor<10x4xf32>
func.func @layer(%x: tensor<2x3xf32>, %w: tensor<3x4xf32>) -> tensor<2x4xf32> {
  %e = core.exp %w : tensor<3x4xf32>
  %y = core.matmul %x, %e : tensor<2x4xf32>
  func.return %y : tensor<2x4xf32>
}

// -----

// The batch joins the images of one convolution, and the groups where it has the filters too.
// CHECK-LABEL: func.func @convolutions_batched
// CHECK:         core.conv {{.*}} : tensor<5x3x7xf32>
// CHECK:         core.conv_filter_grad {{.*}}groups = 5} : tensor<15x2x2xf32>
func.func @convolutions(%x: tensor<1x2x8xf32>, %w: tensor<3x2x2xf32>) -> tensor<3x2x2xf32> {
  %y = core.conv %x, %w {stride = [1], low = [0], high = [0], dilation = [1]} : tensor<1x3x7xf32>
  %g = core.conv_filter_grad %x, %y {stride = [1], low = [0], high = [0], dilation = [1]} : tensor<3x2x2xf32>
  func.return %g : tensor<3x2x2xf32>
}

// -----

// A shared table is not copied for each example, and a shared result is repeated.
// CHECK-LABEL: func.func @lookup_batched
// CHECK-NEXT:    core.gather %table, %at : tensor<5x4xf32>
// CHECK-NEXT:    core.broadcast %table : tensor<5x9x4xf32>
func.func @lookup(%at: tensor<i64>, %table: tensor<9x4xf32>) -> (tensor<4xf32>, tensor<9x4xf32>) {
  %y = core.gather %table, %at : tensor<4xf32>
  func.return %y, %table : tensor<4xf32>, tensor<9x4xf32>
}

// -----

// A shared condition still chooses one branch.
// CHECK-LABEL: func.func @shared_condition_batched
// CHECK-NEXT:    core.if %c, %x : tensor<5xf32>
// CHECK:           core.exp %{{.+}} : tensor<5xf32>
// CHECK:           core.full {value = 1.0} : tensor<5xf32>
// CHECK-NOT:     core.where
func.func @shared_condition(%x: tensor<f32>, %c: tensor<i1>) -> tensor<f32> {
  %y = core.if %c, %x : tensor<f32> {
  ^bb0(%a: tensor<f32>):
    %e = core.exp %a : tensor<f32>
    core.yield %e
  } {
  ^bb0(%b: tensor<f32>):
    %one = core.full {value = 1.0} : tensor<f32>
    core.yield %one
  }
  func.return %y : tensor<f32>
}

// -----

// Each branch runs if some example takes it, and the others then borrow that one's values.
// CHECK-LABEL: func.func @own_condition_batched
// CHECK:         %[[FIRST:.+]] = core.if
// CHECK:           core.gather
// CHECK:           %[[SAFE:.+]] = core.where
// CHECK-NEXT:      core.sqrt %[[SAFE]] : tensor<5xf32>
// CHECK:         %[[SECOND:.+]] = core.if
// CHECK:         core.where %c, %[[FIRST]], %[[SECOND]]
func.func @own_condition(%x: tensor<f32>, %limit: tensor<f32>) -> tensor<f32> {
  %c = core.less %limit, %x : tensor<i1>
  %y = core.if %c, %x : tensor<f32> {
  ^bb0(%a: tensor<f32>):
    %root = core.sqrt %a : tensor<f32>
    core.yield %root
  } {
  ^bb0(%b: tensor<f32>):
    core.yield %b
  }
  func.return %y : tensor<f32>
}

// -----

// With one trip count for all, the counter stays a scalar.
// CHECK-LABEL: func.func @shared_trips_batched
// CHECK-NOT:     core.if
// CHECK:         core.while {{.*}} : tensor<i1>, tensor<f32>, tensor<5xf32>
// CHECK-NOT:     core.where
func.func @shared_trips(%x: tensor<f32>, %n: tensor<f32>) -> tensor<f32> {
  %go = core.full {value = true} : tensor<i1>
  %stop, %left, %y = core.while %go, %n, %x {carried = 3} : tensor<i1>, tensor<f32>, tensor<f32> {
  ^bb0(%flag: tensor<i1>, %k: tensor<f32>, %h: tensor<f32>):
    %root = core.sqrt %k : tensor<f32>
    %more = core.less %root, %k : tensor<i1>
    %next = core.sin %h : tensor<f32>
    core.yield %more, %root, %next
  }
  func.return %y : tensor<f32>
}

// -----

// One loop runs until every example is done, and holds those that are.
// CHECK-LABEL: func.func @own_trips_batched
// CHECK:         core.while
// CHECK:           %[[NEXT:.+]] = core.multiply %[[HELD:.+]], %[[HELD]] : tensor<5xf32>
// CHECK:           %[[MORE:.+]] = core.less %[[NEXT]]
// CHECK:           core.where %[[MORE]], %[[NEXT]], %[[HELD]]
func.func @own_trips(%x: tensor<f32>, %limit: tensor<f32>) -> tensor<f32> {
  %go = core.less %x, %limit : tensor<i1>
  %stop, %y = core.while %go, %x, %limit {carried = 2} : tensor<i1>, tensor<f32> {
  ^bb0(%flag: tensor<i1>, %h: tensor<f32>, %end: tensor<f32>):
    %next = core.multiply %h, %h : tensor<f32>
    %more = core.less %next, %end : tensor<i1>
    core.yield %more, %next
  }
  func.return %y : tensor<f32>
}

// -----

// Stacks of different lengths are made and used one example at a time.
// CHECK-LABEL: func.func @own_stacks_batched
// CHECK:         core.scan {{.*}} : tensor<5xf32>
// CHECK:           core.while {{.*}} : tensor<i1>, tensor<f32>, tensor<?xf32>
// CHECK:           core.reduce_sum %{{.+}} {axes = [0]} : tensor<f32>
func.func @own_stacks(%x: tensor<f32>, %limit: tensor<f32>) -> tensor<f32> {
  %go = core.less %x, %limit : tensor<i1>
  %stop, %y, %all = core.while %go, %x, %limit {carried = 2} : tensor<i1>, tensor<f32>, tensor<?xf32> {
  ^bb0(%flag: tensor<i1>, %h: tensor<f32>, %end: tensor<f32>):
    %next = core.multiply %h, %h : tensor<f32>
    %more = core.less %next, %end : tensor<i1>
    core.yield %more, %next, %h
  }
  %total = core.reduce_sum %all {axes = [0]} : tensor<f32>
  func.return %total : tensor<f32>
}

// -----

// The batch goes inside the rows of a scan, and spreads to a state that starts out shared.
// CHECK-LABEL: func.func @running_sum_batched
// CHECK-NEXT:    %[[ROWS:.+]] = core.transpose %rows {perm = [1, 0]} : tensor<7x5xf32>
// CHECK-NEXT:    %[[FIRST:.+]] = core.broadcast %first : tensor<5xf32>
// CHECK-NEXT:    core.scan %[[FIRST]], %[[ROWS]] {{.*}} : tensor<5xf32>, tensor<7x5xf32>
// CHECK:         core.transpose {{.*}} : tensor<5x7xf32>
func.func @running_sum(%rows: tensor<7xf32>, %first: tensor<f32>) -> tensor<7xf32> {
  %last, %sums = core.scan %first, %rows {carried = 1, sliced = 1} : tensor<f32>, tensor<7xf32> {
  ^bb0(%total: tensor<f32>, %row: tensor<f32>):
    %next = core.add %total, %row : tensor<f32>
    core.yield %next, %next
  }
  func.return %sums : tensor<7xf32>
}

// -----

// A hand-written gradient stays, and that by a shared input is summed.
// CHECK-LABEL: func.func @custom_batched
// CHECK-NEXT:    core.custom_gradient %x, %w {inputs = 2} : tensor<5xf32>
// CHECK:           %[[EACH:.+]] = core.sin %{{.+}} : tensor<5xf32>
// CHECK-NEXT:      core.reduce_sum %[[EACH]] {axes = [0]} : tensor<f32>
func.func @custom(%x: tensor<f32>, %w: tensor<f32>) -> tensor<f32> {
  %y = core.custom_gradient %x, %w {inputs = 2} : tensor<f32> {
  ^bb0(%a: tensor<f32>, %b: tensor<f32>):
    %product = core.multiply %a, %b : tensor<f32>
    core.yield %product
  } {
  ^bb0(%c: tensor<f32>, %d: tensor<f32>, %result: tensor<f32>, %seed: tensor<f32>):
    %by_w = core.sin %seed : tensor<f32>
    core.yield %seed, %by_w
  }
  func.return %y : tensor<f32>
}

// -----

// Python is called once for each example.
// CHECK-LABEL: func.func @host_batched
// CHECK-NEXT:    core.scan %x, %w {{.*}} : tensor<5x3xf32>
// CHECK:           core.call_host {{.*}} : tensor<3xf32>
func.func @host(%x: tensor<3xf32>, %w: tensor<f32>) -> tensor<3xf32> {
  %y = core.call_host %x, %w {callee = "f"} : tensor<3xf32>
  func.return %y : tensor<3xf32>
}
