// RUN: irgrad-opt %s --split-input-file --verify-diagnostics

// What each op's type rule refuses.

func.func @shapes_differ(%x: tensor<2x3xf32>, %y: tensor<3xf32>) {
  // expected-error @+1 {{core.add: needs operands of one shape, but gets float32[2, 3] and float32[3]}}
  %0 = core.add %x, %y : tensor<2x3xf32>
  func.return
}

// -----

func.func @dtypes_differ(%x: tensor<3xf32>, %y: tensor<3xf64>) {
  // expected-error @+1 {{needs operands of one dtype, but gets float32[3] and float64[3]}}
  %0 = core.add %x, %y : tensor<3xf32>
  func.return
}

// -----

func.func @needs_floats(%x: tensor<3xi32>) {
  // expected-error @+1 {{core.exp: needs floats, but gets int32[3]}}
  %0 = core.exp %x : tensor<3xi32>
  func.return
}

// -----

func.func @needs_bits(%x: tensor<4xf32>) {
  // expected-error @+1 {{needs integers or booleans, but gets float32[4]}}
  %0 = core.xor %x, %x : tensor<4xf32>
  func.return
}

// -----

func.func @condition_is_not_boolean(%x: tensor<4xf32>) {
  // expected-error @+1 {{core.where: needs booleans}}
  %0 = core.where %x, %x, %x : tensor<4xf32>
  func.return
}

// -----

func.func @bitcast_width(%x: tensor<4xf32>) {
  // expected-error @+1 {{cannot read the bits of float32[4] as int64}}
  %0 = core.bitcast %x : tensor<4xi64>
  func.return
}

// -----

func.func @check_index_dtype(%x: tensor<3xi32>) {
  // expected-error @+1 {{needs int64 operands, but gets int32[3] and int32[3]}}
  %0 = core.check_index %x, %x : tensor<3xi32>
  func.return
}

// -----

func.func @number_too_large() {
  // expected-error @+1 {{int8 cannot hold 128}}
  %0 = core.full {value = 128} : tensor<i8>
  func.return
}

// -----

func.func @number_not_whole() {
  // expected-error @+1 {{int32 cannot hold 0.5}}
  %0 = core.full {value = 0.5} : tensor<i32>
  func.return
}

// -----

func.func @number_not_boolean() {
  // expected-error @+1 {{bool cannot hold 2}}
  %0 = core.full {value = 2} : tensor<i1>
  func.return
}

// -----

func.func @broadcast_size_operands(%n: tensor<i32>) {
  // expected-error @+1 {{needs two sizes of type int64[], but gets int32[] and int32[]}}
  %0 = core.broadcast_size %n, %n : tensor<i64>
  func.return
}

// -----

func.func @random_state(%state: tensor<3xi64>) {
  // expected-error @+1 {{needs a state of type int64[2], but gets int64[3]}}
  %0 = core.random_bits %state {draw = 0} : tensor<4xi64>
  func.return
}

// -----

func.func @axis_out_of_range(%x: tensor<2x3xf32>) {
  // expected-error @+1 {{needs rising axes of float32[2, 3], but gets [2]}}
  %0 = core.reduce_sum %x {axes = [2]} : tensor<2xf32>
  func.return
}

// -----

func.func @axes_fall(%x: tensor<2x3xf32>) {
  // expected-error @+1 {{needs rising axes of float32[2, 3], but gets [1, 0]}}
  %0 = core.reduce_sum %x {axes = [1, 0]} : tensor<f32>
  func.return
}

// -----

func.func @empty_maximum(%x: tensor<2x0xf32>) {
  // expected-error @+1 {{has no answer over the empty axes [1] of float32[2, 0]}}
  %0 = core.reduce_max %x {axes = [1]} : tensor<2xf32>
  func.return
}

// -----

func.func @reshape_count(%x: tensor<2x3xf32>) {
  // expected-error @+1 {{cannot give float32[2, 3] the shape [5]}}
  %0 = core.reshape %x : tensor<5xf32>
  func.return
}

// -----

func.func @transpose_perm(%x: tensor<2x3xf32>) {
  // expected-error @+1 {{perm must order the 2 axes of float32[2, 3], but is [0, 0]}}
  %0 = core.transpose %x {perm = [0, 0]} : tensor<2x2xf32>
  func.return
}

// -----

func.func @broadcast_shape(%x: tensor<2x3xf32>) {
  // expected-error @+1 {{cannot broadcast shape [2, 3] to [4, 3]}}
  %0 = core.broadcast %x : tensor<4x3xf32>
  func.return
}

// -----

func.func @sum_to_shape(%x: tensor<2x3xf32>) {
  // expected-error @+1 {{cannot sum float32[2, 3] to the shape [2]}}
  %0 = core.sum_to %x : tensor<2xf32>
  func.return
}

// -----

func.func @slice_rank(%x: tensor<2x3xf32>) {
  // expected-error @+1 {{needs a start, a size and a positive step for each of 2 axes}}
  %0 = core.slice %x {start = [0]} : tensor<1x1xf32>
  func.return
}

// -----

func.func @slice_overruns(%x: tensor<4xf32>) {
  // expected-error @+1 {{[2] elements from [1] in steps of [3] do not fit in [4]}}
  %0 = core.slice %x {start = [1], step = [3]} : tensor<2xf32>
  func.return
}

// -----

func.func @pad_overruns(%x: tensor<4xf32>) {
  // expected-error @+1 {{[4] elements from [2] in steps of [1] do not fit in [5]}}
  %0 = core.pad %x {start = [2]} : tensor<5xf32>
  func.return
}

