// RUN: irgrad-opt %s --split-input-file --verify-diagnostics

// What is refused of any op: its operands, attributes and types.

func.func @unknown_op(%x: tensor<4xf32>) {
  // expected-error @+1 {{Operation core.cosh is not registered}}
  %0 = core.cosh %x : tensor<4xf32>
  func.return
}

// -----

func.func @undefined_value() {
  // expected-error @+1 {{SSA value used before assignment}}
  %0 = core.exp %x : tensor<4xf32>
  func.return
}

// -----

func.func @uses_itself() {
  // expected-error @+1 {{SSA value used before assignment}}
  %0 = "core.exp"(%0) : (tensor<4xf32>) -> tensor<4xf32>
  func.return
}

// -----

func.func @defined_twice(%x: tensor<4xf32>) {
  // expected-error @+1 {{SSA value %x is already defined}}
  %x = core.exp %x : tensor<4xf32>
  func.return
}

// -----

func.func @wrong_result(%x: tensor<4xf32>) {
  // expected-error @+1 {{core.exp: gives float32[4], but is declared to give float32[5]}}
  %0 = core.exp %x : tensor<5xf32>
  func.return
}

// -----

func.func @no_result(%x: tensor<4xf32>) {
  // expected-error @+1 {{gives float32[4], but is declared to give nothing}}
  core.exp %x
  func.return
}

// -----

func.func @no_result_to_give_the_shape(%x: tensor<4xf32>) {
  // expected-error @+1 {{core.reshape: needs a result}}
  core.reshape %x
  func.return
}

// -----

func.func @too_many_operands(%x: tensor<4xf32>) {
  // expected-error @+1 {{core.exp: needs 1 operand, but gets 2}}
  %0 = core.exp %x, %x : tensor<4xf32>
  func.return
}

// -----

func.func @too_few_operands() {
  // expected-error @+1 {{core.concat: needs at least 1 operand, but gets 0}}
  %0 = core.concat {axis = 0} : tensor<4xf32>
  func.return
}

// -----

func.func @missing_size(%x: tensor<4xf32>) {
  // expected-error @+1 {{needs 1 last operands of type tensor<i64>, one for each ?}}
  %0 = core.broadcast %x : tensor<?x4xf32>
  func.return
}

// -----

func.func @missing_attribute(%x: tensor<4xf32>) {
  // expected-error @+1 {{core.flip: needs 'axes'}}
  %0 = core.flip %x : tensor<4xf32>
  func.return
}

// -----

func.func @unknown_attribute(%x: tensor<4xf32>) {
  // expected-error @+1 {{has no attribute 'axis'; it has ['axes']}}
  %0 = core.flip %x {axes = [0], axis = 0} : tensor<4xf32>
  func.return
}

// -----

func.func @mistyped_attribute(%x: tensor<4xf32>) {
  // expected-error @+1 {{cannot take 0 as 'axes'}}
  %0 = core.flip %x {axes = 0} : tensor<4xf32>
  func.return
}

// -----

func.func @repeated_attribute(%x: tensor<4xf32>) {
  // expected-error @+1 {{is given an attribute twice}}
  %0 = core.flip %x {axes = [0], axes = []} : tensor<4xf32>
  func.return
}

// -----

func.func @stated_shape(%x: tensor<4xf32>) {
  // expected-error @+1 {{has no attribute 'shape': its result type gives that}}
  %0 = core.reshape %x {shape = [4]} : tensor<2x2xf32>
  func.return
}

// -----

func.func @foreign_attribute(%x: tensor<4xf32>) {
  // expected-error @+1 {{unit is not a number, string, extent, dense array or list}}
  %0 = "core.flip"(%x) <{axes = unit}> : (tensor<4xf32>) -> tensor<4xf32>
  func.return
}

// -----

func.func @discardable_attribute(%x: tensor<4xf32>) {
  // expected-error @+1 {{takes only a role, as a string}}
  %0 = "core.exp"(%x) {fast = true} : (tensor<4xf32>) -> tensor<4xf32>
  func.return
}

// -----

func.func @unknown_role(%x: tensor<4xf32>) {
  // expected-error @+1 {{needs one of ('forward', 'backward', 'update') as its role}}
  %0 = core.exp %x {role = "sideways"} : tensor<4xf32>
  func.return
}

// -----

