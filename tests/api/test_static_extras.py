"""The rarer functions of `static` and `static.nn`."""

import numpy as np
import pytest
from nn_references import at_points, sigmoid

import irgrad as paddle
from irgrad import static
from irgrad.nn.initializer import Assign

rng = np.random.default_rng(0)
assert_close = np.testing.assert_allclose


def test_prelu_in_each_mode(check):
    x, slopes = rng.normal(size=(2, 3, 2)), rng.normal(size=(1, 3, 2))

    def all_modes(x):
        each = static.nn.prelu(x, "element", Assign(slopes))
        return paddle.stack([each, static.nn.prelu(x, "all"), static.nn.prelu(x, "channel")])

    check(all_modes, np.where(x > 0, x, [x * slopes, x / 4, x / 4]), x)


def test_bilinear_tensor_product(check):
    x, y, weight = rng.normal(size=(2, 3)), rng.normal(size=(2, 4)), rng.normal(size=(5, 3, 4))
    check(
        lambda x, y: static.nn.bilinear_tensor_product(x, y, 5, "tanh", None, Assign(weight)),
        np.tanh(np.einsum("ni,oij,nj->no", x, weight, y)),
        x,
        y,
    )


def test_spectral_norm(check):
    weight = np.array([[3.0, 1], [0, 1]])
    expected = weight / np.linalg.norm(weight, 2)
    check(lambda: static.nn.spectral_norm(paddle.to_tensor(weight), 1, 30), expected)


def test_deformable_convolution(check):
    x, weight = rng.normal(size=(2, 4, 4, 5)), rng.normal(size=(2, 2, 2, 2))
    moves, mask = rng.normal(size=(2, 2, 2, 2, 2, 3, 3)), rng.uniform(size=(2, 2, 2, 2, 3, 3))
    expected = np.zeros((2, 2, 3, 3))
    rows, columns = np.indices((3, 3)) * 2 - 1
    for group, i, j in np.ndindex(2, 2, 2):
        down, across = moves[:, group, i, j].swapaxes(0, 1)
        read = at_points(x[:, group * 2 :][:, :2], rows + i + down, columns + j * 2 + across)
        expected[:, group] += (
            np.einsum("nchw,c->nhw", read, weight[group, :, i, j]) * mask[:, group, i, j]
        )
    check(
        lambda *inputs: static.nn.deform_conv2d(
            *inputs, 2, 2, 2, 1, [1, 2], 2, 2, 1, Assign(weight)
        ),
        expected,
        x,
        moves.reshape(2, 16, 3, 3),
        mask.reshape(2, 8, 3, 3),
    )


def test_convolutions_stay_within_each_sequence(exe, start):
    x, taps = static.data("x", [None, 1], lod_level=1), Assign([[1.0], [10], [100]])
    results = [
        static.nn.sequence_conv(x, 1, param_attr=taps),
        static.nn.row_conv(x, 2, taps),
        static.nn.sequence_pool(static.nn.sequence_conv(x, 1, 3, 1, True, -2, None, taps), "last"),
        static.nn.row_conv(x.unsqueeze(0), 2, taps),
    ]
    start()
    rows = paddle.create_lod_tensor(np.float32([[1], [2], [3], [4], [5]]), [[3, 0, 2]])
    assert [np.ravel(y).tolist() for y in exe.run(None, {"x": rows}, results)] == [
        [210, 321, 32, 540, 54],
        [321, 32, 3, 54, 5],
        [321, 0, 540],
        [321, 432, 543, 54, 5],
    ]


