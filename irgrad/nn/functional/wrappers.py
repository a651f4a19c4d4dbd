"""What several functions do around their formula."""

import inspect
from collections.abc import Callable
from functools import wraps
from typing import Any

from irgrad.dialects.training import BatchNormChoiceOp
from irgrad.dialects.value import Operand, Value
from irgrad.frontend.recording import operation
from irgrad.tensor.in_place import overwrite


def honouring_inplace(function: Callable[..., Any]) -> Callable[..., Any]:
    """Puts the result of an `operation` in its first argument, if its `inplace` is set."""
    at = list(inspect.signature(function).parameters).index("inplace")

    @wraps(function)
    def call(*args: Any, **kwargs: Any) -> Any:
        result = function(*args, **kwargs)
        if args[at] if at < len(args) else kwargs.get("inplace"):
            return overwrite(args[0] if args else kwargs["x" if "x" in kwargs else "input"], result)
        return result

    return call


def with_gradient_scaled(x: Value, factor: Operand) -> Value:
    """`x`, whose gradient is multiplied by `factor` on its way back."""
    fixed = x.stop_gradient()
    return (fixed - fixed).equal(0).where(fixed + (x - fixed) * factor, fixed)  # or inf gives NaN


@operation
def until_evaluated(in_training: Value, in_evaluation: Value) -> Value:
    """The first value, in whose place a clone for testing has the second."""
    return in_training.emitter.emit(BatchNormChoiceOp, in_training, in_evaluation)
