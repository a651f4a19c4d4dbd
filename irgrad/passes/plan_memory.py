"""The `plan-memory` pass."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import accumulate, count, groupby, zip_longest
from typing import Any

from xdsl.dialects.func import FuncOp, ReturnOp
from xdsl.ir import Block, Operation, SSAValue

from irgrad.dialects.control import HostCallOp, IfOp, LoopOp, RegionOp, YieldOp
from irgrad.dialects.control.regions import yield_of
from irgrad.dialects.extents import Size, ceildiv, data_symbols, is_nonnegative
from irgrad.dialects.kernel import AccessOp, LaunchOp, RequireOp, SizeOp
from irgrad.dialects.kernel import LoopOp as KernelLoopOp
from irgrad.dialects.kernel.loops import exit_of
from irgrad.dialects.literals import to_attribute
from irgrad.dialects.op import Op
from irgrad.dialects.specs import spec_of
from irgrad.dialects.state import ParameterOp, SetParameterOp
from irgrad.passes.estimates import typical
from irgrad.passes.preconditions import require_specialized
from irgrad.passes.rewriting import FunctionPass

LINE = 64
PAGE = 4096
CACHED_BYTES = range(2**16, 2**20 + 1)


@dataclass(frozen=True)
class PlanMemory(FunctionPass):
    """Gives each kernel result a place, and the function the size of its `arena`.

    Temporaries share the arena by liveness, and overwrite an operand that dies where they can.
    A parameter is written in place if no later kernel reads its old value or can fail. Otherwise
    its new value waits in the arena, and is copied once the call has succeeded. A loop's state is
    likewise written in place where it can be.
    """

    name = "plan-memory"

    def apply_to(self, function: FuncOp) -> None:
        require_specialized(function, self.name)
        arena, places = _Arena(), dict[SSAValue, int | str]()
        _BlockPlanner(function.body.block, arena, places).run()
        *offsets, total = accumulate(map(_stagger, arena.sizes), initial=0)
        for launch in (op for op in function.walk() if isinstance(op, LaunchOp)):
            own = (places[result] for result in launch.results)
            launch.attrs["places"] = tuple(at if isinstance(at, str) else offsets[at] for at in own)
        function.attributes["arena"] = to_attribute(total)


class _BlockPlanner:
    """Fills in `places`, where a number stands for a part of the arena."""

    def __init__(self, block: Block, arena: _Arena, places: dict[SSAValue, int | str]) -> None:
        self.block, self.arena, self.places = block, arena, places
        ops = list(block.ops)
        self.steps = [
            op
            for op in ops
            if isinstance(op, LaunchOp | RegionOp | HostCallOp | SizeOp | RequireOp)
        ]
        # The kernels of a wave run at the same time.
        waves = groupby(
            self.steps, lambda op: op if op.attrs.get("wave") is None else op.attrs["wave"]
        )
        self.times: dict[Operation, int] = {
            op: at for at, (_, wave) in enumerate(waves) for op in wave
        }
        self.readers = Counter((x, self.times[op]) for op in self.steps for x in set(op.operands))
        self.deaths = {x: self.times[op] for op in self.steps for x in op.operands}
        self.deaths |= {x: len(ops) for op in ops if op not in self.times for x in op.operands}
        self.commit = max((self.times[op] for op in self.steps if can_fail(op)), default=-1)
        self.parameters = {
            op.attrs["parameter_name"]: op.results[0] for op in ops if isinstance(op, ParameterOp)
        }
        self.temporaries: set[SSAValue] = set()

    def run(self) -> None:
        if isinstance(loop := self.block.parent_op(), LoopOp):
            for at, value in enumerate(yield_of(self.block).operands[: loop.carried]):
                chain = self._chain(value, self.block.args[at])
                self.places.update(dict.fromkeys(chain or (), f"state{at}"))
        spent: dict[SSAValue, None] = {}
        for op, following in zip_longest(self.steps, self.steps[1:]):
            time = self.times[op]
            dying = [
                x
                for x in dict.fromkeys(op.operands)
                if x in self.temporaries and self.deaths[x] == time
            ]
            for block in op.blocks if isinstance(op, RegionOp) else ():
                _BlockPlanner(block, self.arena, self.places).run()
            for result in op.results:
                if isinstance(op, LaunchOp) and result not in self.places:
                    self.places[result] = self._exit(op, result) or self._temporary(
                        op, result, dying
                    )
            unused = [y for y in op.results if y in self.temporaries and y not in self.deaths]
            spent |= dict.fromkeys((*dying, *unused))
            if self.times.get(following) != time:
                self.arena.release(self.places[value] for value in spent)
                spent.clear()

    def _is_free(self, old: SSAValue | None, launch: LaunchOp, result: SSAValue) -> bool:
        """Whether `result` may be written over `old`."""
        time = self.times[launch]
        if old is None or self.deaths.get(old, -1) < time:
            return True
        is_last = (
            self.deaths[old] == time and old in launch.operands and self.readers[old, time] == 1
        )
        return is_last and _may_overwrite(launch, old, result)

    def _chain(self, value: SSAValue, state: SSAValue) -> list[SSAValue] | None:
        """Kernel results that can lead from `state` to `value`, all in the buffer of `state`."""
        op = value.owner
        if value is state:
            return []
        if isinstance(op, IfOp):
            chains = (self._branch_chain(op, value, at, state) for at in range(len(op.captures)))
            return next((chain for chain in chains if chain is not None), None)
        if not isinstance(op, LaunchOp) or value in self.places:
            return None
        takes_over = (
            op.attrs["inherits"]
            and value is op.results[0]
            and self._is_free(op.operands[0], op, value)
        )
        if takes_over and (earlier := self._chain(op.operands[0], state)) is not None:
            return [*earlier, value]
        return [value] if self._is_free(state, op, value) else None

    def _branch_chain(
        self, op: IfOp, result: Any, at: int, state: SSAValue
    ) -> list[SSAValue] | None:
        """As `_chain`, where both branches make `result` of the capture at a position."""
        capture = op.captures[at]
        is_last = self.deaths[capture] == self.times[op] and list(op.operands).count(capture) == 1
        chain = self._chain(capture, state) if is_last and data_symbols(_bytes(capture)) else None
        for block in op.blocks:
            planner = _BlockPlanner(block, self.arena, self.places)
            inner = planner._chain(yield_of(block).operands[result.index], block.args[at])
            if chain is None or inner is None:
                return None
            chain += inner
        return chain

    def _exit(self, launch: LaunchOp, result: SSAValue) -> str | None:
        user = use.operation if (use := exit_of(result)) else None
        if isinstance(user, SetParameterOp) and self.times[launch] > self.commit:
            old = self.parameters.get(user.attrs["parameter_name"])
            return "parameter" if self._is_free(old, launch, result) else None
        return "result" if isinstance(user, ReturnOp | YieldOp) else None

    def _temporary(self, launch: LaunchOp, result: SSAValue, dying: list[SSAValue]) -> int | str:
        self.temporaries.add(result)
        size = _bytes(result)
        for donor in dying if launch.attrs["inherits"] or not _has_short_runs(launch) else ():
            fits = isinstance(self.places[donor], str) or _bytes(donor) == size
            if fits and self._is_free(donor, launch, result):
                dying.remove(donor)
                return self.places[donor]
        return self.arena.take(size)


def can_fail(op: Op) -> bool:
    if not isinstance(op, LaunchOp):
        return True
    return bool(op.checks) or any(data_symbols(_bytes(result)) for result in op.results)


class _Arena:
    """Parts that are reused whole, because symbolic sizes cannot be packed against each other.

    A size that depends on data gets a slot instead, which the step grows as it runs.
    """

    def __init__(self) -> None:
        self.sizes: list[Size] = []
        self.free: list[int] = []
        self.slots = (f"slot{number}" for number in count())
        self.free_slots: list[str] = []

    def release(self, places: Iterable[int | str]) -> None:
        for place in places:
            if isinstance(place, str):
                self.free_slots.append(place)
            else:
                self.free.append(place)

    def take(self, size: Size) -> int | str:
        if data_symbols(size):
            return self.free_slots.pop() if self.free_slots else next(self.slots)
        recent = self.free[::-1]  # the last one freed is the likeliest to be in cache
        fitting = [part for part in recent if is_nonnegative(self.sizes[part] - size)]
        snug = [part for part in fitting if typical(self.sizes[part]) <= 4 * typical(size)]
        smaller = [part for part in recent if is_nonnegative(size - self.sizes[part])]
        # In a part of just its size, each thread meets the lines that it had before.
        if isinstance(size, int) and size in CACHED_BYTES:
            snug = [part for part in snug if self.sizes[part] == size]
            smaller = []
        if snug:
            part = min(snug, key=lambda part: typical(self.sizes[part]))
        elif smaller:
            part = max(smaller, key=lambda part: typical(self.sizes[part]))
            self.sizes[part] = size
        else:
            self.sizes.append(size)
            return len(self.sizes) - 1
        self.free.remove(part)
        return part


def _bytes(value: SSAValue) -> Size:
    spec = spec_of(value.type)
    return ceildiv(spec.count * spec.dtype.itemsize, LINE) * LINE


def _stagger(size: Size) -> Size:
    """Buffers a whole number of pages apart would compete for the same sets of the cache."""
    return size + LINE if isinstance(size, int) and size % PAGE == 0 and size else size


def _has_short_runs(launch: LaunchOp) -> bool:
    """Whether vectors often reach into the next row, whose load would wait for a store there."""
    lanes, axes = launch.attrs["lanes"], launch.axes
    for loop in launch.loops:
        axes |= loop.axes
    runs = [axes[name] for name in launch.attrs["vector"] if name in axes]
    return any(run % lanes != 0 and typical(run) < 4 * lanes for run in runs)


def _may_overwrite(launch: LaunchOp, operand: SSAValue, result: SSAValue) -> bool:
    """Whether an element of `operand` is read only by the index that writes it, and before."""
    old, new = spec_of(operand.type), spec_of(result.type)
    if launch.attrs["inherits"] and result is launch.results[0]:
        return (
            list(launch.operands).count(operand) == 1
            and operand is launch.operands[0]
            and not launch.body.args[0].uses
        )
    if (old.count, old.dtype.itemsize) != (new.count, new.dtype.itemsize):
        return False
    buffers = list(zip((*launch.operands, *launch.results), launch.body.args, strict=True))
    involved = [buffer for value, buffer in buffers if value in (operand, result)]
    accesses = [op for op in launch.accesses() if op.buffer in involved]
    first = next((at for at, op in enumerate(accesses) if op.is_of_result), None)
    if first is None or not all(op.is_of_result for op in accesses[first:]):
        return False
    # On a GPU, two loops may give an element to different threads.
    if launch.attrs["team"] and len({op.parent for op in accesses}) > 1:
        return False
    return all(op.row is None for op in accesses) and len(set(map(_sweep_of, accesses))) == 1


def _sweep_of(op: AccessOp) -> tuple:
    """Equal for accesses that touch the same elements in the same order, in one loop or in two."""
    at, loop = op.attrs["at"] + op.offset, op.parent_op()
    return (loop.by_position(at), loop.attrs["over"]) if isinstance(loop, KernelLoopOp) else (at,)
