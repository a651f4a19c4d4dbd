"""A step with control flow, sizes that depend on data, or calls into Python.

What crosses a region's edge, or has a size that only the step finds out, lives in a slot of the
frame: an address and a capacity, which the runtime grows on request. A loop's state has two slots,
which trade places after each trip unless the plan writes it in place.
"""

from collections.abc import Hashable, Iterator, Mapping, Sequence
from typing import Any

from xdsl.dialects.func import FuncOp
from xdsl.ir import Block, BlockArgument, Operation, SSAValue

from irgrad.codegen.llvm import Function, Integer, Ref, as_ref, constant
from irgrad.codegen.step import KernelOf, Signature, StepWriter, place_of, word
from irgrad.dialects import extents
from irgrad.dialects.control import HostCallOp, IfOp, LoopOp, RegionOp
from irgrad.dialects.control.regions import found_sizes, yield_of
from irgrad.dialects.extents import Size, product
from irgrad.dialects.functions import return_of
from irgrad.dialects.kernel import LaunchOp, RequireOp, SizeOp
from irgrad.dialects.kernel.sizes import MAX_DATA_SIZE
from irgrad.dialects.specs import MAX_ELEMENTS, Shape, spec_of
from irgrad.passes.estimates import typical
from irgrad_runtime import abi

WORK_BETWEEN_POLLS = 2**27
"""In elements, so some tens of milliseconds. A poll takes the GIL, which may take five."""
WORK_OF_A_LAUNCH = 32


def has_found_size(value: SSAValue) -> bool:
    return bool(extents.data_symbols(*spec_of(value.type).shape))


class FramePlan:
    """Numbers the slots, and the other parts of the frame that the runtime must know too."""

    def __init__(self, source: FuncOp, signature: Signature) -> None:
        self.host_calls = [op for op in signature.dynamic_ops if isinstance(op, HostCallOp)]
        self.results = [value for value in return_of(source).operands if has_found_size(value)]
        places = (place for op in signature.launches for place in op.attrs["places"])
        keys: list[Hashable] = [place for place in places if str(place).startswith("slot")]
        for op in signature.dynamic_ops:
            keys += op.results
            keys += [(op, at) for at in range(op.carried)] if isinstance(op, LoopOp) else []
        self.slots = {key: at for at, key in enumerate(dict.fromkeys([*keys, *self.results]))}
        counts = [len(op.body.args) for op in signature.launches]
        self.buffers = max(
            len(self.results), *counts, *(len(op.operands) for op in self.host_calls), 0
        )


class _Sizes(Mapping[str, Integer]):
    """The symbols' values, read where they are used because a data symbol changes."""

    def __init__(self, function: Function, arguments: Ref, symbols: Sequence[str]) -> None:
        self.function = function
        self.places = {
            name: function.offset(arguments, "i64", at) for at, name in enumerate(symbols, 1)
        }

    def __getitem__(self, name: str) -> Integer:
        return self.function.pinned(f"load i64, {self.places[name]}", "i64")

    def __contains__(self, name: object) -> bool:
        return name in self.places

    def __iter__(self) -> Iterator[str]:
        return iter(self.places)

    def __len__(self) -> int:
        return len(self.places)


