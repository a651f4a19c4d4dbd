// RUN: irgrad-opt %s -p simplify | filecheck %s

// CHECK-LABEL: func.func @known_condition
// CHECK-NEXT:    %[[Y:.+]] = core.cos %x
// CHECK-NEXT:    func.return %[[Y]]
func.func @known_condition(%x: tensor<f32>) -> tensor<f32> {
  %no = core.full {value = false} : tensor<i1>
  %y = core.if %no, %x : tensor<f32> {
  ^bb0(%a: tensor<f32>):
    core.yield %a
  } {
  ^bb0(%b: tensor<f32>):
    %c = core.cos %b : tensor<f32>
    core.yield %c
  }
  func.return %y : tensor<f32>
}

// An unused result goes, with the capture that only it needs.
// CHECK-LABEL: func.func @unused_result
// CHECK-NEXT:    %y = core.if %c, %x : tensor<f32> {
// CHECK-NOT:     core.exp
func.func @unused_result(%c: tensor<i1>, %x: tensor<f32>, %w: tensor<f32>) -> tensor<f32> {
  %y, %z = core.if %c, %x, %w : tensor<f32>, tensor<f32> {
  ^bb0(%x0: tensor<f32>, %w0: tensor<f32>):
    %e = core.exp %w0 : tensor<f32>
    core.yield %x0, %e
  } {
  ^bb0(%x1: tensor<f32>, %w1: tensor<f32>):
    %n = core.negate %x1 : tensor<f32>
    core.yield %n, %w1
  }
  func.return %y : tensor<f32>
}

// A state that never changes is a capture, and one that only feeds itself goes.
// CHECK-LABEL: func.func @steady_and_dead_state
// CHECK-NEXT:    core.while %go, %x, %w {carried = 2}
// CHECK-NOT:     core.exp
// CHECK:         func.return %y, %w
func.func @steady_and_dead_state(%go: tensor<i1>, %x: tensor<f32>, %w: tensor<f32>) -> (tensor<f32>, tensor<f32>) {
  %stop, %y, %same, %unused = core.while %go, %x, %w, %x {carried = 4} : tensor<i1>, tensor<f32>, tensor<f32>, tensor<f32> {
  ^bb0(%flag: tensor<i1>, %h: tensor<f32>, %steady: tensor<f32>, %dead: tensor<f32>):
    %next = core.add %h, %h : tensor<f32>
    %more = core.less %next, %steady : tensor<i1>
    %grown = core.exp %dead : tensor<f32>
    core.yield %more, %next, %steady, %grown
  }
  func.return %y, %same : tensor<f32>, tensor<f32>
}

// A scan keeps one sliced operand to count its trips, and its body shares an outer op.
// CHECK-LABEL: func.func @unused_rows
// CHECK-NEXT:    %e = core.exp %x
// CHECK-NEXT:    core.scan %e, %short, %e {carried = 1, sliced = 1}
// CHECK-NOT:     core.exp
func.func @unused_rows(%x: tensor<f32>, %wide: tensor<4x9xf32>, %short: tensor<4xf32>) -> tensor<f32> {
  %e = core.exp %x : tensor<f32>
  %y = core.scan %e, %wide, %short, %x {carried = 1, sliced = 2} : tensor<f32> {
  ^bb0(%h: tensor<f32>, %a: tensor<9xf32>, %b: tensor<f32>, %outer: tensor<f32>):
    %again = core.exp %outer : tensor<f32>
    %next = core.add %h, %again : tensor<f32>
    core.yield %next
  }
  func.return %y : tensor<f32>
}

// The op stays, since autodiff may still run. Its regions are simplified.
// CHECK-LABEL: func.func @hand_written_gradient
// CHECK-NEXT:    core.custom_gradient %x {inputs = 1}
// CHECK-NOT:     core.identity
// CHECK:         core.negate
func.func @hand_written_gradient(%x: tensor<f32>) -> tensor<f32> {
  %y = core.custom_gradient %x {inputs = 1} : tensor<f32> {
  ^bb0(%a: tensor<f32>):
    %copy = core.identity %a : tensor<f32>
    core.yield %copy
  } {
  ^bb0(%b: tensor<f32>, %result: tensor<f32>, %seed: tensor<f32>):
    %reversed = core.negate %seed : tensor<f32>
    core.yield %reversed
  }
  func.return %y : tensor<f32>
}
