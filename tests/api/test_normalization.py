"""Normalisations, dropout, embeddings and norms, and how a test clone changes them."""

import numpy as np
import pytest

import irgrad as paddle
from irgrad import nn, static

F = nn.functional
rng = np.random.default_rng(0)
X = rng.normal(size=(5, 3, 4, 2))
IDS = np.array([[1, 4, 1], [0, 2, 4]])


def standardized(x, axes, epsilon=1e-5):
    return (x - x.mean(axes, keepdims=True)) / np.sqrt(x.var(axes, keepdims=True) + epsilon)


def differentiable(name, array):
    x = static.data(name, [None, *array.shape[1:]], array.dtype)
    x.stop_gradient = False
    return x


@pytest.mark.parametrize(
    ("p", "axis"),
    [(None, None), (1, 1), (3, -1), (np.inf, 0), (0, 1), (-2, 1), ("fro", (1, 2)), (1, (2, 1))],
)
def test_norm(check, p, axis):
    check(lambda x: paddle.norm(x, p, axis), np.linalg.norm(X, p, axis), X)


def test_norms_have_a_finite_gradient_at_zero(exe):
    points = np.array([[0.0, 0.0], [3.0, -4.0]])
    x = differentiable("x", points)
    (slope,) = static.gradients(x.norm(axis=1), x)
    others = [x.norm(1.5, axis=1), F.normalize(x), F.cosine_similarity(x, x + 1), slope]
    got = exe.run(feed={"x": points}, fetch_list=[slope, *static.gradients(others, x)])
    np.testing.assert_allclose(got[0], [[0, 0], [0.6, -0.8]])
    assert np.isfinite(got[1]).all()


def test_normalize_and_cosine_similarity(check):
    unit = X / np.linalg.norm(X, axis=1, keepdims=True)
    expected = unit[:, 0] + (unit * unit[:1]).sum(1)
    check(lambda x: F.normalize(x)[:, 0] + nn.CosineSimilarity()(x, x[:1]), expected, X)


def test_layer_norm(check):
    weight, bias = rng.normal(size=(2, 8))
    expected = standardized(X, (2, 3)) * weight.reshape(4, 2) + bias.reshape(4, 2)
    check(lambda x, w, b: F.layer_norm(x, [4, 2], w, b), expected, X, weight, bias)


@pytest.mark.parametrize(
    ("build", "shape", "axes"),
    [
        (lambda x: nn.BatchNorm1D(3)(x), (6, 3), 0),
        (lambda x: nn.BatchNorm2D(3, data_format="NHWC")(x), (2, 4, 5, 3), (0, 1, 2)),
        (lambda x: nn.BatchNorm3D(3, bias_attr=False)(x), (2, 3, 2, 3, 2), (0, 2, 3, 4)),
        (static.nn.batch_norm, (4, 3, 5), (0, 2)),
        (lambda x: nn.LayerNorm(7)(x), (4, 3, 7), 2),
        (static.nn.layer_norm, (4, 3, 7), (1, 2)),
    ],
)
def test_layers_stay_accurate_far_from_zero(check, build, shape, axes):
    x = (rng.normal(size=shape) + 1e4).astype("float32")
    check(build, standardized(x.astype("float64"), axes).astype("float32"), x)


def test_batch_norm_learns_running_statistics(exe, start, stored):
    layer = nn.BatchNorm(3, act="relu", momentum=0.75, dtype="float64")
    x = differentiable("x", X)
    y = layer(x)
    frozen = layer.eval()(x)
    start()
    for batch in (X, X[:0]):  # an empty batch teaches nothing
        got, got_frozen = exe.run(feed={"x": batch}, fetch_list=[y, frozen])
        mean, variance = 0.25 * X.mean((0, 2, 3)), 0.75 + 0.25 * X.var((0, 2, 3))
        np.testing.assert_allclose([stored(layer._mean), stored(layer._variance)], [mean, variance])
        expected = (batch - mean[:, None, None]) / np.sqrt(variance[:, None, None] + 1e-5)
        np.testing.assert_allclose(got_frozen, expected.clip(0))
        np.testing.assert_allclose(got, standardized(X, (0, 2, 3)).clip(0)[: len(batch)])
    assert [p.name[-3:] for p in layer.parameters()] == ["w_0", "b_0", "w_1", "w_2"]


@pytest.mark.parametrize("option", ["is_test", "use_global_stats"])
def test_a_frozen_batch_norm(check, option):
    check(lambda x: static.nn.batch_norm(x, epsilon=3, **{option: True}), X / 2, X)


