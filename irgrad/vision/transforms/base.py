"""The base class of transforms, and a chain of them."""

from collections.abc import Callable, Sequence
from typing import Any


class Compose:
    """Applies `transforms` in turn."""

    def __init__(self, transforms: Sequence[Callable[[Any], Any]]) -> None:
        self.transforms = transforms

    def __call__(self, data: Any) -> Any:
        for transform in self.transforms:
            data = transform(data)
        return data

    def __repr__(self) -> str:
        return f"Compose({list(self.transforms)})"


class BaseTransform:
    """Takes an image, or a tuple whose first items are of the kinds that `keys` names.

    A subclass defines `_apply_image`, and `_apply_KEY` for any other kind. What its `_get_params`
    returns for the whole tuple is meanwhile in `params`.
    """

    def __init__(self, keys: Sequence[str] | None = None) -> None:
        self.keys = ("image",) if keys is None else keys
        self.params: Any = None
        if unknown := [key for key in self.keys if not hasattr(self, f"_apply_{key}")]:
            raise NotImplementedError(f"{type(self).__name__} has no way to transform {unknown}")

    def _get_params(self, inputs: tuple) -> Any:
        return None

    def _apply_image(self, image: Any) -> Any:
        raise NotImplementedError(f"{type(self).__name__} must define _apply_image")

    def __call__(self, inputs: Any) -> Any:
        items = inputs if isinstance(inputs, tuple) else (inputs,)
        self.params = self._get_params(items)
        changed = [
            getattr(self, f"_apply_{key}")(x) for key, x in zip(self.keys, items, strict=False)
        ]
        outputs = *changed, *items[len(changed) :]
        return outputs if len(outputs) > 1 else outputs[0]

    def __repr__(self) -> str:
        options = (f"{key}={x!r}" for key, x in vars(self).items() if key not in ("keys", "params"))
        return f"{type(self).__name__}({', '.join(options)})"
