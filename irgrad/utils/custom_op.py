"""Operations of the user's own."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from irgrad.frontend.arguments import require_callable
from irgrad.frontend.callbacks import Callback
from irgrad.frontend.custom_gradients import Backward, HostGradient, require_tensors, with_gradient
from irgrad.frontend.dtypes import declared_spec
from irgrad.frontend.tensor import Tensor

_registered: dict[str, Callable[..., Any]] = {}
"""Keeps the latest op of each name alive, for modules that call it by that name."""


def register_op(
    name: str,
    forward: Callable[..., Any],
    backward: Callable[..., Any] | None = None,
    infer_meta: Callable[..., Any] | None = None,
    numpy_backward: bool = False,
) -> Callable[..., Any]:
    """Defines an op, and returns the function `op(*inputs, **attributes)` that applies it.

    With `infer_meta`, `forward(*inputs, **attributes)` works on NumPy arrays, and otherwise on
    tensors. `infer_meta` takes the input tensors and the attributes, and gives `(shape, dtype)`, or
    a list of those. `backward(*inputs, *outputs, *output_gradients, **attributes)` gives each
    input's gradient. It works on tensors, and so has further derivatives, unless `numpy_backward`.
    """
    if not isinstance(name, str) or not name.replace(".", "_").isidentifier():
        raise ValueError(f"an op needs a name of letters, digits, _ and dots, but gets {name!r}")
    require_callable(forward=forward)
    require_callable(optional=not numpy_backward, backward=backward)
    require_callable(optional=True, infer_meta=infer_meta)
    callback = None if infer_meta is None else Callback(name, forward)
    opaque = HostGradient(f"{name}.backward", backward) if backward and numpy_backward else None

    def compute(attributes: dict[str, Any], /, *inputs: Tensor) -> Any:
        if callback is None or infer_meta is None:
            return forward(*inputs, **attributes)
        metas = infer_meta(*inputs, **attributes)
        is_single = _is_meta(metas)
        if not is_single and not (isinstance(metas, Sequence) and all(map(_is_meta, metas))):
            raise TypeError(
                f"infer_meta of '{name}' must give (shape, dtype) or a list of those, not {metas!r}"
            )
        specs = [declared_spec(*meta) for meta in ([metas] if is_single else metas)]
        outputs = callback.record(inputs, specs, attributes)
        return outputs[0] if is_single else tuple(outputs)

    def gradient(attributes: dict[str, Any]) -> Backward | None:
        if opaque is not None:
            return opaque.with_attributes(attributes)
        if backward is None:
            return None
        return lambda xs, ys, seeds: backward(*xs, *ys, *seeds, **attributes)

    def apply(*inputs: Tensor, **attributes: Any) -> Any:
        require_tensors(f"the inputs of '{name}'", inputs)
        if callback is not None and backward is None:  # a bare call names itself when it raises
            return compute(attributes, *inputs)
        return with_gradient(name, partial(compute, attributes), gradient(attributes), inputs)

    apply.__name__, apply.__doc__ = name, forward.__doc__
    _registered[name] = apply
    return apply


def _is_meta(given: Any) -> bool:
    is_pair = isinstance(given, list | tuple) and len(given) == 2
    return is_pair and [isinstance(item, list | tuple) for item in given] == [True, False]
