"""Recurrent layers against NumPy loops."""

import numpy as np
import pytest
from control_flow_tools import HERE, fed, slope

import irgrad as paddle
from irgrad import nn, static

pytestmark = pytest.mark.usefixtures("in_float64")

rng = np.random.default_rng(2)
X, LENGTHS = rng.normal(size=(3, 4, 2)), np.array([4, 0, 2])


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


def step(kind, weights, x, h, c):
    w_ih, w_hh, b_ih, b_hh, *w_ho = weights
    a, b = w_ih @ x + b_ih, w_hh @ h + b_hh
    if kind == "SimpleRNN":
        return np.tanh(a + b), c
    if kind == "GRU":
        reset, update, _ = np.split(sigmoid(a + b), 3)
        new = np.tanh(np.split(a, 3)[2] + reset * np.split(b, 3)[2])
        return update * h + (1 - update) * new, c
    i, f, g, o = np.split(a + b, 4)
    c = sigmoid(f) * c + sigmoid(i) * np.tanh(g)
    h = sigmoid(o) * np.tanh(c)
    return h @ w_ho[0] if w_ho else h, c


def stacked(kind, cells, directions, x, lengths, h, c):
    """Runs each sequence on its own, through the weights of each cell in turn."""
    h, c = h.copy(), c.copy()
    for first in range(0, len(cells), directions):
        y = np.zeros((*x.shape[:2], directions, h.shape[2]))
        for row, side in np.ndindex(len(x), directions):
            at = first + side, row
            for time in range(lengths[row])[:: -1 if side else 1]:
                h[at], c[at] = step(kind, cells[first + side], x[row, time], h[at], c[at])
                y[row, time, side] = h[at]
        x = y.reshape(*x.shape[:2], -1)
    return x, h, c


def weights_of(layer, stored):
    cells = [each for each in layer.sublayers(True) if isinstance(each, nn.RNNCellBase)]
    return [[stored(parameter) for parameter in cell.parameters()] for cell in cells]


def close(got, expected, tolerance=1e-10):
    for a, b in zip(got, expected, strict=True):
        np.testing.assert_allclose(a, b, tolerance, tolerance, strict=True)


@pytest.mark.parametrize("kind", ["SimpleRNN", "GRU", "LSTM"])
def test_two_way_stack_from_a_state_with_lengths(kind, exe, start, stored):
    layer, count = getattr(nn, kind)(2, 3, 2, "bidirectional"), 2 if kind == "LSTM" else 1
    h, c = rng.normal(size=(2, 4, 3, 3))
    x, states = fed("x", [None, None, 2]), tuple(map(paddle.to_tensor, (h, c)))
    y, last = layer(x, states if count == 2 else states[0], fed("n", [None], "int64"))
    gradients = static.gradients((y * y).sum(), [x, layer.weight_hh_l0_reverse])
    start()
    fetches = [y, *(last if count == 2 else [last]), *gradients]
    *results, by_x, by_weight = exe.run(None, {"x": X, "n": LENGTHS}, fetches)
    cells = weights_of(layer, stored)
    close(results, stacked(kind, cells, 2, X, LENGTHS, h, c)[: count + 1])

    def loss(x, weight):
        changed = [cells[0], [cells[1][0], weight, *cells[1][2:]], *cells[2:]]
        return (stacked(kind, changed, 2, x, LENGTHS, h, c)[0] ** 2).sum()

    expected = slope(lambda x: loss(x, cells[1][1]), X), slope(lambda w: loss(X, w), cells[1][1])
    close([by_x, by_weight], expected, 1e-6)


def test_time_major_lstm_with_a_projection_starts_from_zeros(exe, start, stored):
    layer = nn.LSTM(2, 3, 2, time_major=True, proj_size=1)
    y, (h, c) = layer(paddle.to_tensor(X.swapaxes(0, 1)))
    start()
    y, h, c = exe.run(fetch_list=[y, h, c])
    zeros = np.zeros((2, 3, 1)), np.zeros((2, 3, 3))
    expected = stacked("LSTM", weights_of(layer, stored), 1, X, [4] * 3, *zeros)
    close([y.swapaxes(0, 1), h, c], expected)


