// RUN: irgrad-opt %s -p mixed-precision,simplify | filecheck %s --check-prefixes=CHECK,O1
// RUN: irgrad-opt %s -p 'mixed-precision{level=o2},simplify' | filecheck %s --check-prefixes=CHECK,O2
// RUN: irgrad-opt %s -p 'mixed-precision{dtype=float16 white="core.exp" black="nn.relu"},simplify' | filecheck %s --check-prefix=LISTS
// RUN: not irgrad-opt %s -p 'mixed-precision{white="core.nothing"}' 2>&1 | filecheck %s --check-prefix=UNKNOWN

// UNKNOWN: there is no op named core.nothing

// CHECK-LABEL: func.func @half_lasts_until_an_op_needs_range
// CHECK-NEXT:    %[[X:.+]] = core.cast %x : tensor<2x2xbf16>
// CHECK-NEXT:    %[[P:.+]] = core.matmul %[[X]], %[[X]] : tensor<2x2xbf16>
// CHECK-NEXT:    %[[R:.+]] = nn.relu %[[P]] : tensor<2x2xbf16>
// CHECK-NEXT:    %r = core.cast %[[R]] : tensor<2x2xf32>
// CHECK-NEXT:    %e = core.exp %r : tensor<2x2xf32>
// LISTS-LABEL: func.func @half_lasts_until_an_op_needs_range
// LISTS:         core.matmul {{.*}} : tensor<2x2xf16>
// LISTS:         nn.relu {{.*}} : tensor<2x2xf32>
// LISTS:         core.exp {{.*}} : tensor<2x2xf16>
func.func @half_lasts_until_an_op_needs_range(%x: tensor<2x2xf32>) -> tensor<2x2xf32> {
  %p = core.matmul %x, %x : tensor<2x2xf32>
  %r = nn.relu %p : tensor<2x2xf32>
  %e = core.exp %r : tensor<2x2xf32>
  func.return %e : tensor<2x2xf32>
}

// CHECK-LABEL: func.func @a_constant_goes_along_and_an_input_does_not
// CHECK:         core.multiply {{.*}} : tensor<2x2xbf16>
// CHECK:         core.add {{.*}}, %x : tensor<2x2xf32>
func.func @a_constant_goes_along_and_an_input_does_not(%x: tensor<2x2xf32>) -> tensor<2x2xf32> {
  %p = core.matmul %x, %x : tensor<2x2xf32>
  %three = core.full {value = 3.0} : tensor<2x2xf32>
  %m = core.multiply %p, %three : tensor<2x2xf32>
  %y = core.add %m, %x : tensor<2x2xf32>
  func.return %y : tensor<2x2xf32>
}

// CHECK-LABEL: func.func @a_bias_goes_along_at_o2_and_an_update_never
// O1:            core.add {{.*}} : tensor<2x2xf32>
// O2:            core.add {{.*}} : tensor<2x2xbf16>
// CHECK:         %next = core.subtract {{.*}} : tensor<2x2xf32>
func.func @a_bias_goes_along_at_o2_and_an_update_never(%x: tensor<2x2xf32>) {
  %b = builtin.parameter {parameter_name = "b"} : tensor<2x2xf32>
  %p = core.matmul %x, %x : tensor<2x2xf32>
  %y = core.add %p, %b : tensor<2x2xf32>
  %next = core.subtract %b, %y {role = "update"} : tensor<2x2xf32>
  builtin.set_parameter %next {parameter_name = "b"}
  func.return
}

// CHECK-LABEL: func.func @a_branch_keeps_its_types
// CHECK:         core.if {{.*}} : tensor<2x2xf32>
// CHECK:           core.matmul {{.*}} : tensor<2x2xbf16>
func.func @a_branch_keeps_its_types(%flag: tensor<i1>, %x: tensor<2x2xf32>) -> tensor<2x2xf32> {
  %y = core.if %flag, %x : tensor<2x2xf32> {
  ^bb0(%a: tensor<2x2xf32>):
    %p = core.matmul %a, %a : tensor<2x2xf32>
    core.yield %p
  } {
  ^bb0(%a: tensor<2x2xf32>):
    core.yield %a
  }
  func.return %y : tensor<2x2xf32>
}

// CHECK-LABEL: func.func @float64_stays
// CHECK-NEXT:    %p = core.matmul %x, %x : tensor<2x2xf64>
func.func @float64_stays(%x: tensor<2x2xf64>) -> tensor<2x2xf64> {
  %p = core.matmul %x, %x : tensor<2x2xf64>
  func.return %p : tensor<2x2xf64>
}
