// RUN: irgrad-opt %s -p 'vectorize{func=f in-axes=1,none into=g}' | filecheck %s

// RUN: not irgrad-opt %s -p 'vectorize{func=f in-axes=0}' 2>&1 | filecheck %s --check-prefix=COUNT
// RUN: not irgrad-opt %s -p 'vectorize{func=f in-axes=none,none}' 2>&1 | filecheck %s --check-prefix=COUNT
// RUN: not irgrad-opt %s -p 'vectorize{func=f in-axes=2,0}' 2>&1 | filecheck %s --check-prefix=AXIS
// RUN: not irgrad-opt %s -p 'vectorize{func=f size=-1}' 2>&1 | filecheck %s --check-prefix=NEGATIVE
// RUN: not irgrad-opt %s -p 'vectorize{func=f}' 2>&1 | filecheck %s --check-prefix=SIZE
// RUN: not irgrad-opt %s -p 'vectorize{func=store}' 2>&1 | filecheck %s --check-prefix=WRITE
// RUN: not irgrad-opt %s -p 'specialize,vectorize{func=f}' 2>&1 | filecheck %s --check-prefix=LATE
// LATE:     error: vectorize must run before specialize
// COUNT:    error: in-axes needs an entry for each of the 2 inputs of @f, and one that is not none
// AXIS:     error: in-axes needs none or 0 to 1 for input 0, not 2
// NEGATIVE: error: {{.*}}no negative size

// A data op becomes an argument, and the batch size is open.
// CHECK-LABEL: func.func @g(%x: tensor<3x?xf32>, %n: tensor<i64>) -> tensor<?x?xf32>
func.func @f(%x: tensor<3xf32>) -> tensor<?xf32> {
  %n = core.data {name = "n"} : tensor<i64>
  // SIZE: mlir:20:3: error: core.slice: a size or an offset differs between the examples
  %y = core.slice %x, %n {start = [0]} : tensor<?xf32>
  func.return %y : tensor<?xf32>
}

func.func @store(%x: tensor<3xf32>) {
  // WRITE: mlir:26:3: error: builtin.set_parameter: cannot keep a value that depends on one example
  builtin.set_parameter %x {parameter_name = "w"}
  func.return
}
