"""Products, factorizations and functions of matrices, a row for each call."""

import numpy as np
import scipy.linalg
import scipy.spatial
from paddle_table import Row, Table
from table_inputs import INPUTS, NONE_IN_PADDLE, WRONG_IN_PADDLE

L = "paddle.linalg"
SYMMETRIC = "square @ square.mT"


def reflections(x, tau):
    product = np.eye(len(x))
    for vector, weight in zip((np.tril(x, -1) + np.eye(*x.shape)).T, tau, strict=False):
        product = product - weight * np.outer(product @ vector, vector)
    return product


def each(function, *stacks):
    return np.stack([function(*matrices) for matrices in zip(*stacks, strict=True)])


HELPERS = {"scipy": scipy, "la": np.linalg, "reflections": reflections, "each": each}


def einsum(equation, operands, **options):
    arguments = f"'{equation}', {operands}"
    return Row(f"paddle.einsum({arguments})", f"np.einsum({arguments})", **options)


PRODUCTS = [
    einsum("ij,kj", "x, y"),
    einsum("bij,bjk->kib", "cube, tall"),
    einsum("...ij, j -> ...i", "cube, v"),
    einsum("...j,...j->...", "cube, x"),
    einsum("bii->bi", "square"),
    einsum("bii", "square"),
    einsum("ij->", "x"),
    einsum("i,j->ji", "v, w"),
    einsum("ij,ij,bjk,k->bi", "x, y, tall, w"),
    einsum("ij,ij->j", "x[:1], y", gradient_differs="Paddle raises"),
    Row(
        "paddle.tensordot(cube, x), paddle.tensordot(w, v, 0)",
        "np.tensordot(cube, x), np.outer(w, v)",
    ),
    Row(
        "paddle.tensordot(cube, tall, [[2, 1], [1, 2]]), paddle.tensordot(x, y, [0])",
        "np.tensordot(cube, tall, [[2, 1], [1, 2]]), x.T @ y",
    ),
    Row(
        "paddle.mv(x, v), paddle.ger(v, w), paddle.inner(cube, x)",
        "x @ v, np.outer(v, w), np.inner(cube, x)",
    ),
    Row("paddle.vecdot(x, v), paddle.vecdot(x, y, 0)", "x @ v, (x * y).sum(0)"),
    Row("paddle.kron(x, w), paddle.kron(zeros, cube)", "np.kron(x, w), np.kron(zeros, cube)"),
    Row(
        "paddle.cross(x, y), paddle.cross(tall, tall * tall, -1)",
        "np.cross(x, y, axis=0), np.cross(tall, tall * tall)",
        open=False,
    ),
    Row("paddle.baddbmm(square, cube, tall, 0.5, 2.0)", "square / 2 + 2 * cube @ tall"),
    Row(
        f"{L}.multi_dot([w, x, y.T, x]), {L}.multi_dot([x, y.T, w])", "w @ x @ y.T @ x, x @ y.T @ w"
    ),
]

SYSTEMS = [
    Row(f"{L}.inv(square)", "la.inv(square)"),
    Row(f"{L}.det(square), {L}.det(square[0])", "la.det(square), la.det(square[0])"),
    Row(f"{L}.slogdet(-square)", "np.stack(la.slogdet(-square))"),
    Row(
        f"{L}.solve(square, cube), {L}.solve(square[0], w)",
        "la.solve(square, cube), la.solve(square[0], w)",
    ),
    Row(
        f"{L}.solve(square, tall, False), {L}.solve(square[0], cube)",
        "tall @ la.inv(square), la.solve(square[0], cube)",
    ),
    Row(f"{L}.triangular_solve(square, cube)", "la.solve(np.triu(square), cube)"),
    Row(
        f"{L}.triangular_solve(square, x, False, False, True)",
        "la.solve(np.tril(square, -1) + np.eye(3), x)",
        gradient_differs=WRONG_IN_PADDLE,
    ),
    Row(f"{L}.triangular_solve(square, cube, False, True)", "la.solve(np.tril(square).mT, cube)"),
    Row(
        f"{L}.cholesky_solve(cube, square)",
        "la.solve(np.tril(square) @ np.tril(square).mT, cube)",
        gradient_differs=WRONG_IN_PADDLE,
    ),
    Row(
        f"{L}.cholesky_inverse(square[0].triu(), True)",
        "la.inv(np.triu(square[0]).T @ np.triu(square[0]))",
    ),
    Row(f"{L}.pinv(tall), {L}.pinv(x)", "la.pinv(tall), la.pinv(x)"),
    Row(f"{L}.pinv(x.T @ x, 1e-5, True)", "la.pinv(x.T @ x, 1e-5, True)"),
    Row(
        f"{L}.lstsq(x.T, y.T, driver='gelsd')",
        "la.lstsq(x.T, y.T)",
        gradient_differs=NONE_IN_PADDLE,
    ),
    Row(f"{L}.lstsq(x, y)[:3:2]", "la.lstsq(x, y)[:3:2]", gradient_differs=NONE_IN_PADDLE),
]