@pytest.mark.parametrize(
    ("options", "noise"),
    [
        ({}, np.full(3, 1 / 3)),
        ({"sampler": "log_uniform"}, np.log([2, 3 / 2, 4 / 3]) / np.log(4)),
        ({"sampler": "custom_dist", "custom_dist": [0.2, 0.8, 0]}, np.array([0.2, 0.8, 0])),
    ],
)
def test_the_mean_of_nce_is_its_expectation(exe, start, options, noise):
    logits, x = np.array([-1.0, 0.5, 2]), paddle.ones([20_000, 1])
    label, weights = paddle.zeros_like(x, "int64"), paddle.full([20_000], 2.0)
    losses = static.nn.nce(x, label, 3, weights, Assign(logits[:, None]), None, 4, **options)
    start()
    is_true = sigmoid(logits) / (sigmoid(logits) + 4 * noise)
    expected = -np.log(is_true[0]) - 4 * noise[noise > 0] @ np.log(1 - is_true[noise > 0])
    assert_close(exe.run(fetch_list=[losses])[0].mean(), 2 * expected / 5, 0.01)


def test_auc_of_all_runs_and_of_the_last_two(exe, start):
    def area(scores, labels):
        return (np.sign(scores[labels == 1][:, None] - scores[labels == 0]) / 2 + 0.5).mean()

    x, label = static.data("x", [None, 2], "float64"), static.data("label", [None, 1], "int64")
    total, recent, states = static.auc(x, label, num_thresholds=8, slide_steps=2)
    start()
    scores, labels = rng.integers(0, 9, (3, 20)) / 8, rng.integers(0, 2, (3, 20))
    for chances, truth in zip(scores, labels, strict=True):
        feed = {"x": np.stack([1 - chances, chances], 1), "label": truth[:, None]}
        got = exe.run(None, feed, [total, recent, states[2]])
    assert_close(got[:2], [area(scores, labels), area(scores[1:], labels[1:])])
    assert got[2].sum() == labels.sum()


def test_print_shows_a_value_and_its_gradient(exe, capsys):
    x = static.data("x", [None, 1], lod_level=1)
    x.stop_gradient = False
    y = static.Print(x, 1, "seen:", 2, print_tensor_layout=False)
    fetches = [static.nn.sequence_pool(y, "sum"), *static.gradients(y * y, x)]
    for _ in range(2):
        feed = {"x": paddle.create_lod_tensor(np.float32([[1], [2], [3]]), [[1, 2]])}
        assert [np.ravel(x).tolist() for x in exe.run(None, feed, fetches)] == [[1, 5], [2, 4, 6]]
    assert capsys.readouterr().out.splitlines() == [
        "seen: x float32 [3, 1] lod=[[0, 1, 3]] [1.0, 2.0]",
        "seen: x@GRAD float32 [3, 1] lod=[[0, 1, 3]] [2.0, 4.0]",
    ]


def test_a_model_travels_as_bytes(exe, start, tmp_path):
    y = static.nn.fc(x := static.data("x", [1, 2]), 3)
    start()
    expected = exe.run(None, feed := {"x": np.ones((1, 2), "float32")}, [y])
    static.save_to_file(tmp_path / "new/weights", static.serialize_persistables(x, y, exe))
    program = static.deserialize_program(static.serialize_program(x, y))
    with static.scope_guard(static.Scope()):
        static.deserialize_persistables(
            program, static.load_from_file(tmp_path / "new/weights"), exe
        )
        assert_close(exe.run(program, feed, program.outputs), expected)


def test_a_name_scope_marks_results_but_not_parameters(main):
    with static.name_scope("net"), static.name_scope("head"):
        y = static.nn.conv2d_transpose(paddle.ones([1, 1, 2, 2]), 1, filter_size=2).exp()
    assert (y.name, y.exp().name) == ("net/head/exp.tmp_0", "exp.tmp_0")
    assert main.all_parameters()[0].name == "conv2d_transpose_0.w_0"


def test_lists_of_places(monkeypatch):
    monkeypatch.setenv("CPU_NUM", "3")
    assert static.cpu_places() == static.cpu_places(1) * 3 == [paddle.CPUPlace()] * 3
    monkeypatch.setenv("FLAGS_selected_gpus", "0,x")
    with pytest.raises(ValueError, match="must list numbers"):
        static.cuda_places()
