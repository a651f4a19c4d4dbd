"""The recorder of a static program: an xDSL function, and the names of its values."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import count
from typing import TYPE_CHECKING, Any
from weakref import WeakSet

import numpy as np
from xdsl.dialects.builtin import ModuleOp
from xdsl.dialects.func import FuncOp, ReturnOp
from xdsl.ir import Block, Operation, Region, SSAValue

from irgrad.dialects.builder import Builder
from irgrad.dialects.callers import caller_location
from irgrad.dialects.control import RegionOp
from irgrad.dialects.core import DenseOp, FullOp, IdentityOp, RandomBitsOp
from irgrad.dialects.errors import IRError, ShapeError
from irgrad.dialects.extents import OPEN
from irgrad.dialects.functions import return_of
from irgrad.dialects.names import set_name
from irgrad.dialects.op import Op, copy_op
from irgrad.dialects.ragged import with_offsets
from irgrad.dialects.specs import INT64, TensorSpec, common_shape, spec_of
from irgrad.dialects.state import DataOp, ParameterOp, SetParameterOp
from irgrad.dialects.value import Sizes, Value
from irgrad.frontend import names
from irgrad.frontend.generator import process_generator, state_array
from irgrad.frontend.mode import thread
from irgrad.frontend.open_region import OpenRegion
from irgrad.frontend.recorder import Recorder
from irgrad.frontend.tensor import NoValueError, Tensor
from irgrad.passes.mixed_precision import MixedPrecision
from irgrad.passes.prune import set_results
from irgrad.passes.rewriting import Rewriter

if TYPE_CHECKING:
    from irgrad.frontend.program import Program

RANDOM_STATE = "@random_state"
"""The input through which the generator's seed and count reach a run."""
RANDOM_SPEC = TensorSpec((2,), INT64)


class ProgramError(IRError, ValueError):
    """A name that a program lacks, or that it already uses for something else."""


def main_function(block: Block, results: Sequence[SSAValue] = ()) -> FuncOp:
    """`block`, which has no terminator yet, as `@main` of a new module."""
    block.add_op(ReturnOp(*results))
    function = FuncOp("main", (block.arg_types, [y.type for y in results]), Region(block))
    ModuleOp([function])
    return function


def module_of(function: FuncOp) -> ModuleOp:
    module = function.parent_op()
    assert isinstance(module, ModuleOp)
    return module


def retyped(value: Value, spec: TensorSpec) -> Value:
    """`value` with the open sizes of `spec`. The others are checked when it runs."""
    if value.spec == spec:
        return value
    own = (s if isinstance(s, Value) else value.emitter.full((), s, INT64) for s in value.sizes)
    return value.reshape(a if b is OPEN else b for a, b in zip(own, spec.shape, strict=True))


_recorders: WeakSet[StaticRecorder] = WeakSet()


def holders_of(tensor: Tensor) -> list[StaticRecorder]:
    """The recorders that share `tensor`: those of a program, its clones and its startup program."""
    return [each for each in _recorders if each.tensors.get(tensor.name) is tensor]


class _Copier(Rewriter):
    """Leaves regions exactly as they are, so that each result stays a value of its own."""

    def copy_with_regions(self, op: RegionOp) -> list[Value]:
        values = {operand: self.values[operand] for operand in op.operands}
        self.insert(made := copy_op(op, values))
        for old, new in values.items():
            self.replace(old, new)
        return list(map(self.value, made.results))


