"""Linear algebra."""

from irgrad.tensor.linalg import matmul
from irgrad.tensor.norms import norm, vector_norm

__all__ = ["matmul", "norm", "vector_norm"]
