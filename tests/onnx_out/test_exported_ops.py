"""Every op and its gradient in ONNX Runtime, against the interpreter."""

import itertools
import operator

import ml_dtypes
import numpy as np
import pytest
from control_cases import CONTROL_CASES, count, repeat
from differential import build, with_gradient
from exported import check_exported, model_of, run, session_of
from onnxruntime.capi.onnxruntime_pybind11_state import InvalidArgument
from op_cases import CASES, apply, floats

from irgrad import ir
from irgrad.dialects.control import loop
from irgrad.dialects.errors import IRError
from irgrad.dialects.families import UnaryOp
from irgrad.dialects.value import Value, broadcast_together

EXPORTABLE = [case for case in CASES + CONTROL_CASES if case.op != "core.call_host"]
ODD = [np.nan, np.inf, -np.inf, 0.0, -0.0, 1.0, -2.5, 1e-20, 30.0]


@pytest.mark.parametrize("case", EXPORTABLE, ids=str)
@pytest.mark.parametrize(("dtype", "open_sizes"), [("float32", False), ("float64", True)])
def test_op_and_gradient(case, dtype, open_sizes):
    check_exported(*with_gradient(case.module(dtype, open_sizes), case.arrays(dtype)))


@pytest.mark.parametrize(
    "case", [case for case in EXPORTABLE if case.op.startswith(("core.conv", "nn."))], ids=str
)
def test_whole_nodes_at_open_sizes(case):
    check_exported(*with_gradient(case.module("float32", True), case.arrays("float32")))


@pytest.mark.parametrize("opset", [11, 13, 17, 26])
def test_another_opset_is_right_or_refused(opset):
    refused = []
    for case in {case.op: case for case in EXPORTABLE}.values():
        try:
            check_exported(case.module("float32", True), case.arrays("float32"), opset=opset)
        except IRError as error:
            assert "from opset" in str(error)
            refused.append(case.op)
    assert len(refused) <= (0 if opset >= 18 else 16), refused


@pytest.mark.parametrize("case", [c for c in CONTROL_CASES if c.smooth][::3], ids=str)
def test_second_derivatives_of_control_flow(case):
    module, arrays = with_gradient(case.module(open_sizes=True), case.arrays())
    check_exported(*with_gradient(ir.parse(str(module).replace("@f_grad", "@f")), arrays))


def all_open(function, *arrays):
    axes = {(at, axis) for at, x in enumerate(arrays) for axis in range(x.ndim)}
    return build(function, *arrays, open_axes=axes)


def test_an_open_size_may_be_one_or_zero():
    def product(x, y):
        return operator.mul(*broadcast_together(x, y))

    module = all_open(product, floats(1, 1), floats(1, 1)).apply("autodiff,inline{func=f_grad}")
    shapes = [((4, 3), (4, 3)), ((1, 3), (4, 1)), ((4, 3), (1, 1)), ((0, 3), (1, 3))]
    feeds = [[floats(*a), floats(*b), floats(*np.broadcast_shapes(a, b))] for a, b in shapes]
    check_exported(module, *feeds)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_nan_and_inf(dtype):
    def results(x, y):
        unary = [Value.exp, Value.expm1, Value.log1p, Value.tanh, Value.erf, Value.round]
        named = [apply(op, x) for op in ("nn.relu", "nn.sigmoid", "core.erfinv", "core.lgamma")]
        pairs = apply("core.concat", x.unsqueeze((1,)), y.unsqueeze((1,)), axis=1)
        places = pairs.positions(1) * 0
        return [
            *(function(x) for function in unary),
            *named,
            *(x.maximum(y), x.minimum(y), x <= y, apply("core.atan2", x, y)),
            *(pairs.max([1]), pairs.min([1]), pairs.mT.max([0])),
            apply("core.scatter_max", pairs, places, batch=1, shape=pairs.shape),
            *(apply("core.argsort", x, descending=flag) for flag in (False, True)),
            (x <= 0).where(0, (x >= 6).where(6, x)),
        ]

    arrays = list(np.array(list(itertools.product(ODD, ODD)), dtype).T)
    check_exported(build(results, *arrays), arrays)


