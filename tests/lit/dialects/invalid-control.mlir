// RUN: irgrad-opt %s --split-input-file --verify-diagnostics

// What the ops with regions refuse.

func.func @condition_is_a_number(%x: tensor<f32>) {
  // expected-error @+1 {{core.if: needs a condition of type bool[], but gets float32[]}}
  core.if %x {} {
    core.yield
  } {
    core.yield
  }
  func.return
}

// -----

func.func @branch_lacks_a_capture(%c: tensor<i1>, %x: tensor<f32>) {
  // expected-error @+1 {{needs a region that takes (float32[])}}
  core.if %c, %x {} {
    core.yield
  } {
    core.yield
  }
  func.return
}

// -----

func.func @branch_gives_too_few(%c: tensor<i1>) {
  // expected-error @+1 {{what a branch gives must be 1 values, but is 0}}
  %y = core.if %c : tensor<f32> {
    core.yield
  } {
    core.yield
  }
  func.return
}

// -----

func.func @branches_disagree(%c: tensor<i1>, %x: tensor<f32>) {
  // expected-error @+1 {{what a branch gives must be float32[], but is float64[]}}
  %y = core.if %c, %x : tensor<f32> {
  ^bb0(%a: tensor<f32>):
    core.yield %a
  } {
  ^bb0(%b: tensor<f32>):
    %wide = core.cast %b : tensor<f64>
    core.yield %wide
  }
  func.return
}

// -----

func.func @region_has_no_yield(%c: tensor<i1>) {
  // expected-error @+1 {{needs regions that end in core.yield}}
  core.if %c {} {
    %one = core.full {value = 1.0} : tensor<f32>
  } {
    core.yield
  }
  func.return
}

// -----

func.func @state_starts_with_no_flag(%x: tensor<f32>) {
  // expected-error @+1 {{core.while: needs a state that starts with bool[], but gets float32[]}}
  %y = core.while %x {carried = 1} : tensor<f32> {
  ^bb0(%a: tensor<f32>):
    core.yield %a
  }
  func.return
}

// -----

func.func @carries_too_many(%go: tensor<i1>) {
  // expected-error @+1 {{needs an operand and a result for each of 2 carried values}}
  %y = core.while %go {carried = 2} : tensor<i1> {
  ^bb0(%a: tensor<i1>):
    core.yield %a
  }
  func.return
}

// -----

func.func @first_state_differs(%go: tensor<i1>, %x: tensor<3xf32>) {
  // expected-error @+1 {{the first state must be float32[], but is float32[3]}}
  %stop, %y = core.while %go, %x {carried = 2} : tensor<i1>, tensor<f32> {
  ^bb0(%a: tensor<i1>, %h: tensor<f32>):
    core.yield %a, %h
  }
  func.return
}

// -----

func.func @state_changes_type(%go: tensor<i1>, %x: tensor<f32>) {
  // expected-error @+1 {{the next state must be float32[], but is bool[]}}
  %stop, %y = core.while %go, %x {carried = 2} : tensor<i1>, tensor<f32> {
  ^bb0(%a: tensor<i1>, %h: tensor<f32>):
    core.yield %a, %a
  }
  func.return
}

// -----

func.func @trip_count_is_not_known(%go: tensor<i1>) {
  // expected-error @+1 {{what is stacked must be bool[3], but is bool[?]}}
  %stop, %y = core.while %go {carried = 1} : tensor<i1>, tensor<3xi1> {
  ^bb0(%a: tensor<i1>):
    core.yield %a, %a
  }
  func.return
}

// -----

func.func @nothing_to_slice(%x: tensor<f32>) {
  // expected-error @+1 {{core.scan: needs at least one sliced operand, and a first axis in each}}
  core.scan %x {carried = 0, sliced = 1} {
  ^bb0(%a: tensor<f32>):
    core.yield
  }
  func.return
}

// -----

func.func @lengths_differ(%x: tensor<3xf32>, %y: tensor<4xf32>) {
  // expected-error @+1 {{needs the same number of rows in each of float32[3], float32[4]}}
  core.scan %x, %y {carried = 0, sliced = 2} {
  ^bb0(%a: tensor<f32>, %b: tensor<f32>):
    core.yield
  }
  func.return
}

// -----

func.func @too_many_inputs(%x: tensor<f32>) {
  // expected-error @+1 {{core.custom_gradient: cannot take 2 of its 1 operands as inputs}}
  core.custom_gradient %x {inputs = 2} {
    core.yield
  } {
    core.yield
  }
  func.return
}

// -----

func.func @gradient_is_missing(%x: tensor<f32>) {
  // expected-error @+1 {{the gradient must be 1 values, but is 0}}
  %y = core.custom_gradient %x {inputs = 1} : tensor<f32> {
  ^bb0(%a: tensor<f32>):
    core.yield %a
  } {
  ^bb0(%b: tensor<f32>, %result: tensor<f32>, %seed: tensor<f32>):
    core.yield
  }
  func.return
}

// -----

func.func @outer_value_is_not_captured(%c: tensor<i1>, %x: tensor<f32>) {
  core.if %c {} {
    // expected-error @+1 {{uses a value that is not defined before it, in its own scope}}
    %y = core.exp %x : tensor<f32>
    core.yield
  } {
    core.yield
  }
  func.return
}

// -----

func.func @parameter_in_a_region(%c: tensor<i1>) {
  core.if %c {} {
    // expected-error @+1 {{builtin.parameter: cannot stand in a region}}
    %w = builtin.parameter {parameter_name = "w"} : tensor<f32>
    core.yield
  } {
    core.yield
  }
  func.return
}
