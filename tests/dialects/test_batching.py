"""Each op's batching rule, against a Python loop over the examples."""

import itertools

import numpy as np
import pytest
from control_cases import CONTROL_CASES, repeat
from differential import assert_close, build, with_gradient
from op_cases import CASES, apply, floats

from irgrad.dialects.control import RegionOp, call_host, cond, custom_gradient
from irgrad.dialects.errors import ShapeError
from irgrad.dialects.extents import OPEN
from irgrad.dialects.families import CompositeOp
from irgrad.dialects.op import OPS, TensorOp

SIZES = {"size_from_data": 0, "state_grows": 0, "array_is_read_and_written": 0}
"""The cases that take a size from an input, and the position of that input."""
RAGGED = {"sizes_differ", "array_is_written_in_a_branch", "stacks", "open_result"}
"""The cases whose result's shape depends on data."""


def examples(array, differ=True):
    """Three variants of an input that are as valid as it is."""
    if array.dtype.kind == "f":
        return np.stack([array, array * 0.875, array * 1.125]).astype(array.dtype)
    if array.ndim:
        return np.stack([array, np.flip(array), np.roll(array, 1)])
    other = ~array if array.dtype == bool else array // 2
    return np.stack([array, other if differ else array, array])


def vectorized(module, flags, size=None):
    axes = ",".join("0" if flag else "none" for flag in flags)
    name = "h" if "g" in module.functions else "g"
    options = f"in-axes={axes} into={name}" + (f" size={size}" if size is not None else "")
    return module.apply(f"vectorize{{{options}}},inline{{func={name}}}")


def looped(module, inputs, flags):
    count = len(inputs[flags.index(True)])
    rows = [
        module.interpret(*(x[at] if flag else x for x, flag in zip(inputs, flags, strict=True)))
        for at in range(count)
    ]
    return [np.stack(results) for results in zip(*rows, strict=True)]


def batches(case, arrays):
    """The inputs and their flags: all batched, and then each alone."""
    free = [at for at in range(len(arrays)) if at != SIZES.get(case.label)]
    for chosen in dict.fromkeys([tuple(free), *itertools.combinations(free, 1)]):
        flags = [at in chosen for at in range(len(arrays))]
        inputs = [
            examples(x, case.label not in RAGGED) if flag else x
            for x, flag in zip(arrays, flags, strict=True)
        ]
        if case.label == "open_result":
            inputs = [np.stack([arrays[0], np.flip(arrays[0])])]
        yield inputs, flags


def test_each_op_that_takes_operands_has_a_rule():
    def has_rule(op):
        if issubclass(op, RegionOp):
            return op.vectorize is not RegionOp.vectorize
        return issubclass(op, TensorOp) and (op.vectorize or issubclass(op, CompositeOp))

    lacking = {name for name, op in OPS.items() if not (name.startswith("kernel.") or has_rule(op))}
    sources = {"core.full", "core.constant", "core.iota", "core.data", "builtin.parameter"}
    on_host = {"core.call_host", "dist.begin", "dist.finish"}
    assert lacking == sources | on_host | {"builtin.set_parameter", "core.yield"}


@pytest.mark.parametrize("case", CASES + CONTROL_CASES, ids=str)
@pytest.mark.parametrize("open_sizes", [False, True], ids=["fixed", "open"])
def test_a_batch_gives_what_a_loop_does(case, open_sizes):
    module = case.module(open_sizes=open_sizes)
    for inputs, flags in batches(case, case.arrays()):
        size = None if open_sizes else len(inputs[flags.index(True)])
        got = vectorized(module, flags, size).interpret(*inputs)
        assert_close(got, looped(module, inputs, flags), str(flags))


SMOOTH_CONTROL = [case for case in CONTROL_CASES if case.smooth]


@pytest.mark.parametrize("case", SMOOTH_CONTROL, ids=str)
def test_a_batch_of_gradients(case):
    module, arrays = with_gradient(case.module(), case.arrays())
    if case.label == "nested":  # to the second order, where a loop records the loops inside it
        module = module.apply("autodiff{into=second},inline{func=second}")
        arrays += [np.ones(3), np.ones(3)]
    inputs, flags = next(batches(case, arrays))
    got = vectorized(module, flags).interpret(*inputs)
    assert_close(got, looped(module, inputs, flags))


@pytest.mark.parametrize("case", SMOOTH_CONTROL, ids=str)
def test_the_gradient_of_a_batch(case):
    single = case.module().apply("autodiff,inline{func=f_grad}")
    for inputs, flags in batches(case, case.arrays()):
        batched = vectorized(case.module(), flags)
        seed = floats(*batched.interpret(*inputs)[0].shape)
        got = batched.apply("autodiff").interpret(*inputs, seed, func="g_grad")[1:]
        each = looped(single, [*inputs, seed], [*flags, True])[1:]
        kept = [flag for x, flag in zip(inputs, flags, strict=True) if x.dtype.kind == "f"]
        assert_close(got, [x if flag else x.sum(0) for x, flag in zip(each, kept, strict=True)])


