"""Templates: the IR of one eager call, which every call like it shares."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import Any

import numpy as np
from xdsl.dialects.builtin import LocationAttr, ModuleOp
from xdsl.ir import Block, SSAValue

from irgrad.dialects.builder import Builder
from irgrad.dialects.callers import caller_location
from irgrad.dialects.control import HostCallOp, LoopOp
from irgrad.dialects.control.regions import splice
from irgrad.dialects.dist import communicates
from irgrad.dialects.errors import describe_location
from irgrad.dialects.op import structure_of
from irgrad.dialects.specs import TensorSpec, spec_of, type_of
from irgrad.dialects.value import NumpyEmitter, Value
from irgrad.engine.compiler import CompiledFunction, open_sizes
from irgrad.engine.interpreter import run_block
from irgrad.engine.shapes import ShapeRule
from irgrad.frontend.static_recorder import main_function, module_of, retyped
from irgrad_runtime.forks import cached_property

EFFORT_OF_A_COMPILE = 100
"""Compiling a template takes about as long as interpreting it so many times on small tensors."""
ELEMENTS_AN_OP = 20_000
"""So many elements double the time that the interpreter takes over an op."""
USUAL_TRIPS = 30
MAX_INTERNED = 256
MAX_REMEMBERED_SHAPES = 1024

Updates = tuple[tuple[int, int], ...]
"""Pairs of an input and a result that takes its place."""
Specs = tuple[TensorSpec, ...]


@lru_cache(maxsize=1 << 16)
def shared_spec(shape: tuple[Any, ...], dtype: np.dtype) -> TensorSpec:
    """One object for equal specs, so that a key can hold its `id`, which is quick to hash."""
    type_of(spec := TensorSpec(shape, dtype))  # applies the limits on size and dtype
    return spec


def _shared(value: SSAValue) -> TensorSpec:
    spec = spec_of(value.type)
    return shared_spec(spec.shape, spec.dtype)


class Callee:
    """What a trace can call. Callees are told apart by identity."""

    result_count: int
    updates: Updates = ()
    fixed_results: Specs | None = None
    """Those of every call, if it takes operands of only one shape, and can wait."""
    starts_step = False
    """Whether it adds to a graph, so that a training step may begin with it."""
    communicates = False
    """Whether other ranks take part in it, so that it must run even if nothing needs it."""
    is_users = False
    """Whether it is a call of the user's, and not part of a backward pass."""
    location: LocationAttr | None = None
    op_count = 1

    def results_for(self, operands: Sequence[Any]) -> Specs | None:
        """The specs of the results, or None if the call must run at once."""
        raise NotImplementedError

    def count_elements(self, shapes: Sequence[tuple[int, ...] | None]) -> int:
        """Roughly how many its ops make, given the shapes of those operands that have a value."""
        return 0

    def inputs_for(self, specs: Specs) -> Specs:
        """What it declares, given the specs of some operands."""
        return specs

    def as_module(self, specs: Specs) -> ModuleOp:
        """This one call, as a function that serves at least operands of these specs."""
        builder = Builder(block := Block(arg_types=map(type_of, self.inputs_for(specs))))
        builder.location = self.location or caller_location()
        results = self.emit(builder, list(map(builder.value, block.args)))
        return module_of(main_function(block, [y.ref for y in results]))

    def emit(self, builder: Builder, operands: Sequence[Value]) -> list[Value]:
        raise NotImplementedError

    def compiled(self) -> CompiledFunction | None:
        """Its own native code, once it has been evaluated often enough for that to pay."""
        return None

    def evaluate(self, arrays: Sequence[np.ndarray]) -> list[np.ndarray]:
        """The results may be views of the operands."""
        raise NotImplementedError


