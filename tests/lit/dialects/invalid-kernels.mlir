// RUN: irgrad-opt %s --split-input-file --verify-diagnostics

func.func @block_lacks_the_result(%x: tensor<4xf32>) -> tensor<4xf32> {
  // expected-error @+1 {{needs a block that takes its operands and results}}
  %y = kernel.launch %x {space = [4]} : tensor<4xf32> {
  ^bb0(%in: tensor<4xf32>):
    kernel.yield
  }
  func.return %y : tensor<4xf32>
}

// -----

func.func @store_to_an_operand(%x: tensor<4xf32>) -> tensor<4xf32> {
  %y = kernel.launch %x {space = [4]} : tensor<4xf32> {
  ^bb0(%in: tensor<4xf32>, %out: tensor<4xf32>):
    %one = kernel.scalar {value = 1.0} : f32
    // expected-error @+1 {{can only write a result of its kernel}}
    kernel.store %in, %one {at = i0}
    kernel.yield
  }
  func.return %y : tensor<4xf32>
}

// -----

func.func @load_of_another_type(%x: tensor<4xf32>) -> tensor<4xf32> {
  %y = kernel.launch %x {space = [4]} : tensor<4xf32> {
  ^bb0(%in: tensor<4xf32>, %out: tensor<4xf32>):
    // expected-error @+1 {{must give float32}}
    %element = kernel.load %in {at = i0} : f64
    kernel.yield
  }
  func.return %y : tensor<4xf32>
}

// -----

func.func @product_of_one_factor(%x: tensor<4xf32>) -> tensor<f32> {
  %y = kernel.launch %x {space = []} : tensor<f32> {
  ^bb0(%in: tensor<4xf32>, %out: tensor<f32>):
    // expected-error @+1 {{yields the wrong number of terms for ['dot']}}
    %total = kernel.loop {axes = ["k0"], over = [4], combine = ["dot"]} : f32 {
      %element = kernel.load %in {at = k0} : f32
      kernel.yield %element
    }
    kernel.yield
  }
  func.return %y : tensor<f32>
}

// -----

func.func @index_map_of_another_rank(%x: tensor<4x2xf32>) -> tensor<4xf32> {
  // expected-error @+1 {{needs an index for each axis of float32[4, 2]}}
  %y = kernel.view %x {index = [i0]} : tensor<4xf32>
  func.return %y : tensor<4xf32>
}

// -----

func.func @running_sum_with_no_loop(%x: tensor<4xf32>) -> tensor<4xf32> {
  %y = kernel.launch %x {space = [4]} : tensor<4xf32> {
  ^bb0(%in: tensor<4xf32>, %out: tensor<4xf32>):
    %element = kernel.load %in {at = i0} : f32
    // expected-error @+1 {{needs a place in a kernel.loop that folds nothing}}
    %total = kernel.running_sum %element : f32
    kernel.yield
  }
  func.return %y : tensor<4xf32>
}