func.func @stray_region(%x: tensor<4xf32>) {
  // expected-error @+1 {{needs 0 regions and no successors}}
  %0 = "core.exp"(%x) ({}) : (tensor<4xf32>) -> tensor<4xf32>
  func.return
}

// -----

func.func @scalar_result(%x: tensor<4xf32>) {
  // expected-error @+1 {{needs tensors, but gets a scalar}}
  %0 = core.reduce_sum %x {axes = [0]} : f32
  func.return
}

// -----

func.func @unknown_element(%x: tensor<4xf32>) {
  // expected-error @+1 {{tensor<4xi4> is not a ranked tensor of one of i1, ui8, i8, i16, i32, i64, f16, bf16, f32, f64}}
  %0 = core.cast %x : tensor<4xi4>
  func.return
}

// -----

func.func @bad_encoding() {
  // expected-error @+1 {{must list one #core.extent for each ?}}
  %0 = core.data {name = "x"} : tensor<?xf32, "sparse">
  func.return
}

// -----

func.func @too_many_elements() {
  // expected-error @+1 {{at most 2**56 elements}}
  %0 = core.full {value = 0.0} : tensor<1000000000x1000000000xf32>
  func.return
}

// -----

func.func @long_integer() {
  // expected-error @+1 {{an integer must fit in 64 bits}}
  %0 = core.full {value = 9223372036854775808} : tensor<f32>
  func.return
}

// -----

func.func @zero_divisor() {
  // expected-error @+1 {{floordiv needs a positive divisor}}
  %0 = core.full {value = floordiv(n, 0)} : tensor<i64>
  func.return
}

// -----

func.func @missing_literal() {
  // expected-error @+1 {{expected a literal or an extent}}
  %0 = core.full {value = } : tensor<i64>
  func.return
}

// -----

func.func @dense_too_short() {
  // expected-error @+1 {{elements of shape [2] do not fill tensor<3xf32>}}
  %0 = core.constant {value = dense<[1.0, 2.0]> : tensor<3xf32>} : tensor<3xf32>
  func.return
}

// -----

func.func @dense_transposed() {
  // expected-error @+1 {{elements of shape [1, 2] do not fill tensor<2x1xf32>}}
  %0 = core.constant {value = dense<[[1.0, 2.0]]> : tensor<2x1xf32>} : tensor<2x1xf32>
  func.return
}

// -----

func.func @dense_open() {
  // expected-error @+1 {{a dense array needs a tensor type with no open size}}
  %0 = core.constant {value = dense<1.0> : tensor<?xf32>} : tensor<?xf32>
  func.return
}

// -----

func.func @dense_out_of_range() {
  // expected-error @+1 {{int8 cannot hold 200}}
  %0 = core.constant {value = dense<[1, 200]> : tensor<2xi8>} : tensor<2xi8>
  func.return
}

// -----

func.func @dense_overflow() {
  // expected-error @+1 {{float32 cannot hold 1.0e39}}
  %0 = core.constant {value = dense<1.0e39> : tensor<f32>} : tensor<f32>
  func.return
}

// -----

func.func @dense_too_many_bits() {
  // expected-error @+1 {{float32 cannot hold 0x7FF0000000000000}}
  %0 = core.constant {value = dense<0x7FF0000000000000> : tensor<f32>} : tensor<f32>
  func.return
}

// -----

func.func @dense_bad_bytes() {
  // expected-error @+1 {{the string does not hold float32 elements in hexadecimal}}
  %0 = core.constant {value = dense<"0x0102"> : tensor<f32>} : tensor<f32>
  func.return
}

// -----

func.func @dense_huge_splat() {
  // expected-error @+1 {{may fill at most 268,435,456 bytes in all; use core.full}}
  %0 = core.constant {value = dense<0.0> : tensor<1000000000000xf32>} : tensor<1000000000000xf32>
  func.return
}

// -----

func.func @boolean_axis(%x: tensor<2x3xf32>) {
  // expected-error @+1 {{cannot take (True,) as 'axes'}}
  %0 = core.flip %x {axes = [true]} : tensor<2x3xf32>
  func.return
}

// -----

func.func @unknown_symbol(%x: tensor<?xf32, [#core.extent<n>]>) {
  // expected-error @+1 {{core.slice: uses the size m, which no input has}}
  %0 = core.slice %x {start = [n - m]} : tensor<1xf32>
  func.return
}
