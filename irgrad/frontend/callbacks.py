"""Python functions that a program calls while it runs."""

import json
import weakref
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Self

import numpy as np

from irgrad.dialects.control import HOST_FUNCTIONS, call_host
from irgrad.dialects.errors import DTypeError
from irgrad.dialects.specs import TensorSpec
from irgrad.frontend.recording import static_recording
from irgrad.frontend.regions import wrap_all
from irgrad.frontend.tensor import Tensor

_uses: Counter[str] = Counter()


class Callback(str):
    """The name under which a function is registered, for as long as the name itself lives.

    An op holds it as an attribute, so each program, clone or module with that op keeps the function
    alive, and nothing else does. No name is used twice, so none ever changes its meaning.
    """

    function: Callable[..., Any]

    def __new__(cls, name: str, function: Callable[..., Any]) -> Self:
        _uses[name] += 1
        key = name if _uses[name] == 1 else f"{name}#{_uses[name]}"
        self = super().__new__(cls, key)
        self.function = function
        HOST_FUNCTIONS[key] = weakref.proxy(self)
        weakref.finalize(self, HOST_FUNCTIONS.pop, key, None)
        return self

    def __deepcopy__(self, memo: Any) -> Self:
        return self  # as for any string; compiling copies the attributes

    def __call__(self, options: str, *arrays: np.ndarray) -> Sequence[Any]:
        return several(self.function(*arrays, **json.loads(options or "{}")))

    def record(
        self, inputs: Sequence[Tensor], results: Sequence[TensorSpec], attributes: Mapping[str, Any]
    ) -> list[Tensor]:
        """Adds a call to the program."""
        with static_recording(str(self)) as recorder:
            options = json.dumps(attributes, default=_plain) if attributes else ""
            values = call_host(recorder, self, list(map(recorder.read, inputs)), results, options)
            return wrap_all(recorder, values, "host", all(x.stop_gradient for x in inputs))


def several(returned: Any) -> list[Any]:
    """What a user's function returned, as a list: one result may stand alone."""
    return list(returned) if isinstance(returned, list | tuple) else [returned]


def _plain(attribute: Any) -> Any:
    if not isinstance(attribute, np.generic | np.ndarray):
        raise DTypeError(
            f"an attribute must be made of numbers, strings and lists, but is {attribute!r}"
        )
    return attribute.tolist()
