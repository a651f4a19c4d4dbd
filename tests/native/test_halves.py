"""float16 and bfloat16, which compute in float32 and round each result."""

import itertools

import numpy as np
import pytest
from control_cases import CONTROL_CASES
from differential import build, check_compiled, check_each_pass, cpu_targets
from native import test_contractions
from native.test_ops import prepare
from op_cases import CASES, describe

from irgrad import ir
from irgrad.dialects.errors import IRError

HALVES = ["float16", "bfloat16"]
FLOAT32 = np.dtype("float32")

_cases = [
    case
    for case in CASES + CONTROL_CASES
    if case.op not in ("core.bitcast", "core.call_host")
    and any(x.dtype.kind == "f" for x in case.inputs)
]
CHOICES = list(zip(_cases, itertools.cycle(HALVES)))
halves = pytest.mark.parametrize("half", HALVES)


def every(half):
    return np.arange(2**16, dtype="uint16").view(half)


@pytest.mark.parametrize("choice", CHOICES, ids=describe)
def test_each_op_and_its_gradient(choice):
    check_compiled(*prepare(*choice))


@pytest.mark.parametrize("choice", CHOICES[::9], ids=describe)
def test_each_pass_keeps_the_meaning(choice):
    check_each_pass(*prepare(*choice))


@halves
@pytest.mark.parametrize("target", cpu_targets("avx512", "avx2", "neon"))
def test_casts_round_to_the_nearest_even(half, target):
    with np.errstate(all="ignore"):
        exact = every(half).astype(FLOAT32)
        ties = exact[:-1] / 2 + exact[1:] / 2
        near = [np.nextafter(ties, FLOAT32.type(side)) for side in (-np.inf, np.inf)]
        edges = np.uint32([0x7F7FFFFF, 0x7F800001, 0x7FFFFFFF, 0xFFFFFFFF, 1]).view(FLOAT32)
        x = np.concatenate([exact, ties, *near, edges])
        expected = x.astype(half).astype(FLOAT32)
    module = build(lambda x, h: [x.astype(h.dtype), h.astype(FLOAT32)], x, every(half))
    rounded, widened = module.compile(target=target)(x, every(half))
    for got, wanted in ((rounded.astype(FLOAT32), expected), (widened, exact)):
        np.testing.assert_array_equal(got, wanted)
        np.testing.assert_array_equal(np.signbit(got[got == 0]), np.signbit(wanted[got == 0]))


@pytest.mark.parametrize("target", cpu_targets("avx512-bf16"))
@pytest.mark.parametrize("seed", range(16))
def test_products_of_pairs(seed, target):
    test_contractions.test_matmul(seed, target, "bfloat16")
    test_contractions.test_conv(seed, target, "bfloat16")


@pytest.mark.parametrize("target", cpu_targets("avx512-bf16"))
@pytest.mark.parametrize("length", [2, 7, 40])
def test_pairs_take_each_term_once(length, target):
    """Small integers make every sum exact. The factors are slices, whose neighbours are NaN."""
    x = np.full((20, 44), np.nan, "bfloat16")
    x[1:19, 2 : 2 + length] = inner = np.random.default_rng(0).integers(-2, 3, (18, length))

    def products(x):
        part = x.slice((1, 2), (18, length))
        return [part @ part.mT, part.mT @ part]

    module = build(products, x)
    assert "pairs = true" in str(module.apply(f"lower{{target={target}}}"))
    for run in (module.compile(target=target), module.apply("lower").interpret):
        for got, expected in zip(run(x), (inner @ inner.T, inner.T @ inner), strict=True):
            np.testing.assert_array_equal(got.astype(float), expected)


@pytest.mark.parametrize("target", cpu_targets("avx512-bf16"))
def test_pairs_keep_what_a_factor_is_padded_with(target):
    arrays = [np.full(shape, 2, "bfloat16") for shape in ((3, 4), (4, 16))]
    module = build(lambda a, b: a.pad((1, 0), (0, 0), 1) @ b, *arrays)
    assert "pairs = true" in str(module.apply(f"lower{{target={target}}}"))
    check_compiled(module, arrays, target)


def test_a_processor_that_cannot_convert_float16_says_so():
    module = build(lambda x: x + x, np.ones(3, "float16"))
    with pytest.raises(IRError, match="float16 needs a processor with AVX2"):
        module.apply("compile{target=sse2}")


@halves
def test_sums_accumulate_in_float32(half):
    """In its own type, a sum of ones stops growing at 2048 or at 256."""
    x = np.ones((4096, 2), half)
    module = build(lambda x: [x.sum([0]), x.mT @ x], x)
    for result in (*module.interpret(x), *module.compile()(x)):
        assert result.dtype == half and (result == 4096).all()


@halves
def test_each_op_rounds_even_when_fused(half):
    x = np.full(3, 4096, half)
    assert not build(lambda x: x + 1 - x, x).compile()(x)[0].any()


@halves
def test_constants_print_and_read_back_exactly(half):
    for numbers in (every(half), every(half)[::683], np.array([1, 3e4, 1e-7, -0.0], half)):
        module = ir.Module()
        with module.function("f") as f:
            f.returns(f.constant(numbers))
        assert ir.parse(str(module)).interpret()[0].tobytes() == numbers.tobytes()
