"""Functions that reduce, rank, index and rearrange tensors, a row for each call."""

import itertools

import numpy as np
import scipy.integrate
import scipy.linalg
import scipy.special
from paddle_table import Row, Table
from table_inputs import INPUTS, NONE_IN_PADDLE, WRONG_IN_PADDLE


def changed(x, index, values, merge=None):
    """A copy of `x` with `values` put at `index`, or merged in by a ufunc."""
    x = x.copy()
    if merge:
        merge.at(x, index, values)
    else:
        x[index] = values
    return x


HELPERS = {
    "scipy": scipy,
    "itertools": itertools,
    "changed": changed,
    "each_row": np.arange(3)[:, None],
    "along": np.take_along_axis,
}

REDUCTIONS = [
    Row("cube.sum([0, 2], keepdim=True), mask.sum(), x.mean(0), x.var(1, False), x.std()"),
    Row("x.max(1), x.amin(0, True), x.argmax(), x.argmin(1, True, 'int32'), x.logsumexp(0)"),
    Row("mask.any(1), mask.all(), x.cumsum(1), small.cumsum(), x.sort(0, True), x.argsort()"),
    Row("x.norm(), x.norm(1, 0), x.norm(np.inf, 1, True), paddle.linalg.vector_norm(x, 4.0)"),
    Row(
        "paddle.prod(x), paddle.prod(cube, [0, 2], True)",
        "x.prod(), cube.prod((0, 2), keepdims=True)",
    ),
    Row(
        "paddle.prod(zeros, 1), paddle.prod(small + 1, 0, dtype='int32')",
        "zeros.prod(1), (small + 1).prod(0)",
        open=False,
        gradient_differs="Paddle divides by the zeros",
    ),
    Row(
        "paddle.cumprod(x, 0), paddle.cumprod(zeros, -1), paddle.cumprod(x)",
        "x.cumprod(0), zeros.cumprod(1), x.cumprod()",
    ),
    Row(
        "paddle.logcumsumexp(x * 9, 1), paddle.logcumsumexp(x)",
        "np.logaddexp.accumulate(x * 9, 1), np.logaddexp.accumulate(x.ravel())",
    ),
    Row(
        "paddle.cummax(x, 1)[0], paddle.cummin(x)[0]",
        "np.maximum.accumulate(x, 1), np.minimum.accumulate(x.ravel())",
    ),
    Row(
        "paddle.cummax(runs, 0), paddle.cummin(runs, 0, 'int32')[1]",
        "np.maximum.accumulate(runs), np.array([0, 1, 2, 3, 4, 4, 4, 4]), "
        "np.array([0, 1, 1, 1, 1, 5, 5, 5])",
    ),
    Row("paddle.cummax(gaps, 1)", order=0),
    Row(
        "paddle.nansum(gaps, 1), paddle.nanmean(gaps, 0, True), gaps.nanmean()",
        "np.nansum(gaps, 1), np.nanmean(gaps, 0, keepdims=True), np.nanmean(gaps)",
    ),
    Row(
        "paddle.count_nonzero(ints), paddle.count_nonzero(ints, 1, True)",
        "np.count_nonzero(ints), np.count_nonzero(ints, 1, keepdims=True)",
    ),
    Row("paddle.reduce_as(cube, x[:, :1].detach())", "cube.sum((0, 2))[:, None]", order=0),
    Row(
        "paddle.softmax(x), paddle.softmax(cube), x.softmax(0)",
        "[scipy.special.softmax(a, axis) for a, axis in ((x, 1), (cube, 0), (x, 0))]",
    ),
    Row(
        "paddle.diff(x), paddle.diff(x, 2, 0, y, y), paddle.diff(mask)",
        "np.diff(x), np.diff(x, 2, 0, y, y), np.diff(mask)",
    ),
    Row(
        "paddle.trapezoid(x), paddle.trapezoid(x, w, axis=0), paddle.trapezoid(x, dx=0.5)",
        "np.trapezoid(x), np.trapezoid(x, w, axis=0), np.trapezoid(x, dx=0.5)",
    ),
    Row("paddle.cumulative_trapezoid(x, y)", "scipy.integrate.cumulative_trapezoid(x, y)"),
]