FACTORS = [
    Row(
        f"{L}.cholesky({SYMMETRIC}), {L}.cholesky({SYMMETRIC}, True)",
        f"la.cholesky({SYMMETRIC}), la.cholesky({SYMMETRIC}).mT",
    ),
    Row(
        f"{L}.eigh({SYMMETRIC})[0], {L}.eigh({SYMMETRIC})[1] ** 2",
        f"la.eigh({SYMMETRIC})[0], la.eigh({SYMMETRIC})[1] ** 2",
        gradient_differs=WRONG_IN_PADDLE,
    ),
    Row(
        f"{L}.eigvalsh(square, 'U'), {L}.eigvalsh(square)",
        "la.eigvalsh(square, 'U'), la.eigvalsh(square)",
        order=0,
    ),
    Row(f"[part**2 for part in {L}.svd(tall)]", "[part**2 for part in la.svd(tall, False)]"),
    Row(
        f"[part**2 for part in {L}.svd(x)], {L}.svdvals(x)",
        "[part**2 for part in la.svd(x, False)], la.svdvals(x)",
    ),
    Row(
        f"[part**2 for part in {L}.svd(tall, True)]", "[part**2 for part in la.svd(tall)]", order=0
    ),
    Row(f"{L}.svd(x, True)[2][:3] ** 2", "la.svd(x)[2][:3] ** 2"),
    Row(f"{L}.qr(tall), {L}.qr(x)", "la.qr(tall), la.qr(x)"),
    Row(
        f"{L}.qr(tall, 'complete'), {L}.qr(x, 'r')",
        "la.qr(tall, 'complete'), la.qr(x, 'r')",
        order=0,
    ),
    Row(
        f"{L}.lu(x), {L}.lu(x.T, get_infos=True)[::2]",
        "scipy.linalg.lu_factor(x)[0], scipy.linalg.lu_factor(x)[1] + 1, "
        "scipy.linalg.lu_factor(x.T)[0], 0",
    ),
    Row(f"{L}.lu_unpack(*{L}.lu(tall))", "scipy.linalg.lu(tall)"),
    Row(f"{L}.lu_solve(cube, *{L}.lu(tall[:, 1:]))", "la.solve(tall[:, 1:], cube)"),
    Row(
        f"{L}.lu_solve(cube, *{L}.lu(tall[:, 1:]), 'T')",
        "la.solve(tall[:, 1:].mT, cube)",
        gradient_differs=WRONG_IN_PADDLE,
    ),
    Row(
        f"{L}.householder_product(tall, cube[:, 0, :2])",
        "each(reflections, tall, cube[:, 0, :2])[..., :3]",
        gradient_differs="Paddle raises",
    ),
    Row(
        f"{L}.ormqr(square[0], w, y), {L}.ormqr(square[0], w, y.T, False, True)",
        "reflections(square[0], w) @ y, y.T @ reflections(square[0], w).T",
        gradient_differs="Paddle raises",
    ),
    Row(
        f"{L}.svd_lowrank(tall, 3)[1], {L}.pca_lowrank(x.T)[1]",
        "la.svdvals(tall), la.svdvals(x.T - x.T.mean(0))",
        order=1,
        static=False,
        gradient_differs="Paddle crashes",
    ),
]

ORDERS = "'fro', 'nuc', 1, -1, 2, -2, np.inf, -np.inf"
FUNCTIONS = [
    Row(
        f"[{L}.matrix_power(square, n) for n in (-2, 0, 1, 5)]",
        "[la.matrix_power(square, n) for n in (-2, 0, 1, 5)]",
    ),
    Row(
        f"{L}.matrix_exp(square), {L}.matrix_exp(square[0] / 20)",
        "scipy.linalg.expm(square), scipy.linalg.expm(square[0] / 20)",
    ),
    Row(
        f"{L}.matrix_rank(x.T @ x), {L}.matrix_rank(tall, 1.0), {L}.matrix_rank(x, rtol=0.5)",
        "3, la.matrix_rank(tall, 1.0), la.matrix_rank(x, rtol=0.5)",
    ),
    Row(f"{L}.matrix_rank(square, hermitian=True, atol=1.5)", "la.matrix_rank(square, 1.5, True)"),
    Row(
        f"[{L}.matrix_norm(cube, p, [2, 0], True) for p in ({ORDERS})]",
        f"[la.norm(cube, p, (2, 0), True) for p in ({ORDERS})]",
        order=1,
    ),
    Row(
        f"{L}.norm(x, axis=[0, 1]), {L}.norm(x, 'nuc'), {L}.norm(x, 2)",
        "la.norm(x, 2), la.norm(x, 'nuc'), la.norm(x)",
    ),
    Row(
        f"[{L}.cond(square, p) for p in (None, -2, 'fro', 1)]",
        "[la.cond(square, p) for p in (None, -2, 'fro', 1)]",
        order=1,
    ),
    Row("paddle.renorm(x, 2.0, 1, 1.25)", "x * np.minimum(1, 1.25 / la.norm(x, axis=0))"),
    Row(
        "paddle.dist(x, v), paddle.dist(x, y, 1), paddle.pdist(x, 4.0)",
        "la.norm(x - v), abs(x - y).sum(), scipy.spatial.distance.pdist(x, 'minkowski', p=4)",
        open=False,
    ),
    Row(
        "paddle.cdist(x, y), paddle.cdist(x, y, 1.0)",
        "[scipy.spatial.distance_matrix(x, y, p) for p in (2, 1)]",
    ),
    Row(
        "paddle.cdist(cube, y, 2.0, 'donot_use_mm_for_euclid_dist')",
        "la.norm(cube[:, :, None] - y, axis=-1)",
    ),
    Row(
        f"{L}.cov(x), {L}.cov(x, False, False), {L}.cov(v)",
        "np.cov(x), np.cov(x.T, ddof=0), np.cov(v)",
        open=False,
    ),
    Row(
        f"{L}.cov(x, fweights=small[0], aweights=unit[0])",
        "np.cov(x, fweights=small[0], aweights=unit[0])",
    ),
    Row(f"{L}.corrcoef(x), {L}.corrcoef(x, False)", "np.corrcoef(x), np.corrcoef(x.T)"),
]

ROWS = [*PRODUCTS, *SYSTEMS, *FACTORS, *FUNCTIONS]
test_row, test_row_as_in_paddle = Table(INPUTS, ROWS, HELPERS).tests()
