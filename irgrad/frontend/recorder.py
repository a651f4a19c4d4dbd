"""All that API functions know of the mode they run in."""

from xdsl.dialects.builtin import LocationAttr

from irgrad.dialects.value import Emitter, Sizes, Value
from irgrad.frontend.tensor import Tensor


class Recorder(Emitter):
    """An emitter that also ties its values to the user's tensors."""

    location: LocationAttr | None
    role: str
    busy = False
    """Whether an API call is under way, so that the calls it makes pass plain values."""

    def read(self, tensor: Tensor) -> Value:
        """The value that `tensor` stands for now."""
        raise NotImplementedError

    def wrap(self, value: Value, stop_gradient: bool, kind: str, name: str | None = None) -> Tensor:
        """A new tensor for `value`. It is called `name`, or else is named after `kind`."""
        raise NotImplementedError

    def rebind(self, tensor: Tensor, value: Value) -> None:
        """Makes `tensor` stand for `value` from now on."""
        raise NotImplementedError

    def random_bits(self, shape: Sizes) -> Value:
        """The next draw of the process's generator."""
        raise NotImplementedError
