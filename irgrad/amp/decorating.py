"""`decorate`, which keeps a model's weights in half precision."""

from typing import Any

from irgrad import nn
from irgrad.amp.casting import half_dtype, level_named
from irgrad.dialects.specs import FLOAT32
from irgrad.frontend.arguments import as_list, reject
from irgrad.frontend.contents import convert_all
from irgrad.nn.layer import Layer, require_instance
from irgrad.optimizer import Optimizer

_KEPT_IN_FLOAT32 = (
    *(nn.BatchNorm, nn.BatchNorm1D, nn.BatchNorm2D, nn.BatchNorm3D, nn.LayerNorm),
    *(nn.InstanceNorm1D, nn.InstanceNorm2D, nn.InstanceNorm3D),
)


def decorate(
    models: Any,
    optimizers: Any = None,
    level: str = "O1",
    dtype: Any = "float16",
    master_weight: bool | None = None,
    save_dtype: Any = None,
    master_grad: bool = False,
    excluded_layers: Any = None,
) -> Any:
    """At level O2, converts the parameters of `models` to `dtype`. It returns what it is given.

    Normalisations stay in float32, and so do `excluded_layers`, which are layers or classes.
    Unless `master_weight` is False, the optimizers add up their steps in float32 copies.
    """
    reject(save_dtype=save_dtype, master_grad=master_grad)
    for model in as_list(models):
        require_instance(model, Layer, "Layer")
    for optimizer in as_list(optimizers):
        require_instance(optimizer, Optimizer, "Optimizer")
    if level_named(level) == "O2":
        layers = [layer for model in as_list(models) for layer in model.modules()]
        kept = {x for layer in _kept(layers, as_list(excluded_layers)) for x in layer.parameters()}
        parameters = (x for model in as_list(models) for x in model.parameters())
        convert_all(
            [x for x in parameters if x.dtype == FLOAT32 and x not in kept], half_dtype(dtype)
        )
        for optimizer in as_list(optimizers):
            optimizer._multi_precision = master_weight is not False
    return models if optimizers is None else (models, optimizers)


def _kept(layers: list[Layer], excluded: list[Any]) -> list[Layer]:
    kinds = (*_KEPT_IN_FLOAT32, *(each for each in excluded if isinstance(each, type)))
    named = [each for each in excluded if not isinstance(each, type)]
    for layer in named:
        require_instance(layer, Layer, "Layer")
    return named + [layer for layer in layers if isinstance(layer, kinds)]
