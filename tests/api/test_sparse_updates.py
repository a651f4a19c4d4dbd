"""Updates of only the rows of a table that are looked up, against NumPy on the whole table."""

import numpy as np
import pytest

import irgrad as paddle
from irgrad import nn, static
from irgrad.dialects.extents import product
from irgrad.dialects.kernel import LaunchOp
from irgrad.engine.pipelines import Lower, run_passes
from irgrad.nn.functional import embedding
from irgrad.optimizer import SGD, Adagrad, Adam, AdamW
from irgrad.passes.estimates import typical

ROWS = 3000
FIRST = np.random.default_rng(0).normal(size=(ROWS, 3))
BATCHES = [[[5, 9], [5, 0]], [[2999, 9], [9, 9], [1, 5]], [[0, 7]]]


def sgd(w, g, used, slots, step):
    return w - 0.1 * g


def adagrad(w, g, used, slots, step):
    slots[0] += g * g
    return w - 0.1 * g / (np.sqrt(slots[0]) + 1e-6)


def adam(w, g, used, slots, step):
    slots[:] = np.where(used, [0.9 * slots[0] + 0.1 * g, 0.999 * slots[1] + 0.001 * g * g], slots)
    mean, square = slots[0] / (1 - 0.9**step), slots[1] / (1 - 0.999**step)
    return w - used * 0.1 * mean / (np.sqrt(square) + 1e-8)


CASES = {
    "sgd": (lambda: SGD(0.1), sgd, True),
    "adagrad": (lambda: Adagrad(0.1), adagrad, True),
    "lazy adam": (lambda: Adam(0.1, lazy_mode=True), adam, True),
    "clipped": (
        lambda: SGD(0.1, grad_clip=nn.ClipGradByGlobalNorm(0.5)),
        lambda w, g, *_: w - 0.05 * g / np.linalg.norm(g),
        True,
    ),
    "clipped by value": (
        lambda: SGD(0.1, grad_clip=nn.ClipGradByValue(0.5)),
        lambda w, g, *_: w - 0.1 * g.clip(-0.5, 0.5),
        True,
    ),
    "clipped away from zero": (
        lambda: SGD(0.1, grad_clip=nn.ClipGradByValue(2, 1)),
        lambda w, g, *_: w - 0.1 * g.clip(1, 2),
        False,
    ),
    "adam": (lambda: Adam(0.1), lambda w, g, used, *rest: adam(w, g, True, *rest), False),
    "lazy adamw": (lambda: AdamW(0.1, lazy_mode=True), lambda w, *x: adam(0.999 * w, *x), False),
    "decayed": (lambda: SGD(0.1, weight_decay=1), lambda w, g, *_: w - 0.1 * (g + w), False),
}


def build(parameter, optimizer):
    """Two lookups in one table."""
    table, ids = parameter(FIRST, "table"), static.data("ids", [None, 2], "int64")
    pairs, firsts = embedding(ids, table), embedding(ids[:, 0].astype("int32"), table)
    optimizer.minimize((pairs * pairs).sum() / 2 + firsts.sum())
    return table


def train(exe, parameter, case, batches=BATCHES):
    make, rule, _ = CASES[case]
    table, w, slots = build(parameter, make()), FIRST, np.zeros((2, *FIRST.shape))
    exe.run(static.default_startup_program())
    for step, ids in enumerate(map(np.array, batches), 1):
        exe.run(feed={"ids": ids})
        counts, firsts = (np.bincount(x, minlength=ROWS)[:, None] for x in (ids.ravel(), ids[:, 0]))
        w = rule(w, counts * w + firsts, counts > 0, slots, step)
    np.testing.assert_allclose(static.global_scope().read(table.name), w, 1e-10)


@pytest.mark.parametrize("case", CASES)
def test_steps(exe, parameter, case):
    train(exe, parameter, case)


@pytest.mark.parametrize("target", ["avx2", "cuda"])
@pytest.mark.parametrize("case", CASES)
def test_no_kernel_passes_over_the_table(parameter, main, case, target):
    make, _, is_sparse = CASES[case]
    build(parameter, make())
    run_passes(module := main.to_module([]), [*Lower(sizes=(8,), target=target).passes()])
    launches = [op for op in module.walk() if isinstance(op, LaunchOp)]
    work = [
        typical(product([*launch.attrs["space"], *over]))
        for launch in launches
        for over in [(), *(loop.attrs["over"] for loop in launch.loops)]
    ]
    assert (max(work) < ROWS) == is_sparse
    assert all(op.attrs["places"] == ("parameter",) for op in launches if op.attrs["inherits"])


def test_a_failed_or_empty_step_changes_no_row(exe, start, stored, parameter):
    table = build(parameter, SGD(0.1))
    late = paddle.gather(paddle.ones([3]), static.data("at", [1], "int64"))
    start()
    with pytest.raises(IndexError):
        exe.run(feed={"ids": [[1, ROWS]]})
    with pytest.raises(IndexError):
        exe.run(feed={"ids": [[1, 2]], "at": [3]}, fetch_list=[late])
    exe.run(feed={"ids": np.zeros((0, 2), "int64")})
    np.testing.assert_array_equal(stored(table), FIRST)


def test_the_old_table_the_new_and_the_gradient_can_be_fetched(exe, start, stored, parameter):
    table = parameter(FIRST, "table")
    old = table * 1
    SGD(0.5).minimize(embedding(static.data("ids", [3], "int64"), table, padding_idx=2).sum())
    gradient = np.zeros_like(FIRST)
    gradient[4] = 2
    for fetch, expected in [(old, FIRST), (table, FIRST - gradient / 2), ("table@GRAD", gradient)]:
        start()
        np.testing.assert_array_equal(exe.run(None, {"ids": [4, 2, 4]}, [fetch])[0], expected)
        np.testing.assert_array_equal(stored(table), FIRST - gradient / 2)


def test_ids_whose_count_comes_from_data(exe, start, stored, parameter):
    table, ids = parameter(FIRST), static.data("ids", [4], "int64")
    SGD(1.0).minimize(embedding(ids[ids > 3], table).sum())
    start()
    for fed in ([5, 1, 5, 8], [0, 1, 2, 3], [8, 0, 0, 0]):
        exe.run(feed={"ids": fed})
    np.testing.assert_allclose(
        FIRST - stored(table), np.isin(np.indices(FIRST.shape)[0], [5, 8]) * 2
    )
