// RUN: irgrad-opt %s -p eval-mode | filecheck %s

// CHECK-LABEL: func.func @dropout_keeps_every_unit
// CHECK-NEXT:    %y = core.identity %x
// CHECK-NEXT:    func.return %y
func.func @dropout_keeps_every_unit(%x: tensor<4xf32>, %u: tensor<4xf32>) -> tensor<4xf32> {
  %noise = core.abs %u : tensor<4xf32>
  %y = nn.dropout %x, %noise {p = 0.25} : tensor<4xf32>
  func.return %y : tensor<4xf32>
}

// CHECK-LABEL: func.func @dropout_scales_down
// CHECK-NEXT:    %[[KEPT:.+]] = core.full {value = 0.75}
// CHECK-NEXT:    %y = core.multiply %x, %[[KEPT]]
func.func @dropout_scales_down(%x: tensor<4xf32>, %noise: tensor<4xf32>) -> tensor<4xf32> {
  %y = nn.dropout %x, %noise {p = 0.25, upscale = false} : tensor<4xf32>
  func.return %y : tensor<4xf32>
}

// CHECK-LABEL: func.func @batch_norm_writes_nothing
// CHECK-NEXT:    %mean = builtin.parameter
// CHECK-NEXT:    %y = nn.batch_norm {{.*}} use_global_stats = true
// CHECK-NEXT:    func.return %y
func.func @batch_norm_writes_nothing(%x: tensor<4x2xf32>, %v: tensor<2xf32>) -> tensor<4x2xf32> {
  %mean = builtin.parameter {parameter_name = "mean"} : tensor<2xf32>
  %y = nn.batch_norm %x, %v, %v, %mean, %v {axis = 1, epsilon = 0.5} : tensor<4x2xf32>
  %seen = core.reduce_sum %x {axes = [0]} : tensor<2xf32>
  %next = nn.batch_norm_choice %seen, %mean : tensor<2xf32>
  builtin.set_parameter %next {parameter_name = "mean"}
  func.return %y : tensor<4x2xf32>
}

// CHECK-LABEL: func.func @inside_a_branch
// CHECK-NOT:     nn.
// CHECK-NOT:     builtin.set_parameter
// CHECK:         func.return
func.func @inside_a_branch(%flag: tensor<i1>, %x: tensor<2xf32>) -> tensor<2xf32> {
  %mean = builtin.parameter {parameter_name = "mean"} : tensor<2xf32>
  %y, %next = core.if %flag, %x, %mean : tensor<2xf32>, tensor<2xf32> {
  ^bb0(%a: tensor<2xf32>, %m: tensor<2xf32>):
    %dropped = nn.dropout %a, %a {p = 0.5} : tensor<2xf32>
    %moved = nn.batch_norm_choice %a, %m : tensor<2xf32>
    core.yield %dropped, %moved
  } {
  ^bb0(%b: tensor<2xf32>, %n: tensor<2xf32>):
    core.yield %b, %n
  }
  builtin.set_parameter %next {parameter_name = "mean"}
  func.return %y : tensor<2xf32>
}

// CHECK-LABEL: func.func @only_a_forward_write_stays
// CHECK-NEXT:    builtin.set_parameter %x {parameter_name = "last_input"}
// CHECK-NEXT:    func.return
func.func @only_a_forward_write_stays(%x: tensor<2xf32>) {
  builtin.set_parameter %x {parameter_name = "last_input"}
  %step = core.negate %x {role = "update"} : tensor<2xf32>
  builtin.set_parameter %step {parameter_name = "w", role = "update"}
  func.return
}
