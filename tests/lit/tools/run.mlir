// Compiled and interpreted code print the same.
// DEFINE: %{inputs} = --func step -i '[[1, 2], [3, -4]]' -i 1 --parameter w=-.5
// RUN: irgrad-run %s %{inputs} | filecheck %s --match-full-lines
// RUN: irgrad-run %s %{inputs} --interpret | filecheck %s --match-full-lines
// CHECK:      result 0: float32[2, 2] = {{\[\[}}-0.5, -1], [-1.5, 2]]
// CHECK-NEXT: result 1: bool[2] = [false, true]
// CHECK-NEXT: parameter w: float32[2] = [0.60653, 0.60653]
// CHECK-NOT:  parameter

// RUN: irgrad-run %s %{inputs} --time | filecheck %s --check-prefix=TIME
// TIME: {{[0-9.]+}} us {{[0-9.]+}}% kernel0 {{.*}}run.mlir:{{[0-9]+}}:3
// TIME: us in {{[0-9]+}} kernels
func.func @step(%x: tensor<?x2xf32>) -> (tensor<?x2xf32>, tensor<2xi1>) {
  %limit = core.data {name = "limit"} : tensor<2xi64>
  %w = builtin.parameter {parameter_name = "w"} : tensor<2xf32>
  %n = core.dim %x {axis = 0} : tensor<i64>
  %rows = core.broadcast %w, %n : tensor<?x2xf32>
  %y = core.multiply %x, %rows : tensor<?x2xf32>
  %new = core.exp %w : tensor<2xf32>
  builtin.set_parameter %new {parameter_name = "w"}
  %places = core.iota {axis = 0} : tensor<2xi64>
  %flags = core.equal %places, %limit : tensor<2xi1>
  func.return %y, %flags : tensor<?x2xf32>, tensor<2xi1>
}

// RUN: irgrad-run %s -p 'autodiff{func=pick}' --func pick_grad -i '[1, -inf, nan]' -i '[2, 1, 2]' \
// RUN:   -i 3=1 | filecheck %s --check-prefix=GRADIENT
// GRADIENT:      result 0: float64[3] = [nan, -inf, nan]
// GRADIENT-NEXT: result 1: float64[3] = [0, 1, 2]

// RUN: not irgrad-run %s --func pick -i 0 -i 1=3 2>&1 | filecheck %s --check-prefix=INDEX
// RUN: not irgrad-run %s --func pick -i 0 -i 1=3 --interpret 2>&1 | filecheck %s --check-prefix=INDEX
func.func @pick(%table: tensor<3xf64>, %picks: tensor<?xi64>) -> tensor<?xf64> {
  // INDEX: run.mlir:35:3: error: {{.*}}index 3 is out of range
  %y = core.gather %table, %picks : tensor<?xf64>
  func.return %y : tensor<?xf64>
}
