// RUN: irgrad-opt < %s -p 'builtin.module(decompose, simplify)' | filecheck %s
// RUN: irgrad-opt - < %s --pass-pipeline=decompose -o %t
// RUN: filecheck %s --input-file %t
// CHECK: core.where

// RUN: irgrad-opt %s --mlir-print-op-generic | filecheck %s --check-prefix=GENERIC
// GENERIC: "core.flip"(%y) <{axes = [0 : i64]}> : (tensor<4xf32>) -> tensor<4xf32>

// RUN: irgrad-opt %s -p decompose,simplify -o %t --mlir-print-ir-before-all \
// RUN:   --mlir-print-ir-after=decompose 2>&1 | filecheck %s --check-prefix=BEFORE
// BEFORE:     // -----// IR Dump Before decompose //----- //
// BEFORE:     nn.relu
// BEFORE:     IR Dump After decompose
// BEFORE:     core.where
// BEFORE:     IR Dump Before simplify
// BEFORE-NOT: IR Dump

// RUN: irgrad-opt %s -p decompose,simplify -o %t --mlir-print-ir-after-all \
// RUN:   --mlir-print-ir-before=simplify 2>&1 | filecheck %s --check-prefix=AFTER
// AFTER-NOT: IR Dump Before
// AFTER:     IR Dump After decompose
// AFTER:     IR Dump Before simplify
// AFTER:     IR Dump After simplify

// RUN: irgrad-opt %s -p decompose,decompose -o %t --mlir-print-ir-after-change 2>&1 \
// RUN:   | grep Dump | filecheck %s --check-prefix=CHANGE
// CHANGE:     IR Dump After decompose
// CHANGE-NOT: Dump

// A named pipeline shows as its passes.
// RUN: irgrad-opt %s -p 'lower{func=f}' -o %t --mlir-timing 2>&1 | filecheck %s --check-prefix=TIME
// TIME:      {{[0-9.]+}} ms {{[0-9.]+}}% (parse)
// TIME-NEXT: 1. inline
// TIME-NEXT: 2. decompose
// TIME:      100.0% total

// RUN: irgrad-opt --help | filecheck %s --check-prefix=HELP
// HELP: passes:
// HELP: autodiff{func= wrt= mode= into=}
// HELP: mode: `reverse` or `forward`.
// HELP: named pipelines:
// HELP: lower{func=

func.func @f(%x: tensor<4xf32>) -> tensor<4xf32> {
  %y = nn.relu %x : tensor<4xf32>
  %z = core.flip %y {axes = [0]} : tensor<4xf32>
  func.return %z : tensor<4xf32>
}
