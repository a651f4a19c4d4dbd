// RUN: not irgrad-translate %s --func plain --to ptx --target avx2 2>&1 | filecheck %s --check-prefix FORMAT
// RUN: not irgrad-opt %s -p 'lower{func=plain target=avx2},emit-ptx' 2>&1 | filecheck %s --check-prefix HOST
// RUN: not irgrad-opt %s -p 'lower{func=plain target=cuda},emit-llvm' 2>&1 | filecheck %s --check-prefix GPU
// RUN: irgrad-opt %s -p 'lower{func=plain target=cuda}' | sed 's/team = 1/team = 2/' \
// RUN:   | not irgrad-opt -p emit-ptx 2>&1 | filecheck %s --check-prefix EDITED

// FORMAT: the target 'avx2' cannot be translated to 'ptx'
// HOST:   needs schedule for a GPU, group-waves and plan-memory to run first
// GPU:    needs schedule and plan-memory to run first
// EDITED: has a schedule that does not fit it
func.func @plain(%x: tensor<4xf32>) -> tensor<4xf32> {
  %y = core.exp %x : tensor<4xf32>
  func.return %y : tensor<4xf32>
}
