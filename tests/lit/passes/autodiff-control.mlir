// RUN: irgrad-opt %s --split-input-file -p 'autodiff{into=reverse},simplify' | filecheck %s
// RUN: irgrad-opt %s --split-input-file -p 'autodiff{mode=forward into=forward},simplify' \
// RUN:   | filecheck %s --check-prefix=FORWARD

// The derivative of a branch is a branch on the same condition, with zeros where nothing flows.
// CHECK-LABEL:   func.func @reverse(%taken:
// CHECK:           %y = core.if %taken
// CHECK:           core.if %taken, {{.*}} {role = "backward"} : tensor<f32>
// CHECK:             core.cos
// CHECK:             core.full {value = 0.0
// FORWARD-LABEL: func.func @forward(%taken:
// FORWARD:         %y = core.if %taken
// FORWARD:         core.if %taken
// FORWARD:           core.cos
// FORWARD:           core.full {value = 0.0
func.func @branch(%taken: tensor<i1>, %x: tensor<f32>) -> tensor<f32> {
  %y = core.if %taken, %x : tensor<f32> {
  ^bb0(%a: tensor<f32>):
    %s = core.sin %a : tensor<f32>
    core.yield %s
  } {
  ^bb0(%b: tensor<f32>):
    %one = core.full {value = 1.0} : tensor<f32>
    core.yield %one
  }
  func.return %y : tensor<f32>
}

// -----

// The loop records its costly value, and a reversed scan reads it instead of computing it again.
// CHECK-LABEL:   func.func @reverse(%go:
// CHECK:           %[[TAPE:[^ ]+]] = core.while {{.*}} : tensor<i1>, tensor<f32>, tensor<?xf32>
// CHECK:           core.scan %seed, %[[TAPE]] {carried = 1, sliced = 1, reverse = true, role = "backward"}
// CHECK-NOT:         core.tanh
// CHECK:           func.return
// Forward mode carries the tangent, and records nothing.
// FORWARD-LABEL: func.func @forward(%go:
// FORWARD-NOT:     tensor<?
// FORWARD:         core.while %go, %x, %seed{{.*}} {carried = 3} : tensor<i1>, tensor<f32>, tensor<f32>
func.func @loop(%go: tensor<i1>, %x: tensor<f32>) -> tensor<f32> {
  %stop, %y = core.while %go, %x {carried = 2} : tensor<i1>, tensor<f32> {
  ^bb0(%flag: tensor<i1>, %h: tensor<f32>):
    %next = core.tanh %h : tensor<f32>
    %more = core.less %next, %h : tensor<i1>
    core.yield %more, %next
  }
  func.return %y : tensor<f32>
}

// -----

// The gradient by a capture is summed in the state, and that by the rows is stacked.
// CHECK-LABEL:   func.func @reverse(%rows:
// CHECK:           %[[ZERO:.+]] = core.full {value = 0.0
// CHECK:           %[[BY_W:.+]], %[[BY_ROWS:.+]] = core.scan %[[ZERO]], %seed, %rows, %w {carried = 1, sliced = 2, reverse = true
// CHECK:           func.return %y, %[[BY_ROWS]], %[[BY_W]]
// FORWARD-LABEL: func.func @forward(%rows:
// FORWARD:         core.scan %rows, %seed, {{.*}} {carried = 0, sliced = 2} : tensor<4xf32>
func.func @scan(%rows: tensor<4xf32>, %w: tensor<f32>) -> tensor<4xf32> {
  %y = core.scan %rows, %w {carried = 0, sliced = 1} : tensor<4xf32> {
  ^bb0(%row: tensor<f32>, %factor: tensor<f32>):
    %product = core.multiply %row, %factor : tensor<f32>
    core.yield %product
  }
  func.return %y : tensor<4xf32>
}

// -----

// The second region takes the place of the derivative, and forward mode transposes it.
// CHECK-LABEL:   func.func @reverse(%input:
// CHECK:           %[[G:.+]] = core.negate %seed
// CHECK-NEXT:      func.return %y, %[[G]]
// FORWARD-LABEL: func.func @forward(%input:
// FORWARD:         %[[T:.+]] = core.negate %seed
// FORWARD-NEXT:    func.return %y, %[[T]]
func.func @custom(%input: tensor<f32>) -> tensor<f32> {
  %y = core.custom_gradient %input {inputs = 1} : tensor<f32> {
  ^bb0(%a: tensor<f32>):
    core.yield %a
  } {
  ^bb0(%b: tensor<f32>, %result: tensor<f32>, %cotangent: tensor<f32>):
    %reversed = core.negate %cotangent : tensor<f32>
    core.yield %reversed
  }
  func.return %y : tensor<f32>
}

// -----

// The weight's gradient is one product over all nine trips.
// CHECK-LABEL:   func.func @reverse(%h:
// CHECK:           core.scan {{.*}}reverse = true
// CHECK-NOT:         core.matmul {{.*}} : tensor<8x8xf32>
// CHECK:             core.yield
// CHECK:           core.reshape {{.*}} : tensor<9x8xf32>
// CHECK:           core.matmul {{.*}} : tensor<8x8xf32>
// FORWARD-LABEL: func.func @forward(%h:
func.func @recurrence(%h: tensor<1x8xf32>, %steps: tensor<9xi64>, %w: tensor<8x8xf32>) -> tensor<1x8xf32> {
  %last = core.scan %h, %steps, %w {carried = 1, sliced = 1} : tensor<1x8xf32> {
  ^bb0(%state: tensor<1x8xf32>, %step: tensor<i64>, %weight: tensor<8x8xf32>):
    %next = core.matmul %state, %weight : tensor<1x8xf32>
    core.yield %next
  }
  func.return %last : tensor<1x8xf32>
}
