"""Reads a tensor as another dtype or shape, and makes new ones like it."""

from collections.abc import Callable
from numbers import Integral
from typing import Any

import numpy as np

from irgrad.dialects.errors import ShapeError
from irgrad.dialects.specs import BOOL, ELEMENT_TYPES, INT64, may_equal
from irgrad.dialects.value import Value
from irgrad.frontend.arguments import as_list
from irgrad.frontend.dtypes import to_dtype
from irgrad.frontend.places import to_place
from irgrad.frontend.recording import constant_operation, operation
from irgrad.frontend.tensor import Tensor
from irgrad.frontend.transfers import transfer
from irgrad.tensor import manipulation
from irgrad.tensor.creation import full
from irgrad.tensor.manipulation import flatten, moveaxis, reshape, shape, tile
from irgrad.tensor.sizes import larger, product, to_sizes

__all__ = ["permute", "ravel", "transpose", "view", "view_as"]

_DTYPE_METHODS = {dtype.name: dtype.name for dtype in ELEMENT_TYPES} | {
    "byte": "uint8",
    "char": "int8",
    "short": "int16",
    "int": "int32",
    "long": "int64",
    "half": "float16",
    "float": "float32",
    "double": "float64",
}


def _listed(args: tuple[Any, ...], keyword: Any = None) -> Any:
    """Sizes or axes may come as one list, one by one, or by name."""
    if keyword is not None and args:
        raise TypeError("the sizes or axes are given twice")
    return keyword if keyword is not None else args[0] if len(args) == 1 else args


def _is_dtype(given: Any) -> bool:
    return isinstance(given, np.dtype | type) or (
        isinstance(given, str) and given in _DTYPE_METHODS
    )


@constant_operation
def _reinterpreted(x: Value, dtype: np.dtype) -> Value:
    """The lowest bytes come first, as on every machine that irgrad runs on."""
    old, new = x.dtype.itemsize, dtype.itemsize
    bits = x.astype(np.dtype("i1")) if x.dtype == BOOL else x.bitcast(np.dtype(f"i{old}"))
    if old != new and not (x.rank and may_equal(x.shape[-1] * old % new, 0)):
        raise ShapeError(f"cannot read the last axis of {x.spec} as {dtype}")
    if old > new:
        parts = bits.astype(INT64).unsqueeze((x.rank,)).broadcast((*x.sizes, old // new))
        bits = flatten(parts >> parts.positions(x.rank) * (8 * new), -2)
    elif old < new:
        parts = bits.astype(INT64).reshape([*x.sizes[:-1], x.size(-1) * old // new, new // old])
        bits = ((parts & 256**old - 1) << parts.positions(x.rank) * (8 * old)).sum([x.rank])
    bits = bits.astype(np.dtype(f"i{new}"))
    return bits.astype(BOOL) if dtype == BOOL else bits.bitcast(dtype)


def view(x: Tensor, shape_or_dtype: Any, *sizes: Any, name: str | None = None) -> Tensor:
    """`reshape`, or a copy of the same bytes as another dtype, in a last axis of another length."""
    if sizes or not _is_dtype(shape_or_dtype):
        return reshape(x, _listed((shape_or_dtype, *sizes)), name=name)
    dtype = to_dtype(shape_or_dtype)
    return view_as(x, x, name) if dtype == x.dtype else _reinterpreted(x, dtype, name=name)


@operation
def resize(x: Value, shape: Any, fill_zero: bool = False) -> Value:
    """The first elements of `x` in another shape. Zeros always make up for any that it lacks."""
    count, flat = product(sizes := to_sizes(shape)), flatten(x)
    return flat.pad((0,), (larger(count - flat.size(0), 0),)).slice((0,), (count,)).reshape(sizes)


def view_as(x: Tensor, other: Tensor, name: str | None = None) -> Tensor:
    """`reshape` to the shape of `other`."""
    return reshape(x, other.shape if other.spec.is_static else shape(other), name=name)


def ravel(input: Tensor) -> Tensor:
    """All the elements as a vector."""
    return flatten(input)


def permute(input: Tensor, *axes: Any, dims: Any = None) -> Tensor:
    """`transpose`, whose axes may also come one by one."""
    return transpose(input, as_list(_listed(axes, dims)))


def transpose(x: Tensor, perm: Any, *other: Any, name: str | None = None) -> Tensor:
    """Reorders the axes, so that axis `i` is the old axis `perm[i]`, or swaps two given axes."""
    if other and isinstance(perm, Integral):
        return moveaxis(x, [perm, *other], [*other, perm], name=name)
    return manipulation.transpose(x, perm, *other, name=name)


class _Members(Tensor):
    """Never instantiated: `Tensor` itself gets these."""

    def type_as(self, other: Tensor) -> Tensor:
        """The tensor in the dtype of another."""
        return self.to(dtype=other.dtype)

    def repeat(self, *counts: Any, repeats: Any = None) -> Tensor:
        """`tile`, whose counts may also come one by one."""
        return tile(self, _listed(counts, repeats))

    def new_full(
        self,
        size: Any,
        fill_value: Any,
        *,
        dtype: Any = None,
        device: Any = None,
        requires_grad: bool = False,
    ) -> Tensor:
        """`full`, with the dtype and the device of this tensor."""
        made = full(size, fill_value, to_dtype(dtype, self.dtype))
        if self.is_eager or device is not None:
            made = transfer(made, self.place if device is None else to_place(device))
        made.stop_gradient = not requires_grad
        return made

    def new_zeros(self, *sizes: Any, size: Any = None, **options: Any) -> Tensor:
        """`new_full` of 0."""
        return self.new_full(_listed(sizes, size), 0, **options)

    def new_ones(self, *sizes: Any, size: Any = None, **options: Any) -> Tensor:
        """`new_full` of 1."""
        return self.new_full(_listed(sizes, size), 1, **options)

    new_empty = new_zeros


def _conversion_to(dtype: str) -> Callable[[Tensor], Tensor]:
    def convert(self: Tensor) -> Tensor:
        return self.to(dtype=dtype)

    convert.__doc__ = f"The tensor as {dtype}."
    return convert


METHODS = {name: member for name, member in vars(_Members).items() if callable(member)} | {
    name: _conversion_to(dtype) for name, dtype in _DTYPE_METHODS.items()
}