RANKS = [
    Row(
        "paddle.topk(long, 3), paddle.kthvalue(long, 2)[1]",
        "-np.sort(-long)[:, :3], np.argsort(-long)[:, :3], np.argsort(long)[:, 1]",
    ),
    Row(
        "paddle.topk(gaps.tile([1, 20]), 25)[1]",
        "np.argsort(-np.nan_to_num(np.tile(gaps, 20), nan=9), stable=True)[:, :25]",
        differs="Paddle orders ties in its own way",
    ),
    Row("paddle.topk(x, 2)", "-np.sort(-x)[:, :2], np.argsort(-x)[:, :2]"),
    Row(
        "paddle.topk(x, 1, 0, False).values, paddle.msort(x)",
        "x.min(0, keepdims=True), np.sort(x, 0)",
    ),
    Row(
        "paddle.kthvalue(x, 2), paddle.kthvalue(x, 3, 0, True)[0]",
        "np.sort(x)[:, 1], np.argsort(x)[:, 1], np.sort(x, 0)[2:]",
    ),
    Row(
        "paddle.mode(ints), paddle.mode(runs, 0, True)",
        "np.array([-18, 5, 9]), np.array([1, 1, 2]), np.array([1]), np.array([7])",
    ),
    Row(
        "paddle.median(x), paddle.median(x, 1, True), paddle.median(ints, 0)",
        "np.median(x), np.median(x, 1, keepdims=True), np.median(ints, 0)",
    ),
    Row(
        "paddle.median(x, 1, mode='min'), paddle.median(x, mode='min')",
        "np.sort(x)[:, 1], np.argsort(x)[:, 1], np.sort(x, None)[5]",
    ),
    Row(
        "paddle.median(gaps, 1), paddle.quantile(gaps, 0.3, 1)",
        "np.median(gaps, 1), np.quantile(gaps, 0.3, 1)",
        order=0,
    ),
    Row(
        "paddle.nanmedian(gaps), paddle.nanmedian(gaps, 1, True), gaps.nanmedian([0, 1])",
        "np.nanmedian(gaps), np.nanmedian(gaps, 1, keepdims=True), np.nanmedian(gaps)",
    ),
    Row("paddle.nanmedian(gaps, 0, mode='min')"),
    Row(
        "paddle.quantile(cube, [0.25, 0.625], [0, 2], True), paddle.quantile(x, 0.375)",
        "np.quantile(cube, [0.25, 0.625], (0, 2), keepdims=True), np.quantile(x, 0.375)",
    ),
    Row(
        "[x.quantile(0.4, 1, False, how) for how in ('lower', 'higher', 'midpoint', 'nearest')]",
        "[np.quantile(x, 0.4, 1, method=how) "
        "for how in ('lower', 'higher', 'midpoint', 'nearest')]",
    ),
    Row("paddle.nanquantile(gaps, [0.25, 1.0], 1)", "np.nanquantile(gaps, [0.25, 1], 1)"),
]

BINS = [
    Row("runs.unique(True, True, True), ints.nonzero(), x.masked_select(mask)"),
    Row(
        "paddle.searchsorted(rising, x), paddle.searchsorted(rising, rising, True, True)",
        "rising.searchsorted(x), rising.searchsorted(rising, 'right')",
    ),
    Row(
        "paddle.searchsorted(x, y, side='right', sorter=x.argsort())",
        "(x[:, None] <= y[..., None]).sum(-1)",
    ),
    Row(
        "paddle.bucketize(gaps, rising), paddle.bucketize(x, rising, right=True)",
        "rising.searchsorted(gaps), rising.searchsorted(x, 'right')",
    ),
    Row(
        "paddle.isin(ints, small), paddle.isin(ints, runs, invert=True)",
        "np.isin(ints, small), ~np.isin(ints, runs)",
    ),
    Row(
        "paddle.bincount(runs), paddle.bincount(rows, w, 5)",
        "np.bincount(runs), np.bincount(rows, w, 5)",
        order=0,
    ),
    Row(
        "paddle.histogram(x, 5), paddle.histogram(small, 4, 1, 5)",
        "np.histogram(x, 5)[0], np.histogram(small, 4, (1, 5))[0]",
    ),
    Row(
        "paddle.histogram(x, 3, -1, 1, unit, True)",
        "np.histogram(x, 3, (-1, 1), True, unit)[0]",
        order=0,
    ),
    Row(
        "paddle.histogram_bin_edges(x, 4), paddle.histogram_bin_edges(number, 2)",
        "np.histogram_bin_edges(x, 4), np.histogram_bin_edges(number, 2)",
        order=0,
    ),
    Row(
        "paddle.histogramdd(tall, [2, 3, 2])",
        "np.histogramdd(tall.reshape(8, 3), [2, 3, 2])",
        order=0,
    ),
    Row(
        "paddle.histogramdd(x.T, 2, [-2.0, 2.0] * 3, True, v.abs())",
        "np.histogramdd(x.T, 2, [(-2, 2)] * 3, True, abs(v))",
        order=0,
        open=False,
    ),
    Row(
        "paddle.unique_consecutive(runs, True, True)",
        "np.array([1, 4, 0, 1]), np.array([0, 0, 1, 1, 1, 2, 3, 3]), np.array([2, 3, 1, 2])",
    ),
    Row("paddle.unique_consecutive(runs.reshape([4, 2]).tile([1, 2]).sort(0), axis=0)"),
    Row("paddle.argwhere(ints)", "np.argwhere(ints)"),
]

