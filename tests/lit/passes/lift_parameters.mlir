// RUN: irgrad-opt %s -p lift-parameters | filecheck %s
// RUN: irgrad-run %s -p lift-parameters --func step -i 2=1 -i 2=3 -i 2=5 | filecheck %s --check-prefix=VALUES

// Data ops come before parameters, and a write becomes a last result.
// CHECK-LABEL: func.func @step(%x: tensor<2xf32>, %rate: tensor<2xf32> {irgrad.data = "rate"},
// CHECK-SAME:    %w: tensor<2xf32> {irgrad.parameter = "a \22w\22"})
// CHECK-SAME:    -> (tensor<2xf32>, tensor<2xf32> {irgrad.parameter = "a \22w\22"})
// CHECK-NEXT:    %y = core.add %x, %w
// CHECK-NEXT:    %next = core.multiply %w, %rate
// CHECK-NEXT:    func.return %y, %next
// VALUES:      result 0: float32[2] = [6, 6]
// VALUES-NEXT: result 1: float32[2] = [15, 15]
func.func @step(%x: tensor<2xf32>) -> tensor<2xf32> {
  %w = builtin.parameter {parameter_name = "a \"w\""} : tensor<2xf32>
  %rate = core.data {name = "rate"} : tensor<2xf32>
  %y = core.add %x, %w : tensor<2xf32>
  %next = core.multiply %w, %rate : tensor<2xf32>
  builtin.set_parameter %next {parameter_name = "a \"w\""}
  func.return %y : tensor<2xf32>
}

func.func @count() {
  %n = builtin.parameter {parameter_name = "n"} : tensor<i32>
  %twice = core.add %n, %n : tensor<i32>
  builtin.set_parameter %twice {parameter_name = "n"}
  func.return
}

// A callee's parameter is taken once, and its second read sees the first write.
// CHECK-LABEL: func.func @calls(
// CHECK-SAME:    %[[N:\w+]]: tensor<i32> {irgrad.parameter = "n"}) ->
// CHECK-NEXT:    %[[FIRST:.+]] = core.add %[[N]], %[[N]]
// CHECK-NEXT:    %[[SECOND:.+]] = core.add %[[FIRST]], %[[FIRST]]
// CHECK-NEXT:    func.return %[[SECOND]] :
func.func @calls() {
  func.call @count() : () -> ()
  func.call @count() : () -> ()
  func.return
}

// CHECK-LABEL: func.func @pure(%x: tensor<2xf32>) -> tensor<2xf32> {
// CHECK-NEXT:    func.return %x
func.func @pure(%x: tensor<2xf32>) -> tensor<2xf32> {
  func.return %x : tensor<2xf32>
}
