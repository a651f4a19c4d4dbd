"""The functions that users attach to a layer."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from irgrad.frontend.arguments import require_callable


@dataclass(eq=False)
class Hook:
    function: Callable[..., Any]
    with_kwargs: bool = False
    always_call: bool = False

    def __post_init__(self) -> None:
        require_callable(hook=self.function)

    def __call__(self, layer: Any, inputs: Any, kwargs: dict[str, Any], *output: Any) -> Any:
        return self.function(layer, inputs, *[kwargs] * self.with_kwargs, *output)


class HookHandle:
    """Adds a hook to a list, and can take it out again."""

    def __init__(self, hooks: list[Hook], hook: Hook, prepend: bool = False) -> None:
        hooks.insert(0 if prepend else len(hooks), hook)
        self._hooks, self._hook = hooks, hook

    def remove(self) -> None:
        """Detaches the hook, if it is still attached."""
        if self._hook in self._hooks:
            self._hooks.remove(self._hook)


@dataclass(eq=False)
class Hooks:
    """Those of one layer. A hook may add and remove hooks, so each loop is over a copy."""

    before: list[Hook] = field(default_factory=list)
    after: list[Hook] = field(default_factory=list)
    state: list[Hook] = field(default_factory=list)

    def call(
        self,
        layer: Any,
        forward: Callable[..., Any],
        inputs: tuple[Any, ...],
        kwargs: dict[str, Any],
    ) -> Any:
        output, called = None, []
        try:
            for hook in tuple(self.before):
                inputs, kwargs = _new_arguments(hook, layer, inputs, kwargs)
            output = forward(*inputs, **kwargs)
            for hook in tuple(self.after):
                called.append(hook)
                result = hook(layer, inputs, kwargs, output)
                output = output if result is None else result
        except Exception:
            for hook in [each for each in self.after if each.always_call and each not in called]:
                try:
                    hook(layer, inputs, kwargs, output)
                except Exception as second:  # noqa: BLE001 - it must not hide the first error
                    warnings.warn(f"a hook also failed: {second!r}", stacklevel=3)
            raise
        return output

    def on_state(self, state: Any) -> Any:
        for hook in tuple(self.state):
            result = hook.function(state)
            state = state if result is None else result
        return state


def _new_arguments(
    hook: Hook, layer: Any, inputs: tuple[Any, ...], kwargs: dict[str, Any]
) -> tuple[tuple[Any, ...], dict[str, Any]]:
    result = hook(layer, inputs, kwargs)
    if result is None:
        return inputs, kwargs
    if not hook.with_kwargs:
        return result if isinstance(result, tuple) else (result,), kwargs
    if not (isinstance(result, tuple) and len(result) == 2):
        raise RuntimeError("a hook with kwargs must return None or (inputs, kwargs)")
    return result