INDEXING = [
    Row(
        "paddle.take_along_axis(x, picks, 1), paddle.take_along_dim(x, picks[:1], -1)",
        "along(x, picks, 1), along(x, picks[:1], 1)",
    ),
    Row("paddle.take_along_axis(x, picks[:2] - 4, 1, False)", "along(x[:2], picks[:2], 1)"),
    Row(
        "paddle.put_along_axis(x, distinct, y[:, :2], 1), x.put_along_axis(distinct[:1], 5.0, 1)",
        "changed(x, (each_row, distinct), y[:, :2]), changed(x, (each_row, distinct[:1]), 5)",
    ),
    *(
        Row(
            f"paddle.put_along_axis(x, picks, y[:, :2], 1, '{how}')",
            f"changed(x, (each_row, picks), y[:, :2], np.{merge})",
        )
        for how, merge in [
            ("add", "add"),
            ("mul", "multiply"),
            ("amax", "maximum"),
            ("amin", "minimum"),
        ]
    ),
    Row(
        "paddle.put_along_axis(x, picks, y[:, :2], 1, 'mean')",
        "changed(x, (each_row, picks), y[:, :2], np.add) "
        "/ changed(x * 0 + 1, (each_row, picks), 1, np.add)",
    ),
    *(
        Row(f"paddle.scatter_reduce(x, 1, picks, y[:, :2], '{how}', include_self=False)")
        for how in ("sum", "prod", "mean", "amax")
    ),
    Row(
        "paddle.scatter_add(x, 1, picks, y[:, :2])",
        "changed(x, (each_row, picks), y[:, :2], np.add)",
    ),
    Row("paddle.scatter(x, rows[:2], y[:2])", "changed(x, rows[:2], y[:2])"),
    Row("paddle.scatter(x, rows, y, False)", "changed(changed(x, rows, 0), rows, y, np.add)"),
    Row(
        "paddle.gather_nd(cube.transpose([1, 2, 0]), points), paddle.gather_nd(x, points[:, :1])",
        "cube[:, *points.T].T, x[points[:, 0]]",
    ),
    Row(
        "paddle.scatter_nd_add(x, points, w), paddle.scatter_nd(points, w, [3, 4])",
        "changed(x, (*points.T,), w, np.add), changed(x * 0, (*points.T,), w, np.add)",
    ),
    Row(
        "paddle.index_add(x, rows, 1, y[:, :3]), paddle.index_add(x, rows, 0, y, 2)",
        "changed(x.T, rows, y.T[:3], np.add).T, changed(x, rows, 2 * y, np.add)",
    ),
    Row("paddle.index_fill(x, rows, 1, 7.0)", "changed(x.T, rows, 7).T"),
    Row(
        "paddle.index_put(x, (rows[:2], rows[1:]), w[:2]), paddle.index_put(x, (rows,), v, True)",
        "changed(x, (rows[:2], rows[1:]), w[:2]), changed(x, rows, v, np.add)",
    ),
    Row("paddle.index_sample(x, picks)", "along(x, picks, 1)"),
    Row(
        "x.take(picks - 2), x.take(ints, 'wrap'), x.take(ints, 'clip')",
        "x.take(picks - 2), x.take(ints, mode='wrap'), x.take(ints, mode='clip')",
    ),
    Row(
        "paddle.masked_fill(x, mask[0], number)",
        "np.where(mask[0], number, x)",
        gradient_differs=NONE_IN_PADDLE,
    ),
    Row("paddle.masked_scatter(x, mask, y)", "changed(x, mask, y.ravel()[: mask.sum()])"),
    Row("paddle.select_scatter(x, w, 1, 2)", "changed(x.T, 2, w).T"),
    Row(
        "paddle.slice_scatter(x, y[:, :2], [1], [1], [4], [2])",
        "changed(x, np.s_[:, 1::2], y[:, :2])",
    ),
    Row(
        "paddle.multiplex([x, y, unit], rows.unsqueeze(1).int())",
        "np.stack([x, y, unit])[rows, range(3)]",
    ),
    Row(
        "paddle.shard_index(runs.unsqueeze(1), 5, 2, 1, -7)",
        "np.where(runs >= 3, runs - 3, -7)[:, None]",
    ),
]

