"""Ragged tensors and `geometric`, against loops over the sequences and edges."""

import operator

import numpy as np
import pytest

import irgrad as paddle
from irgrad import geometric, nn, static

rng = np.random.default_rng(0)
LENGTHS = [0, 2, 0, 3, 1, 0]
OFFSETS = [0, 0, 2, 2, 5, 6, 6]
X = rng.normal(size=(6, 3))
HERE = r"test_ragged.py:\d+"


def ragged(name="x", width=3, dtype="float64"):
    x = static.data(name, [None, width], dtype, lod_level=1)
    x.stop_gradient = dtype == "int64"
    return x


def packed(rows=X, lengths=LENGTHS):
    return paddle.create_lod_tensor(rows, [lengths], paddle.CPUPlace())


def pieces(rows=X, lengths=LENGTHS):
    return np.split(rows, np.cumsum(lengths))[:-1]


def slopes_of(function, x):
    """The gradient of a scalar function of an array, by central differences."""
    steps = 1e-6 * np.eye(x.size).reshape(-1, *x.shape)
    return np.reshape([(function(x + h) - function(x - h)) / 2e-6 for h in steps], x.shape)


POOLS = {
    "sum": lambda rows: rows.sum(0),
    "AVERAGE": lambda rows: rows.mean(0),
    "sqrt": lambda rows: rows.sum(0) / len(rows) ** 0.5,
    "max": lambda rows: rows.max(0),
    "min": lambda rows: rows.min(0),
    "first": lambda rows: rows[0],
    "last": lambda rows: rows[-1],
}


@pytest.mark.parametrize("kind", POOLS)
def test_pooling_and_its_gradient(exe, kind):
    def pooled(rows, lengths=LENGTHS):
        results = [POOLS[kind](p) if len(p) else [7] * 3 for p in pieces(rows, lengths)]
        return np.reshape(results, (-1, 3))

    x = ragged()
    y = static.nn.sequence_pool(x, kind, pad_value=7)
    fetches = [y, *static.gradients(y.sin(), x)]
    got = exe.run(feed={"x": packed()}, fetch_list=fetches)
    np.testing.assert_allclose(got[0], pooled(X))
    np.testing.assert_allclose(got[1], slopes_of(lambda x: np.sin(pooled(x)).sum(), X), atol=1e-7)
    for lengths in [0, 0], []:
        got = exe.run(feed={"x": packed(X[:0], lengths)}, fetch_list=fetches)
        assert got[0].tolist() == [[7] * 3] * len(lengths) and got[1].shape == (0, 3)


def test_first_and_last_steps(exe):
    words = ragged("words", 1, "int64")
    fetches = [static.nn.sequence_first_step(words), static.nn.sequence_last_step(words)]
    feed = {"words": paddle.create_lod_tensor([[4, 5, 6], [], [8]], [[3, 0, 1]])}
    assert np.ravel(exe.run(feed=feed, fetch_list=fetches)).tolist() == [4, 0, 8, 6, 0, 8]


def test_softmax_to_the_second_order(exe):
    def softmax(rows):
        return np.concatenate([np.exp(p - np.logaddexp.reduce(p, 0)) for p in pieces(rows)])

    x = ragged()
    y = static.nn.sequence_softmax(x + 1000)
    (slope,) = static.gradients(y * y, x)
    fetches = [y, slope, *static.gradients(slope * slope, x)]

    def run(rows):
        return exe.run(feed={"x": packed(rows)}, fetch_list=fetches)

    expected = [
        softmax(X),
        slopes_of(lambda x: (softmax(x) ** 2).sum(), X),
        slopes_of(lambda x: (run(x)[1] ** 2).sum(), X),
    ]
    np.testing.assert_allclose(run(X), expected, atol=1e-6)


