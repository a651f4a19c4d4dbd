"""Linear algebra."""

from irgrad.tensor.diagonals import diagonal
from irgrad.tensor.distances import corrcoef, cov
from irgrad.tensor.factorizations import (
    cholesky,
    eigh,
    eigvalsh,
    lu,
    lu_solve,
    lu_unpack,
    qr,
    svd,
    svdvals,
)
from irgrad.tensor.linalg import cross, matmul, matrix_transpose, vecdot
from irgrad.tensor.matrix_functions import (
    householder_product,
    lstsq,
    matrix_exp,
    matrix_power,
    matrix_rank,
    multi_dot,
    ormqr,
    pca_lowrank,
    svd_lowrank,
)
from irgrad.tensor.norms import cond, matrix_norm, norm, vector_norm
from irgrad.tensor.solving import (
    cholesky_inverse,
    cholesky_solve,
    det,
    inv,
    pinv,
    slogdet,
    solve,
    triangular_solve,
)

__all__ = [
    "cholesky",
    "cholesky_inverse",
    "cholesky_solve",
    "cond",
    "corrcoef",
    "cov",
    "cross",
    "det",
    "diagonal",
    "eigh",
    "eigvalsh",
    "householder_product",
    "inv",
    "lstsq",
    "lu",
    "lu_solve",
    "lu_unpack",
    "matmul",
    "matrix_exp",
    "matrix_norm",
    "matrix_power",
    "matrix_rank",
    "matrix_transpose",
    "multi_dot",
    "norm",
    "ormqr",
    "pca_lowrank",
    "pinv",
    "qr",
    "slogdet",
    "solve",
    "svd",
    "svd_lowrank",
    "svdvals",
    "triangular_solve",
    "vecdot",
    "vector_norm",
]
