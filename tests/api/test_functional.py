"""Activations, losses, convolution and pooling against NumPy."""

import math

import numpy as np
import pytest

import irgrad as paddle
from irgrad import nn
from irgrad.nn import functional as F

rng = np.random.default_rng(1)
X, Y = rng.normal(size=(4, 5)) * 3, rng.normal(size=(4, 5))
CHANCES, SOFT = rng.dirichlet(np.ones(5), 4), rng.dirichlet(np.ones(5), 4)
LABELS, WEIGHTS = np.array([1, 0, 4, 1]), rng.uniform(0.5, 2, 5)
IMAGES, FILTERS, BIAS = (rng.normal(size=shape) for shape in [(2, 4, 7, 6), (6, 4, 3, 2), 6])

SIGMOID, SOFTPLUS = 1 / (1 + np.exp(-X)), np.logaddexp(0, X)
LOG_SOFTMAX = X - np.logaddexp.reduce(X, 1, keepdims=True)
NLL, SOFT_NLL = -LOG_SOFTMAX[range(4), LABELS], -(SOFT * LOG_SOFTMAX).sum(1)
SMOOTHED_NLL = 0.9 * NLL - 0.1 * LOG_SOFTMAX.mean(1)
BCE = -(SOFT * np.log(CHANCES) + (1 - SOFT) * np.log(1 - CHANCES))
HUBER = np.where(abs(X - Y) <= 2, (X - Y) ** 2 / 2, 2 * abs(X - Y) - 2)

# Each layer calls its function, so these tables test both.
ACTIVATIONS = {
    "ReLU": ({}, np.maximum(X, 0)),
    "ReLU6": ({}, np.clip(X, 0, 6)),
    "LeakyReLU": ({"negative_slope": 0.2}, np.maximum(X, 0.2 * X)),
    "Sigmoid": ({}, SIGMOID),
    "LogSigmoid": ({}, np.log(SIGMOID)),
    "Tanh": ({}, np.tanh(X)),
    "Silu": ({}, X * SIGMOID),
    "GELU": ({}, X * (1 + np.vectorize(math.erf)(X / 2**0.5)) / 2),
    "ELU": ({"alpha": 2}, np.where(X > 0, X, 2 * np.expm1(X))),
    "Softplus": ({"beta": 2, "threshold": 5}, np.where(X > 2.5, X, np.logaddexp(0, 2 * X) / 2)),
    "Softsign": ({}, X / (1 + abs(X))),
    "Mish": ({}, X * np.tanh(SOFTPLUS)),
    "Hardtanh": ({}, np.clip(X, -1, 1)),
    "Hardsigmoid": ({}, np.clip(X * 0.1666667 + 0.5, 0, 1)),
    "Hardswish": ({}, X * np.clip(X + 3, 0, 6) / 6),
    "Softmax": ({"axis": 0}, np.exp(X) / np.exp(X).sum(0)),
    "LogSoftmax": ({}, LOG_SOFTMAX),
}


@pytest.mark.parametrize("name", ACTIVATIONS)
def test_activation(check, name):
    options, expected = ACTIVATIONS[name]
    check(getattr(nn, name)(**options), expected, X)


def loss(name, **options):
    def apply(x, label, weight=None):
        return getattr(nn, name)(**options, **({} if weight is None else {"weight": weight}))(
            x, label
        )

    return apply


def entropy(**options):
    return loss("CrossEntropyLoss", **options)


