// RUN: irgrad-opt %s -p 'specialize{sizes=5,5}' | filecheck %s --check-prefix=CONSTANT
// RUN: irgrad-opt %s -p 'specialize{sizes=1,5 symbolic}' | filecheck %s --check-prefix=ONE
// RUN: irgrad-opt %s -p 'specialize{sizes=1,-1}' | filecheck %s --check-prefix=MIXED
// RUN: not irgrad-opt %s -p 'specialize{sizes=4,5}' 2>&1 | filecheck %s --check-prefix=CLASH
// RUN: not irgrad-opt %s -p 'specialize{sizes=5}' 2>&1 | filecheck %s --check-prefix=COUNT
// RUN: not irgrad-run %s -p specialize --interpret -i 1=0 -i 5=0 2>&1 \
// RUN:   | filecheck %s --check-prefix=GUARD

// CONSTANT:      func.func @f(%x: tensor<5xf32>, %y: tensor<5xf32>) -> tensor<5xf32>
// CONSTANT-NEXT:   %z = core.add %x, %y : tensor<5xf32>

// A size of 1 stays a constant, because it broadcasts.
// ONE:      func.func @f(%x: tensor<1xf32>, %y: tensor<?xf32, [#core.extent<n0>]>)
// ONE-NEXT:   %wide = core.broadcast %x : tensor<?xf32, [#core.extent<n0>]>

// MIXED: func.func @f(%x: tensor<1xf32>, %y: tensor<?xf32, [#core.extent<n0>]>)

// COUNT: error: @f has 2 open sizes, but specialize is given [5]
// GUARD: error: @f was specialized for other shapes than [(1,), (5,)]
func.func @f(%x: tensor<?xf32>, %y: tensor<?xf32>) -> tensor<?xf32> {
  %n = core.dim %y {axis = 0} : tensor<i64>
  // CLASH: specialize-sizes.mlir:23:3: error: core.broadcast: cannot broadcast shape [4] to [5]
  %wide = core.broadcast %x, %n : tensor<?xf32>
  %z = core.add %wide, %y : tensor<?xf32>
  func.return %z : tensor<?xf32>
}