@pytest.mark.parametrize("for_inference", [False, True])
def test_evaluation_switches_layers_and_their_gradients(main, exe, start, stored, for_inference):
    x = differentiable("x", X)
    y = F.dropout(static.nn.batch_norm(x, momentum=0.5, name="norm"), 0.25)
    y = nn.Dropout(0.5, mode="downscale_in_infer")(y)
    slope = static.gradients(y * y, x)[0] * 1
    paddle.optimizer.SGD(0.0).minimize(y.sum())
    test = static.normalize_program(main, x, [y, slope]) if for_inference else main.clone(True)
    start()
    exe.run(main, {"x": X})
    mean, variance = (stored(main.global_block().var(f"norm.w_{at}")) for at in (1, 2))
    factor = 0.5 / np.sqrt(variance[:, None, None] + 1e-5)
    expected = (X - mean[:, None, None]) * factor
    got = exe.run(test, {"x": X}, [y, slope])
    np.testing.assert_allclose(got, [expected, 2 * expected * factor])
    assert "set_parameter" not in str(test) and "random_bits" not in str(test)


def test_evaluation_reaches_into_branches_and_loops(main, exe, start, stored):
    norm, x = nn.BatchNorm1D(2, momentum=0.5, epsilon=0), static.data("x", [None, 4, 2])

    def step(state, rows):
        return state, static.nn.cond(rows.sum() > 0, lambda: F.dropout(norm(rows)), lambda: rows)

    _, y = static.nn.scan(step, None, x)
    test = main.clone(for_test=True)
    start()
    rows = np.array([[1, 3, 1, 3], [-1] * 4, [0, 4, 0, 4]], "float32")
    feed = {"x": np.stack([rows] * 2, 2)}
    exe.run(main, feed)
    np.testing.assert_allclose([stored(norm._mean), stored(norm._variance)], [[1.5] * 2, [2.5] * 2])
    expected = np.where(rows < 0, rows, (rows - 1.5) / 2.5**0.5)
    np.testing.assert_allclose(exe.run(test, feed, [y])[0][..., 0], expected, 1e-6)
    assert "set_parameter" not in str(test)


@pytest.mark.parametrize(
    "layer",
    [
        lambda x: F.layer_norm(x, 3, x[0], x[1]),
        lambda x: F.batch_norm(x, x[0].detach(), x[0].detach(), x[1], x[2], training=True),
        lambda x: F.normalize(x, 3) * F.cosine_similarity(x, x.sin(), 0),
    ],
    ids=["layer_norm", "batch_norm", "directions"],
)
def test_three_orders(layer):
    assert paddle.autograd.gradcheck(layer, [X[:4, :, 0, 0]], order=3)


@pytest.mark.parametrize(("mode", "kept"), [("upscale_in_train", 4), ("downscale_in_infer", 1)])
def test_dropout(exe, mode, kept):
    ones = np.ones((200, 100), "float32")
    x = differentiable("x", ones)
    y, idle = F.dropout(x, 0.75, mode=mode), nn.Dropout(0.75, mode=mode).eval()(x)
    fetches = [y, *static.gradients(y, x), idle, F.dropout(x, 1, mode=mode), F.dropout(x, 0)]
    first, second = (exe.run(feed={"x": ones}, fetch_list=fetches) for _ in range(2))
    assert set(first[0].flat) == {0, kept} and abs((first[0] == 0).mean() - 0.75) < 0.02
    np.testing.assert_array_equal(first[1:], [first[0], ones * kept / 4, ones * 0, ones])
    assert not np.array_equal(first[0], second[0])


def test_dropout_along_axes(exe):
    x = paddle.ones([20, 30, 2, 3])
    rows, channels = exe.run(fetch_list=[F.dropout(x, axis=0), nn.Dropout2D()(x)])
    for got, shared in (rows, (1, 2, 3)), (channels, (2, 3)):
        assert not np.ptp(got, shared).any() and set(got.flat) == {0, 2}
    assert np.ptp(channels, 0).any() and np.ptp(channels, 1).any()


@pytest.mark.parametrize("sparse", [False, True])
def test_embedding_skips_padding_and_sums_repeats(exe, start, stored, sparse):
    layer = nn.Embedding(5, 2, padding_idx=-1, sparse=sparse)
    rows = layer(static.data("ids", [None, 3], "int64"))
    (slope,) = static.gradients(rows, layer.weight)
    start()
    table = stored(layer.weight)
    assert table[:4].all() and not table[4].any()
    layer.set_state_dict({"weight": table + 1})
    got = exe.run(feed={"ids": IDS}, fetch_list=[rows, slope])
    np.testing.assert_array_equal(got[0], (table + 1)[IDS] * (IDS != 4)[..., None])
    assert got[1].T.tolist() == [[1, 2, 1, 0, 0]] * 2


