// A lowering pass that is run too early names the one that is missing.
// RUN: not irgrad-opt %s -p layout 2>&1 | filecheck %s --check-prefix=OPEN
// RUN: not irgrad-opt %s -p specialize,fuse,emit-llvm 2>&1 | filecheck %s --check-prefix=UNFUSED
// RUN: not irgrad-opt %s -p specialize,layout,fuse,emit-llvm 2>&1 | filecheck %s --check-prefix=UNPLANNED
// RUN: not irgrad-opt %s -p lower,autodiff 2>&1 | filecheck %s --check-prefix=LOWERED
// RUN: not irgrad-opt %s -p 'schedule{target=z80}' 2>&1 | filecheck %s --check-prefix=TARGET

// OPEN:      error: layout needs specialize to run first
// UNFUSED:   error: core.matmul: is not a kernel: run the pipeline lower first
// UNPLANNED: error: kernel.launch: needs schedule and plan-memory to run first
// LOWERED:   error: kernel.launch: has no derivative: run autodiff before lowering
// TARGET:    error: there is no target 'z80'
func.func @f(%x: tensor<?x4xf32>, %w: tensor<4x4xf32>) -> tensor<?x4xf32> {
  %y = core.matmul %x, %w : tensor<?x4xf32>
  func.return %y : tensor<?x4xf32>
}