def test_offsets_follow_the_rows(main, exe, start):
    words, labels = ragged("words", 1, "int64"), ragged("labels", 1, "int64")
    vectors = nn.Embedding(9, 4)(words)
    hidden = nn.Linear(4, 5)(vectors).reshape([-1, 5])
    mixed = paddle.concat([nn.LayerNorm(5)(hidden), nn.Dropout()(hidden)[:, :2] * 2], 1)
    costs = nn.functional.cross_entropy(mixed, labels, reduction="none")
    plain = static.data("plain", [None, 5])
    kept = [words, vectors, mixed, costs, plain + hidden]
    kept += static.gradients(costs, vectors) + static.gradients(hidden + 1, hidden, plain)
    lost = [plain, costs.mean(), static.nn.sequence_pool(hidden, "sum"), mixed[1:], mixed.T]
    assert [x.lod_level for x in kept + lost] == [1] * len(kept) + [0] * len(lost)
    start()
    ids = packed(rng.integers(0, 7, (6, 1)))
    feed = {"words": ids, "labels": ids, "plain": np.ones((6, 5), "float32")}
    got = exe.run(main, feed, kept + lost, return_numpy=False)
    assert [x.lod() for x in got] == [[OFFSETS]] * len(kept) + [[]] * len(lost)
    assert got[0].recursive_sequence_lengths() == [LENGTHS] and got[1].shape() == [6, 1, 4]

    for copy in main.clone(for_test=True), static.normalize_program(main, words, mixed):
        (again,) = exe.run(copy, {"words": got[0]}, [mixed], return_numpy=False)
        assert again.lod() == [OFFSETS]
        np.testing.assert_allclose(np.array(again)[:, :5], got[2].numpy()[:, :5], atol=1e-6)


def test_offsets_pass_into_and_out_of_control_flow(exe):
    x, flag = ragged(), static.data("flag", [], "bool")
    other = static.nn.lod_reset(x, target_lod=[0, 6])
    chosen = static.nn.cond(flag, lambda: static.nn.sequence_softmax(x * 0), lambda: -x)
    _, doubled = static.nn.while_loop(
        lambda i, _: i < 2, lambda i, rows: [i + 1, rows * 2], [paddle.zeros([], "int64"), chosen]
    )
    assert static.nn.cond(flag, lambda: x, lambda: other).lod_level == 0
    sums = static.nn.sequence_pool(doubled, "sum")
    got = exe.run(feed={"x": packed(), "flag": True}, fetch_list=[sums])
    np.testing.assert_allclose(got[0][:, 0], np.sign(LENGTHS) * 4)


def test_lod_reset(exe):
    x, plain, cuts = ragged(), static.data("plain", [6]), static.data("cuts", [None], "int32")
    reset = static.nn.lod_reset
    fetches = [reset(plain, x), reset(x, cuts), reset(x, target_lod=[0, 4, 6]) * 2, x]
    feed = {"x": packed(), "plain": [0] * 6, "cuts": [0, 1, 6]}
    got = exe.run(feed=feed, fetch_list=fetches, return_numpy=False)
    assert [y.lod() for y in got] == [[OFFSETS], [[0, 1, 6]], [[0, 4, 6]], [OFFSETS]]
    np.testing.assert_array_equal(got[2], 2 * X)


def test_expanding_rows(exe):
    state = static.data("state", [None, 3], "float64")
    y = static.nn.sequence_expand(state, ragged())
    (got,) = exe.run(feed={"x": packed(), "state": X}, fetch_list=[y], return_numpy=False)
    np.testing.assert_array_equal(got, X.repeat(LENGTHS, 0))
    assert got.lod() == [OFFSETS]
    with pytest.raises(ValueError, match=HERE):
        exe.run(feed={"x": packed(), "state": X[:5]}, fetch_list=[y])


def test_expanding_sequences(exe):
    x = ragged()
    y = static.nn.sequence_expand(x, ragged("y"))
    feed = {"x": packed(X, [2, 1, 3]), "y": packed(X[:5], [2, 0, 3])}
    got, slope = exe.run(feed=feed, fetch_list=[y, *static.gradients(y, x)], return_numpy=False)
    np.testing.assert_array_equal(got, X[[0, 1] * 2 + [3, 4, 5] * 3])
    assert got.recursive_sequence_lengths() == [[2, 2, 3, 3, 3]]
    assert np.array(slope)[:, 0].tolist() == [2, 2, 0, 3, 3, 3]


