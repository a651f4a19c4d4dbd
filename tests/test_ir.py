"""The module API."""

import inspect

import numpy as np
import pytest

from irgrad import ir

X = np.array([[1, 2, 3], [4, 5, 6]], "float32")


def next_line():
    return inspect.currentframe().f_back.f_lineno + 1


@pytest.fixture(params=["interpreted", "compiled"])
def call(request):
    def run(module, *inputs, func=None, parameters=None):
        if request.param == "compiled":
            return module.compile(func)(*inputs, parameters=parameters)
        return module.interpret(*inputs, func=func, parameters=parameters)

    return run


@pytest.fixture
def model():
    module = ir.Module()
    with module.function("square") as f:
        x = f.argument([None, 2])
        f.returns(x * x)
    with module.function("loss") as f:
        x = f.argument([None, 3], name="x")
        (squares,) = f.call("square", f.name(x @ f.parameter("w", [3, 2]), "hidden"))
        f.returns(squares.sum())
    return module


def test_types_are_inferred(model):
    assert model.functions == ["square", "loss"]
    assert "func.func @loss(%x: tensor<?x3xf32>) -> tensor<f32>" in str(model)
    assert "%hidden = core.matmul %x, %w : tensor<?x2xf32>" in str(model)
    model.verify()


def test_a_gradient_through_a_call(model, call):
    w = np.arange(6, dtype="float32").reshape(3, 2)
    module = model.apply("autodiff{func=loss wrt=w,hidden}")
    loss, by_w, by_hidden = call(module, X, 1, func="loss_grad", parameters={"w": w})
    assert loss == ((X @ w) ** 2).sum()
    np.testing.assert_array_equal(by_hidden, 2 * X @ w, strict=True)
    np.testing.assert_array_equal(by_w, X.T @ by_hidden, strict=True)


def test_a_pipeline_leaves_its_module_alone_even_when_it_fails(model):
    before = str(model)
    assert model.apply("inline{func=loss}").functions == ["loss"]
    with pytest.raises(ir.IRError, match="out of range"):
        model.apply("inline{func=loss},prune{keep=5}")
    assert str(model) == before


def test_compiled_code_serves_any_open_size(model):
    square = model.compile("square")
    for rows in (3, 1, 7, 0):
        x = np.arange(rows * 2, dtype="float32").reshape(rows, 2)
        np.testing.assert_array_equal(square(x)[0], x * x, strict=True)
    (kernel,) = square.profile([[1, 2]])
    assert kernel.place.startswith(__file__)


def test_ops_by_name_take_lists_and_open_sizes(call):
    module = ir.Module()
    with module.function() as f:
        x = f.argument([-1, 3])
        rows = f.op("core.iota", axis=0, shape=[x.size(0), 3], dtype="float32")
        bias = f.constant([0.5, 0, 0]).broadcast_like(x)
        f.returns(f.op("core.flip", x + rows + bias, axes=[1]))
    assert call(module, X)[0].tolist() == [[3, 2, 1.5], [7, 6, 5.5]]


def test_parameters_change_only_when_the_call_succeeds(call):
    module = ir.Module()
    with module.function() as f:
        table = f.parameter("table", [3])
        f.set_parameter("table", table + 1)
        f.returns(f.op("core.gather", table, f.argument([], "int64")))
    parameters = {"table": (first := X[0].copy())}
    assert call(module, 2, parameters=parameters) == [3]
    with pytest.raises(IndexError, match=r"test_ir\.py:\d+:\d+: .*index 3 is out of range"):
        call(module, 3, parameters=parameters)
    assert (first.tolist(), parameters["table"].tolist()) == ([1, 2, 3], [2, 3, 4])


def test_results_alias_no_input(call):
    module = ir.Module()
    with module.function() as f:
        f.returns(x := f.argument([2, 3]), x)
    first, second = call(module, X)
    assert not np.shares_memory(first, X) and not np.shares_memory(first, second)


