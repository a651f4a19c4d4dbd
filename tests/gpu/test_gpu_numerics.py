"""The processor's numeric suite, and every schedule. A GPU runs it all, the simulator some."""

import itertools

import numpy as np
import pytest
from control_cases import CONTROL_CASES
from differential import assert_close, build, check_compiled, symbolic, with_gradient
from fuzz.checks import Trial
from native import test_contractions, test_halves, test_math, test_ops
from op_cases import CASES, describe

from irgrad.passes.schedule import panels


def sampled(name, values, every=1):
    """Parametrizes a test. The simulator, which is slow, takes one value in `every`."""
    values = list(values)
    on_device = [pytest.param(value, "device", marks=pytest.mark.gpu) for value in values]
    simulated = [(value, "simulator") for value in values[::every]]
    return pytest.mark.parametrize(
        (name, "cuda"), simulated + on_device, indirect=["cuda"], ids=describe
    )


def normal(*shape, dtype="float32"):
    return np.random.default_rng(shape).normal(size=shape).astype(dtype)


@sampled("case", CASES, 2)
def test_float32_at_constant_extents(case, cuda):
    check_compiled(*test_ops.prepare(case, "float32"), cuda)


@sampled("case", CASES[::-1], 5)
def test_float64_at_run_time_extents(case, cuda):
    check_compiled(*test_ops.prepare(case, "float64", open_sizes=True), cuda)


@sampled("choice", itertools.product(CONTROL_CASES, [("float32", False), ("float64", True)]), 3)
def test_control_flow(choice, cuda):
    case, (floats, open_sizes) = choice
    check_compiled(*test_ops.prepare(case, floats, open_sizes), cuda)


@sampled("choice", [(513, "float32", False), (3000, "int64", False), (40, "float16", True)], 2)
def test_sorts_of_any_length(choice, cuda):
    length, dtype, is_open = choice
    x = (normal(2, length) * 100).astype(dtype)
    module = build(lambda x: x.emitter.call("core.argsort", x), x, open_axes=[(0, 1)] * is_open)
    check_compiled(symbolic(module, [x]), [x], cuda)


@sampled("choice", test_halves.CHOICES, 9)
def test_half_precision(choice, cuda):
    check_compiled(*test_ops.prepare(*choice), cuda)


@sampled("half", test_halves.HALVES)
def test_rounding_to_half_precision(half, cuda):
    test_halves.test_casts_round_to_the_nearest_even(half, cuda)


@sampled("seed", range(30), 3)
def test_matmul(seed, cuda):
    test_contractions.test_matmul(seed, cuda)


@sampled("seed", range(40), 4)
def test_conv(seed, cuda):
    test_contractions.test_conv(seed, cuda)


@sampled("seed", range(300), 10)
def test_random_program(seed, cuda):
    Trial(seed).check([cuda])


@sampled("choice", itertools.product(test_math.FUNCTIONS, ["float32", "float64"]), 7)
def test_error_bound(choice, cuda):
    test_math.test_error_bound(*choice, cuda)


@sampled("dtype", ["int8", "uint8", "int16", "int32", "int64"], 4)
def test_integer_division(dtype, cuda):
    test_math.test_integer_division_never_traps(dtype, cuda)


def test_nan_survives_maxima_and_masked_threads(cuda):
    test_math.test_nan_survives_maxima_and_masked_lanes(cuda)


@sampled("choice", [(size, p) for size in (4, 8) for p in panels.list_panels(size)], 23)
def test_each_panel(choice, cuda, monkeypatch, tmp_path):
    """The product and its gradient read each factor along its terms and across them."""
    itemsize, panel = choice
    monkeypatch.setenv("IRGRAD_CACHE_DIR", str(tmp_path))
    monkeypatch.setattr(panels, "best_panel", lambda *_: (0.0, panel))
    rows, length = panel.rows + 3, 2 * panel.depth + 4
    arrays = [
        normal(*s, dtype=f"f{itemsize}") for s in ((rows, length), (length, panel.columns + 4))
    ]
    check_compiled(
        *with_gradient(build(lambda a, b: (a @ b).tanh() + a @ b, *arrays), arrays), cuda
    )


