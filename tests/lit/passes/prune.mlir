// RUN: irgrad-opt %s -p 'prune{func=step keep=0}' | filecheck %s --check-prefixes=POSITION,CALLER
// RUN: irgrad-opt %s -p 'prune{func=step keep=h_1,0}' | filecheck %s --check-prefix=NAME
// RUN: irgrad-opt %s -p 'prune{func=step keep=0 updates}' | filecheck %s --check-prefix=UPDATES
// RUN: irgrad-opt %s -o %t
// RUN: irgrad-opt %s -p 'prune{func=double}' | diff - %t
// RUN: not irgrad-opt %s -p 'prune{func=step keep=2}' 2>&1 | filecheck %s --check-prefix=RANGE
// RUN: not irgrad-opt %s -p 'prune{func=other}' 2>&1 | filecheck %s --check-prefix=MISSING
// RANGE:   error: position 2 is out of range: @step has 2 of them
// MISSING: error: the module has no function @other

// POSITION-LABEL: func.func @step(%x: tensor<2xf32>) -> tensor<2xf32>
// POSITION-NEXT:    %w = builtin.parameter
// POSITION-NEXT:    %h_2 = core.multiply %x, %w
// POSITION-NEXT:    %h_1 = core.negate %h_2
// POSITION-NEXT:    %y = core.exp %h_1
// POSITION-NEXT:    func.return %y :

// NAME-LABEL: func.func @step
// NAME:         %h_1 = core.negate
// NAME:         func.return %h_1, %y :

// UPDATES-LABEL: func.func @step(%x: tensor<2xf32>, %target: tensor<2xf32>) -> tensor<2xf32>
// UPDATES:         builtin.set_parameter %error
// UPDATES-NEXT:    func.return %y :
func.func @step(%x: tensor<2xf32>, %target: tensor<2xf32>) -> (tensor<2xf32>, tensor<f32>) {
  %w = builtin.parameter {parameter_name = "w"} : tensor<2xf32>
  %h_2 = core.multiply %x, %w : tensor<2xf32>
  %h_1 = core.negate %h_2 : tensor<2xf32>
  %y = core.exp %h_1 : tensor<2xf32>
  %error = core.subtract %y, %target : tensor<2xf32>
  builtin.set_parameter %error {parameter_name = "w"}
  %loss = core.reduce_sum %error {axes = [0]} : tensor<f32>
  func.return %y, %loss : tensor<2xf32>, tensor<f32>
}

// A caller keeps its meaning, the write included.
// CALLER-LABEL: func.func @caller
// CALLER-NOT:     func.call
// CALLER:         builtin.set_parameter
// CALLER-NEXT:    %loss = core.reduce_sum
func.func @caller(%x: tensor<2xf32>) -> tensor<f32> {
  %y, %loss = func.call @step(%x, %x)
      : (tensor<2xf32>, tensor<2xf32>) -> (tensor<2xf32>, tensor<f32>)
  func.return %loss : tensor<f32>
}

// It needs all that it has, so it stays as it is.
func.func @double(%x: tensor<2xf32>) -> tensor<2xf32> {
  %y = core.add %x, %x : tensor<2xf32>
  func.return %y : tensor<2xf32>
}
