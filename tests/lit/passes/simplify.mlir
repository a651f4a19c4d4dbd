// RUN: irgrad-opt %s -p simplify -o %t
// RUN: filecheck %s --input-file %t
// RUN: irgrad-opt %t -p simplify | diff - %t

// CHECK-LABEL: func.func @exact_identities
// CHECK-NEXT:    func.return %x
func.func @exact_identities(%x: tensor<4xf32>) -> tensor<4xf32> {
  %one = core.full {value = 1.0} : tensor<4xf32>
  %minus_zero = core.full {value = -0.0} : tensor<4xf32>
  %0 = core.multiply %one, %x : tensor<4xf32>
  %1 = core.add %0, %minus_zero : tensor<4xf32>
  %2 = core.negate %1 : tensor<4xf32>
  %3 = core.negate %2 : tensor<4xf32>
  %4 = core.divide %3, %one : tensor<4xf32>
  func.return %4 : tensor<4xf32>
}

// These are no identities for NaN, inf and -0.0.
// CHECK-LABEL: func.func @inexact_identities_stay
// CHECK-NEXT:    %zero = core.full
// CHECK-NEXT:    %a = core.add %x, %zero
// CHECK-NEXT:    %b = core.subtract %a, %a
// CHECK-NEXT:    %c = core.multiply %b, %zero
// CHECK-NEXT:    func.return %c
func.func @inexact_identities_stay(%x: tensor<4xf32>) -> tensor<4xf32> {
  %zero = core.full {value = 0.0} : tensor<4xf32>
  %a = core.add %x, %zero : tensor<4xf32>
  %b = core.subtract %a, %a : tensor<4xf32>
  %c = core.multiply %b, %zero : tensor<4xf32>
  func.return %c : tensor<4xf32>
}

// CHECK-LABEL: func.func @constants_fold
// CHECK-NEXT:    %y = core.full {value = -inf} : tensor<2x2xf32>
// CHECK-NEXT:    func.return %y
func.func @constants_fold() -> tensor<2x2xf32> {
  %0 = core.full {value = 0.0} : tensor<4xf32>
  %1 = core.log %0 : tensor<4xf32>
  %y = core.reshape %1 : tensor<2x2xf32>
  func.return %y : tensor<2x2xf32>
}

// CHECK-LABEL: func.func @equal_ops_are_shared
// CHECK-NEXT:    %a = core.exp %x
// CHECK-NEXT:    func.return %a, %a
func.func @equal_ops_are_shared(%x: tensor<f32>) -> (tensor<f32>, tensor<f32>) {
  %a = core.exp %x : tensor<f32>
  %b = core.exp %x : tensor<f32>
  func.return %a, %b : tensor<f32>, tensor<f32>
}

// CHECK-LABEL: func.func @zeros_of_two_signs_are_not_shared
// CHECK:         func.return %a, %b
func.func @zeros_of_two_signs_are_not_shared() -> (tensor<f32>, tensor<f32>) {
  %a = core.full {value = 0.0} : tensor<f32>
  %b = core.full {value = -0.0} : tensor<f32>
  func.return %a, %b : tensor<f32>, tensor<f32>
}

// CHECK-LABEL: func.func @views_cancel
// CHECK-NEXT:    func.return %x
func.func @views_cancel(%x: tensor<2x3xf32>) -> tensor<2x3xf32> {
  %0 = core.transpose %x {perm = [1, 0]} : tensor<3x2xf32>
  %1 = core.reshape %0 : tensor<6xf32>
  %2 = core.reshape %1 : tensor<3x2xf32>
  %3 = core.transpose %2 {perm = [1, 0]} : tensor<2x3xf32>
  func.return %3 : tensor<2x3xf32>
}

// CHECK-LABEL: func.func @work_comes_before_the_broadcast
// CHECK-NEXT:    %[[SMALL:.+]] = core.exp %x : tensor<3xf32>
// CHECK-NEXT:    %y = core.broadcast %[[SMALL]] : tensor<100x3xf32>
func.func @work_comes_before_the_broadcast(%x: tensor<3xf32>) -> tensor<100x3xf32> {
  %0 = core.broadcast %x : tensor<100x3xf32>
  %y = core.exp %0 : tensor<100x3xf32>
  func.return %y : tensor<100x3xf32>
}

// Unused work goes. Inputs, calls and writes stay, and so does the read after a write.
// CHECK-LABEL: func.func @effects_stay
// CHECK-NEXT:    %unfed = core.data
// CHECK-NEXT:    %old = builtin.parameter
// CHECK-NEXT:    builtin.set_parameter %x
// CHECK-NEXT:    %new = builtin.parameter
// CHECK-NEXT:    func.call @constants_fold
// CHECK-NEXT:    func.return %old, %new
func.func @effects_stay(%x: tensor<f32>) -> (tensor<f32>, tensor<f32>) {
  %unfed = core.data {name = "unfed"} : tensor<f32>
  %unused = core.exp %x : tensor<f32>
  %old = builtin.parameter {parameter_name = "w"} : tensor<f32>
  builtin.set_parameter %x {parameter_name = "w"}
  %new = builtin.parameter {parameter_name = "w"} : tensor<f32>
  %0 = func.call @constants_fold() : () -> tensor<2x2xf32>
  func.return %old, %new : tensor<f32>, tensor<f32>
}

// Whether it sums turns on whether the size is 1.
// CHECK-LABEL: func.func @open_sum_to_stays
// CHECK-NEXT:    core.sum_to %x, %n
func.func @open_sum_to_stays(%x: tensor<?xf32>, %n: tensor<i64>) -> tensor<?xf32> {
  %y = core.sum_to %x, %n : tensor<?xf32>
  func.return %y : tensor<?xf32>
}