DIAGONALS = [
    Row(
        "paddle.tril(cube), paddle.triu(x, 1), paddle.tril(mask, -1)",
        "np.tril(cube), np.triu(x, 1), np.tril(mask, -1)",
    ),
    Row(
        "paddle.tril_indices(3, 4, 1), paddle.triu_indices(3, dtype='int32')",
        "np.array(np.tril_indices(3, 1, 4)), np.array(np.triu_indices(3))",
    ),
    Row(
        "paddle.diagonal(x, 1), paddle.diagonal(cube, -1, 2, 1)",
        "x.diagonal(1), cube.diagonal(-1, 2, 1)",
    ),
    Row("paddle.trace(x), paddle.trace(cube, 1, 0, 2)", "x.trace(), cube.trace(1, 0, 2)"),
    Row(
        "paddle.diag(w), paddle.diag(w, -1, 5), paddle.diag(x, 2)",
        "np.diag(w), np.diag(w - 5, -1) + 5, np.diag(x, 2)",
    ),
    Row("paddle.diagflat(zeros, 1)", "np.diagflat(zeros, 1)"),
    Row(
        "paddle.diag_embed(x, 1, 2, 0)",
        "np.stack([np.diag(row, 1) for row in x]).transpose(2, 0, 1)",
        gradient_differs=NONE_IN_PADDLE,
    ),
    Row(
        "paddle.diagonal_scatter(x, w, 1), x.fill_diagonal_tensor(w[:2], 1, 1, 0)",
        "changed(x, ([0, 1, 2], [1, 2, 3]), w), changed(x, ([1, 2], [0, 1]), w[:2])",
        gradient_differs=NONE_IN_PADDLE,
    ),
    Row(
        "(x * 1).fill_diagonal_(2.0, 1), "
        "cube.reshape([12, 2]).clone().fill_diagonal_(2.0, wrap=True)",
        static=False,
    ),
]