@pytest.mark.parametrize("maxlen", [None, 4])
def test_padding_and_back(exe, maxlen):
    x = ragged()
    padded, lengths = static.nn.sequence_pad(x, paddle.assign(np.array([-1.0])), maxlen)
    back = static.nn.sequence_unpad(padded, lengths)
    fetches = [padded, lengths, back, *static.gradients(back * back, x)]
    got = exe.run(feed={"x": packed()}, fetch_list=fetches, return_numpy=False)
    width = maxlen or 3
    expected = [np.pad(p, ((0, width - len(p)), (0, 0)), constant_values=-1) for p in pieces()]
    for each, wanted in zip(got, [expected, LENGTHS, X, 2 * X], strict=True):
        np.testing.assert_array_equal(each, wanted)
    assert got[2].lod() == got[3].lod() == [OFFSETS]


def test_lengths_that_overrun_a_padded_tensor(exe):
    padded, _ = static.nn.sequence_pad(ragged(), 0, 2)
    with pytest.raises(IndexError, match=f"{HERE}.*index 2 is out of range"):
        exe.run(feed={"x": packed()}, fetch_list=[padded])
    rows = static.nn.sequence_unpad(paddle.ones([2, 3]), static.data("lengths", [2], "int64"))
    for lengths in [1, 4], [-1, 2]:
        with pytest.raises(IndexError, match=HERE):
            exe.run(feed={"lengths": lengths}, fetch_list=[rows])


def test_a_recurrent_state_shrinks(exe):
    table = static.nn.lod_rank_table(ragged())
    first = static.data("state", [None, 3], "float64")
    first.stop_gradient = False

    def step(i, state, total):
        state = static.nn.shrink_memory(state, i, table) * 2
        return i + 1, state, total + state.sum()

    loop_vars = [paddle.zeros([], "int64"), first, paddle.zeros([], "float64")]
    _, last, total = static.nn.while_loop(lambda i, *_: i < table[0, 1], step, loop_vars)
    fetches = [table, last, *static.gradients(total, first)]
    got = exe.run(feed={"x": packed(), "state": X}, fetch_list=fetches)
    assert got[0].T.tolist() == [[3, 1, 4, 0, 2, 5], [3, 2, 1, 0, 0, 0]]
    np.testing.assert_array_equal(got[1], X[:1] * 8)
    assert got[2][:, 0].tolist() == [14, 6, 2, 0, 0, 0]


def test_new_lengths_compile_nothing(exe, compilations):
    y = static.nn.sequence_pool(ragged(), "average")
    for count in range(2, 300, 13):
        lengths = rng.integers(1, 40, count)
        rows = rng.normal(size=(lengths.sum(), 3))
        (got,) = exe.run(feed={"x": packed(rows, lengths)}, fetch_list=[y])
        np.testing.assert_allclose(got, [p.mean(0) for p in pieces(rows, lengths)])
    assert compilations() == 2


@pytest.mark.parametrize(
    ("offsets", "message"),
    [
        ([0, 4, 2, 6], "sequence 1 runs from 4 to 2"),
        ([0, 2, 7], "hold 7 rows in all, but the tensor has 6"),
        ([0, 2, 5], "hold 5 rows in all"),
        ([1, 6], "must start at 0"),
    ],
)
def test_bad_offsets_name_the_users_line(exe, offsets, message):
    with pytest.raises(ValueError, match=f"{HERE}.*{message}"):
        packed().set_lod([offsets])
    x = static.data("x", [6])
    with pytest.raises(ValueError, match=f"{HERE}.*{message}"):
        static.nn.lod_reset(x, target_lod=offsets)
    reset = static.nn.lod_reset(x, static.data("offsets", [None], "int64"))
    for kind in "sum", "first", "last":
        pooled = static.nn.sequence_pool(reset, kind)
        with pytest.raises(IndexError, match=HERE):
            exe.run(feed={"x": [0] * 6, "offsets": offsets}, fetch_list=[pooled])


