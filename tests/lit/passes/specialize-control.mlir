// RUN: irgrad-opt %s -p specialize | filecheck %s

// A size on which the branches agree keeps its symbol. Any other is found when the op runs.
// CHECK-LABEL: func.func @branch
// CHECK:         core.if {{.*}} : tensor<?xf32, [#core.extent<n0>]>, tensor<?xf32, [#core.extent<d0>]>
func.func @branch(%c: tensor<i1>, %x: tensor<?xf32>) -> (tensor<?xf32>, tensor<?xf32>) {
  %y, %z = core.if %c, %x : tensor<?xf32>, tensor<?xf32> {
  ^bb0(%a: tensor<?xf32>):
    core.yield %a, %a
  } {
  ^bb0(%b: tensor<?xf32>):
    %twice = core.concat %b, %b {axis = 0} : tensor<?xf32>
    core.yield %b, %twice
  }
  func.return %y, %z : tensor<?xf32>, tensor<?xf32>
}

// The trip count, and the size of a state that grows, depend on data.
// CHECK-LABEL: func.func @loop
// CHECK:         core.while {{.*}} : tensor<i1>, tensor<?xf32, [#core.extent<d1>]>, tensor<?xf32, [#core.extent<d0>]>
func.func @loop(%go: tensor<i1>, %x: tensor<?xf32>) -> (tensor<?xf32>, tensor<?xf32>) {
  %stop, %y, %sums = core.while %go, %x {carried = 2} : tensor<i1>, tensor<?xf32>, tensor<?xf32> {
  ^bb0(%flag: tensor<i1>, %h: tensor<?xf32>):
    %twice = core.concat %h, %h {axis = 0} : tensor<?xf32>
    %sum = core.reduce_sum %h {axes = [0]} : tensor<f32>
    %limit = core.full {value = 9.0} : tensor<f32>
    %more = core.less %sum, %limit : tensor<i1>
    core.yield %more, %twice, %sum
  }
  func.return %y, %sums : tensor<?xf32>, tensor<?xf32>
}

// The sliced operands and the stacks of a scan have one length.
// CHECK-LABEL: func.func @scan
// CHECK-SAME:    (%a: tensor<?xf32, [#core.extent<n0>]>, %b: tensor<?xf32, [#core.extent<n0>]>) -> tensor<?xf32, [#core.extent<n0>]>
func.func @scan(%a: tensor<?xf32>, %b: tensor<?xf32>) -> tensor<?xf32> {
  %y = core.scan %a, %b {carried = 0, sliced = 2} : tensor<?xf32> {
  ^bb0(%left: tensor<f32>, %right: tensor<f32>):
    %sum = core.add %left, %right : tensor<f32>
    core.yield %sum
  }
  func.return %y : tensor<?xf32>
}

// CHECK-LABEL: func.func @hand_written_gradient
// CHECK-NEXT:    %[[Y:.+]] = core.exp %x
// CHECK-NEXT:    func.return %[[Y]]
func.func @hand_written_gradient(%x: tensor<?xf32>) -> tensor<?xf32> {
  %y = core.custom_gradient %x {inputs = 1} : tensor<?xf32> {
  ^bb0(%a: tensor<?xf32>):
    %e = core.exp %a : tensor<?xf32>
    core.yield %e
  } {
  ^bb0(%b: tensor<?xf32>, %result: tensor<?xf32>, %seed: tensor<?xf32>):
    core.yield %seed
  }
  func.return %y : tensor<?xf32>
}

// CHECK-LABEL: func.func @host_call
// CHECK-NEXT:    core.call_host %x {callee = "f"} : tensor<?xf32, [#core.extent<d0>]>
func.func @host_call(%x: tensor<3xf32>) -> tensor<?xf32> {
  %y = core.call_host %x {callee = "f"} : tensor<?xf32>
  func.return %y : tensor<?xf32>
}
