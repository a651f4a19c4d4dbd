"""A host function with a fixed name, which every process knows, so saved models may call it."""

import json
from collections.abc import Callable, Sequence
from typing import Any, cast

import numpy as np

from irgrad.dialects.builder import Builder
from irgrad.dialects.control import HOST_FUNCTIONS, call_host
from irgrad.dialects.errors import BadValueError
from irgrad.dialects.specs import TensorSpec
from irgrad.dialects.value import Sizes, Value, known_size

ROUTINES: set[str] = set()


class Routine:
    """Decorates a function of arrays and plain keyword options, which gives a tuple of arrays."""

    def __init__(self, function: Callable[..., Sequence[Any]]) -> None:
        self.function, self.name = function, f"irgrad.{function.__name__}"
        ROUTINES.add(self.name)
        HOST_FUNCTIONS[self.name] = self._run

    def _run(self, options: str, *arrays: np.ndarray) -> Sequence[Any]:
        try:
            with np.errstate(all="ignore"):
                return self.function(*arrays, **json.loads(options))
        except (ValueError, TypeError) as error:  # the latter from a damaged model
            raise BadValueError(f"{self.function.__name__}: {error}") from None

    def __call__(
        self, operands: Sequence[Value], results: Sequence[tuple[Sizes, np.dtype]], **options: Any
    ) -> list[Value]:
        """Adds a call, whose results have the given sizes and dtypes, and no derivative."""
        specs = [TensorSpec(tuple(map(known_size, sizes)), dtype) for sizes, dtype in results]
        builder, inputs = cast(Builder, operands[0].emitter), [x.stop_gradient() for x in operands]
        found = call_host(builder, self.name, inputs, specs, json.dumps(options))
        pairs = zip(found, results, strict=True)
        return [y if y.spec.is_static else y.reshape(sizes) for y, (sizes, _) in pairs]