def test_misuse(exe):
    with pytest.raises(ValueError, match="'x' has lod_level=1: feed it from create_lod_tensor"):
        exe.run(feed={"x": X}, fetch_list=[static.nn.sequence_softmax(ragged())])
    with pytest.raises(ValueError, match=f"{HERE}.*has no offsets"):
        static.nn.sequence_pool(static.data("plain", [None, 3]), "sum")
    with pytest.raises(ValueError, match="needs None as its first size"):
        static.data("fixed", [6, 3], lod_level=1)
    with pytest.raises(ValueError, match="one level of sequences"):
        paddle.create_lod_tensor(X, [[2], [3, 3]])


SOURCES, TARGETS = np.array([0, 1, 1, 5, 3, 0, 2]), np.array([4, 0, 4, 2, 2, 4, 0])
REDUCTIONS = {"sum": np.sum, "mean": np.mean, "max": np.max, "min": np.min}


def received(messages, count, reduction):
    groups = [messages[node == TARGETS] for node in range(count)]
    empty = np.zeros_like(messages[0])
    return np.array([REDUCTIONS[reduction](rows, 0) if len(rows) else empty for rows in groups])


@pytest.mark.parametrize("reduction", REDUCTIONS)
@pytest.mark.parametrize("dtype", ["float64", "int32"])
def test_segments(exe, reduction, dtype):
    rows = (X[SOURCES] * 10).astype(dtype)
    expected = received(rows, 5, reduction).astype(dtype)
    x, ids = static.data("x", [None, 3], dtype), static.data("ids", [None], "int64")
    y = getattr(geometric, f"segment_{reduction}")(x, ids)
    (got,) = exe.run(feed={"x": rows, "ids": TARGETS}, fetch_list=[y])
    np.testing.assert_allclose(got, expected, strict=True)
    assert exe.run(feed={"x": rows[:0], "ids": []}, fetch_list=[y])[0].shape == (0, 3)


@pytest.mark.parametrize(
    ("message", "combine", "reduction"),
    [
        ("add", operator.add, "max"),
        ("sub", operator.sub, "mean"),
        ("mul", operator.mul, "sum"),
        ("div", operator.truediv, "min"),
    ],
)
def test_message_passing(check, message, combine, reduction):
    def passes(x, weights, *edges):
        return paddle.concat(
            [
                geometric.send_u_recv(x, *edges, reduction, out_size=8),
                geometric.send_ue_recv(x, weights, *edges, message, reduction),
                geometric.send_uv(x, x[:, :1], *edges, message),
            ]
        )

    weights = rng.normal(size=7)
    expected = [
        received(X[SOURCES], 8, reduction),
        received(combine(X[SOURCES], weights[:, None]), 6, reduction),
        combine(X[SOURCES], X[TARGETS, :1]),
    ]
    check(passes, np.concatenate(expected), X, weights, SOURCES, TARGETS)


def test_attention_over_incoming_edges(exe):
    def attended(x):
        weights = np.exp((x[SOURCES] * x[TARGETS]).sum(1, keepdims=True))
        weights /= received(weights, 6, "sum")[TARGETS]
        return received(x[SOURCES] * weights, 6, "sum")

    x = static.data("x", [None, 3], "float64")
    x.stop_gradient = False
    sources, targets = (static.data(name, [None], "int32") for name in ("sources", "targets"))
    scores = geometric.send_uv(x, x, sources, targets, "mul").sum(1)
    weights = (scores - geometric.segment_max(scores, targets)[targets]).exp()
    weights /= geometric.segment_sum(weights, targets)[targets]
    y = geometric.send_ue_recv(x, weights, sources, targets, "mul", out_size=paddle.shape(x)[0])
    fetches = [y, *static.gradients(y * y, x)]
    feed = {"x": X, "sources": SOURCES.tolist(), "targets": TARGETS.tolist()}
    expected = [attended(X), slopes_of(lambda x: (attended(x) ** 2).sum(), X)]
    np.testing.assert_allclose(exe.run(feed=feed, fetch_list=fetches), expected, atol=1e-6)
    with pytest.raises(IndexError, match=HERE):
        exe.run(feed=feed | {"targets": [-1] * 7}, fetch_list=fetches)