class Template(Callee):
    """A function of its block's arguments, whose sizes may be open."""

    def __init__(self, block: Block, results: Sequence[SSAValue], updates: Updates = ()) -> None:
        self.function = main_function(block, results)
        self.block, self.updates, self.result_count = block, updates, len(results)
        self.inputs = tuple(map(_shared, block.args))
        self.results = tuple(map(_shared, results))
        self._calls_python = any(isinstance(op, HostCallOp) for op in block.walk())
        self.communicates = communicates(self.function)
        if not self._calls_python and all(x.is_static for x in (*self.inputs, *self.results)):
            self.fixed_results = self.results
        last = block.last_op and block.last_op.prev_op
        self.location = last.location if last else None
        self._trips = USUAL_TRIPS if any(isinstance(op, LoopOp) for op in block.walk()) else 1
        self.op_count, self._effort = len(block.ops), 0
        self._compiled: CompiledFunction | None = None
        self._known: dict[tuple, Specs | None] = {}

    @cached_property
    def _shape_rule(self) -> ShapeRule:
        return ShapeRule(module_of(self.function))

    def results_for(self, operands: Sequence[Any]) -> Specs | None:
        """It cannot wait if data decides a size, or if it calls Python, whose state may change."""
        if self._calls_python:
            return None
        if all(y.is_static for y in self.results):
            return self.results
        shapes = tuple([x.spec.shape for x in operands])
        try:
            return self._known[shapes]
        except KeyError:
            if len(self._known) >= MAX_REMEMBERED_SHAPES:
                self._known.clear()
        found, dtypes = self._shape_rule(shapes), (y.dtype for y in self.results)
        specs = None if found is None else tuple(map(shared_spec, found, dtypes))
        self._known[shapes] = specs
        return specs

    @cached_property
    def _elements(self) -> tuple[int, int]:
        """In results of known size, and in the others for each unit of the open sizes."""
        counts = [0, 0]
        for spec in (spec_of(y.type) for op in self.block.ops for y in op.results):
            counts[not spec.is_static] += math.prod(n for n in spec.shape if isinstance(n, int))
        return counts[0], counts[1]

    def count_elements(self, shapes: Sequence[tuple[int, ...] | None]) -> int:
        known, each = self._elements
        given = zip(self.inputs, shapes, strict=True) if each else ()
        units = (math.prod(open_sizes([spec], [shape])) for spec, shape in given if shape)
        return known + each * max(units, default=1)

    def inputs_for(self, specs: Specs) -> Specs:
        return self.inputs

    def emit(self, builder: Builder, operands: Sequence[Value]) -> list[Value]:
        with builder.stamping(self.location, builder.role):
            typed = [retyped(*pair).ref for pair in zip(operands, self.inputs, strict=True)]
        return splice(builder, self.block, typed)[1]

    def evaluate(self, arrays: Sequence[np.ndarray]) -> list[np.ndarray]:
        if compiled := self.compiled():
            return compiled.run(arrays, ())
        self._effort += self._trips + sum(x.size for x in arrays) // ELEMENTS_AN_OP
        results = run_block(self.block, arrays)
        self._effort += sum(y.size for y in results) // ELEMENTS_AN_OP
        return results

    def compiled(self) -> CompiledFunction | None:
        if self._compiled is None and self._effort >= EFFORT_OF_A_COMPILE:
            self._compiled = CompiledFunction(module_of(self.function))
        return self._compiled


class Primitive(Callee):
    """A function of values with one result, of the given `spec` or like its first operand."""

    result_count = 1

    def __init__(
        self, function: Callable[..., Value], updates: Updates = (), spec: TensorSpec | None = None
    ) -> None:
        self._function, self.updates, self._spec = function, updates, spec

    def results_for(self, operands: Sequence[Any]) -> Specs:
        return (self._spec or operands[0].spec,)

    def emit(self, builder: Builder, operands: Sequence[Value]) -> list[Value]:
        return [self._function(builder, *operands)]

    def evaluate(self, arrays: Sequence[np.ndarray]) -> list[np.ndarray]:
        emitter = NumpyEmitter()
        return [self._function(emitter, *map(emitter.wrap, arrays)).ref]


_interned: dict[Any, Template] = {}


def interned(template: Template) -> Template:
    """An earlier template with the same ops from the same lines, or else this one."""
    if len(_interned) >= MAX_INTERNED:
        _interned.clear()
    places = tuple([describe_location(op.location) for op in template.block.walk()])
    key = structure_of(template.function), places, template.updates
    return _interned.setdefault(key, template)
