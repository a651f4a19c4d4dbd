"""Calls whichever specialization of a model serves the shapes that it is given.

It does in native code what the compile driver and the runtime do in Python for a step.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import reduce
from itertools import accumulate, count

import numpy as np
from xdsl.dialects.func import FuncOp

from irgrad.codegen.body import write_index
from irgrad.codegen.dynamic_step import FramePlan
from irgrad.codegen.llvm import Function, Integer, Ref, as_ref, constant
from irgrad.codegen.step import Signature, signature_of
from irgrad.dialects import extents
from irgrad.dialects.core.logic import bad_index_message
from irgrad.dialects.errors import describe_location
from irgrad.dialects.extents import Size
from irgrad.dialects.functions import guards_of, return_of
from irgrad.dialects.literals import from_attribute
from irgrad.dialects.specs import MAX_ELEMENTS, TensorSpec, spec_of
from irgrad_runtime import abi
from irgrad_runtime.memory import ALIGNMENT
from irgrad_runtime.model import MESSAGE_BYTES, Port, Status, Workspace

WORK, INPUTS, OUTPUTS = (Ref(name, "ptr") for name in ("%work", "%inputs", "%outputs"))
NULL = Ref("null", "ptr")


class Constants(dict[bytes, Ref]):
    """The read-only data of a module. Equal bytes are kept once."""

    def __missing__(self, data: bytes) -> Ref:
        self[data] = Ref(f"@data{len(self)}", "ptr")
        return self[data]

    def text(self, text: str) -> Ref:
        return self[text.encode(errors="replace") + b"\0"]

    def definitions(self) -> Iterator[str]:
        for data, name in self.items():
            escaped = "\\" + data.hex("\\") if data else ""
            kind = f"private constant [{len(data)} x i8]"
            yield f'{name.text} = {kind} c"{escaped}", align {ALIGNMENT}'


@dataclass(frozen=True)
class Variant:
    """A function that the pipeline `compile` has run on, and its LLVM module."""

    function: FuncOp
    source: str
    packed: Sequence[np.ndarray]
    """Its last arguments, which `pack-weights` has added."""

    @property
    def inputs(self) -> list[TensorSpec]:
        arguments = self.function.args
        return [spec_of(x.type) for x in arguments[: len(arguments) - len(self.packed)]]

    @property
    def results(self) -> list[TensorSpec]:
        return [spec_of(y.type) for y in return_of(self.function).operands]

    def __str__(self) -> str:
        shapes = ", ".join(str(list(spec.shape)) for spec in self.inputs)
        return shapes + "".join(f", {guard} >= 0" for guard in guards_of(self.function))


class AttemptWriter:
    """Writes the body of `i32 @attempt(work, inputs, outputs)`, which gives a `Status`."""

    def __init__(
        self,
        function: Function,
        constants: Constants,
        ports: Sequence[Port],
        weights: Mapping[str, np.ndarray],
    ) -> None:
        self.function, self.constants = function, constants
        self.ports, self.weights = ports, weights
        self.data: list[Ref] = []
        self.given: list[Ref] = []
        """The size of each axis of each input."""
        for port in ports:
            at = len(self.data) + len(self.given)
            self.data.append(self.load(INPUTS, at, "ptr"))
            self.given += [self.load(INPUTS, at + 1 + axis) for axis in range(len(port.shape))]

    def write(self, variants: Sequence[Variant], target: str) -> None:
        function = self.function
        self.store(OUTPUTS, 0, [0] * sum(1 + spec.rank for spec in variants[0].results))
        function.effect(f"store i8 0, {self.field('message')}")
        runs_here = function.pinned("call i1 @runs_here()", "i1")
        with function.when(function.binary("icmp eq", runs_here, constant(0, "i1"))):
            self.fail(Status.BAD_CPU, f"this processor cannot run code for the target '{target}'")
        for number, variant in enumerate(variants):
            self.write_variant(variant, Ref(f"@step.{number}", "ptr"))
        shapes = (
            f"{_literal(port.name)} is [{', '.join(['%lld'] * len(port.shape))}]"
            for port in self.ports
        )
        served = " or ".join(map(str, reversed(variants)))
        message = f"{', '.join(shapes)}, but the model was built for {served}"
        self.fail(Status.BAD_SHAPE, message, *self.given)

    def write_variant(self, variant: Variant, step: Ref) -> None:
        function, signature = self.function, signature_of(variant.function)
        stated = [size for spec in variant.inputs for size in spec.shape]
        guards = guards_of(variant.function)
        self.sizes: dict[str, Ref] = {
            name: given
            for size, given in zip(stated, self.given, strict=True)
            if (name := extents.name_of(size))
        }
        conditions = [
            *(function.binary("icmp sgt", size, 0) for size in self.sizes.values()),
            *(function.binary("icmp sge", self.size(guard), 0) for guard in guards),
            *(
                function.binary("icmp eq", given, self.size(size))
                for size, given in zip(stated, self.given, strict=True)
            ),
        ]
        fits = reduce(lambda a, b: function.binary("and", a, b), conditions, constant(1, "i1"))
        with function.when(fits):
            self.write_call(variant, signature, step)

    def write_call(self, variant: Variant, signature: Signature, step: Ref) -> None:
        function = self.function
        # The step itself makes room for a result whose size depends on data.
        sizes = (0 if _is_found(spec) else _bytes(spec) for spec in variant.results)
        scratch = from_attribute(variant.function.attributes["arena"]) + abi.ARENA_HEADER
        parts = [extents.ceildiv(n, ALIGNMENT) * ALIGNMENT for n in (ALIGNMENT, scratch, *sizes)]
        *starts, total = accumulate(parts, initial=0)
        self.require_modest([total, *map(_bytes, variant.inputs), *guards_of(variant.function)])
        for port, spec, data in zip(self.ports, variant.inputs, self.data, strict=True):
            if spec.count != 0:
                self.require_readable(port, data, self.size(_bytes(spec)))
        block = function.pinned(f"call ptr @take({WORK}, {as_ref(self.size(total))})", "ptr")
        with function.when(function.binary("icmp eq", block, NULL)):
            self.fail_for_memory()
        # What is empty points at `nothing`, where a stray read does no harm.
        nothing, arena, *results = (function.offset(block, "i8", self.size(at)) for at in starts)

        symbols = [self.sizes[name] for name in signature.symbols if name in self.sizes]
        plan = FramePlan(variant.function, signature)
        if signature.dynamic_ops:
            frame = self.open_frame(signature, plan, symbols, nothing)
        else:
            frame = self.table(symbols)
        arrays = [*variant.packed, *(self.weights[name] for name in signature.parameters)]
        arrays += [op.attrs["value"] for op in signature.constants]
        inputs = (
            nothing if spec.count == 0 else data
            for spec, data in zip(variant.inputs, self.data, strict=True)
        )
        embedded = (self.constants[array.tobytes()] for array in arrays)
        buffers = self.table([arena, frame, *inputs, *embedded, *results])
        pool = self.load(self.field("pool"), 0, "ptr")
        pool = function.select(
            function.binary("icmp eq", pool, NULL), Ref("@no_workers", "ptr"), pool
        )
        status = function.pinned(f"call i64 {step.text}({pool}, {buffers})", "i64")
        self.explain(status, signature, arena)

        first = abi.FRAME_ARGUMENTS + 1
        for at, name in enumerate(signature.symbols[len(symbols) :], first + len(symbols)):
            self.sizes[name] = self.load(frame, at)
        found = (self.load(frame, at, "ptr") for at in count(first + len(signature.symbols)))
        words: list[Integer] = []
        for spec, address in zip(variant.results, results, strict=True):
            words += [next(found) if _is_found(spec) else address, *map(self.size, spec.shape)]
        self.store(OUTPUTS, 0, words)
        function.leave(constant(Status.OK, "i32"))

    def open_frame(
        self, signature: Signature, plan: FramePlan, symbols: Sequence[Ref], nothing: Ref
    ) -> Ref:
        function = self.function
        first_slot = abi.FRAME_ARGUMENTS + 1 + len(signature.symbols) + plan.buffers
        frame = self.table([0] * first_slot + [nothing, 0] * len(plan.slots))
        context = self.table([WORK, frame, function.offset(frame, "i64", first_slot)])
        self.store(frame, abi.FRAME_CALLBACK, [Ref("@serve", "ptr")])
        self.store(frame, abi.FRAME_CONTEXT, [context])
        self.store(frame, abi.FRAME_ARGUMENTS + 1, symbols)
        return frame

    def explain(self, status: Ref, signature: Signature, arena: Ref) -> None:
        """Ends the call if the step has failed."""
        function = self.function
        with function.when(function.binary("icmp eq", status, abi.CALLBACK_FAILED)):
            self.fail_for_memory()
        with function.when(function.binary("icmp eq", status, abi.ASSUMPTION_FAILED)):
            reason = "is not valid, does not match another, or is a 1 that would broadcast"
            self.fail(Status.BAD_SHAPE, f"a size that depends on data or on a branch {reason}")
        with function.when(function.binary("icmp ne", status, 0)):
            failed, index, limit = (self.load(arena, at) for at in range(3))
            place = self.constants.text("")
            for number, launch in enumerate(signature.launches, 1):
                for at, check in enumerate(launch.checks, 1):
                    if line := describe_location(check.location):
                        is_at = function.binary(
                            "and",
                            function.binary("icmp eq", status, number),
                            function.binary("icmp eq", failed, at),
                        )
                        place = function.select(is_at, self.constants.text(f"{line}: "), place)
            message = "%s" + bad_index_message("%lld", "%lld")
            self.fail(Status.BAD_INDEX, message, place, index, limit)

    def require_modest(self, sizes: Sequence[Size]) -> None:
        """Makes sure that computing `sizes` cannot wrap around."""
        function = self.function
        total = reduce(self.add_floats, map(self.magnitude, sizes))
        with function.when(function.binary("fcmp ogt", total, constant(MAX_ELEMENTS, "double"))):
            self.fail(Status.BAD_SHAPE, "the inputs' sizes are too large for any machine")

    def magnitude(self, size: Size) -> Ref:
        """A float that is no less than `size`, or any part of it."""
        function, total = self.function, constant(0, "double")
        for monomial, coefficient in extents.terms_of(size).items():
            term = constant(abs(coefficient), "double")
            for atom in monomial:
                if call := extents.call_of(atom):
                    factor = self.add_floats(*map(self.magnitude, call[1:]))
                else:
                    factor = function.convert("sitofp", self.sizes[atom], "double")
                term = function.binary("fmul", term, factor)
            total = self.add_floats(total, term)
        return total

    def add_floats(self, left: Ref, right: Ref) -> Ref:
        return self.function.binary("fadd", left, right)

    def require_readable(self, port: Port, data: Ref, size: Integer) -> None:
        function, name = self.function, _literal(port.name)
        with function.when(function.binary("icmp eq", data, NULL)):
            self.fail(Status.BAD_INPUT, f"the data of {name} is NULL")
        memory = self.load(self.field("memory"), 0, "ptr")
        end = function.offset(memory, "i8", self.load(self.field("size"), 0))
        overlaps = function.binary(
            "and",
            function.binary("icmp ult", data, end),
            function.binary("icmp ugt", function.offset(data, "i8", size), memory),
        )
        with function.when(overlaps):
            advice = "which the call would overwrite: copy it, or use two workspaces in turn"
            self.fail(Status.BAD_INPUT, f"the data of {name} lies in the workspace, {advice}")

    def fail_for_memory(self) -> None:
        needed = self.load(self.field("needed"), 0)
        self.fail(Status.NO_MEMORY, "the call needs a workspace of at least %llu bytes", needed)

    def fail(self, status: Status, template: str, *values: Ref) -> None:
        arguments = (self.field("message"), as_ref(MESSAGE_BYTES), self.constants.text(template))
        listed = ", ".join(map(str, (*arguments, *values)))
        self.function.effect(f"call i32 (ptr, i64, ptr, ...) @snprintf({listed})")
        self.function.leave(constant(status, "i32"))

    def size(self, size: Size) -> Integer:
        return write_index(self.function, size, self.sizes)

    def field(self, name: str) -> Ref:
        return self.function.offset(WORK, "i8", getattr(Workspace, name).offset)

    def load(self, table: Ref, at: int, element: str = "i64") -> Ref:
        pointer = self.function.offset(table, "i64", at)
        return self.function.pinned(f"load {element}, {pointer}", element)

    def store(self, table: Ref, start: int, words: Sequence[Integer]) -> None:
        for at, word in enumerate(words, start):
            self.function.effect(f"store {as_ref(word)}, {self.function.offset(table, 'i64', at)}")

    def table(self, words: Sequence[Integer]) -> Ref:
        self.store(table := self.function.stack("i64", len(words)), 0, words)
        return table


def _bytes(spec: TensorSpec) -> Size:
    return spec.count * spec.dtype.itemsize


def _is_found(spec: TensorSpec) -> bool:
    return bool(extents.data_symbols(*spec.shape))


def _literal(name: str) -> str:
    """A user's name, as part of a format for `snprintf`."""
    return ascii(name).replace("%", "%%")