@pytest.mark.parametrize("bad", [-1, 5])
def test_a_bad_id_names_its_line(exe, start, bad):
    rows = static.nn.embedding(static.data("ids", [None], "int32"), [5, 2])
    start()
    with pytest.raises(IndexError, match=rf"test_normalization.py:\d+.*index {bad} is out"):
        exe.run(feed={"ids": [0, bad]}, fetch_list=[rows])


def test_static_conv2d(check, main):
    def build(x):
        ones = nn.initializer.Constant(1)
        return static.nn.conv2d(x, 1, [4, 2], param_attr=ones, act="tanh", name="edge")

    check(build, np.tanh(X.sum((1, 2, 3), keepdims=True)), X)
    assert [p.name for p in main.all_parameters()] == ["edge.w_0", "edge.b_0"]


def test_sequence_mask(check):
    expected = (np.arange(3) < IDS[..., None]).astype("float32")
    check(lambda x: F.sequence_mask(x, 3, "float32"), expected, IDS)


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda x: nn.BatchNorm2D(4)(x), "for each channel on axis 1"),
        (lambda x: nn.BatchNorm1D(3)(x), "needs 2 or 3 axes"),
        (lambda x: nn.LayerNorm(3)(x), r"ends in \[3\]"),
        (lambda x: F.dropout(x, 1.5), "between 0 and 1"),
        (lambda x: nn.Embedding(3, 2, padding_idx=3), "padding_idx 3 is out of range"),
    ],
)
def test_bad_arguments(build, message):
    with pytest.raises(ValueError, match=message):
        build(static.data("x", X.shape, "float32"))


MAPS, GAINS = (np.random.default_rng(5).normal(size=shape) for shape in [(2, 4, 3, 5), 4])


def in_groups(count):
    rows = MAPS.reshape(2, count, -1)
    rows = (rows - rows.mean(2, keepdims=True)) / np.sqrt(rows.var(2, keepdims=True) + 1e-5)
    return rows.reshape(MAPS.shape) * GAINS[:, None, None] + 1


def local_response():
    squares = np.stack([(MAPS[:, max(c - 2, 0) : c + 2] ** 2).sum(1) for c in range(4)], 1)
    return MAPS / (2 + 0.5 * squares / 4) ** 0.75


AFFINE = nn.initializer.Assign(GAINS), nn.initializer.Constant(1)
BY_SAMPLE = {
    "group": (lambda x: static.nn.group_norm(x, 2, 1e-5, *AFFINE), in_groups(2), 1),
    "group, channels last": (
        lambda x: static.nn.group_norm(x, 2, 1e-5, *AFFINE, data_layout="NHWC"),
        in_groups(2),
        3,
    ),
    "instance": (lambda x: static.nn.instance_norm(x, 1e-5, *AFFINE), in_groups(4), 1),
    "instance, channels last": (
        lambda x: nn.InstanceNorm2D(4, 1e-5, 0.9, *AFFINE, "NHWC")(x),
        in_groups(4),
        3,
    ),
    "local response": (lambda x: nn.LocalResponseNorm(4, 0.5, k=2)(x), local_response(), 1),
    "local response, channels last": (
        lambda x: nn.LocalResponseNorm(4, 0.5, k=2, data_format="NHWC")(x),
        local_response(),
        3,
    ),
    "root mean square": (
        lambda x: nn.RMSNorm(4, weight_attr=AFFINE[0])(x),
        MAPS / np.sqrt((MAPS**2).mean(1, keepdims=True) + 1e-5) * GAINS[:, None, None],
        3,
    ),
}


@pytest.mark.parametrize("name", BY_SAMPLE)
def test_normalisation_of_each_sample(check, in_float64, name):
    function, expected, channel_axis = BY_SAMPLE[name]
    check(function, *(np.moveaxis(x, 1, channel_axis) for x in (expected, MAPS)))


def test_data_norm_learns_from_each_batch_unless_testing(exe, start, main):
    first = {"batch_size": 4, "batch_sum": 2, "batch_square": 9, "scale_w": 3}
    options = {"summary_decay_rate": 0.5, "enable_scale_and_shift": True}
    y = static.nn.data_norm(static.data("x", [None, 5], "float64"), None, 0.1, first, **options)
    start()
    count, total, squares = 4, 2, 9
    for program, x in zip([main, main.clone(for_test=True), main, main], MAPS[0], strict=True):
        centred = x - total / count
        (got,) = exe.run(program, {"x": x}, [y])
        np.testing.assert_allclose(got, 3 * centred * np.sqrt(count / squares))
        if program is main:
            count, total = count / 2 + 3, total / 2 + x.sum(0)
            squares = squares / 2 + (centred**2 + 0.1).sum(0)
