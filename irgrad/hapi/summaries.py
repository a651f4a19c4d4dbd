"""`summary` and `flops`, which watch each layer during one call of a network."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import ExitStack
from numbers import Integral
from typing import Any

from irgrad import nn
from irgrad.frontend.mode import no_grad
from irgrad.frontend.nests import leaves
from irgrad.frontend.tensor import Tensor
from irgrad.nn.convolution import _Convolution
from irgrad.nn.layer import Layer, evaluating, require_instance
from irgrad.nn.normalization import _BatchNorm
from irgrad.profiler.tables import aligned
from irgrad.static.input_spec import InputSpec
from irgrad.tensor.creation import zeros

Watcher = Callable[[Any, tuple, Any], object]
"""Takes a layer, its inputs and its output."""

_HEADINGS = ["Layer", "Type", "Input", "Output", "Parameters"]


def _is_shape(sizes: Any) -> bool:
    return isinstance(sizes, list | tuple) and all(isinstance(x, Integral | None) for x in sizes)


def _zeros_for(sizes: Any, dtypes: Any) -> Any:
    """A tensor for each shape in a nest. One dtype may stand for a whole part of it."""
    if isinstance(sizes, InputSpec):
        return _zeros_for(sizes.shape, sizes.dtype if dtypes is None else dtypes)
    if isinstance(sizes, Integral):
        return _zeros_for([sizes], dtypes)
    if _is_shape(sizes):
        (dtype,) = dtypes if isinstance(dtypes, list | tuple) else [dtypes]
        return zeros([1 if size in (None, -1) else size for size in sizes], dtype)
    require_instance(sizes, list | tuple | dict, "shape, or a list or dict of shapes")
    if isinstance(dtypes, list | tuple | dict) and len(dtypes) != len(sizes):
        raise ValueError(f"the dtypes {dtypes} do not match the sizes {sizes}")
    if isinstance(sizes, dict):
        each = [dtypes[key] for key in sizes] if isinstance(dtypes, dict) else dtypes
        return dict(zip(sizes, _zeros_for(list(sizes.values()), each), strict=True))
    each = dtypes if isinstance(dtypes, list | tuple) else [dtypes] * len(sizes)
    return list(map(_zeros_for, sizes, each))


def _arguments_for(sizes: Any, dtypes: Any) -> list[Any]:
    made = _zeros_for(sizes, dtypes)
    return made if isinstance(made, list) else [made]


def _watch(net: Layer, arguments: Sequence[Any], watcher: Watcher) -> None:
    """Calls `net` in evaluation, and `watcher` after each call of a layer in it."""

    def hook(layer: Layer, inputs: tuple, output: Any) -> None:
        watcher(layer, inputs, output)

    layers = net.sublayers(include_self=True)
    with ExitStack() as hooks, evaluating(layers), no_grad():
        for layer in layers:
            hooks.callback(layer.register_forward_post_hook(hook).remove)
        net(*arguments)


def _size_of(tensors: Iterable[Tensor]) -> int:
    return sum(tensor.size for tensor in tensors)


def _shapes(nest: Any) -> str:
    return " ".join(str(list(x.shape)) for x in leaves(nest) if isinstance(x, Tensor))


def _row(name: str, layer: Layer, inputs: tuple, output: Any) -> list[str]:
    own = _size_of(layer.parameters(include_sublayers=False))
    return [name or "(network)", type(layer).__name__, _shapes(inputs), _shapes(output), f"{own:,}"]


def _names_in(net: Layer) -> dict[Layer, str]:
    require_instance(net, Layer, "Layer")
    return {layer: name for name, layer in net.named_sublayers(include_self=True)}


def summary(
    net: Layer, input_size: Any = None, dtypes: Any = None, input: Any = None
) -> dict[str, int]:
    """Prints the shapes and the parameters of each layer, and returns the totals.

    `input_size` is a shape, an `InputSpec`, a dict of those, or a list with one such for each
    argument. Or else `input` is the one argument.
    """
    if input_size is None and input is None:
        raise ValueError("summary needs an input_size or an input")
    names, rows = _names_in(net), [_HEADINGS]

    def add_row(layer: Layer, inputs: tuple, output: Any) -> None:
        if not isinstance(layer, nn.Sequential):
            rows.append(_row(names[layer], layer, inputs, output))

    _watch(net, _arguments_for(input_size, dtypes) if input is None else [input], add_row)
    parameters = net.parameters()
    total, trainable = _size_of(parameters), _size_of(x for x in parameters if x.trainable)
    megabytes = sum(x.size * x.dtype.itemsize for x in parameters) / 1e6
    print(aligned(rows, numbers=range(4, 5)))
    print(f"\nTotal params: {total:,} ({megabytes:.2f} MB)\nTrainable params: {trainable:,}")
    return {"total_params": total, "trainable_params": trainable}


def _count_operations(layer: Any, x: Any, y: Any) -> int:
    """A multiplication and its addition count as one."""
    if isinstance(layer, _Convolution):
        channels = y.shape[1 if layer._options["data_format"].startswith("NC") else -1]
        taps = layer.weight.size // channels
        return y.size * (taps + (layer.bias is not None))
    if isinstance(layer, nn.Linear):
        return y.size * layer.weight.shape[0]
    if isinstance(layer, _BatchNorm):
        return 2 * y.size
    if isinstance(layer, nn.AdaptiveAvgPool1D | nn.AdaptiveAvgPool2D | nn.AdaptiveAvgPool3D):
        window = (before // after for before, after in zip(x[0].shape, y.shape, strict=True))
        return y.size * (math.prod(window) + 1)
    is_one_each = isinstance(layer, nn.LeakyReLU | nn.AvgPool1D | nn.AvgPool2D | nn.AvgPool3D)
    return y.size if is_one_each else 0


def flops(
    net: Layer,
    input_size: Any,
    custom_ops: Mapping[type, Watcher] | None = None,
    print_detail: bool = False,
) -> int:
    """Prints and returns the multiply-adds of the convolutions, dense layers, norms and pools.

    `custom_ops` maps a class to `count(layer, inputs, output)`, which adds to `layer.total_ops`.
    """
    names, rows, counts = _names_in(net), [[*_HEADINGS, "Flops"]], []

    def count(layer: Any, inputs: tuple, output: Any) -> None:
        if custom := (custom_ops or {}).get(type(layer)):
            layer.total_ops = 0
            custom(layer, inputs, output)
            counts.append(int(vars(layer).pop("total_ops")))
        else:
            counts.append(_count_operations(layer, inputs, output))
        if counts[-1]:
            rows.append([*_row(names[layer], layer, inputs, output), f"{counts[-1]:,}"])

    _watch(net, _arguments_for(input_size, None), count)
    if print_detail:
        print(aligned(rows, numbers=range(4, 6)))
    print(f"Total flops: {sum(counts):,}  Total params: {_size_of(net.parameters()):,}")
    return sum(counts)
