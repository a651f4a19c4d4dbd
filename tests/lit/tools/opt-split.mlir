// A part that fails does not stop the others, and its line counts from the top of the file.
// RUN: not irgrad-opt %s --split-input-file > %t.out 2> %t.err
// RUN: filecheck %s --input-file %t.out
// RUN: filecheck %s --input-file %t.err --check-prefix=ERROR

// CHECK: func.func @first
func.func @first() { func.return }

// -----

// CHECK:      {{^// -----$}}
// CHECK-NEXT: {{^// -----$}}
func.func @second(%x: tensor<i32>) {
  // ERROR: opt-split.mlir:15:3: error: core.exp: needs floats, but gets int32[]
  %0 = core.exp %x : tensor<i32>
  func.return
}

// -----

// CHECK: func.func @first
func.func @first() { func.return }
