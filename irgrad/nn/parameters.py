"""Creating parameters."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from irgrad.frontend import names
from irgrad.frontend.state import declare, fixed_spec
from irgrad.frontend.tensor import Parameter
from irgrad.nn.initializer import Constant, Initializer, XavierUniform
from irgrad.regularizer import WeightDecayRegularizer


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
    usual = XavierUniform() if spec.is_float and not is_bias else Constant(0)
    parameter = Parameter(name, spec, attr.trainable, attr.learning_rate, attr.regularizer)
    parameter.need_clip, parameter.do_model_average = attr.need_clip, attr.do_model_average
    return declare(parameter, (attr.initializer or default or usual).sample)


def create_parameter(
    shape: Sequence[int],
    dtype: Any,
    name: str | None = None,
    attr: Any = None,
    is_bias: bool = False,
    default_initializer: Initializer | None = None,
) -> Parameter:
    """A new parameter. It starts as zeros if `is_bias`, and else by `XavierUniform`."""
    owner = name or names.generate("create_parameter")
    attr = ParamAttr(name) if attr is None else attr
    return parameter_of(owner, shape, dtype, attr, is_bias, default_initializer)