class DynamicStepWriter(StepWriter):
    def __init__(
        self, function: Function, source: FuncOp, signature: Signature, kernel_of: KernelOf
    ) -> None:
        super().__init__(function, source, signature, kernel_of)
        self.plan = FramePlan(source, signature)
        self.frame = word(function, self.table, abi.SIZES, "ptr")
        self.trips: dict[Operation, Integer] = {}
        """The row that each loop around the current op is at."""
        self.budget = function.stack("i64", 1)

    def write(self) -> None:
        self._store(self.budget, WORK_BETWEEN_POLLS)
        super().write()
        self.fill(list(map(self.address, self.plan.results)), self.first_buffer)

    def open_arguments(self) -> tuple[Ref, Mapping[str, Integer]]:
        arguments = self.function.offset(self.frame, "i64", abi.FRAME_ARGUMENTS)
        self.symbols = _Sizes(self.function, arguments, self.signature.symbols)
        return arguments, self.symbols

    def write_op(self, op: Operation) -> None:
        function = self.function
        match op:
            case LaunchOp():
                self.write_launch(op)
            case IfOp():
                self._write_branch(op)
            case LoopOp():
                self._write_loop(op)
            case HostCallOp():
                self.fill(list(map(self.address, op.operands)), self.first_buffer)
                self._call_back(self.plan.host_calls.index(op))
            case SizeOp():
                size = self.read(self.address(op.operands[0]), "i64")
                self.stop_if(
                    function.binary("icmp ugt", size, MAX_DATA_SIZE), abi.ASSUMPTION_FAILED
                )
                self._store(self.symbols.places[str(op.attrs["symbol"])], size)
            case RequireOp():
                self.stop_if(
                    function.binary("icmp slt", self.size(op.attrs["margin"]), 0),
                    abi.ASSUMPTION_FAILED,
                )

    def write_launch(self, op: LaunchOp) -> None:
        self.prepare_results(op)
        if 0 not in op.attrs["space"]:
            self._store(self.function.offset(self.frame, "i64", abi.FRAME_LAUNCH), self.numbers[op])
            super().write_op(op)

    def prepare_results(self, op: LaunchOp) -> None:
        for result in op.results:
            if (key := self._slot_key(result)) is not None and not self._is_reserved_ahead(result):
                self._reserve(key, result)
        if op.attrs["inherits"]:
            self.inherit(op.results[0], op.operands[0])

    def inherit(self, result: SSAValue, base: SSAValue) -> None:
        function, target, wanted = self.function, self.address(result), self.byte_count(result)
        kept = function.minimum(self.byte_count(base), wanted)
        with function.when(function.binary("icmp ne", target, self.address(base))):
            self.copy(target, base, kept)
        rest = (
            function.offset(target, "i8", kept),
            constant(0, "i32"),
            as_ref(function.subtract(wanted, kept)),
        )
        if spec_of(base.type).count != spec_of(result.type).count:
            function.effect(function.call("memset", "ptr", *rest))

    def read(self, pointer: Ref, element: str) -> Ref:
        """An integer that a kernel has written."""
        return self._load(pointer, element)

    def count_work(self, block: Block) -> None:
        work = sum((_work(op) for op in block.ops if isinstance(op, LaunchOp)), WORK_OF_A_LAUNCH)
        self._store(self.budget, self.function.subtract(self._load(self.budget), self.size(work)))

    def poll(self) -> None:
        """Ends a trip of a loop. Now and then that lets Python see a Ctrl-C."""
        with self.function.when(self.function.binary("icmp slt", self._load(self.budget), 0)):
            self._store(self.budget, WORK_BETWEEN_POLLS)
            self._call_back(abi.POLL)

    def _write_block(self, block: Block, targets: Sequence[SSAValue]) -> None:
        """Writes a region's ops, and gives the symbols in `targets` the sizes that it yields."""
        for op in block.ops:
            self.write_op(op)
        if self.trips:
            self.count_work(block)
        self._find_sizes(targets, yield_of(block).operands)

    def _find_sizes(self, targets: Sequence[SSAValue], sources: Sequence[SSAValue]) -> None:
        found = {
            name: self.size(size)
            for target, source in zip(targets, sources, strict=False)
            for name, axis in found_sizes(spec_of(target.type)).items()
            if (size := spec_of(source.type).shape[axis]) != extents.symbol(name)
        }
        for name, value in found.items():  # only now, since one may depend on another's old value
            self._store(self.symbols.places[name], value)

    def _write_branch(self, op: IfOp) -> None:
        flag = self.read(self.address(op.operands[0]), "i8")
        for comparison, block in zip(("icmp ne", "icmp eq"), op.blocks, strict=True):
            with self.function.when(self.function.binary(comparison, flag, constant(0, "i8"))):
                self._write_block(block, op.results)

    def _write_loop(self, op: LoopOp) -> None:
        function, state = self.function, op.results[: op.carried]
        following = yield_of(op.body).operands
        for at, (result, first) in enumerate(zip(state, op.operands, strict=False)):
            self._reserve(result, first)
            self.copy(self._slot_address(result), first)
            if place_of(following[at]) == "result" and self._is_reserved_ahead(following[at]):
                self._reserve((op, at), following[at])
        self._find_sizes(state, op.operands)
        count: Any = (
            self.size(spec_of(op.operands[op.carried].type).shape[0]) if op.sliced else None
        )
        for stack in op.results[op.carried :] if op.sliced else ():
            self._reserve(stack, stack)

        def goes_on() -> Ref:
            return function.binary(
                "icmp ne", self.read(self._slot_address(state[0]), "i8"), constant(0, "i8")
            )

        def write_trip(trip: Integer, _: Sequence[Ref]) -> Sequence[Ref]:
            done = function.add(trip, 1)
            self.trips[op] = function.subtract(count, done) if op.reverse else trip
            for at in range(op.carried, len(following)) if not op.sliced else ():
                self._reserve(op.results[at], following[at], done)
            self._write_block(op.body, state)
            for at, result in enumerate(state):
                if place_of(following[at]) == "result":
                    self._swap(result, (op, at))
            self.poll()
            del self.trips[op]
            return [as_ref(done)]

        (trips,) = function.loop(
            0, goes_on if count is None else count, 1, [constant(0)], write_trip
        )
        if not op.sliced and len(op.results) > op.carried:
            self._store(self.symbols.places[str(spec_of(op.results[-1].type).shape[0])], trips)

    def address(self, value: SSAValue) -> Ref:
        if (key := self._slot_key(value)) is not None:
            return self._slot_address(key)
        op: Any = value.owner.parent_op()
        if not isinstance(op, RegionOp) or not (
            isinstance(value, BlockArgument) or place_of(value) == "result"
        ):
            return super().address(value)
        if not isinstance(value, BlockArgument):
            assert value.first_use is not None
            whole = self._slot_address(op.results[value.first_use.index])
        else:
            whole = self.address(op.operands[value.index + isinstance(op, IfOp)])
            if value in op.split_arguments(value.block)[1]:
                return whole
        return self.function.offset(
            whole, "i8", self.function.multiply(self.trips[op], self.byte_count(value))
        )

    def _slot_key(self, value: Any) -> Hashable | None:
        """The slot that holds `value` and nothing else, if one does."""
        op, place = value.owner.parent_op(), place_of(value)
        if isinstance(value.owner, IfOp):
            yielded = yield_of(value.owner.blocks[0]).operands[value.index]
            return value if place_of(yielded) == "result" else self._slot_key(yielded)
        if value in self.plan.slots:
            return value
        if isinstance(value, BlockArgument):
            is_state = isinstance(op, LoopOp) and value.index < op.carried
            return op.results[value.index] if is_state else None
        if str(place).startswith("slot"):
            return place
        if str(place).startswith("state"):
            while not isinstance(op, LoopOp):
                op = op.parent_op()
            return op.results[int(place.removeprefix("state"))]
        if place != "result" or not isinstance(op, RegionOp):
            return None
        at = value.first_use.index
        return (
            op.results[at]
            if isinstance(op, IfOp)
            else (op, at)
            if at < op.attrs["carried"]
            else None
        )

    def _is_reserved_ahead(self, value: SSAValue) -> bool:
        """Whether `value` is a loop's next state, of a size that is the same on every trip."""
        op, use = value.owner.parent_op(), value.get_unique_use()
        if not isinstance(op, LoopOp) or use is None or use.operation is not yield_of(op.body):
            return False
        return not has_found_size(op.results[use.index])

    def _slot(self, key: Hashable, part: int = 0) -> Ref:
        first = abi.FRAME_ARGUMENTS + self.first_buffer + self.plan.buffers
        return self.function.offset(self.frame, "i64", first + 2 * self.plan.slots[key] + part)

    def _slot_address(self, key: Hashable) -> Ref:
        return self._load(self._slot(key), "ptr")

    def _swap(self, *keys: Hashable) -> None:
        for part in range(2):
            places = [self._slot(key, part) for key in keys]
            for place, value in zip(
                places, [self._load(place) for place in reversed(places)], strict=True
            ):
                self._store(place, value)

    def _reserve(self, key: Hashable, value: SSAValue, copies: Integer = 1) -> None:
        """Makes a slot hold at least so many copies of `value`, and keeps what it holds."""
        function = self.function
        wanted = function.multiply(self.byte_count(value), copies)
        if has_found_size(value):
            self.stop_if(self._is_too_large(spec_of(value.type).shape), abi.ASSUMPTION_FAILED)
        with function.when(function.binary("icmp sgt", wanted, self._load(self._slot(key, 1)))):
            self._store(function.offset(self.frame, "i64", abi.FRAME_BYTES), wanted)
            self._call_back(abi.FIRST_RESERVE - self.plan.slots[key])

    def _is_too_large(self, shape: Shape) -> Ref:
        """Counts in floats, which cannot wrap around."""
        count = constant(1, "double")
        for size in shape:
            count = self.function.binary(
                "fmul", count, self.function.convert("sitofp", as_ref(self.size(size)), "double")
            )
        return self.function.binary("fcmp ogt", count, constant(MAX_ELEMENTS, "double"))

    def _call_back(self, request: int) -> None:
        callback, context = (
            word(self.function, self.frame, at, "ptr")
            for at in (abi.FRAME_CALLBACK, abi.FRAME_CONTEXT)
        )
        self.stop_if(
            self.function.pinned(f"call i1 {callback.text}({context}, i64 {request})", "i1"),
            abi.CALLBACK_FAILED,
        )

    def _load(self, pointer: Ref, element: str = "i64") -> Ref:
        return self.function.pinned(f"load {element}, {pointer}, align 1", element)

    def _store(self, pointer: Ref, value: Integer) -> None:
        self.function.effect(f"store {as_ref(value)}, {pointer}")


def _work(launch: LaunchOp) -> Size:
    trips = (
        product(typical(n) if extents.axes_in(n) else n for n in loop.attrs["over"])
        for loop in launch.loops
    )
    return product(launch.attrs["space"]) * sum(trips, 1) + WORK_OF_A_LAUNCH
