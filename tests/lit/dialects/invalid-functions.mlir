// RUN: irgrad-opt %s --split-input-file --verify-diagnostics

// expected-error @+1 {{core.full: must stand in a function}}
%0 = core.full {value = 1.0} : tensor<f32>

// -----

func.func @twice() { func.return }
// expected-error @+1 {{@twice is defined twice}}
func.func @twice() { func.return }

// -----

// expected-error @+1 {{needs a body of exactly one block}}
func.func private @declaration(tensor<f32>)

// -----

// expected-error @+1 {{needs a body of exactly one block}}
func.func @two_blocks() {
  func.return
^next:
  func.return
}

// -----

// expected-error @+1 {{must end in func.return}}
func.func @no_return(%x: tensor<f32>) {
  %0 = core.exp %x : tensor<f32>
}

// -----

func.func @early_return() {
  // expected-error @+1 {{must be the last op of its block}}
  func.return
  func.return
}

// -----

func.func @wrong_return(%x: tensor<2xf32>) -> tensor<3xf32> {
  // expected-error @+1 {{@wrong_return is declared to return (tensor<3xf32>), not (tensor<2xf32>)}}
  func.return %x : tensor<2xf32>
}

// -----

// expected-error @+1 {{needs a tensor, such as tensor<f32>, but gets f32}}
func.func @scalar_argument(%x: f32) { func.return }

// -----

// expected-error @+1 {{tensor<*xf32> is not a ranked tensor}}
func.func @unranked_argument(%x: tensor<*xf32>) { func.return }

// -----

func.func @nested_function() {
  // expected-error @+1 {{func.func: cannot stand in func.func}}
  func.func @inner() { func.return }
  func.return
}

// -----

func.func @unknown_callee() {
  // expected-error @+1 {{the module has no function @missing}}
  func.call @missing() : () -> ()
  func.return
}

// -----

func.func @wrong_arguments(%x: tensor<f32>) {
  // expected-error @+1 {{@wrong_arguments takes (tensor<f32>), not ()}}
  func.call @wrong_arguments() : () -> ()
  func.return
}

// -----

func.func @wrong_results() {
  // expected-error @+1 {{@wrong_results returns (), not (tensor<f32>)}}
  %0 = func.call @wrong_results() : () -> tensor<f32>
  func.return
}

// -----

func.func @used_before_defined() -> tensor<f32> {
  // expected-error @+1 {{SSA value used before assignment}}
  %0 = "core.exp"(%1) : (tensor<f32>) -> tensor<f32>
  %1 = core.full {value = 1.0} : tensor<f32>
  func.return %0 : tensor<f32>
}

// -----

func.func @kernel_reaches_outside(%x: tensor<f32>) {
  kernel.launch {space = []} {
    // expected-error @+1 {{uses a value that is not defined before it, in its own scope}}
    %0 = core.exp %x : tensor<f32>
    kernel.yield
  }
  func.return
}

// -----

// expected-error @+1 {{needs a list of extents as its guards}}
func.func @bad_guards() attributes {guards = "none"} { func.return }

// -----

// expected-error @+1 {{is declared to take (tensor<f32>), not ()}}
"func.func"() <{sym_name = "f", function_type = (tensor<f32>) -> ()}> ({ func.return }) : () -> ()

// -----

// expected-error @+1 {{needs a valid 'sym_name'}}
"func.func"() <{function_type = () -> ()}> ({ func.return }) : () -> ()

// -----

// expected-error @+1 {{has no property 'inline'}}
"func.func"() <{sym_name = "f", function_type = () -> (), inline}> ({ func.return }) : () -> ()

// -----

// expected-error @+1 {{needs attributes for each argument or result, or for none}}
"func.func"() <{sym_name = "f", function_type = () -> (), arg_attrs = [{}]}> ({ func.return }) : () -> ()

// -----

func.func @return_with_a_result() {
  // expected-error @+1 {{has operands, results, regions or successors that it cannot take}}
  %0 = "func.return"() : () -> tensor<f32>
}

// -----

#one = [1]
// expected-error @+1 {{an alias cannot use another alias}}
#two = [#one, #one]

// -----

!row = tensor<2xf32>
// expected-error @+1 {{the alias is defined twice}}
!row = tensor<3xf32>

// -----

// With no place in its own location, an op is blamed where it stands.
func.func @unknown_location(%x: tensor<i32>) {
  // expected-error @+1 {{needs floats}}
  %0 = core.exp %x : tensor<i32> loc(unknown)
  func.return
}
