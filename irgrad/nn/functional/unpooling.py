"""Putting back what max pooling has picked."""

from typing import Any

from irgrad.dialects.core import ScatterSetOp
from irgrad.dialects.errors import ShapeError
from irgrad.dialects.value import Value
from irgrad.frontend.recording import operation
from irgrad.nn.functional.geometry import FORMATS, channels_first, in_format, per_axis
from irgrad.tensor.creation import zeros
from irgrad.tensor.sizes import product, to_sizes

__all__ = ["max_unpool1d", "max_unpool2d", "max_unpool3d"]


def _unpooling(dimensions: int) -> Any:
    def unpool(
        x: Value,
        indices: Value,
        kernel_size: Any,
        stride: Any = None,
        padding: Any = 0,
        data_format: str = FORMATS[dimensions][0],
        output_size: Any = None,
    ) -> Value:
        """Zeros, with `x` at the mask `indices` of a max pooling that had the same options.

        `output_size` picks another of the sizes that the pooling may have started from.
        """
        x, indices = (channels_first(each, data_format, dimensions) for each in (x, indices))
        window = per_axis("kernel_size", kernel_size, dimensions)
        steps = window if stride is None else per_axis("stride", stride, dimensions)
        sides = per_axis("padding", padding, dimensions, least=0)
        axes = zip(x.sizes[2:], window, steps, sides, strict=True)
        sizes = [(size - 1) * step + span - 2 * side for size, span, step, side in axes]
        if output_size is not None:
            wanted = to_sizes(output_size)
            if len(wanted) == x.rank:
                wanted = wanted[1:-1] if data_format.endswith("C") else wanted[2:]
            if len(wanted) != dimensions or not all(map(_is_near, wanted, sizes, steps)):
                raise ShapeError(f"output_size must be within a stride of {sizes}, not {wanted}")
            sizes = list(wanted)
        table = zeros([*x.sizes[:2], product(sizes)], x.dtype)
        table = x.emitter.emit(ScatterSetOp, table, x, indices, batch=2)
        return in_format(table.reshape([*x.sizes[:2], *sizes]), data_format)

    return operation(unpool, f"max_unpool{dimensions}d")


def _is_near(wanted: Any, usual: Any, stride: int) -> bool:
    return not (isinstance(wanted, int) and isinstance(usual, int)) or abs(wanted - usual) < stride


max_unpool1d, max_unpool2d, max_unpool3d = map(_unpooling, (1, 2, 3))