class StaticRecorder(Builder, Recorder):
    """Appends ops to the function of a program.

    A name has a list of versions, of which the last is current. Assignment only adds a version, so
    the function stays in SSA form: it reads each parameter once, and writes it at most once.
    A region that is being traced keeps its own versions.
    """

    def __init__(self, program: Program, function: FuncOp) -> None:
        super().__init__(function.body.block, before=return_of(function))
        self.program, self.function = program, function
        self.tensors: dict[str, Tensor] = {}
        self.versions: dict[str, list[SSAValue]] = {}
        self.handles: dict[SSAValue, Tensor] = {}
        self.stopped: set[SSAValue] = set()
        """The past versions that had `stop_gradient` set when they were replaced."""
        self.regions: list[OpenRegion] = []
        self.inner_names: set[str] = set()
        """Those of the tensors that were made in a region which is now closed."""
        self.blanks: dict[str, Tensor] = {}
        """The tensors that were declared with no shape, and have not been assigned to yet."""
        self.writes: dict[str, Operation] = {}
        self.draws = 0
        self.generator = process_generator
        self.is_startup = False
        self.mixed_precision: MixedPrecision | None = None
        """The pass that an executor applies first."""
        self.plans: dict[Any, Any] = {}
        """What executors have made of the function. Every edit empties it."""
        _recorders.add(self)

    @property
    def ops(self) -> list[Op]:
        return [op for op in self.function.body.block.ops if isinstance(op, Op)]

    @property
    def region(self) -> OpenRegion | None:
        """The innermost one that is being traced."""
        return self.regions[-1] if self.regions else None

    @property
    def local_versions(self) -> dict[str, list[SSAValue]]:
        return self.regions[-1].versions if self.regions else self.versions

    @contextmanager
    def opened(self, region: OpenRegion) -> Iterator[None]:
        """The tensors that are made meanwhile belong to `region`, and end with it."""
        self.regions.append(region)
        try:
            yield
        finally:
            self.regions.pop()
            for name in region.versions.keys() - {tensor.name for tensor in region.entries}:
                del self.tensors[name]
                self.inner_names.add(name)
            for tensor in region.assigned:
                tensor.stop_gradient &= tensor.persistable or not tensor.spec.is_float
            for tensor in region.stopped:
                tensor.stop_gradient = True

    @contextmanager
    def outside(self) -> Iterator[None]:
        regions, self.regions = self.regions, []
        try:
            with super().outside():
                yield
        finally:
            self.regions = regions

    @contextmanager
    def editing(self, what: str) -> Iterator[StaticRecorder]:
        """Spans an edit through a view. Its ops, and its errors, carry the user's line."""
        with self.stamping(caller_location(), self.role):
            try:
                yield self
            except IRError as error:
                raise error.at(self.location, what) from None
        self.plans.clear()

    def stopped_values(self) -> set[SSAValue]:
        """The values that have `stop_gradient` set, or had it when they were replaced."""
        return self.stopped | {self.current(x) for x in self.tensors.values() if x.stop_gradient}

    def may_duplicate(self, constant: SSAValue) -> bool:
        return constant not in self.handles or not spec_of(constant.type).is_float

    def insert(self, op: Operation) -> None:
        self.plans.clear()
        super().insert(op)

    def set_results(self, results: Sequence[SSAValue]) -> None:
        set_results(self.function, results)
        self.before = return_of(self.function)

    def copy(self, ops: Iterable[Operation] | None = None) -> Rewriter:
        """A rewriter whose block holds copies of `ops`, by default all but the return."""
        rewriter = _Copier(self.function)
        rewriter.sweep(self.ops if ops is None else ops)
        return rewriter

    def find(self, key: Tensor | str) -> Tensor:
        """This program's own tensor for a name, or for a tensor of that name."""
        if not isinstance(key, Tensor | str):
            raise TypeError(f"expected a Tensor or its name, but got {type(key).__name__}")
        name = key if isinstance(key, str) else key.name
        own = self.tensors.get(name)
        if own is None and name in self.blanks:
            raise ProgramError(f"'{name}' has no shape or value until something is assigned to it")
        if own is None and name in self.inner_names:
            raise ProgramError(
                f"'{name}' was made inside a branch or a loop, and does not exist outside it: "
                "return it from there, or assign it to an outer tensor"
            )
        if own is None and isinstance(key, str):
            raise ProgramError(
                f"the program has no value named '{name}': give the tensor itself, or its .name"
            )
        if own is None:
            raise ProgramError(
                f"'{name}' belongs to another program: use it inside that program's program_guard, "
                "and pass that program to Executor.run"
            )
        if isinstance(key, Tensor) and key.spec != own.spec:
            raise ProgramError(f"'{name}' is {own.spec} in this program, not {key.spec}")
        return own

    def current(self, key: Tensor | str) -> SSAValue:
        name = self.find(key).name
        inner = (region.versions for region in reversed(self.regions) if name in region.versions)
        return next(inner, self.versions)[name][-1]

    def read(self, tensor: Tensor) -> Value:
        if tensor.is_eager:
            return self.embed(tensor)
        is_known = tensor.name in self.tensors or tensor.name in self.blanks
        if tensor.persistable and not is_known:
            spec = tensor.spec
            with self.outside():
                value = self.emit(
                    ParameterOp, parameter_name=tensor.name, shape=spec.shape, dtype=spec.dtype
                )
                self.bind(tensor, value.ref)
        if self.region and tensor.name not in self.region.versions:
            self.bind(own := self.find(tensor), self.region.enter(own))
        return self.value(self.current(tensor))

    def embed(self, tensor: Tensor) -> Value:
        """An eager tensor is a constant of a program."""
        if not tensor.stop_gradient:
            raise NoValueError(
                f"'{tensor.name}' was made in eager mode, so a program cannot train it: "
                "call enable_static() before making it"
            )
        return self.emit(DenseOp, value=tensor.numpy())

    def require_unused(self, name: str) -> None:
        if name in self.tensors or name in self.blanks:
            raise ProgramError(f"the program already has a value named '{name}'")

    def add_input(self, name: str, spec: TensorSpec, is_ragged: bool = False) -> Tensor:
        self.require_unused(name)
        if is_ragged:
            self.require_unused(name + names.OFFSETS_SUFFIX)
        with self.outside():
            value = self.emit(DataOp, name=name, shape=spec.shape, dtype=spec.dtype)
            tensor = self.bind(Tensor.named(name, spec), value.ref)
            if is_ragged:
                offsets = self.add_input(name + names.OFFSETS_SUFFIX, TensorSpec((OPEN,), INT64))
                self.bind(tensor, with_offsets(value, self.read(offsets)).ref)
            return tensor

    def empty(self, spec: TensorSpec) -> Value:
        """Zeros, with no elements along an open axis."""
        sizes = tuple(self.full((), 0, INT64) if size is OPEN else size for size in spec.shape)
        return self.full(sizes, 0, spec.dtype)

    def wrap(self, value: Value, stop_gradient: bool, kind: str, name: str | None = None) -> Tensor:
        stop_gradient = stop_gradient or not thread.grad_enabled
        tensor = Tensor.named(self.free_name(kind, name), value.spec, stop_gradient)
        return self.bind(tensor, self._unnamed(value))

    def wrap_in(self, region: OpenRegion | None, constant: Value, kind: str) -> Tensor:
        """A tensor for a constant of the function's own block, as if `region` had made it."""
        with self.outside():
            self.regions = [] if region is None else [region]
            return self.wrap(constant, True, kind)

    def require_assignable(self, tensor: Tensor, spec: TensorSpec) -> None:
        own = spec.shape if self.blanks.get(tensor.name) is tensor else tensor.spec.shape
        if spec.dtype != tensor.dtype or common_shape(spec.shape, own) is None:
            held = tensor.spec.with_shape(own)
            raise ShapeError(f"cannot assign {spec} to '{tensor.name}', a {held}")
        if tensor.persistable and OPEN in own:
            raise ShapeError(
                f"cannot assign to '{tensor.name}': it is persistable, with open sizes"
            )

    def rebind(self, tensor: Tensor, value: Value) -> None:
        self.require_assignable(tensor, value.spec)
        if self.blanks.get(tensor.name) is tensor:
            self.blanks.pop(tensor.name).spec = value.spec
            if not tensor.persistable:  # for a branch that is not taken
                with self.outside():
                    self.bind(tensor, self.empty(value.spec).ref)
        if tensor.name in self.tensors or not tensor.persistable or self.regions:
            old, tensor = self.read(tensor), self.find(tensor)
            if tensor.stop_gradient:
                self.stopped.add(old.ref)
        self.plans.clear()
        self.bind(tensor, self._unnamed(retyped(value, tensor.spec)))
        if tensor.persistable and not self.regions:
            self.write(tensor.name)

    def write(self, name: str) -> None:
        """Makes the function write the current version of a parameter, and no earlier one."""
        if name in self.writes:
            self.block.erase_op(self.writes[name])
        attrs = {"parameter_name": name}
        self.writes[name] = SetParameterOp.make([self.current(name)], attrs, (), self.location)
        self.insert(self.writes[name])

    def refill(self, tensor: Tensor, number: float) -> None:
        """Changes the number in the `core.full` that gives the current version of `tensor`."""
        op = self.current(tensor).owner
        assert isinstance(op, FullOp)
        op.attrs["value"] = number
        self.plans.clear()

    def random_bits(self, shape: Sizes) -> Value:
        return self.draw(self.random_state(), shape)

    def random_state(self) -> Value:
        """A loop carries a random state of its own, so that its trips differ."""
        if loops := [region for region in self.regions if region.repeats]:
            loops[-1].random_state = loops[-1].random_state or loops[-1].add_argument(RANDOM_SPEC)
            return self.value(loops[-1].random_state)
        if RANDOM_STATE not in self.tensors:
            self.add_input(RANDOM_STATE, RANDOM_SPEC)
        return self.value(self.current(RANDOM_STATE))

    def draw(self, state: Value, shape: Sizes) -> Value:
        self.draws += 1
        return self.emit(RandomBitsOp, state, draw=self.draws - 1, shape=shape)

    def reserve_draws(self) -> np.ndarray:
        """The random state of the next run."""
        if self.is_startup and self.generator is not process_generator:
            # Far from the draws of a main program that has the same seed.
            return state_array(self.generator.seed, 2**63)
        return self.generator.reserve_draws(self.draws)

    def bind(self, tensor: Tensor, ssa: SSAValue) -> Tensor:
        """Makes `ssa` the current version of `tensor`."""
        tensor.home = tensor.home or self.program
        self.tensors[tensor.name] = self.handles[ssa] = tensor
        self.local_versions.setdefault(tensor.name, []).append(ssa)
        set_name(ssa, tensor.name)
        return tensor

    def handle(self, ssa: SSAValue, name: str | None = None) -> Tensor:
        """The tensor for any value of the function. An inner value is named on first request."""
        if ssa not in self.handles:
            spec = spec_of(ssa.type)
            tensor = Tensor.named(self.free_name("inner", name), spec, not spec.is_float)
            if ssa.owner.parent is self.block:
                return self.bind(tensor, ssa)
            self.handles[ssa], tensor.home = tensor, self.program
            self.inner_names.add(tensor.name)
        return self.handles[ssa]

    def free_name(self, kind: str, wanted: str | None) -> str:
        """`wanted` if it is free, or else a numbered form of it or of `kind`."""
        candidates = (
            (f"{wanted}@{repeat}" if repeat else wanted for repeat in count())
            if wanted
            else (names.generate_in_scope(f"{kind}.tmp") for _ in count())
        )
        taken = self.tensors, self.inner_names, self.blanks
        return next(name for name in candidates if all(name not in each for each in taken))

    def _unnamed(self, value: Value) -> SSAValue:
        """Each tensor needs a value of its own, since each has its own gradient."""
        return self.emit(IdentityOp, value).ref if value.ref in self.handles else value.ref
