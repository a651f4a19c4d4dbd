"""Layer functions that create their own parameters."""

import math
from collections.abc import Sequence
from typing import Any

from irgrad.dialects.errors import ShapeError
from irgrad.frontend import names
from irgrad.frontend.arguments import as_list, require_choice
from irgrad.frontend.tensor import Tensor
from irgrad.nn.functional import activations
from irgrad.nn.parameters import parameter_of
from irgrad.tensor.arithmetic import add, add_n
from irgrad.tensor.linalg import matmul
from irgrad.tensor.manipulation import flatten


def fc(
    x: Tensor | Sequence[Tensor],
    size: int,
    num_flatten_dims: int = 1,
    weight_attr: Any = None,
    bias_attr: Any = None,
    activation: str | None = None,
    name: str | None = None,
) -> Tensor:
    """A dense layer on the axes after the first `num_flatten_dims`, then the named activation.

    Several inputs each get a weight, and their products are added.
    """
    require_choice("activation", activation, [None, *activations.__all__])
    owner, inputs, products = name or names.generate("fc"), as_list(x), []
    attrs = weight_attr if isinstance(weight_attr, list | tuple) else [weight_attr] * len(inputs)
    for each, attr in zip(inputs, attrs, strict=True):
        features = each.shape[num_flatten_dims:]
        if not features or -1 in features:
            raise ShapeError(
                f"fc needs known sizes after the first {num_flatten_dims} axes of {each.spec}"
            )
        weight = parameter_of(owner, [math.prod(features), size], each.dtype, attr, False, None)
        products.append(matmul(flatten(each, num_flatten_dims), weight))
    result = add_n(products)
    if (bias := parameter_of(owner, [size], result.dtype, bias_attr, True, None)) is not None:
        result = add(result, bias)
    return result if activation is None else getattr(activations, activation)(result)