// -----

func.func @concat_shapes(%x: tensor<2x3xf32>, %y: tensor<2x4xf32>) {
  // expected-error @+1 {{cannot join float32[2, 3] and float32[2, 4] along axis 0}}
  %0 = core.concat %x, %y {axis = 0} : tensor<4x3xf32>
  func.return
}

// -----

func.func @gather_batch(%table: tensor<2x3xf32>, %picks: tensor<4xi64>) {
  // expected-error @+1 {{cannot index float32[2, 3] by int64[4] with 1 batch axes}}
  %0 = core.gather %table, %picks {batch = 1} : tensor<4xf32>
  func.return
}

// -----

func.func @scatter_rows(%rows: tensor<2x3xf32>, %picks: tensor<4xi64>) {
  // expected-error @+1 {{cannot add float32[2, 3] into float32[5, 3] at int64[4]}}
  %0 = core.scatter_add %rows, %picks : tensor<5x3xf32>
  func.return
}

// -----

func.func @matmul_shapes(%x: tensor<2x3xf32>) {
  // expected-error @+1 {{core.matmul: cannot multiply shapes [2, 3] and [2, 3]}}
  %0 = core.matmul %x, %x : tensor<2x3xf32>
  func.return
}

// -----

func.func @conv_rank(%x: tensor<2x3xf32>) {
  // expected-error @+1 {{needs an image and a filter of rank 3 and no negative padding}}
  %0 = core.conv %x, %x {stride = [1], low = [0], high = [0], dilation = [1]} : tensor<2x2xf32>
  func.return
}

// -----

func.func @conv_open_filter(%x: tensor<1x2x5xf32>, %w: tensor<?x2x3xf32>) {
  // expected-error @+1 {{needs a filter with no open size, but gets float32[?, 2, 3]}}
  %0 = core.conv %x, %w {stride = [1], low = [0], high = [0], dilation = [1]} : tensor<1x?x3xf32>
  func.return
}

// -----

func.func @conv_channels(%x: tensor<1x2x5xf32>, %w: tensor<4x3x3xf32>) {
  // expected-error @+1 {{a filter of shape [4, 3, 3] in 1 groups does not fit the channels of an image of shape [1, 2, 5]}}
  %0 = core.conv %x, %w {stride = [1], low = [0], high = [0], dilation = [1]} : tensor<1x4x3xf32>
  func.return
}

// -----

func.func @conv_grad_shape(%y: tensor<1x4x3xf32>, %w: tensor<4x2x3xf32>) {
  // expected-error @+1 {{float32[1, 2, 6] convolved with float32[4, 2, 3] is float32[1, 4, 4], not float32[1, 4, 3]}}
  %0 = core.conv_input_grad %y, %w {stride = [1], low = [0], high = [0], dilation = [1]} : tensor<1x2x6xf32>
  func.return
}

// -----

func.func @window_count(%x: tensor<4xf32>) {
  // expected-error @+1 {{needs a window, a stride and a dilation for each of 1 axes}}
  %0 = core.windows %x {window = [2], stride = [], dilation = [1]} : tensor<3x2xf32>
  func.return
}

// -----

func.func @window_stride(%x: tensor<4xf32>) {
  // expected-error @+1 {{needs windows, strides and dilations of at least 1}}
  %0 = core.windows %x {window = [2], stride = [0], dilation = [1]} : tensor<3x2xf32>
  func.return
}

// -----

func.func @window_too_wide(%x: tensor<4xf32>) {
  // expected-error @+1 {{a window of [5] does not fit in [4]}}
  %0 = core.windows %x {window = [3], stride = [1], dilation = [2]} : tensor<1x3xf32>
  func.return
}

// -----

func.func @overlap_open_window(%x: tensor<3x?xf32>) {
  // expected-error @+1 {{needs windows of a known size, but gets float32[3, ?]}}
  %0 = core.overlap_add %x {stride = [1], dilation = [1]} : tensor<4xf32>
  func.return
}

// -----

func.func @overlap_shape(%x: tensor<2x3xf32>) {
  // expected-error @+1 {{float32[2, 3] is not the windows of float32[9]}}
  %0 = core.overlap_add %x {stride = [1], dilation = [1]} : tensor<9xf32>
  func.return
}

// -----

func.func @labels_shape(%x: tensor<2x3xf32>, %labels: tensor<3xi64>) {
  // expected-error @+1 {{needs one label for each row of logits, but gets logits of shape [2, 3] and labels of shape [3]}}
  %0 = nn.cross_entropy %x, %labels : tensor<2xf32>
  func.return
}

// -----

func.func @pool_padding(%x: tensor<4xf32>) {
  // expected-error @+1 {{cannot pool float32[4] over [2]}}
  %0 = nn.max_pool %x {window = [2], stride = [1], low = [-1], high = [0], dilation = [1]} : tensor<2xf32>
  func.return
}

// -----

func.func @open_parameter() {
  // expected-error @+1 {{needs a parameter with no open size, but gets float32[?]}}
  %0 = builtin.parameter {parameter_name = "w"} : tensor<?xf32>
  func.return
}

// -----

func.func @parameter_types_differ(%x: tensor<4xf32>) {
  %0 = builtin.parameter {parameter_name = "w"} : tensor<3xf32>
  // expected-error @+1 {{parameter 'w' is float32[4] here, but float32[3] elsewhere}}
  builtin.set_parameter %x {parameter_name = "w"}
  func.return
}