@sampled(
    "choice",
    itertools.product(
        [(3, 700), (700, 3), (70, 9), (300, 300), (1, 40_000), (40_000, 2)],
        ["float32", "float64", "int8", "int64", "bool"],
        [False, True],
    ),
    7,
)
def test_folds_of_each_team_size(choice, cuda):
    shape, dtype, is_open = choice
    x = normal(*shape) > 3 if dtype == "bool" else (normal(*shape) * 20).astype(dtype)
    folds = ["max", "min"] if dtype == "bool" else ["max", "sum"]
    module = build(
        lambda x: [getattr(x, fold)(axes) for fold in folds for axes in ([0], [1], [0, 1])],
        x,
        open_axes=[(0, 0), (0, 1)] if is_open else [],
    )
    check_compiled(symbolic(module, [x]), [x], cuda)


@sampled("shape", [(5, 3), (1000, 1), (3000, 40)])
def test_a_scatter_adds_repeated_rows_in_order(shape, cuda):
    rows, indices = normal(500, shape[1]), np.random.default_rng(0).integers(0, shape[0], 500) // 3
    module = build(
        lambda r, i: r.emitter.call("core.scatter_add", r, i, shape=shape), rows, indices
    )
    got = module.compile(target=cuda)(rows, indices)
    np.testing.assert_array_equal(got, module.interpret(rows, indices))


def test_wide_accesses_in_a_large_pointwise_kernel(cuda):
    x, bias = normal(300, 256), normal(256, dtype="float64")
    module = build(lambda x, b: [x.astype(b.dtype) + b.broadcast_like(x), x.mT > 0, x * x], x, bias)
    check_compiled(module, [x, bias], cuda)


@sampled("shapes", [[(0, 3), (3, 20)], [(4, 0), (0, 20)], [(4, 3), (3, 0)]])
def test_empty_tensors(shapes, cuda):
    arrays = [np.ones(shape, "float32") for shape in shapes]
    check_compiled(*with_gradient(build(lambda a, b: a @ b, *arrays), arrays), cuda)


def test_long_float32_sums_stay_accurate(cuda):
    a, b = np.full((5, 100_003), 0.3, "float32"), np.full((100_003, 8), 0.7, "float32")
    got = build(lambda a, b: [a @ b, a.sum([1]), b.sum([0])], a, b).compile(target=cuda)(a, b)
    exact = [a.astype("float64") @ b, a.sum(1, "float64"), b.sum(0, "float64")]
    for result, expected in zip(got, exact, strict=True):
        np.testing.assert_allclose(result, expected, rtol=2e-5)


@pytest.mark.gpu
def test_the_same_bits_on_every_run():
    x, w = normal(8, 16, 20, 20), normal(32, 16, 3, 3)
    geometry = dict.fromkeys(["stride", "dilation", "low", "high"], (1, 1))
    module = build(lambda x, w: x.emitter.call("core.conv", x, w, groups=1, **geometry).sum(), x, w)
    module, arrays = with_gradient(module, [x, w])
    compiled = module.compile(target="cuda")
    assert len({b"".join(y.tobytes() for y in compiled(*arrays)) for _ in range(50)}) == 1


@pytest.mark.gpu
@pytest.mark.parametrize("seed", range(10))
def test_code_for_older_gpus(seed):
    Trial(seed).check(["cuda-sm75"])


@pytest.mark.gpu
def test_indices_beyond_32_bits():
    def corners(x):
        table = x.broadcast([2**16 + 8, 2**15]).positions(0, np.dtype("int32")).astype(x.dtype)
        return x.emitter.call("core.concat", table, table.slice((0, 0), (8, 2**15)), axis=0).max(
            [1]
        )

    x = np.zeros(1, "int8")
    rows = np.concatenate([np.arange(2**16 + 8), np.arange(8)]).astype("int8")
    assert_close(build(corners, x).compile(target="cuda")(x), [rows])


@sampled("count", [300, 700], 2)
def test_many_tensors(count, cuda):
    """One kernel has more arguments than a wave takes, and one level more kernels."""
    arrays = [np.full(2, at, "float32") for at in range(count)]
    module = build(lambda *xs: [xs[0].emitter.call("core.concat", *xs, axis=0), *xs], *arrays)
    check_compiled(module, arrays, cuda)
