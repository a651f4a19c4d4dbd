// RUN: irgrad-opt %s -p specialize,layout,fuse,plan-memory | filecheck %s

// Rows of a parameter are set in place, with no loop over the table.
// CHECK-LABEL: func.func @rows_of_a_parameter
// CHECK:       inherits = true, places = ["parameter"]
// CHECK-NOT:   over = [3600]
// CHECK:       builtin.set_parameter
func.func @rows_of_a_parameter(%rows: tensor<3x4xf32>, %ids: tensor<3xi64>) {
  %old = builtin.parameter {parameter_name = "w"} : tensor<900x4xf32>
  %new = core.scatter_set %old, %rows, %ids : tensor<900x4xf32>
  builtin.set_parameter %new {parameter_name = "w"}
  func.return
}

// CHECK-LABEL: func.func @rows_into_another_parameter
// CHECK-NOT:   inherits
// CHECK:       over = [3600]
func.func @rows_into_another_parameter(%rows: tensor<3x4xf32>, %ids: tensor<3xi64>) {
  %old = builtin.parameter {parameter_name = "w"} : tensor<900x4xf32>
  %new = core.scatter_set %old, %rows, %ids : tensor<900x4xf32>
  builtin.set_parameter %new {parameter_name = "v"}
  func.return
}

// Only the rows that are read back are cleared.
// CHECK-LABEL: func.func @scatter_read_at_its_indices
// CHECK-NOT:   over = [3600]
// CHECK:       func.return
func.func @scatter_read_at_its_indices(%rows: tensor<3x4xf32>, %ids: tensor<3xi64>) -> tensor<3x4xf32> {
  %table = core.scatter_add %rows, %ids : tensor<900x4xf32>
  %sums = core.gather %table, %ids : tensor<3x4xf32>
  func.return %sums : tensor<3x4xf32>
}

// CHECK-LABEL: func.func @scatter_read_elsewhere
// CHECK:       over = [3600]
func.func @scatter_read_elsewhere(%rows: tensor<3x4xf32>, %ids: tensor<3xi64>, %others: tensor<3xi64>) -> tensor<3x4xf32> {
  %table = core.scatter_add %rows, %ids : tensor<900x4xf32>
  %sums = core.gather %table, %others : tensor<3x4xf32>
  func.return %sums : tensor<3x4xf32>
}

// Each of two tasks clears half of the table, and adds the rows that belong there.
// CHECK-LABEL: func.func @threads_own_rows
// CHECK:       kernel.launch {{.*}} {space = [2],
// CHECK:       kernel.store {{.*}} {at = i0*7200 + k0}
// CHECK:       kernel.store {{.*}} {at = k2, step = 16, first = i0*450, count = 450}
func.func @threads_own_rows(%rows: tensor<5000x16xf32>, %ids: tensor<5000xi64>) -> tensor<900x16xf32> {
  %table = core.scatter_add %rows, %ids : tensor<900x16xf32>
  func.return %table : tensor<900x16xf32>
}

// Each user looks the rows up for itself, so they are never stored.
// CHECK-LABEL: func.func @gather_is_repeated
// CHECK-NOT:   tensor<5000x16xf32>
// CHECK:       func.return
func.func @gather_is_repeated(%table: tensor<900x16xf32>, %ids: tensor<5000xi64>) -> (tensor<5000xf32>, tensor<900x16xf32>) {
  %rows = core.gather %table, %ids : tensor<5000x16xf32>
  %sums = core.reduce_sum %rows {axes = [1]} : tensor<5000xf32>
  %back = core.scatter_add %rows, %ids : tensor<900x16xf32>
  func.return %sums, %back : tensor<5000xf32>, tensor<900x16xf32>
}
