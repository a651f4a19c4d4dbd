"""Products of matrices."""

from irgrad import linalg, tensor
from irgrad.dialects.specs import widened
from irgrad.dialects.value import Value
from irgrad.onnx.importing.registry import convert_each, converts

convert_each(
    {
        "Det": lambda x: linalg.det(x.astype(widened(x.dtype))).astype(x.dtype),
        "Einsum": lambda *xs, equation: tensor.einsum(equation, *xs),
        "MatMul": tensor.matmul,
    }
)


@converts("Gemm")
def gemm(
    a: Value,
    b: Value,
    c: Value | None = None,
    *,
    alpha: float,
    beta: float,
    transA: int,
    transB: int,
) -> Value:
    y = tensor.matmul(a, b, bool(transA), bool(transB))
    y = y if alpha == 1 else tensor.scale(y, alpha)
    if c is None or beta == 0:
        return y
    return y + (c if beta == 1 else tensor.scale(c, beta)).broadcast_like(y)
