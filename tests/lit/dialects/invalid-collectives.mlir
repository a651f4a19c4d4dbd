// RUN: irgrad-opt %s --split-input-file --verify-diagnostics

// What the collectives refuse.

func.func @unknown_reduction(%x: tensor<3xf32>) {
  // expected-error @+1 {{as 'combine', but gets 'mean'}}
  %0 = dist.all_reduce %x {combine = "mean"} : tensor<3xf32>
  func.return
}

// -----

func.func @sum_of_halves(%x: tensor<3xf16>) {
  // expected-error @+1 {{needs integers, float32 or float64, but gets float16[3]}}
  %0 = dist.all_reduce %x : tensor<3xf16>
  func.return
}

// -----

func.func @negative_root(%x: tensor<3xf32>) {
  // expected-error @+1 {{needs a root from 0 up, but gets -1}}
  %0 = dist.broadcast %x {root = -1} : tensor<3xf32>
  func.return
}

// -----

func.func @in_a_branch(%c: tensor<i1>, %x: tensor<3xf32>) {
  core.if %c, %x {} {
  ^bb0(%own: tensor<3xf32>):
    // expected-error @+1 {{dist.all_gather: cannot be inside a branch}}
    %0 = dist.all_gather %own {ranks = 2} : tensor<2x3xf32>
    core.yield
  } {
  ^bb0(%own: tensor<3xf32>):
    core.yield
  }
  func.return
}

// -----

func.func @forged_ticket(%ticket: tensor<i64>) {
  // expected-error @+1 {{needs the ticket of a dist.begin}}
  %0 = dist.finish %ticket : tensor<3xf32>
  func.return
}
