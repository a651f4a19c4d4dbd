"""Symbolic sizes and indices, against plain integers."""

import itertools
import operator

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st
from xdsl.parser import Parser

from irgrad.dialects import extents, make_context
from irgrad.dialects.core.shaping import reshape_index
from irgrad.dialects.extents import OPEN
from irgrad.dialects.extents_syntax import parse_extent

N, M = extents.symbol("n"), extents.symbol("m")
SYMBOLS = {"n": N, "m": M, "i0": extents.axis("i0", 4), "k0": extents.axis("k0", N)}
POINTS = [
    {"n": n, "m": m, "i0": i, "k0": j}
    for n, m, i in itertools.product((1, 2, 5), (1, 3), range(4))
    for j in range(n)
]

# A formula is a function of the symbols' values and of the functions to use for min and max.
leaves = st.one_of(
    st.integers(-6, 9).map(lambda number: ("number", number)),
    st.sampled_from([*SYMBOLS, "i0", "k0"]).map(lambda name: ("symbol", name)),
)
sizes = st.one_of(
    st.integers(1, 8).map(lambda number: ("number", number)),
    st.sampled_from("nm").map(lambda name: ("symbol", name)),
)
divisors = st.one_of(sizes, st.tuples(st.sampled_from(["mul", "add"]), sizes, sizes))
formulas = st.recursive(
    leaves,
    lambda inner: st.one_of(
        st.tuples(st.sampled_from(["add", "add", "sub", "mul", "min", "max"]), inner, inner),
        st.tuples(st.sampled_from(["floordiv", "mod"]), inner, divisors),
    ),
    max_leaves=6,
)


def compute(formula, values, functions):
    match formula:
        case "number", number:
            return number
        case "symbol", name:
            return values[name]
        case name, left, right:
            function = functions.get(name) or getattr(operator, name)
            return function(compute(left, values, functions), compute(right, values, functions))


def symbolic(formula):
    return compute(formula, SYMBOLS, extents.FUNCTIONS)


def values_of(size):
    return [extents.substitute(size, point) for point in POINTS]


@settings(max_examples=400)
@given(formulas)
def test_arithmetic_agrees_with_integers(formula):
    expected = [compute(formula, point, {"min": min, "max": max}) for point in POINTS]
    assert values_of(symbolic(formula)) == expected


@settings(max_examples=400)
@given(formulas, st.integers(-3, 3))
def test_nothing_negative_is_called_nonnegative(formula, margin):
    size = symbolic(formula)
    size = size - min(values_of(size)) + margin  # close to the edge, where a slip would show
    assert margin >= 0 or not extents.is_nonnegative(size)


@given(formulas)
def test_text_keeps_the_value(formula):
    size = symbolic(formula)
    assert values_of(parse_extent(Parser(make_context(), str(size)))) == values_of(size)


@given(formulas)
def test_a_stride_is_the_step_between_neighbours(formula):
    size = symbolic(formula)
    if (stride := extents.stride(size, "i0")) is not None:
        for point in (point for point in POINTS if point["i0"]):
            before = extents.substitute(size, point | {"i0": point["i0"] - 1})
            assert extents.substitute(size, point) - before == extents.substitute(stride, point)


shapes = st.lists(st.sampled_from([1, 2, 3, 4, N, M, 2 * N]), max_size=4).map(tuple)


@given(shapes)
def test_unflatten_undoes_flatten_with_no_division_left(shape):
    index = extents.axes("i", shape)
    assert extents.unflatten(extents.flatten(index, shape), shape) == index


@given(shapes)
def test_flatten_undoes_unflatten_with_no_division_left(shape):
    position = extents.axis("i0", extents.product(shape))
    assert extents.flatten(extents.unflatten(position, shape), shape) == position


@given(shapes.flatmap(lambda shape: st.tuples(st.just(shape), st.permutations(shape))))
def test_a_reshape_maps_indices_as_numpy_does(pair):
    shape, target = pair[0], tuple(pair[1])
    mapped = reshape_index(extents.axes("i", shape), shape, target)
    point = {"n": 2, "m": 3}
    counts, wanted = ([extents.substitute(size, point) for size in s] for s in (shape, target))
    for index, expected in zip(np.ndindex(*counts), np.ndindex(*wanted), strict=True):
        values = point | {f"i{axis}": at for axis, at in enumerate(index)}
        assert tuple(extents.substitute(entry, values) for entry in mapped) == expected


def test_ranges_simplify_divisions():
    i, j = SYMBOLS["i0"], SYMBOLS["k0"]
    assert (4 * j + i) // 4 == j
    assert (4 * j + i) % 4 == i
    assert (4 * j + i) // 8 == j // 2
    assert (N * i + j) // N == i
    assert extents.lies_within(N * i + j, 4 * N)
    assert not extents.lies_within(N * i + j + 1, 4 * N)


def test_a_constant_result_is_a_plain_int():
    assert type((N + 3) - N) is int


def test_arithmetic_on_an_open_size_stays_open():
    assert all(size is OPEN for size in (OPEN + 1, OPEN - OPEN, N * OPEN, OPEN // 2, 7 % OPEN))


@given(st.lists(formulas, max_size=3))
@settings(deadline=None)
def test_an_evaluator_agrees_with_substitution(some):
    sizes = list(map(symbolic, some))
    evaluate = extents.evaluator(list(POINTS[0]), sizes)
    for point in POINTS:
        assert evaluate(*point.values()) == [extents.substitute(size, point) for size in sizes]
