"""Branches, loops, sequences and functions, beside ONNX Runtime and finite differences."""

import numpy as np
import pytest
from onnx_models import assert_as_in_runtime, model, normal

import irgrad as paddle

COUNTED = """g (double[T, B, 3] x) => (y) {
    count = Shape<end = 1>(x)
    first = Gather(x, zero)
    none = SequenceEmpty<dtype = 11>()
    last, all, sums = Loop(count, true, first, none) <
    body = b (int64 t, bool c, h, xs) => (bool c2, h2, xs2, sum) {
        row = Gather(x, t)
        product = MatMul(h, w)
        mixed = Add(product, row)
        sum = ReduceSum<keepdims = 0>(mixed)
        sign = Cast<to = 11>(zero)
        is_positive = Greater(sum, sign)
        h2 = If(is_positive) <then_branch = a () => (p) { p = Tanh(mixed) },
                              else_branch = b () => (q) { q = Sin(mixed) }>
        xs2 = SequenceInsert(xs, h2)
        c2 = Identity(c)
    }>
    joined = ConcatFromSequence<axis = 1>(all)
    total = ReduceSum(sums)
    y = Mul(joined, total)
}"""

GROWING = """g (double[1, 2, 3] x) => (y) {
    y = Loop(, true, x) <body = b (int64 t, bool c, double[N, 2, 3] h) => (bool c2, h2) {
        product = MatMul(h, w)
        h2 = Concat<axis = 0>(h, product)
        count = Size(h2)
        c2 = Less(count, forty)
    }>
}"""

SCANNED = """g (double[T, B, 3] x) => (y) {
    first = ReduceMean<keepdims = 0>(x, second)
    last, y = Scan<num_scan_inputs = 1, scan_input_axes = [1], scan_input_directions = [1],
        scan_output_axes = [-1],
        body = b (h, row) => (h2, out) {
            product = MatMul(h, w)
            h2 = Mul(product, row)
            out = Sin(h2)
        }>(first, x)
}"""

CALLED = """g (double[T, B, 3] x) => (y) {
    h = own.Twice<slope = 0.5>(x, w)
    y = own.Dense(h, w)
}
<domain: "own", opset_import: ["": 18, "own": 1]>
Twice <slope> (x, w) => (y) {
    h = own.Dense<gain = @slope>(x, w)
    y = own.Dense<gain = @slope>(h, w)
}
<domain: "own", opset_import: ["": 18]>
Dense <gain: float = 2.0> (x, w) => (y) {
    number = Constant<value_float: float = @gain>()
    factor = CastLike(number, x)
    h = MatMul(x, w)
    wave = Sin(h)
    y = Mul(wave, factor)
}"""

SHAPES = [(1, 2, 3), (4, 1, 3), (3, 5, 3)]


def stored():
    return {
        "w": normal(3, 3).astype("float64"),
        "zero": 0,
        "true": True,
        "forty": 40,
        "second": [1],
    }


@pytest.mark.parametrize(
    ("text", "shapes"),
    [(COUNTED, SHAPES), (GROWING, SHAPES[:1]), (SCANNED, SHAPES), (CALLED, SHAPES)],
    ids=["counted", "growing", "scanned", "called"],
)
def test_values_and_gradients(text, shapes):
    inputs = [normal(*shape).astype("float64") for shape in shapes]
    layer = assert_as_in_runtime(model(text, **stored()), *([x] for x in inputs))

    def total(w):
        return paddle.func.functional_call(layer, {"w": w}, inputs[-1]).sin().sum()

    total(layer.w).backward()
    step = normal(3, 3).T.astype("float64") * 1e-7
    rise = total(layer.w + paddle.to_tensor(step)) - total(layer.w - paddle.to_tensor(step))
    np.testing.assert_allclose((layer.w.grad.numpy() * step).sum(), float(rise) / 2, rtol=1e-5)


def test_branches_of_different_ranks_are_chosen_by_the_shapes_of_each_call():
    text = """g (float[N, 3] x) => (y) {
        count = Shape<end = 1>(x)
        is_one = Equal(count, second)
        y = If(is_one) <then_branch = a () => (p) { p = Squeeze(x) },
                        else_branch = b () => (q) { q = Identity(x) }>
    }"""
    assert_as_in_runtime(model(text, **stored()), [normal(1, 3)], [normal(2, 3)], [normal(1, 3)])


def test_a_change_of_size_may_pass_from_state_to_state_and_the_body_may_stop_the_loop():
    text = """g (float[1] x) => (a, b, c) {
        a, b, c = Loop(forty, , x, x, x) <
        body = b (int64 t, bool go, float[P] p, float[Q] q, float[R] r) => (on, longer, p2, q2) {
            longer = Concat<axis = 0>(p, r)
            p2 = Neg(p)
            q2 = Neg(q)
            on = Less(t, three)
        }>
    }"""
    assert_as_in_runtime(model(text, forty=40, three=3), [normal(1)])


def test_a_number_that_is_a_size_in_a_branch_may_be_negative_outside():
    text = """g (int64 n) => (y, is_negative) {
        is_positive = Greater(n, zero)
        y = If(is_positive) <then_branch = a () => (p) {
            shape = Reshape(n, second)
            zeros = ConstantOfShape(shape)
            p = Size(zeros)
        }, else_branch = b () => (q) { q = Div(n, forty) }>
        is_negative = Less(n, zero)
    }"""
    assert_as_in_runtime(model(text, **stored()), [np.array(3)], [np.array(-50)])


def test_sequences_of_known_and_open_lengths():
    text = """g (float[N, 5] x) => (y, row, count) {
        rows = SplitToSequence<keepdims = 0>(x)
        count = SequenceLength(rows)
        row = SequenceAt(rows, minus)
        columns = SplitToSequence<axis = 1>(x, two)
        fewer = SequenceErase(columns, zero)
        more = SequenceInsert(fewer, x, minus)
        y = ConcatFromSequence<axis = -1>(more)
    }"""
    assert_as_in_runtime(model(text, zero=0, two=2, minus=-1), [normal(1, 5)], [normal(4, 5)])


def test_appending_pieces_of_different_shapes_fails_and_is_not_padded():
    text = """g (int64 count) => (y) {
        none = SequenceEmpty<dtype = 7>()
        all = Loop(count, true, none) <body = b (int64 t, bool c, xs) => (bool c, more) {
            piece = Range(zero, t, one)
            more = SequenceInsert(xs, piece)
        }>
        y = ConcatFromSequence<axis = 0>(all)
    }"""
    with pytest.raises(IndexError):
        paddle.onnx.load(model(text, **stored(), one=1))(3).numpy()


def test_draws_differ_between_calls_and_are_refused_in_a_loop():
    layer = paddle.onnx.load(model("g (float[N] x) => (y) { y = RandomNormalLike<mean = 5.0>(x) }"))
    first, second = (layer(normal(1000)).numpy() for _ in range(2))
    assert abs(first.mean() - 5) < 0.3 and (first != second).any()
    text = """g (float[N] x) => (y) {
        y = Scan<num_scan_inputs = 1, body = b (r) => (s) { s = Bernoulli(r) }>(x)
    }"""
    with pytest.raises(NotImplementedError, match="random draws in a loop"):
        paddle.onnx.load(model(text))