@pytest.mark.parametrize(
    "case",
    [c for c in CASES + CONTROL_CASES if c.label in ("grouped", "batched", "captures", "nested")],
    ids=str,
)
def test_a_batch_of_batches(case):
    for inputs, flags in batches(case, case.arrays()):
        inner = vectorized(case.module(), flags, 3)
        for outer, others in batches(case, inputs):
            got = vectorized(inner, others).interpret(*outer)
            assert_close(got, looped(inner, outer, others), str((flags, others)))


COMPILED = {
    "core.matmul-odd",
    "core.conv-grouped",
    "core.conv_input_grad-strided",
    "core.conv_filter_grad-same",
    "core.gather-batched",
    "core.scatter_add-rows",
    "core.random_bits",
    "nn.max_pool-2x2",
    "core.if-captures",
    "core.while-nested",
    "core.while-stacks",
    "core.scan-scanned_recurrence",
    "core.call_host-open_result",
}


@pytest.mark.parametrize(
    "case", {str(c): c for c in CASES + CONTROL_CASES if str(c) in COMPILED}.values(), ids=str
)
def test_compiled_for_any_batch_size(case):
    module = case.module()
    inputs, flags = next(batches(case, case.arrays()))
    compiled, expected = vectorized(module, flags).compile(), looped(module, inputs, flags)
    for rows in ([0, 1], [1, 0, 1, 1, 0]):
        assert_close(compiled(*(x[rows] for x in inputs)), [y[rows] for y in expected])


@pytest.mark.parametrize(
    "case", [c for c in CASES + CONTROL_CASES if c.label in ("1d", "nested")], ids=str
)
@pytest.mark.parametrize("size", [None, 0])
def test_an_empty_batch(case, size):
    module, flags = case.module(), [True] * len(case.inputs)
    got = vectorized(module, flags, size).interpret(*(x[None][:0] for x in case.inputs))
    assert_close(got, [y[None][:0] for y in module.interpret(*case.inputs)])


def test_a_branch_that_an_example_skips_cannot_fail_on_it():
    def read(table, at):
        return cond(
            at.emitter, at < 3, lambda: [apply("core.gather", table, at)], lambda: [table.sum()]
        )

    table = np.array([1.0, 2.0, 4.0])
    batched = vectorized(build(read, table, np.array(0)), [False, True])
    assert batched.interpret(table, [9, 1, 3])[0].tolist() == [7, 2, 7]
    assert batched.interpret(table, [9, 9])[0].tolist() == [7, 7]


def test_a_branch_that_an_example_skips_gives_it_no_nan():
    def root(w, x):
        return cond(x.emitter, x > 0, lambda: [(w * x).sqrt()], lambda: [-x])

    batched = vectorized(build(root, np.array(1.0), np.array(1.0)), [False, True]).apply("autodiff")
    _, by_w, by_x = batched.interpret(1, [-1, 0, 4], [1, 1, 1], func="g_grad")
    assert (by_w, by_x.tolist()) == (1, [-1, -1, 0.25])


def test_an_example_that_is_done_reads_no_further():
    def total(times, picks, table):
        def step(trip, total):
            return [total + apply("core.gather", table, apply("core.gather", picks, trip))]

        return repeat(times, step, table.sum().full_like(0))

    table, picks = np.array([1.0, 10.0]), np.array([[-1, -1, -1], [1, -1, -1], [0, 1, 0]])
    batched = vectorized(build(total, np.array(0), picks[0], table), [True, True, False])
    assert batched.interpret([0, 1, 3], picks, table)[0].tolist() == [0, 10, 12]


def test_a_hand_written_gradient_sees_one_example():
    def clipped(w, x):
        def backward(inputs, results, cotangents):
            return [(cotangents[0] * inputs[1]).minimum(2), cotangents[0] * inputs[0]]

        return custom_gradient(x.emitter, lambda w, x: [w * x], backward, [w, x])

    batched = vectorized(build(clipped, np.array(1.0), np.array(1.0)), [False, True])
    assert batched.apply("autodiff").interpret(1, [1, 5, 7], [1, 1, 1], func="g_grad")[1] == 5


def test_sizes_may_differ_on_the_way_to_a_result():
    def total(x):
        return call_host(x.emitter, "tests.above", [x], [x.spec.with_shape([OPEN])], "1")[0].sum()

    batched = vectorized(build(total, np.zeros(2)), [True])
    assert batched.interpret([[0, 2], [3, 4]])[0].tolist() == [2, 7]


@pytest.mark.parametrize(
    "case", [c for c in CONTROL_CASES if c.label in {*SIZES, *RAGGED}], ids=str
)
def test_results_of_different_sizes_are_refused(case):
    inputs = [np.stack([x, np.zeros_like(x), np.ones_like(x)]) for x in case.arrays()]
    with pytest.raises(ShapeError, match="differs between the examples of a batch"):
        vectorized(case.module(), [True] * len(inputs)).interpret(*inputs)
