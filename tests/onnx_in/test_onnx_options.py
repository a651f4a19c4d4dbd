"""Seeded random attributes and open sizes, which ONNX's own tests hardly vary."""

import os

import numpy as np
import pytest
from onnx_models import assert_as_in_runtime, normal, single

ROUNDS = int(os.environ.get("IRGRAD_ONNX_ROUNDS", "12"))


def some(rng, low, high, count=2):
    return rng.integers(low, high + 1, count).tolist()


def one(rng, *choices):
    return choices[rng.integers(len(choices))]


def image(rng, least=7):
    return normal(2, 4, *some(rng, least, 11))


def padding(rng, most):
    if rng.random() < 0.3:
        return {"auto_pad": one(rng, "SAME_UPPER", "SAME_LOWER", "VALID")}
    return {"pads": some(rng, 0, most, 4), "dilations": some(rng, 1, 2)}


def convolution(rng):
    group = one(rng, 1, 2)
    stored = normal(6, 4 // group, *some(rng, 1, 3)), normal(6)
    return (
        "Conv",
        [image(rng), *stored],
        {"group": group, "strides": some(rng, 1, 3), **padding(rng, 3)},
    )


def transposed_convolution(rng):
    strides = some(rng, 1, 3)
    options = {"group": 2, "strides": strides, "output_padding": rng.integers(strides).tolist()}
    return "ConvTranspose", [image(rng), normal(4, 3, 3, 4), normal(6)], options | padding(rng, 3)


def pooling(rng):
    op, options = one(
        rng,
        ("MaxPool", {"outputs": 2, "storage_order": one(rng, 0, 1)}),
        ("AveragePool", {"count_include_pad": one(rng, 0, 1)}),
        ("LpPool", {"p": one(rng, 1, 3)}),
    )
    options |= {"kernel_shape": some(rng, 3, 4), "strides": some(rng, 1, 3), **padding(rng, 2)}
    return op, [image(rng)], options | {"ceil_mode": one(rng, 0, 1) if "pads" in options else 0}


def resizing(rng):
    ways = "half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "align_corners", "asymmetric"
    options = {
        "mode": one(rng, "nearest", "linear", "cubic"),
        "coordinate_transformation_mode": one(rng, *ways),
        "nearest_mode": one(rng, "floor", "ceil", "round_prefer_floor", "round_prefer_ceil"),
    }
    x = image(rng)
    if rng.random() < 0.5:
        return "Resize", [x, None, None, [2, 4, *some(rng, 1, 24)]], options
    scales = np.float32([1, 1, *rng.choice([0.3, 0.5, 0.7, 1.5, 2, 3], 2)])
    return "Resize", [x, None, scales], options


def slicing(rng):
    bounds = [*range(-13, 14), 2**63 - 1, -(2**63)]
    starts, ends = ([one(rng, *bounds) for _ in range(2)] for _ in range(2))
    steps = [one(rng, 1, 2, *[-1, -3] * (end < 2**63 - 1)) for end in ends]
    return "Slice", [image(rng), starts, ends, [-1, 2], steps], {}


def pads(rng):
    mode = one(rng, "constant", "edge", "reflect", "wrap")
    return "Pad", [image(rng), some(rng, -1, 4, 4), np.float32(2), [3, -2]], {"mode": mode}


def recurrence(rng):
    op, gates, states = one(rng, ("RNN", 1, 1), ("GRU", 3, 1), ("LSTM", 4, 2))
    direction, ways = one(rng, ("forward", 1), ("reverse", 1), ("bidirectional", 2))
    weights = normal(ways, gates * 3, 5), normal(ways, gates * 3, 3), normal(ways, gates * 6)
    lengths = one(rng, None, np.int32(some(rng, 1, 6)))
    inputs = [normal(6, 2, 5), *weights, lengths, *[normal(ways, 2, 3)] * states]
    options = {"direction": direction, "hidden_size": 3, "outputs": 1 + states}
    options |= one(rng, {}, {"clip": 0.5})
    if op == "GRU":
        options |= {"linear_before_reset": one(rng, 0, 1)}
        options |= {"activations": ["HardSigmoid", "Softsign"] * ways}
        options |= {"activation_alpha": [0.3] * ways, "activation_beta": [0.4] * ways}
    if op == "LSTM":
        inputs.append(one(rng, None, normal(ways, 9)))
        options |= {"input_forget": one(rng, 0, 1)}
    return op, inputs, options


def old_softmax(rng):
    return (
        one(rng, "Softmax", "LogSoftmax", "Hardmax"),
        [image(rng)],
        {"axis": one(rng, -1, 0, 1, 2), "opset": 11},
    )


def integer_division(rng):
    x, y = rng.integers(-9, 9, (3, 8)), rng.choice([-4, -1, 2, 3], 8)
    op, options = one(rng, ("Div", {}), ("Mod", {"fmod": 0}), ("Mod", {"fmod": 1}))
    return op, [x, y], options


def suppression(rng):
    scores = rng.random((2, 3, 12), "float32")
    limits = [one(rng, 0, 2, 20)], np.float32([0.2]), np.float32([one(rng, 0.3, 0.9, 2)])
    boxes = rng.random((2, 12, 4), "float32")
    return "NonMaxSuppression", [boxes, scores, *limits], {"center_point_box": one(rng, 0, 1)}


CASES = [
    *(convolution, transposed_convolution, pooling, resizing, slicing, pads),
    *(recurrence, old_softmax, integer_division, suppression),
]


@pytest.mark.parametrize("seed", range(ROUNDS))
@pytest.mark.parametrize("case", CASES)
def test_ops_agree_with_onnx_runtime(case, seed):
    op, inputs, options = case(np.random.default_rng(seed))
    assert_as_in_runtime(single(op, *inputs, is_open=seed % 3 > 0, **options), inputs[:1])
