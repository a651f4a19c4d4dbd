// RUN: irgrad-opt %s -p 'autodiff{func=f wrt=layer.w into=g}' | filecheck %s --check-prefix=ONE
// RUN: irgrad-run %s --interpret -p 'autodiff{func=f wrt=h,0,r}' --func f_grad \
// RUN:   -i 2 -i 0 -i 1 --parameter layer.w=3 | filecheck %s --check-prefix=NAMES
// RUN: irgrad-opt %s -p 'autodiff{func=f}' --mlir-print-debuginfo | filecheck %s --check-prefix=LOC

// RUN: not irgrad-opt %s -p autodiff 2>&1 | filecheck %s --check-prefix=WHICH
// RUN: not irgrad-opt %s -p 'autodiff{func=f wrt=1}' 2>&1 | filecheck %s --check-prefix=INTEGER
// RUN: not irgrad-opt %s -p 'autodiff{func=f wrt=2}' 2>&1 | filecheck %s --check-prefix=RANGE
// RUN: not irgrad-opt %s -p 'autodiff{func=f wrt=v}' 2>&1 | filecheck %s --check-prefix=NAME
// RUN: not irgrad-opt %s -p 'autodiff{func=f into=square}' 2>&1 | filecheck %s --check-prefix=TAKEN
// WHICH:   error: the module has no @main, so name a function; it has ['square', 'f']
// INTEGER: error: cannot differentiate by 1, which is int32[]
// RANGE:   error: position 2 is out of range: @f has 2 of them
// NAME:    error: @f has no value, input or parameter named 'v'
// TAKEN:   error: the module already has @square; choose another name with into=

func.func @square(%x: tensor<f32>) -> tensor<f32> {
  %h = core.multiply %x, %x : tensor<f32> loc("square.py":1:1)
  func.return %h : tensor<f32>
}

// Only what leads to the parameter is differentiated.
// ONE-LABEL: func.func @g
// ONE:         %y = core.add %h, %h
// ONE-NEXT:    %[[DH:.+]] = core.add %seed, %seed
// ONE-NEXT:    %[[DW:.+]] = core.multiply %[[DH]], %r
// ONE-NEXT:    func.return %y, %[[DW]] :

// `h` is this function's own value, not the one in its callee.
// NAMES:      result 0: float32[] = 24
// NAMES-NEXT: result 1: float32[] = 2
// NAMES-NEXT: result 2: float32[] = 24
// NAMES-NEXT: result 3: float32[] = 6

// A derivative has the location of its op.
// LOC-LABEL: func.func @f_grad
// LOC:         core.multiply %{{.+}}, %x {role = "backward"} : tensor<f32> loc("square.py":1:1)
func.func @f(%x: tensor<f32>, %n: tensor<i32>) -> tensor<f32> {
  %w = builtin.parameter {parameter_name = "layer.w"} : tensor<f32>
  %r = func.call @square(%x) : (tensor<f32>) -> tensor<f32>
  %h = core.multiply %r, %w : tensor<f32>
  %y = core.add %h, %h : tensor<f32>
  func.return %y : tensor<f32>
}