@pytest.mark.parametrize("dtype", ["uint8", "int8", "int16", "int32", "int64"])
def test_integers_wrap_and_round_down(dtype):
    def results(x, y):
        pairs = apply("core.concat", x.unsqueeze((1,)), y.unsqueeze((1,)), axis=1)
        return [
            *(x // y, x % y, x // 3, x % 3, x * y, -x, abs(x), x << y, x >> y, x.maximum(y), x < y),
            *(pairs.sum([1]), pairs.min([1]), pairs @ pairs.mT, pairs.pad((1, 0), (0, 1), 7)),
            *(apply(op, x) for op in ("core.cumsum", "core.argsort")),
            apply("core.scatter_max", x, x.positions(0) // 2, shape=x.shape),
        ]

    limits = np.iinfo(dtype)
    edges = np.array([limits.min, limits.max, limits.max - 1, -7, -1, 0, 1, 2, 7]).astype(dtype)
    arrays = list(np.array(list(itertools.product(edges, edges))).T)
    check_exported(build(results, *arrays), arrays)


@pytest.mark.parametrize("opset", [20, 26])
@pytest.mark.parametrize("dtype", ["float16", "bfloat16", "float32", "float64"])
def test_the_bits_of_floats(dtype, opset):
    dtype, info = np.dtype(dtype), ml_dtypes.finfo(dtype)
    word = np.dtype(f"i{dtype.itemsize}")
    edges = [*ODD, info.max, info.smallest_normal, info.smallest_subnormal, 1 - info.epsneg]
    drawn = np.random.default_rng(0).integers(-(2**63), 2**63, 2000).astype(word).view(dtype)
    with np.errstate(invalid="ignore"):
        numbers = np.concatenate([np.array(edges, dtype), drawn[~np.isnan(drawn)]])

    def results(bits):
        number = bits.bitcast(dtype)
        return [number.astype(np.dtype("float64")), (-number).bitcast(word)]

    module = build(results, bits := numbers.view(word))
    wide, negated = run(session_of(model_of(module, opset)), bits)
    np.testing.assert_array_equal(wide, numbers.astype("float64"))
    np.testing.assert_array_equal(negated[1:], (-numbers).view(word)[1:])  # but for NaN's sign


@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
def test_half_precision_rounds_after_each_op(dtype):
    def layer(x, w):
        x, w = x.astype(np.dtype(dtype)), w.astype(np.dtype(dtype))
        y = apply("nn.softmax", (x @ w).tanh().pad((1, 0), (0, 0)), axis=1)
        y = (y < 0.3).where(y, 0.25) + y.full_like(1)
        return apply("core.concat", y, y.full_like(2), axis=0).astype(np.dtype("float32"))

    arrays = [floats(5, 3).astype("float32"), floats(3, 4).astype("float32")]
    (got,) = run(session_of(model_of(module := build(layer, *arrays))), *arrays)
    np.testing.assert_allclose(got, *module.interpret(*arrays), ml_dtypes.finfo(dtype).eps)


def test_the_filter_gradient_of_an_empty_batch():
    case = next(case for case in CASES if str(case) == "core.conv_filter_grad-grouped")
    check_exported(case.module("float32", True), [x[:0] for x in case.arrays("float32")])


def test_a_new_pointwise_op_needs_only_its_scalar_body():
    class CubeOp(UnaryOp):
        evaluate = staticmethod(lambda x: x**3)
        scalar = staticmethod(lambda x: x * x * x)

    CubeOp.name = "test.cube"  # which, set so late, does not register it
    module = build(lambda x: x.emitter.emit(CubeOp, x), x := floats(4))
    check_exported(module, [x])
    assert str(module.apply("convert-to-linalg")).count("arith.mulf") == 2


def test_loops_with_no_trip():
    def stacked(times, x):
        scanned = loop(x.emitter, lambda row: [row.exp()], [], [x], reverse=True)
        return [*repeat(times, lambda _, y: [y.sin(), y.sum([0]).sum()], x), *scanned]

    module = build(stacked, count(0), floats(2, 3), open_axes={(1, 0)})
    check_exported(module, [count(0), floats(0, 3)], [count(2), floats(4, 3)])


@pytest.mark.parametrize(
    "function",
    [
        lambda x, n: apply("core.gather", x, n),
        lambda x, n: apply("core.scatter_add", x.sum(), n, shape=(5,)),
        lambda x, n: apply("core.scatter_set", x, x.sum(), n),
        lambda x, n: apply("nn.cross_entropy", x, n),
        lambda x, n: x.slice((n,), (1,)),
        lambda x, n: apply("core.pad", x, start=(n,), shape=(9,)),
    ],
)
def test_a_bad_index_or_size_stops_the_run(function):
    module = build(function, x := floats(5), count(0))
    check_exported(module, [x, count(4)])
    session = session_of(model_of(module))
    for bad in (-2, 5):
        with pytest.raises(InvalidArgument, match="out of data bounds"):
            run(session, x, count(bad))
