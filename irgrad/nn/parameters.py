"""Creating parameters."""

from abc import ABC
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from irgrad.dialects.specs import TensorSpec
from irgrad.dialects.value import Value
from irgrad.frontend import names, tensor
from irgrad.frontend.mode import in_dynamic_mode
from irgrad.frontend.recording import current_recorder
from irgrad.frontend.state import declare, fixed_spec
from irgrad.frontend.tensor import Tensor
from irgrad.nn.functional.weight_norms import lengths_of, with_lengths
from irgrad.nn.initializer import Assign, Initializer, default_for
from irgrad.regularizer import WeightDecayRegularizer
from irgrad.tensor.creation import to_array


@dataclass
class ParamAttr:
    """How to create a parameter. Parameters that have the same `name` are one parameter.

    `learning_rate` is a factor on the optimizer's rate, and `regularizer` replaces its own.
    """

    name: str | None = None
    initializer: Initializer | None = None
    learning_rate: float = 1.0
    regularizer: WeightDecayRegularizer | None = None
    trainable: bool = True
    do_model_average: bool = True
    need_clip: bool = True

    def _declare(self, name: str, spec: TensorSpec, initializer: Initializer) -> Tensor:
        parameter = tensor.Parameter(
            name, spec, self.trainable, self.learning_rate, self.regularizer
        )
        parameter.need_clip, parameter.do_model_average = self.need_clip, self.do_model_average
        return declare(parameter, initializer.sample)


@dataclass
class _Lengths(Initializer):
    """It reads the weight in the startup program, which has written that by then."""

    weight: Tensor
    dim: int | None

    def sample(self, spec: TensorSpec) -> Value:
        return lengths_of(current_recorder().read(self.weight), self.dim)


def lengths_parameter(name: str, weight: Tensor, dim: int | None, attr: ParamAttr) -> Tensor:
    """A parameter that starts as the `lengths_of` another."""
    lengths = lengths_of(weight, dim)
    first = Assign(lengths.numpy()) if weight.is_eager else _Lengths(weight, dim)
    return ParamAttr._declare(attr, name, lengths.spec, first)


@dataclass(init=False)
class WeightNormParamAttr(ParamAttr):
    """For a program: makes a weight of the two parameters that `nn.utils.weight_norm` would."""

    dim: int | None = None

    def __init__(
        self,
        dim: int | None = None,
        name: str | None = None,
        initializer: Initializer | None = None,
        learning_rate: float = 1.0,
        regularizer: WeightDecayRegularizer | None = None,
        trainable: bool = True,
        do_model_average: bool = False,
        need_clip: bool = True,
    ) -> None:
        options = learning_rate, regularizer, trainable, do_model_average, need_clip
        super().__init__(name, initializer, *options)
        self.dim = dim

    def _declare(self, name: str, spec: TensorSpec, initializer: Initializer) -> Tensor:
        if in_dynamic_mode():
            raise RuntimeError("WeightNormParamAttr needs static mode: use nn.utils.weight_norm")
        direction = super()._declare(f"{name}_v", spec, initializer)
        lengths = lengths_parameter(f"{name}_g", direction, self.dim, self)
        return with_lengths(direction, lengths, self.dim)


def to_attr(attr: Any) -> ParamAttr:
    match attr:
        case None | True:
            return ParamAttr()
        case ParamAttr():
            return attr
        case str():
            return ParamAttr(name=attr)
        case Initializer():
            return ParamAttr(initializer=attr)
        case WeightDecayRegularizer():
            return ParamAttr(regularizer=attr)
    raise TypeError(f"expected a ParamAttr, a name or an initializer, but got {attr!r}")


def parameter_of(
    owner: str,
    shape: Sequence[int],
    dtype: Any,
    attr: Any,
    is_bias: bool,
    default: Initializer | None,
) -> Any:
    """A parameter named after its owner, such as `linear_0.w_0`, or None if `attr` is False."""
    if attr is False:
        return None
    attr, spec = to_attr(attr), fixed_spec(shape, dtype)
    name = attr.name or names.generate(f"{owner}.{'b' if is_bias else 'w'}")
    return attr._declare(name, spec, attr.initializer or default_for(spec, is_bias, default))


def create_parameter(
    shape: Sequence[int],
    dtype: Any,
    name: str | None = None,
    attr: Any = None,
    is_bias: bool = False,
    default_initializer: Initializer | None = None,
) -> tensor.Parameter:
    """A new parameter. It starts as zeros if `is_bias`, and else by `XavierUniform`."""
    owner = name or names.generate("create_parameter")
    attr = ParamAttr(name) if attr is None else attr
    return parameter_of(owner, shape, dtype, attr, is_bias, default_initializer)


class Parameter(ABC):  # noqa: B024 - it is only so that `isinstance` can know every parameter
    """Makes a parameter that starts as a copy of a tensor or an array."""

    def __new__(cls, data: Any, requires_grad: bool = True) -> Any:
        array = to_array(data)
        attr = ParamAttr(initializer=Assign(array), trainable=requires_grad)
        return create_parameter(array.shape, array.dtype, attr=attr)


Parameter.register(tensor.Parameter)
