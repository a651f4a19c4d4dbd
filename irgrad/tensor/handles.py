"""The members of `Tensor` that are about the handle itself: its gradient, flags and copies."""

from __future__ import annotations

import copy
import math
from collections.abc import Callable
from typing import Any, Self

import numpy as np

from irgrad.dialects.errors import ShapeError
from irgrad.frontend import gradients, names
from irgrad.frontend.dtypes import to_dtype
from irgrad.frontend.eager.devices import beside
from irgrad.frontend.eager.grad_fn import GradNode
from irgrad.frontend.eager.graph import edge_of, tensor_of
from irgrad.frontend.eager.trace import holding
from irgrad.frontend.eager.writes import version_of
from irgrad.frontend.places import CPUPlace, CUDAPinnedPlace, Place, place_of, require_gpu, to_place
from irgrad.frontend.tensor import Tensor
from irgrad.frontend.transfers import find_place, transfer
from irgrad.tensor.creation import cast, detach

_OF_THE_GRAPH = ("_slot", "_origin", "_grad", "_hooks", "_view", "_replicas")


class _Members(Tensor):
    """Never instantiated: `Tensor` itself gets these."""

    backward = gradients.backward_from
    register_hook = gradients.register_hook
    retain_grads = gradients.retain_grads
    clear_gradient = gradients.clear_gradient
    inplace_version = property(version_of, doc="How often it, or a view of it, has been changed.")

    def clear_grad(self) -> None:
        """Sets the gradient to zeros, if there is one."""
        gradients.clear_gradient(self)

    @property
    def grad(self) -> Tensor | None:
        """The sum of the gradients that `backward` has brought here, or None."""
        return self._grad

    @grad.setter
    def grad(self, gradient: Tensor | None) -> None:
        if gradient is not None and not (
            isinstance(gradient, Tensor) and gradient.spec == self.spec
        ):
            raise ShapeError(f"the gradient of {self.spec} cannot be {gradient!r}")
        self._grad = None if gradient is None else tensor_of(gradient._slot)

    def gradient(self) -> np.ndarray | None:
        """`grad` as an array."""
        return None if self._grad is None else self._grad.numpy()

    @property
    def is_leaf(self) -> bool:
        """Whether no recorded call has made it."""
        return self._origin is None

    @property
    def grad_fn(self) -> GradNode | None:
        """Its node in the graph, or None if it needs no gradient."""
        return None if self.stop_gradient else GradNode.at(edge_of(self))

    @property
    def requires_grad(self) -> bool:
        """The opposite of `stop_gradient`."""
        return not self.stop_gradient

    @requires_grad.setter
    def requires_grad(self, requires_grad: bool) -> None:
        self.stop_gradient = not requires_grad

    def requires_grad_(self, requires_grad: bool = True) -> Self:
        """Sets `requires_grad`, and returns the tensor."""
        self.stop_gradient = not requires_grad
        return self

    def detach_(self) -> Self:
        """Cuts the tensor itself off from its graph."""
        self._origin, self.stop_gradient = None, True
        return self

    @property
    def data(self) -> Tensor:
        """As `detach()`. Assigning to it is `set_value`."""
        return detach(self)

    @data.setter
    def data(self, value: Tensor) -> None:
        self.set_value(value)

    place = property(find_place)

    def cpu(self) -> Tensor:
        """The tensor in the host's memory. Like any move, it passes a gradient back."""
        return transfer(self, CPUPlace())

    def cuda(self, device_id: int | None = None, blocking: bool = True) -> Tensor:
        """The tensor on a GPU. Without `blocking`, the copy may only be queued."""
        return transfer(self, place_of(require_gpu(device_id)), blocking)

    def to(
        self, *wanted: Any, device: Any = None, dtype: Any = None, blocking: bool = True
    ) -> Tensor:
        """The tensor in a place and of a dtype. Those, or a tensor to match, come in any order."""
        for each in wanted:
            if isinstance(each, Tensor):
                device, dtype = each.place, each.dtype
            elif isinstance(each, bool):
                blocking = each
            elif isinstance(each, Place) or str(each).startswith(("cpu", "gpu", "cuda")):
                device = each
            else:
                dtype = each
        chosen = to_dtype(dtype, self.dtype)
        converted = self if chosen == self.dtype else cast(self, chosen)
        return converted if device is None else transfer(converted, to_place(device), blocking)

    def pin_memory(self) -> Tensor:
        """The tensor in host memory that a GPU can copy from by itself."""
        return transfer(self, CUDAPinnedPlace())

    def contiguous(self) -> Self:
        """The tensor itself, since no result depends on a layout."""
        return self

    def is_contiguous(self) -> bool:
        return True

    def element_size(self) -> int:
        """The bytes of one element."""
        return self.dtype.itemsize

    itemsize = property(element_size)
    ndimension = Tensor.dim
    device = property(find_place)

    def get_device(self) -> int:
        """The number of the GPU that holds it, or -1."""
        return getattr(self.place, "device_id", -1)

    @property
    def is_cuda(self) -> bool:
        """Whether a GPU holds it."""
        return self.get_device() >= 0

    @property
    def strides(self) -> list[int]:
        """How many elements apart the entries of each axis are in row-major order."""
        return [math.prod(self.shape[axis + 1 :]) for axis in range(self.ndim)]

    def stride(self, dim: int | None = None) -> Any:
        """`strides`, or one of them."""
        return self.strides if dim is None else self.strides[dim]

    def is_same_shape(self, other: Tensor) -> bool:
        """Whether the two have one shape."""
        return self.shape == other.shape

    def is_dense(self) -> bool:
        """True, since every tensor is."""
        return True

    def is_sparse(self) -> bool:
        """False, since no tensor is."""
        return False

    def apply(self, func: Callable[[Tensor], Tensor]) -> Tensor:
        """`func` of the whole tensor."""
        return func(self)

    def __dlpack__(self, **options: Any) -> Any:
        """It exports a copy, so that nothing outside can change a value that is in use."""
        if options.get("copy") is False:
            raise BufferError("a tensor can only be exported as a copy")
        return self.numpy().__dlpack__(**options)

    def __dlpack_device__(self) -> tuple[int, int]:
        return np.empty(0).__dlpack_device__()

    def __copy__(self) -> Self:
        """Another handle on the same value, which is not a view."""
        twin = object.__new__(type(self))
        vars(twin).update(vars(self), _view=None)
        return twin

    def __getstate__(self) -> dict[str, Any]:
        if not self.is_eager:  # a copy would keep the name, and so silently be the same parameter
            raise TypeError(f"cannot deep-copy '{self.name}': build a second layer, or use clone")
        state = {key: item for key, item in vars(self).items() if key not in _OF_THE_GRAPH}
        return state | {"_slot": self._array()}

    def __setstate__(self, state: dict[str, Any]) -> None:
        slot = holding(np.array(state["_slot"], order="C"))
        vars(self).update(state, _slot=slot, spec=slot.spec)

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        """A leaf with the same value, and a name of its own."""
        state = self.__getstate__()
        twin = object.__new__(type(self))
        twin.__setstate__({key: x if key == "_slot" else copy.copy(x) for key, x in state.items()})
        twin._slot = beside(twin._slot, self._slot)
        twin._name = self._name and names.generate(f"{self._name}_deepcopy")
        return twin


def members() -> dict[str, Any]:
    own = vars(_Members).items()
    return {name: item for name, item in own if isinstance(item, property) or callable(item)}
