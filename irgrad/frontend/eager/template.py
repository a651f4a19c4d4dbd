"""Templates: the IR of one eager call, which every call like it shares."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import cached_property, lru_cache
from typing import Any

import numpy as np
from xdsl.dialects.builtin import LocationAttr
from xdsl.ir import Block, SSAValue

from irgrad.dialects.builder import Builder
from irgrad.dialects.control import HostCallOp
from irgrad.dialects.control.regions import splice
from irgrad.dialects.errors import describe_location
from irgrad.dialects.op import structure_of
from irgrad.dialects.specs import TensorSpec, spec_of, type_of
from irgrad.dialects.value import Value
from irgrad.frontend.static_recorder import main_function

MAX_INTERNED = 256

Updates = tuple[tuple[int, int], ...]
"""Pairs of an input and a result that takes its place."""


@lru_cache(maxsize=1 << 16)
def shared_spec(shape: tuple[Any, ...], dtype: np.dtype) -> TensorSpec:
    """One object for equal specs, so that a key can hold its `id`, which is quick to hash."""
    type_of(spec := TensorSpec(shape, dtype))  # applies the limits on size and dtype
    return spec


def _shared(value: SSAValue) -> TensorSpec:
    spec = spec_of(value.type)
    return shared_spec(spec.shape, spec.dtype)


class Template:
    """A function of its block's arguments. Templates are told apart by identity."""

    def __init__(self, block: Block, results: Sequence[SSAValue], updates: Updates = ()) -> None:
        self.function = main_function(block, results)
        self.function.update_function_type()
        self.block, self.updates = block, updates
        self.inputs = tuple(map(_shared, block.args))
        self.results = tuple(map(_shared, results))
        self.runs_alone = not all(x.is_static for x in (*self.inputs, *self.results)) or any(
            isinstance(op, HostCallOp) for op in block.walk()
        )
        """Whether it cannot wait: only running it gives its shapes, or it calls Python."""
        self.starts_step = False
        """Whether it adds to a graph, so that a training step may begin with it."""
        self.runner: Any = None

    @cached_property
    def location(self) -> LocationAttr | None:
        """The user's line that its last op came from."""
        last = self.block.last_op and self.block.last_op.prev_op
        return last.location if last else None

    def emit(self, builder: Builder, operands: Sequence[Value]) -> list[Value]:
        return splice(builder, self.block, [x.ref for x in operands])[1]


_interned: dict[Any, Template] = {}


def interned(template: Template) -> Template:
    """An earlier template with the same ops from the same lines, or else this one."""
    if len(_interned) >= MAX_INTERNED:
        _interned.clear()
    places = tuple([describe_location(op.location) for op in template.block.walk()])
    key = structure_of(template.function), places, template.updates
    return _interned.setdefault(key, template)


def build(
    function: Callable[..., Sequence[Value]], inputs: Sequence[TensorSpec], updates: Updates = ()
) -> Template:
    """The template of a function of values, which also takes the builder first."""
    builder = Builder(block := Block(arg_types=map(type_of, inputs)))
    results = function(builder, *map(builder.value, block.args))
    return Template(block, [y.ref for y in results], updates)
