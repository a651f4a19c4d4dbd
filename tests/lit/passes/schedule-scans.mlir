// RUN: irgrad-opt %s -p 'decompose{keep=core.cumsum},layout,fuse,schedule{target=avx512}' | filecheck %s

// CHECK-LABEL: func.func @a_long_row_runs_in_lanes
// CHECK-NEXT:    vector = ["k0"]
func.func @a_long_row_runs_in_lanes(%x: tensor<100x900xf32>) -> tensor<100x900xf32> {
  %y = core.cumsum %x {reverse = true} : tensor<100x900xf32>
  func.return %y : tensor<100x900xf32>
}

// CHECK-LABEL: func.func @a_short_row_does_not
// CHECK-NOT:     vector = ["k0"]
func.func @a_short_row_does_not(%x: tensor<900x3xf64>) -> tensor<900x3xf64> {
  %y = core.cumsum %x : tensor<900x3xf64>
  func.return %y : tensor<900x3xf64>
}

// CHECK-LABEL: func.func @the_narrowest_integers_fill_a_register
// CHECK-NEXT:    lanes = 16
func.func @the_narrowest_integers_fill_a_register(%x: tensor<900xi32>) -> tensor<900xi64> {
  %y = core.cast %x : tensor<900xi64>
  func.return %y : tensor<900xi64>
}