@pytest.mark.parametrize(
    ("inputs", "error", "message"),
    [
        ((), ir.IRError, "@square takes 1 inputs, but gets 0"),
        ((X,), ValueError, r"must have shape \[\?, 2\], but has \[2, 3\]"),
        ((np.ones((1, 2)),), TypeError, "must be float32, but is float64"),
        (([["a", "b"]],), TypeError, "numbers that float32 can hold"),
    ],
)
def test_bad_inputs(model, call, inputs, error, message):
    with pytest.raises(error, match=message):
        call(model, *inputs, func="square")


def test_ops_and_errors_have_the_line_that_wrote_them():
    module = ir.Module()
    with module.function() as f:
        x = f.argument([2, 3])
        line = next_line()
        y = x.tanh()
        with pytest.raises(ValueError, match=r"shapes \[2, 3\] and \[2, 3\]") as caught:
            x @ y
        f.returns(y)
    assert f'tensor<2x3xf32> loc("{__file__}":{line}:13)' in module.to_text(locations=True)
    assert caught.value.place == f"{__file__}:{line + 2}:13"


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda f, x: f.op("core.cosh", x), "there is no op 'core.cosh'"),
        (lambda f, x: f.op("core.add", x), "core.add: needs 2 operands, but gets 1"),
        (lambda f, x: f.op("core.add", x, X), "needs values of the function"),
        (lambda f, x: f.op("core.flip", x), "core.flip: needs 'axes'"),
        (lambda f, x: f.op("core.flip", x, axes=[], axis=0), "has no attribute 'axis'"),
        (lambda f, x: f.op("core.flip", x, axes=[0.5]), "cannot take"),
        (lambda f, x: f.op("core.reshape", x, shape=[-1]), "needs each open size as an int64"),
        (lambda f, x: x.reshape([x]), "needs each open size as an int64"),
        (lambda f, x: x + ir.Module().function().argument([2]), "needs values of the function"),
        (lambda f, x: f.argument([2], "int32") * 0.5, "int32 cannot hold 0.5"),
        (lambda f, x: f.argument([2], "uint16"), "uint16 is not supported"),
        (lambda f, x: f.parameter("w", [None]), "needs a parameter with no open size"),
        (lambda f, x: f.call("missing"), "the module has no function @missing"),
        (lambda f, x: f.call("square", x), r"takes \(tensor<\?x2xf32>\), not \(tensor<2xf32>\)"),
        (lambda f, x: (f.returns(x), -x), "comes after the function has returned"),
        (lambda f, x: (f.parameter("w", [3]), f.set_parameter("w", x)), "but float32.3. elsewhere"),
    ],
)
def test_a_mistake_names_its_line_and_adds_no_function(model, mistake, message):
    with pytest.raises(ir.IRError, match=message) as caught, model.function("new") as f:
        mistake(f, f.argument([2]))
    assert caught.value.place.startswith(f"{__file__}:{mistake.__code__.co_firstlineno}:")
    assert model.functions == ["square", "loss"]


def test_a_name_is_taken_only_once(model):
    with pytest.raises(ir.IRError, match="already has @loss"), model.function("loss"):
        pass


def test_verify_finds_a_use_before_its_definition(model):
    block = model.op.ops.last.body.block
    (parameter := block.first_op).detach()
    block.insert_op_before(parameter, block.last_op)
    with pytest.raises(ir.IRError, match="core.matmul: uses a value that is not defined before it"):
        model.verify()


def test_calls_that_multiply_are_refused_before_any_work(call):
    module = ir.Module()
    with module.function("f0"):
        pass
    for depth in range(40):
        with module.function(f"f{depth + 1}") as f:
            f.call(f"f{depth}")
            f.call(f"f{depth}")
    with pytest.raises(ir.IRError, match="comes to over 1,000,000 ops"):
        call(module, func="f40")


def test_control_flow_is_built_from_closures():
    module = ir.Module()
    with module.function() as f:
        start, factors = f.argument([]), f.argument([None])
        _, halved = f.while_loop(lambda _, x: [x > 2, x / 2], [start > 1, start])
        _, products = f.scan(lambda total, factor: [total * factor] * 2, [halved], [factors])
        f.returns(*f.cond(start > 0, lambda: [products], lambda: [factors]))
    function = module.compile()
    assert function(12, [2, 4])[0].tolist() == [1.5, 6]
    assert function(-1, [2, 4, 5])[0].tolist() == [2, 4, 5]