CASES = {
    "tanh form of gelu": (
        lambda x: F.gelu(x, True),
        X * (1 + np.tanh((2 / np.pi) ** 0.5 * (X + 0.044715 * X**3))) / 2,
        X,
    ),
    "linear": (F.linear, X @ Y.T + X[:, 0], X, Y.T, X[:, 0]),
    "one_hot": (lambda i: F.one_hot(i, 5), np.eye(5, dtype="f")[LABELS], LABELS),
    "embedding of any table": (
        lambda i, x: F.embedding(i, x, sparse=True),
        X.T[LABELS],
        LABELS,
        X.T,
    ),
    "flatten some axes": (lambda x: nn.Flatten(1, -2)(x), IMAGES.reshape(2, 28, 6), IMAGES),
    "square error": (F.square_error_cost, (X - Y) ** 2, X, Y),
    "mse": (loss("MSELoss"), ((X - Y) ** 2).mean(), X, Y),
    "l1": (loss("L1Loss", reduction="sum"), abs(X - Y).sum(), X, Y),
    "huber": (loss("SmoothL1Loss", delta=2, reduction="none"), HUBER, X, Y),
    "smooth l1": (loss("SmoothL1Loss", delta=2, is_huber=False), HUBER.mean() / 2, X, Y),
    "bce": (loss("BCELoss"), (BCE * WEIGHTS).mean(), CHANCES, SOFT, WEIGHTS),
    "bce of a sure mistake": (loss("BCELoss"), np.float64(100), np.zeros(1), np.ones(1)),
    "bce with logits": (
        lambda x, y, w: F.binary_cross_entropy_with_logits(x, y, None, "none", w),
        WEIGHTS * SOFT * np.logaddexp(0, -X * 400) + (1 - SOFT) * np.logaddexp(0, X * 400),
        *(X * 400, SOFT, WEIGHTS),
    ),
    "nll": (loss("NLLLoss"), np.average(NLL, 0, WEIGHTS[LABELS]), LOG_SOFTMAX, LABELS, WEIGHTS),
    "entropy": (entropy(), NLL.mean(), X, LABELS),
    "column of labels": (entropy(reduction="none"), NLL[:, None], X, LABELS[:, None]),
    "lone vector": (entropy(), NLL[0], X[0], LABELS[0]),
    "classes first": (entropy(axis=0, reduction="sum"), NLL.sum(), X.T, LABELS.astype("int32")),
    "class weights": (entropy(), np.average(NLL, 0, WEIGHTS[LABELS]), X, LABELS, WEIGHTS),
    "ignored labels": (entropy(ignore_index=1), NLL[1:3].mean(), X, LABELS),
    "all ignored": (entropy(), np.float64(0), X, np.full(4, -100)),
    "from chances": (entropy(use_softmax=False), NLL.mean(), np.exp(LOG_SOFTMAX), LABELS),
    "soft labels": (entropy(soft_label=True), SOFT_NLL.mean(), X, SOFT),
    "weighted soft labels": (
        entropy(soft_label=True),
        np.average(SOFT_NLL, 0, SOFT @ WEIGHTS),
        *(X, SOFT, WEIGHTS),
    ),
    "masked class": (entropy(soft_label=True), np.float64(0), [[0, -np.inf]], [[1.0, 0]]),
    "smoothing": (
        entropy(label_smoothing=0.1, ignore_index=0),
        SMOOTHED_NLL[[0, 2, 3]].mean(),
        X,
        LABELS,
    ),
    "softmax too": (
        lambda x, i: paddle.concat(F.softmax_with_cross_entropy(x, i, return_softmax=True), 1),
        np.column_stack([NLL, np.exp(LOG_SOFTMAX)]),
        *(X, LABELS),
    ),
    "top two": (
        lambda x, i: paddle.static.accuracy(x, i, 2),
        np.float32(0.5),
        *(np.array([[3.0, 2, 1], [1, 1, 1], [0, 5, 9], [4, 5, 9]]), np.array([[1], [2], [2], [0]])),
    ),
}


@pytest.mark.parametrize("case", CASES)
def test_function_gives_the_known_answer(check, case):
    check(*CASES[case])


def correlate(images, filters, stride=(1, 1), sides=((0, 0), (0, 0)), dilation=1, mode="constant"):
    padded = np.pad(images, [(0, 0), (0, 0), *sides], mode)
    spans = [(size - 1) * dilation + 1 for size in filters.shape[2:]]
    windows = np.lib.stride_tricks.sliding_window_view(padded, spans, (2, 3))
    taken = windows[:, :, :: stride[0], :: stride[1], ::dilation, ::dilation]
    return np.einsum("nchwij,ocij->nohw", taken, filters)


CONVOLUTIONS = [
    ({}, {}),
    ({"padding": "valid", "stride": 2}, {"stride": (2, 2)}),
    ({"padding": 1, "stride": [1, 2]}, {"stride": (1, 2), "sides": [(1, 1), (1, 1)]}),
    ({"padding": [2, 1], "dilation": 2}, {"dilation": 2, "sides": [(2, 2), (1, 1)]}),
    ({"padding": [1, 0, 2, 3]}, {"sides": [(1, 0), (2, 3)]}),
    ({"padding": [[0, 0], [0, 0], [1, 0], [2, 3]]}, {"sides": [(1, 0), (2, 3)]}),
    ({"padding": "SAME"}, {"sides": [(1, 1), (0, 1)]}),
    ({"padding": "SAME", "stride": 2}, {"stride": (2, 2), "sides": [(1, 1), (0, 0)]}),
    ({"padding": 2, "padding_mode": "reflect"}, {"sides": [(2, 2)] * 2, "mode": "reflect"}),
    ({"padding": 2, "padding_mode": "replicate"}, {"sides": [(2, 2)] * 2, "mode": "edge"}),
    ({"padding": 2, "padding_mode": "circular"}, {"sides": [(2, 2)] * 2, "mode": "wrap"}),
]


@pytest.mark.parametrize(("options", "geometry"), CONVOLUTIONS, ids=str)
def test_convolution(check, options, geometry):
    weight, bias = map(nn.initializer.Assign, (FILTERS, BIAS))
    layer = nn.Conv2D(4, 6, [3, 2], **options, dtype="double", weight_attr=weight, bias_attr=bias)
    check(layer, correlate(IMAGES, FILTERS, **geometry) + BIAS[:, None, None], IMAGES)


