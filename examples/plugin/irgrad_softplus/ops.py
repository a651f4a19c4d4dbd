"""The op. Its family supplies its syntax, its type rule and its batching."""

import numpy as np

from irgrad.dialects.families import Partial, UnaryOp
from irgrad.ir import Value


class SoftplusOp(UnaryOp):
    name = "example.softplus"
    kinds, cost = "f", 50

    @staticmethod
    def evaluate(x: np.ndarray) -> np.ndarray:
        return np.logaddexp(x, 0)

    @staticmethod
    def scalar(x: Value) -> Value:
        return x.maximum(0) + (-abs(x)).exp().log1p()

    @staticmethod
    def partials(x: Value, *, result: Value) -> tuple[Partial, ...]:
        return (x.emitter.call("nn.sigmoid", x),)
