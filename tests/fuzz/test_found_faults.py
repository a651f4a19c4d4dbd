"""One small case for each kind of fault that the fuzzer has found."""

import ml_dtypes
import numpy as np
import pytest
from differential import assert_close, build

from irgrad import ir
from irgrad.dialects.control import loop
from irgrad.engine.compiler import CompiledFunction


def test_padding_keeps_the_sign_of_zero():
    x = np.ones(3, "float32")
    (y,) = build(lambda x: x.pad((1,), (0,), -0.0), x).compile()(x)
    assert np.signbit(y).tolist() == [True, False, False, False]


def test_no_gradient_passes_a_bitcast_between_the_halves():
    x = np.ones(3, ml_dtypes.bfloat16)
    module = build(lambda x: x.bitcast(np.dtype("float16")), x).apply("autodiff")
    assert_close(module.interpret(x, np.ones(3, "float16"), func="f_grad")[1:], [x - x])


def test_a_batched_sum_to_rounds_a_half_once():
    x = np.array([[2048, -2048], [1, 0]], "float16")
    module = build(lambda x: x.sum_to((1,)), x).apply("vectorize")
    assert module.interpret(x[None], func="f_batched")[0].tolist() == [[1]]


def test_a_composite_of_halves_is_batched_and_differentiated_in_float32():
    def normalize(x):
        ones = x.sum([0]).full_like(1)
        return x.emitter.call("nn.batch_norm", x, *[ones] * 4, axis=1, epsilon=0.0)

    x = np.array([[300], [-300], [600], [-600]], "float16")  # their squares overflow
    seed, module = np.array([[64], [0], [0], [0]], "float16"), build(normalize, x)
    batched = module.apply("vectorize").interpret(x[None], func="f_batched")
    assert_close([batched[0][0]], module.interpret(x))
    for mode in ("reverse", "forward"):
        narrow, wide = (
            build(normalize, x.astype(dtype))
            .apply(f"autodiff{{mode={mode} into=g}}")
            .interpret(x.astype(dtype), seed.astype(dtype), func="g")
            for dtype in ("float16", "float32")
        )
        assert_close(narrow, [y.astype("float16") for y in wide])


def test_a_loop_with_no_trip_knows_the_open_sizes_of_its_rows():
    def sum_of_states(x, rows):
        return loop(x.emitter, lambda state, _: [state + 1, state], [x], [rows])[1].sum([0])

    x, rows = np.ones(3), np.ones(0)
    module = build(sum_of_states, x, rows, open_axes=[(0, 0)])
    for run in (module.interpret, module.compile()):
        assert_close(run(x, rows), [np.zeros(3)])


def test_a_power_of_one_half_is_not_a_root():
    x = np.array([-np.inf, -0.0, 4])
    module = build(lambda x: x**0.5, x)
    for run in (module.interpret, module.compile()):
        assert str(run(x)[0].tolist()) == "[inf, 0.0, 2.0]"


def test_a_product_of_a_broadcast_is_as_accurate_as_any_other():
    x, y = np.array(0.1, "float32"), np.ones((4099, 1), "float32")
    (sums,) = build(lambda x, y: x.broadcast([2, 4099]) @ y, x, y).interpret(x, y)
    np.testing.assert_array_equal(sums, np.full((2, 4099), x) @ y)


def test_the_reverse_of_a_loop_may_need_a_known_size():
    def step(state, row):
        size = state.emitter.call("core.dim", state, axis=0)
        return [state * size.astype(state.dtype).broadcast_like(state)]

    x, rows = np.ones(2), np.ones(3)
    module = build(lambda x, rows: loop(x.emitter, step, [x], [rows]), x, rows).apply("autodiff")
    assert module.interpret(x, rows, x, func="f_grad")[1].tolist() == [8, 8]


def test_mixed_precision_leaves_a_bitcast_alone():
    x = np.ones((2, 2), "float32")
    module = build(lambda x: (x @ x).bitcast(x.dtype), x).apply("mixed-precision")
    assert_close(module.interpret(x), [x @ x])


def test_a_packed_weight_may_be_a_product_of_packed_weights():
    rng, module = np.random.default_rng(0), ir.Module()
    x, a, b = rng.normal(size=(3, 256, 256)).astype("float32")
    with module.function() as f:
        f.returns(f.argument(x.shape) @ (f.parameter("a", a.shape) @ f.parameter("b", b.shape).mT))
    assert_close(CompiledFunction(module.op, packs=True)([x], {"a": a, "b": b}), [x @ (a @ b.T)])


def test_a_softmax_over_nothing_is_refused_even_where_it_never_runs():
    with pytest.raises(ValueError, match="nn.softmax: has no answer over the empty axes"):
        build(lambda x: x.emitter.call("nn.softmax", x, axis=0), np.zeros(0))