def test_grouped_convolution_with_channels_last(check):
    filters, sides = FILTERS[:, :2], [(1, 0), (0, 2)]
    halves = zip(np.split(IMAGES, 2, 1), np.split(filters, 2), strict=True)
    expected = np.concatenate([correlate(*half, sides=sides) for half in halves], 1)
    padding = [(0, 0), *sides, (0, 0)]
    check(
        lambda x: F.conv2d(x, paddle.assign(filters), None, 1, padding, 1, 2, "NHWC"),
        expected.transpose(0, 2, 3, 1),
        IMAGES.transpose(0, 2, 3, 1),
    )


def pool(reduce, rows, columns, padding=0):
    """Reduces each cell of a grid, given the bounds of its rows and columns."""
    images = np.pad(IMAGES, [(0, 0), (0, 0), (padding, padding), (padding, padding)])
    cells = [[reduce(images[..., a:b, c:d], (2, 3)) for c, d in columns] for a, b in rows]
    return np.array(cells).transpose(2, 3, 0, 1)


PAIRS, CUT = [(0, 2), (2, 4), (4, 6)], [(0, 2), (1, 4), (3, 6), (5, 8)]
TRIPLES = [(0, 3), (2, 5), (4, 7), (6, 9)]
POOLS = [
    ("MaxPool2D", (2,), {}, pool(np.max, PAIRS, PAIRS)),
    ("MaxPool2D", (2,), {"ceil_mode": True}, pool(np.max, [*PAIRS, (6, 7)], PAIRS)),
    ("MaxPool2D", (3, 2, 1), {}, pool(np.max, CUT, CUT[:3])),
    ("MaxPool2D", (3, 2, "SAME"), {}, pool(np.max, CUT, TRIPLES[:3])),
    ("AvgPool2D", (2,), {}, pool(np.mean, PAIRS, PAIRS)),
    ("AvgPool2D", (2,), {"divisor_override": 3}, pool(np.sum, PAIRS, PAIRS) / 3),
    ("AvgPool2D", (3, 2, 1), {"ceil_mode": True}, pool(np.mean, CUT, CUT)),
    ("AvgPool2D", (3, 2, 1, True), {"exclusive": False}, pool(np.mean, TRIPLES, TRIPLES, 1)),
    ("AdaptiveAvgPool2D", (1,), {}, IMAGES.mean((2, 3), keepdims=True)),
    ("AdaptiveAvgPool2D", (3,), {}, pool(np.mean, TRIPLES[:3], PAIRS)),
    ("AdaptiveAvgPool2D", ([None, 1],), {}, IMAGES.mean(3, keepdims=True)),
]


@pytest.mark.parametrize(("name", "args", "options", "expected"), POOLS)
def test_pooling(check, name, args, options, expected):
    check(getattr(nn, name)(*args, **options), expected, IMAGES)


def test_pooling_an_open_height_with_channels_last(exe):
    x = paddle.static.data("x", [None, None, None, 4], "float64")
    y = F.avg_pool2d(x, 3, 2, 1, ceil_mode=True, data_format="NHWC")
    (got,) = exe.run(feed={"x": IMAGES.transpose(0, 2, 3, 1)}, fetch_list=[y])
    np.testing.assert_allclose(got.transpose(0, 3, 1, 2), pool(np.mean, CUT, CUT))


@pytest.mark.parametrize(
    ("function", "slope"), [(F.log_sigmoid, 0.5), (F.softplus, 0.5), (F.elu, 1)]
)
def test_gradient_is_right_at_zero_and_finite_far_out(exe, function, slope):
    x = paddle.to_tensor([0.0, -1e4, 1e4], stop_gradient=False)
    (got,) = exe.run(fetch_list=paddle.static.gradients(function(x), x))
    assert got[0] == slope and sorted(got[1:]) == [0, 1]


def test_dice_loss(check):
    overlap = CHANCES[range(4), LABELS].reshape(2, 2).sum(1)
    expected = (1 - 2 * overlap / (4 + 1e-5)).mean()
    check(F.dice_loss, expected, CHANCES.reshape(2, 2, 5), LABELS.reshape(2, 2, 1))


def test_cross_entropy_of_a_lone_vector(check):
    check(F.cross_entropy, NLL[0], X[0], LABELS[0])


def test_accuracy_counts_rows_and_adds_up_batches(exe):
    scores = paddle.static.data("x", [None, 5], "float64")
    labels = paddle.static.data("y", [None], "int64")
    correct, total = paddle.zeros([], "int32"), paddle.zeros([1], "int64")
    paddle.static.accuracy(scores, labels, 3, correct, total)
    metric = paddle.metric.Accuracy(topk=(1, 3))
    fetches = [metric.compute(scores, labels), correct, total]
    places = (X[range(4), LABELS, None] < X).sum(1)
    for rows in (slice(1), slice(1, 4)):
        hits, *counts = exe.run(None, {"x": X[rows], "y": LABELS[rows]}, fetches)
        assert [each.item() for each in counts] == [(places[rows] < 3).sum(), len(hits)]
        assert metric.update(hits) == [(places[rows] < k).mean() for k in (1, 3)]
    assert metric.accumulate() == [(places < k).mean() for k in (1, 3)]
    metric.reset()
    assert metric.accumulate() == [0, 0]
