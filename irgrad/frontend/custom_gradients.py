"""Records a function of tensors together with a gradient that the user wrote."""

from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any

import numpy as np

from irgrad.dialects.control import CustomGradientOp
from irgrad.dialects.control.regions import close
from irgrad.dialects.dead_code import remove_dead
from irgrad.dialects.errors import DTypeError, ShapeError
from irgrad.dialects.specs import common_shape, kind_of
from irgrad.dialects.value import Value
from irgrad.frontend.callbacks import Callback, several
from irgrad.frontend.nests import leaves, refilled
from irgrad.frontend.recording import static_recording
from irgrad.frontend.regions import Trace, all_stopped, call_user, wrap_all
from irgrad.frontend.static_recorder import ProgramError, StaticRecorder
from irgrad.frontend.tensor import Tensor

Backward = Callable[[list[Tensor], list[Tensor], list[Tensor | None]], Any]
"""From the inputs, the outputs and the outputs' gradients, it gives those of the inputs."""


def require_tensors(what: str, items: Sequence[Any]) -> None:
    if strays := [type(item).__name__ for item in items if not isinstance(item, Tensor)]:
        raise DTypeError(f"{what} must be Tensors, but one is a {strays[0]}")


def _spread(floats: Sequence[Any], is_float: Sequence[bool]) -> list[Any]:
    """Puts None in the place of each integer's gradient."""
    remaining = iter(floats)
    return [next(remaining) if flag else None for flag in is_float]


def _of_floats(returned: Any, is_float: Sequence[bool]) -> list[Any]:
    """The gradients of the float inputs. Those of the others may have been left out."""
    if len(gradients := several(returned)) == len(is_float):
        return [gradient for gradient, flag in zip(gradients, is_float, strict=True) if flag]
    if len(gradients) != sum(is_float):
        raise ShapeError(
            f"the backward function must give a gradient for each of {len(is_float)} inputs, "
            f"but gives {len(gradients)}"
        )
    return gradients


def _checked(recorder: StaticRecorder, gradient: Tensor | None, x: Value) -> Value:
    if gradient is None:
        return x.full_like(0)
    require_tensors("gradients", [gradient])
    value = recorder.read(gradient)
    if value.dtype != x.dtype or common_shape(value.shape, x.shape) is None:
        error = DTypeError if value.dtype != x.dtype else ShapeError
        raise error(f"the backward function gives {value.spec} as the gradient of {x.spec}")
    return value if value.spec.is_static and x.spec.is_static else value * x.full_like(1)


def with_gradient(
    kind: str, forward: Callable[..., Any], backward: Backward | None, inputs: Sequence[Tensor]
) -> Any:
    """`forward(*inputs)`. Without `backward`, asking for a gradient through it raises."""
    with static_recording(kind) as recorder:
        require_tensors("the inputs", inputs)
        own = inputs if backward else []  # the op refuses a gradient by anything else
        returned: Any = None
        made: list[Tensor] = []

        def run_forward(*values: Value) -> list[Value]:
            nonlocal returned
            given = wrap_all(recorder, values, "input") or inputs
            returned = call_user(recorder, forward, *given)
            require_tensors("the outputs", leaves(returned))
            region = recorder.regions[-1]
            tensors = (recorder.tensors[name] for name in region.versions)
            made.extend(tensor for tensor in tensors if tensor not in region.entries)
            return list(map(recorder.read, [*leaves(returned), *made]))

        first = Trace(recorder, [x.spec for x in own], run_forward)
        _refuse_assignments(first)
        count, specs = len(own), [y.spec for y in leaves(returned)]

        def run_backward(*values: Value) -> list[Value]:
            if backward is None:
                return []
            xs, ys = values[:count], values[count : count + len(specs)]
            # It may use what the forward function made, which is computed again if it does.
            again = dict(zip(made, first.replay(xs)[len(specs) :], strict=True))
            for output, y in zip(leaves(returned), ys, strict=True):
                if output in again:  # it now has the hand-written gradient
                    again[output], output.stop_gradient = y, not y.spec.is_float
            for tensor, value in again.items():
                recorder.bind(tensor, value.ref)
            seeds = wrap_all(recorder, values[count + len(specs) :], "gradient")
            arguments = (
                wrap_all(recorder, xs, "input"),
                wrap_all(recorder, ys, "output"),
                _spread(seeds, [spec.is_float for spec in specs]),
            )
            is_float = [x.spec.is_float for x in xs]
            gradients = _of_floats(call_user(recorder, backward, *arguments), is_float)
            floats = [x for x in xs if x.spec.is_float]
            return [_checked(recorder, *pair) for pair in zip(gradients, floats, strict=True)]

        arguments = [*(x.spec for x in own), *specs, *(y for y in specs if y.is_float)]
        second = Trace(recorder, arguments, run_backward)
        _refuse_assignments(second)
        first.set_results(first.results[: len(specs)], specs)
        remove_dead(reversed(second.body.block.ops))
        for each in (first, second):
            each.capture(each.region.entries)
        operands, bodies = list(map(recorder.read, own)), [first.body, second.body]
        results = close(recorder, CustomGradientOp, operands, bodies, specs, inputs=count)
        return refilled(returned, wrap_all(recorder, results, kind, all_stopped([first], inputs)))


def _refuse_assignments(trace: Trace) -> None:
    if names := [tensor.name for tensor in trace.assigned]:
        raise ProgramError(f"a custom op cannot assign to {names}: return the new values instead")


class HostGradient:
    """A backward function on NumPy arrays. It is not given the arguments at `skipped`."""

    def __init__(
        self, name: str, function: Callable[..., Any], skipped: Collection[int] = ()
    ) -> None:
        def run(*arrays: np.ndarray, counts: list[int], attributes: dict[str, Any]) -> list[Any]:
            inputs, primals = arrays[: counts[0]], arrays[: sum(counts)]
            seeds = _spread(arrays[len(primals) :], _are_floats(primals[len(inputs) :]))
            kept = (array for at, array in enumerate(primals) if at not in skipped)
            gradients = _of_floats(function(*kept, *seeds, **attributes), _are_floats(inputs))
            floats = (x for x in inputs if kind_of(x.dtype) == "f")
            pairs = zip(gradients, floats, strict=True)
            return [np.zeros_like(x) if gradient is None else gradient for gradient, x in pairs]

        self.callback = Callback(name, run)

    def with_attributes(self, attributes: Mapping[str, Any]) -> Backward:
        def backward(xs: list[Tensor], ys: list[Tensor], seeds: list[Tensor | None]) -> Any:
            if not (specs := [x.spec for x in xs if x.spec.is_float]):
                return []
            options = {"counts": [len(xs), len(ys)], "attributes": attributes}
            return self.callback.record([*xs, *ys, *leaves(seeds)], specs, options)

        return backward


def _are_floats(arrays: Sequence[np.ndarray]) -> list[bool]:
    return [kind_of(array.dtype) == "f" for array in arrays]