SHAPES = [
    Row(
        "x.reshape(4, 3), v.expand(2, 4), paddle.ones(2, 3), paddle.transpose(cube, 0, 1)",
        "x.reshape(4, 3), np.tile(v, (2, 1)), np.ones((2, 3)), cube.swapaxes(0, 1)",
    ),
    Row(
        "x.clone().resize_([2, 2]), w.clone().resize_([5], True)",
        "x[0].reshape(2, 2), np.pad(w, (0, 2))",
        order=0,
        static=False,
    ),
    Row(
        "paddle.cat([x, y]), paddle.hstack([x, y]), paddle.hstack([v, w])",
        "np.vstack([x, y]), np.hstack([x, y]), np.hstack([v, w])",
    ),
    Row(
        "paddle.vstack([x, v]), paddle.dstack([x, y]), paddle.column_stack([x, w])",
        "np.vstack([x, v]), np.dstack([x, y]), np.column_stack([x, w])",
    ),
    Row(
        "paddle.atleast_1d(number), paddle.atleast_2d(v, x), paddle.atleast_3d(number, v, x)",
        "np.atleast_1d(number), np.atleast_2d(v, x), np.atleast_3d(number, v, x)",
    ),
    Row("paddle.block_diag([x, v, y])", "scipy.linalg.block_diag(x, v, y)"),
    Row(
        "paddle.tensor_split(v, 3), paddle.tensor_split(x, [1, -1], 1)",
        "np.array_split(v, 3), np.split(x, [1, -1], 1)",
    ),
    Row(
        "paddle.hsplit(x, 2), paddle.vsplit(x, [1]), paddle.dsplit(cube, 2)",
        "np.hsplit(x, 2), np.vsplit(x, [1]), np.dsplit(cube, 2)",
    ),
    Row("paddle.narrow(x, 1, -3, 2), paddle.crop(x, [2, -1], [1, 1])", "x[:, 1:3], x[1:, 1:]"),
    Row("paddle.unflatten(x, 1, [2, -1]), paddle.ravel(x)", "x.reshape(3, 2, 2), x.ravel()"),
    Row(
        "paddle.view(x, [2, 6]), paddle.view_as(x, tall[0].detach()), x.view(4, 3)",
        "x.reshape(2, 6), x.reshape(4, 3), x.reshape(4, 3)",
        order=0,
    ),
    Row(
        "paddle.permute(cube, [2, 0, 1]), cube.permute(2, 0, 1), cube.matrix_transpose()",
        "cube.transpose(2, 0, 1), cube.transpose(2, 0, 1), cube.mT",
    ),
    Row(
        "paddle.swapaxes(cube, 0, 2), cube.transpose(-1, 1), paddle.reverse(x, 1)",
        "cube.T, cube.mT, x[:, ::-1]",
    ),
    Row(
        "paddle.unfold(cube, 1, 2, 1)",
        "np.lib.stride_tricks.sliding_window_view(cube, 2, 1)",
        gradient_differs=WRONG_IN_PADDLE,
    ),
    Row("paddle.as_strided(x, [2, 3], [1, 4], 8 if '64' in str(x.dtype) else 4)", "x.T[1:3]"),
    Row(
        "paddle.roll(x, 5), paddle.roll(x, [1, -1], [0, 1])",
        "np.roll(x, 5), np.roll(x, [1, -1], [0, 1])",
    ),
    Row(
        "[paddle.rot90(cube, k, [2, 0]) for k in (-1, 0, 1, 2)]",
        "[np.rot90(cube, k, [2, 0]) for k in (-1, 0, 1, 2)]",
    ),
    Row(
        "paddle.repeat_interleave(x, 2), paddle.repeat_interleave(x, rows, 0)",
        "x.repeat(2), x.repeat(rows, 0)",
    ),
    Row(
        "x.repeat(2, 1), x.new_ones([2]), ints.new_full([1], 3)",
        "np.tile(x, (2, 1)), np.ones(2), np.array([3])",
    ),
    Row("paddle.broadcast_tensors([x[:, :1], v])", "np.broadcast_arrays(x[:, :1], v)"),
    Row(
        "paddle.meshgrid(v, w), paddle.meshgrid([v, w, v], indexing='xy')",
        "np.meshgrid(v, w, indexing='ij'), np.meshgrid(v, w, v)",
    ),
    Row("paddle.cartesian_prod([v, w])", "np.array(list(itertools.product(v, w)))"),
    Row(
        "paddle.combinations(v, 3), paddle.combinations(w, 2, True)",
        "np.array(list(itertools.combinations(v, 3))), "
        "np.array(list(itertools.combinations_with_replacement(w, 2)))",
        open=False,
    ),
    Row("paddle.vander(v), paddle.vander(w, 5, True)", "np.vander(v), np.vander(w, 5, True)"),
    Row(
        "paddle.logspace(0, 3, 4, 2.0), paddle.range(1, 4), paddle.range(0, 1, 0.25)",
        "np.logspace(0, 3, 4, base=2), np.arange(1, 5), np.linspace(0, 1, 5)",
    ),
    Row("paddle.rank(x), paddle.is_empty(x), paddle.is_empty(x[:, :0])", "2, False, True"),
    Row(
        "(x * 1).unsqueeze_(0).flatten_(1).t_().reshape_([2, 6]).transpose_([1, 0]).squeeze_()",
        "x.reshape(2, 6).T",
        static=False,
    ),
]

GRAPH = "paddle.to_tensor([3, 7, 0, 9, 1, 4]), paddle.to_tensor([0, 2, 2, 6])"
GRAPHS = [
    Row(
        f"paddle.geometric.sample_neighbors({GRAPH}, rows, 4, runs[:6], True)",
        "np.array([0, 9, 1, 4, 3, 7, 0, 9, 1, 4]), "
        "np.array([4, 2, 4]), runs[[2, 3, 4, 5, 0, 1, 2, 3, 4, 5]]",
    ),
    Row(
        f"paddle.geometric.weighted_sample_neighbors({GRAPH}, "
        "paddle.ones([6], 'float32'), rows[1:])",
        "np.array([3, 7, 0, 9, 1, 4]), np.array([2, 4])",
        differs="Paddle has it only on GPUs",
    ),
    Row(
        "paddle.geometric.reindex_graph(rows[:2] + 2, runs[2:6], rows[::2].astype('int32'))",
        "np.array([0, 0, 0, 2]), np.array([0, 0, 1, 1]), np.array([4, 2, 0])",
    ),
    Row(
        "paddle.geometric.reindex_heter_graph(rows[:2], [runs[:4], runs[4:]], "
        "[rows[::2].astype('int32')] * 2)"
    ),
]

ROWS = [*REDUCTIONS, *RANKS, *BINS, *INDEXING, *DIAGONALS, *SHAPES, *GRAPHS]
test_row, test_row_as_in_paddle = Table(INPUTS, ROWS, HELPERS).tests()