def test_cell_alone_takes_one_step(exe, start, stored):
    cell = nn.GRUCell(2, 3, bias_ih_attr=False)
    y, _ = cell(fed("x", [None, 2]))
    start()
    assert not cell.bias_ih.trainable
    assert not stored(cell.bias_ih).any()
    zeros = np.zeros((1, 3, 3))
    _, expected, _ = stacked("GRU", weights_of(cell, stored), 1, X, [1] * 3, zeros, zeros)
    close(exe.run(None, {"x": X[:, 0]}, [y]), expected)


def test_own_cell_with_nested_states_and_options(exe):
    class Adder(nn.RNNCellBase):
        state_shape = ([2], [[1]])

        def forward(self, inputs, states, gain):
            total, [count] = states
            return total + inputs * gain, (total + inputs * gain, [count + 1])

    y, (_, [count]) = nn.RNN(Adder(), is_reverse=True)(paddle.to_tensor(X), gain=2)
    close(exe.run(fetch_list=[y, count]), [2 * X[:, ::-1].cumsum(1)[:, ::-1], np.full((3, 1), 4.0)])


def test_subclass_keeps_its_own_forward(exe, start):
    class Deaf(nn.SimpleRNNCell):
        def forward(self, inputs, states):
            return inputs, states

    y, _ = nn.RNN(Deaf(2, 3))(paddle.to_tensor(X))
    start()
    close(exe.run(fetch_list=[y]), [X])


def test_dropout_acts_between_layers_in_training(exe, start, main, stored):
    layer = nn.SimpleRNN(2, 3, 2, dropout=1.0)
    y, _ = layer(paddle.to_tensor(X))
    start()
    cells, zeros = weights_of(layer, stored), np.zeros((2, 3, 3))
    dropped = stacked("SimpleRNN", cells[1:], 1, np.zeros((3, 4, 3)), [4] * 3, zeros, zeros)
    whole = stacked("SimpleRNN", cells, 1, X, [4] * 3, zeros, zeros)
    close(exe.run(main, fetch_list=[y]), dropped[:1])
    close(exe.run(main.clone(for_test=True), fetch_list=[y]), whole[:1])


def test_loop_holds_only_the_product_with_the_state(main):
    nn.LSTM(2, 3)(fed("x", [3, 4, 2]))
    products = [[op.name() for op in block.ops].count("core.matmul") for block in main.blocks]
    assert products == [1, 1]


def test_parameters_have_paddles_names_and_range(start, stored):
    layer = nn.LSTM(30, 16, direction="bidirect")
    named = [(key, p.name) for key, p in layer.named_parameters()]
    assert named[3:5] == [
        ("bias_hh_l0", "lstm_cell_0.b_1"),
        ("weight_ih_l0_reverse", "lstm_cell_1.w_0"),
    ]
    start()
    assert all(0.2 < abs(stored(p)).max() <= 0.25 for p in layer.parameters())


@pytest.mark.parametrize(
    ("shapes", "message"),
    [
        ([[3, 2]], "three axes"),
        ([[3, 4, 5]], "inputs of 2 features"),
        ([[3, 4, 2], [2, 3, 3]], r"states of shape \[1, batch, size\]"),
        ([[3, 4, 2], [1, 5, 3]], r"a state of shape \[3, 3\]"),
        ([[3, 4, 2], [1, 3, 3], [2]], "a length for each sequence"),
    ],
)
def test_bad_shape_names_the_users_line(shapes, message):
    dtypes = ["float64", "float64", "int64"]
    with pytest.raises(ValueError, match=HERE + message):
        nn.GRU(2, 3)(*map(paddle.zeros, shapes, dtypes))
