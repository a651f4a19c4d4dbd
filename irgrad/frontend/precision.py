"""Automatic mixed precision: the dtype in which each API function gets its operands."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import lru_cache
from inspect import BoundArguments
from typing import Any

import numpy as np

from irgrad.dialects.op import OPS, Precision
from irgrad.dialects.specs import FLOAT32, widened
from irgrad.dialects.value import Value
from irgrad.frontend.static_recorder import StaticRecorder
from irgrad.passes.mixed_precision import MixedPrecision

_WHITE = {
    *("addmm", "attention_weights", "bilinear", "bmm", "einsum", "linear", "matmul", "mm"),
    *("baddbmm", "rnn_input", "tensordot", "scaled_dot_product_attention"),
    *(f"conv{rank}d{kind}" for rank in (1, 2, 3) for kind in ("", "_transpose")),
}
_BLACK_AT_O2 = {"embedding", "interpolate", "scatter", "upsample"}
_BLACK = {
    *("acos", "asin", "atanh", "cosh", "erfinv", "exp", "expm1", "log", "log10", "log1p", "log2"),
    *("pow", "reciprocal", "rsqrt", "sinh", "softplus", "square", "tan", "tanhshrink"),
    *("cumprod", "cumsum", "dist", "logsumexp", "mean", "prod", "renorm", "std", "sum", "var"),
    *("cosine_similarity", "matrix_norm", "norm", "normalize", "vector_norm"),
    *("group_norm", "layer_norm", "adaptive_log_softmax", "log_softmax", "softmax"),
    *("binary_cross_entropy", "binary_cross_entropy_with_logits", "cross_entropy", "kl_div"),
    *("_margin_cross_entropy", "softmax_with_cross_entropy", "square_error_cost"),
    *_BLACK_AT_O2,
}
"""So is each function whose name ends in `_loss`."""
_LED_BY_FIRST = {
    *("batch_norm", "expand_as", "group_norm", "instance_norm", "layer_norm", "rms_norm", "setitem")
}
"""They take their other operands in any precision, and give that of the first."""

_FUNCTIONS_OF_OPS = {
    "depthwise_conv2d": ("conv2d",),
    "elementwise_add": ("add",),
    "elementwise_div": ("divide",),
    "elementwise_max": ("maximum",),
    "elementwise_min": ("minimum",),
    "elementwise_mul": ("multiply",),
    "elementwise_pow": ("pow",),
    "elementwise_sub": ("subtract",),
    "flash_attn": ("scaled_dot_product_attention",),
    "huber_loss": ("smooth_l1_loss",),
    "margin_cross_entropy": ("_margin_cross_entropy",),
    "lookup_table": ("embedding",),
    "matmul": ("matmul", "mm", "linear", "attention_weights", "rnn_input"),
    "mul": ("matmul",),
    "p_norm": ("norm", "vector_norm"),
    "pool2d": ("avg_pool2d", "max_pool2d", "adaptive_avg_pool2d"),
    "sigmoid_cross_entropy_with_logits": ("binary_cross_entropy_with_logits",),
    "softmax_with_cross_entropy": ("softmax_with_cross_entropy", "cross_entropy"),
    "tanh_shrink": ("tanhshrink",),
    **{f"reduce_{name}": (name,) for name in ("max", "mean", "min", "prod", "sum")},
    **{f"{kind}_interp": ("interpolate",) for kind in ("bicubic", "bilinear", "linear", "nearest")},
}
"""For Paddle's ops, less a `_v2`. Any other has the name of its function."""
_IR_OPS_OF_FUNCTIONS = {"conv2d": "conv", "embedding": "gather", "sum": "reduce_sum"}


def functions_named(names: Iterable[str]) -> frozenset[str]:
    """The API functions that some of Paddle's op names stand for."""
    stems = (name.removesuffix("_v2") for name in names)
    return frozenset(each for stem in stems for each in _FUNCTIONS_OF_OPS.get(stem, (stem,)))


@dataclass(frozen=True, eq=False)
class Policy:
    """The options of an `auto_cast`. It is part of each eager call's key, so hashes by identity."""

    dtype: np.dtype
    level: str
    white: frozenset[str]
    black: frozenset[str]
    promotes: bool

    def precision_of(self, function: str) -> Precision:
        if function in self.black:
            return Precision.FULL
        if function in self.white or function in _WHITE:
            return Precision.HALF
        if self.level == "O2":
            return Precision.FULL if function in _BLACK_AT_O2 else Precision.ANY
        return Precision.FULL if function in _BLACK or function.endswith("_loss") else Precision.ANY

    def cast(self, function: str, call: BoundArguments) -> tuple[tuple, dict[str, Any]]:
        """The arguments of a call, with casts. Integers and float64 stay as they are."""
        floats = [x for x in _values_in([*call.arguments.values()]) if widened(x.dtype) == FLOAT32]
        floats = floats[:1] if function in _LED_BY_FIRST else floats
        precision = self.precision_of(function)
        if precision is Precision.ANY:
            if len({x.dtype for x in floats}) < 2:
                return call.args, call.kwargs
            precision = Precision.FULL if self.promotes else Precision.HALF
        dtype = self.dtype if precision is Precision.HALF else FLOAT32
        casts = {x: x.astype(dtype) for x in floats}
        call.arguments.update({name: _with_values(x, casts) for name, x in call.arguments.items()})
        return call.args, call.kwargs


policy_for = lru_cache(maxsize=256)(Policy)
"""One object for equal options."""


def _values_in(argument: Any) -> list[Value]:
    if isinstance(argument, list | tuple):
        return [value for item in argument for value in _values_in(item)]
    return [argument] if isinstance(argument, Value) else []


def _with_values(argument: Any, new: dict[Value, Value]) -> Any:
    if isinstance(argument, list | tuple):
        return type(argument)(_with_values(item, new) for item in argument)
    return new.get(argument, argument) if isinstance(argument, Value) else argument


def narrow_program(
    recorder: StaticRecorder, dtype: Any, level: Any, white: Iterable[str], black: Iterable[str]
) -> None:
    """Has the pass `mixed-precision` applied to all that executors make of a program."""
    recorder.mixed_precision = MixedPrecision(
        dtype.name, level.lower(), _ir_ops(white), _ir_ops(black)
    )
    recorder.plans.clear()


def _ir_ops(names: Iterable[str]) -> tuple[str, ...]:
    found = []
    for name in names:
        functions = functions_named([name])
        stems = {name, *(_IR_OPS_OF_FUNCTIONS.get(each, each) for each in functions)}
        if not (ops := [op for op in OPS if op in stems or op.partition(".")[2] in stems]):
            raise ValueError(f"'{name}' is not one op of a built program: list it in an auto_cast")
        found += ops
    return tuple(found)
