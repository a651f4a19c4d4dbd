// RUN: irgrad-opt %s -p specialize,layout,fuse,plan-memory | filecheck %s

// Rows of a parameter are set in place, with no loop over the table.
// CHECK-LABEL: func.func @rows_of_a_parameter
// CHECK:       inherits = true, places = ["parameter"]
// CHECK-NOT:   over = [900]
// CHECK:       builtin.set_parameter
func.func @rows_of_a_parameter(%rows: tensor<3x4xf32>, %ids: tensor<3xi64>) {
  %old = builtin.parameter {parameter_name = "w"} : tensor<900x4xf32>
  %new = core.scatter_set %old, %rows, %ids : tensor<900x4xf32>
  builtin.set_parameter %new {parameter_name = "w"}
  func.return
}

// CHECK-LABEL: func.func @rows_into_another_parameter
// CHECK-NOT:   inherits
// CHECK:       over = [900]
func.func @rows_into_another_parameter(%rows: tensor<3x4xf32>, %ids: tensor<3xi64>) {
  %old = builtin.parameter {parameter_name = "w"} : tensor<900x4xf32>
  %new = core.scatter_set %old, %rows, %ids : tensor<900x4xf32>
  builtin.set_parameter %new {parameter_name = "v"}
  func.return
}

// Only the rows that are read back are cleared.
// CHECK-LABEL: func.func @scatter_read_at_its_indices
// CHECK-NOT:   over = [900]
// CHECK:       func.return
func.func @scatter_read_at_its_indices(%rows: tensor<3x4xf32>, %ids: tensor<3xi64>) -> tensor<3x4xf32> {
  %table = core.scatter_add %rows, %ids : tensor<900x4xf32>
  %sums = core.gather %table, %ids : tensor<3x4xf32>
  func.return %sums : tensor<3x4xf32>
}

// CHECK-LABEL: func.func @scatter_read_elsewhere
// CHECK:       over = [900]
func.func @scatter_read_elsewhere(%rows: tensor<3x4xf32>, %ids: tensor<3xi64>, %others: tensor<3xi64>) -> tensor<3x4xf32> {
  %table = core.scatter_add %rows, %ids : tensor<900x4xf32>
  %sums = core.gather %table, %others : tensor<3x4xf32>
  func.return %sums : tensor<3x4xf32>
}
