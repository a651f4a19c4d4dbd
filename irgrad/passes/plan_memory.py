"""The `plan-memory` pass."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate, zip_longest

from xdsl.dialects.func import FuncOp, ReturnOp
from xdsl.ir import Operation, SSAValue

from irgrad.dialects.extents import Size, ceildiv, is_nonnegative
from irgrad.dialects.kernel import LaunchOp, LoadOp, StoreOp
from irgrad.dialects.literals import to_attribute
from irgrad.dialects.specs import spec_of
from irgrad.dialects.state import ParameterOp, SetParameterOp
from irgrad.passes.estimates import typical
from irgrad.passes.preconditions import require_specialized
from irgrad.passes.rewriting import FunctionPass

LINE = 64
PAGE = 4096


@dataclass(frozen=True)
class PlanMemory(FunctionPass):
    """Gives each kernel result a place, and the function the size of its `arena`.

    Temporaries share the arena by liveness, and overwrite an operand that dies where they can.
    A parameter is written in place if no later kernel reads its old value or can fail. Otherwise
    its new value waits in the arena, and is copied once the call has succeeded.
    """

    name = "plan-memory"

    def apply_to(self, function: FuncOp) -> None:
        require_specialized(function, self.name)
        ops = list(function.body.block.ops)
        launches = [op for op in ops if isinstance(op, LaunchOp)]
        # The kernels of a wave run at the same time.
        times: dict[Operation, int] = {
            op: at if op.attrs["wave"] is None else op.attrs["wave"]
            for at, op in enumerate(launches)
        }
        readers = Counter((x, times[op]) for op in launches for x in set(op.operands))
        deaths = {x: times[op] for op in launches for x in op.operands}
        deaths |= {x: len(ops) for op in ops if op not in times for x in op.operands}
        commit = max((times[op] for op in launches if op.checks), default=-1)
        parameters = {
            op.attrs["parameter_name"]: op.results[0] for op in ops if isinstance(op, ParameterOp)
        }

        arena = _Arena()
        slots: dict[SSAValue, int] = {}
        places: dict[SSAValue, int | str] = {}
        spent: dict[SSAValue, None] = {}
        for launch, following in zip_longest(launches, launches[1:]):
            time = times[launch]
            own_operands = [x for x in launch.operands if readers[x, time] == 1]
            dying = [x for x in dict.fromkeys(launch.operands) if x in slots and deaths[x] == time]
            for result in launch.results:
                user = result.get_user_of_unique_use()
                if isinstance(user, ReturnOp):
                    places[result] = "result"
                    continue
                if isinstance(user, SetParameterOp) and time > commit:
                    old = parameters.get(user.attrs["parameter_name"])
                    death = -1 if old is None else deaths.get(old, -1)
                    is_last = death == time and old in own_operands
                    if death < time or (is_last and _may_overwrite(launch, old, result)):
                        places[result] = "parameter"
                        continue
                donors = [] if _has_short_runs(launch) else dying
                donors = [x for x in donors if x in own_operands]
                donor = next((x for x in donors if _may_overwrite(launch, x, result)), None)
                if donor is not None:
                    dying.remove(donor)
                slots[result] = arena.take(_bytes(result)) if donor is None else slots[donor]
                places[result] = slots[result]
            unused = [
                result for result in launch.results if result in slots and result not in deaths
            ]
            spent |= dict.fromkeys((*dying, *unused))
            if times.get(following) != time:
                arena.free += [slots[value] for value in spent]
                spent.clear()

        *offsets, total = accumulate(map(_stagger, arena.sizes), initial=0)
        for launch in launches:
            own = (places[result] for result in launch.results)
            launch.attrs["places"] = tuple(at if isinstance(at, str) else offsets[at] for at in own)
        function.attributes["arena"] = to_attribute(total)


class _Arena:
    """Slots that are reused whole, because symbolic sizes cannot be packed against each other."""

    def __init__(self) -> None:
        self.sizes: list[Size] = []
        self.free: list[int] = []

    def take(self, size: Size) -> int:
        recent = self.free[::-1]  # the last one freed is the likeliest to be in cache
        fitting = [slot for slot in recent if is_nonnegative(self.sizes[slot] - size)]
        snug = [slot for slot in fitting if typical(self.sizes[slot]) <= 4 * typical(size)]
        smaller = [slot for slot in recent if is_nonnegative(size - self.sizes[slot])]
        if snug:
            slot = min(snug, key=lambda slot: typical(self.sizes[slot]))
        elif smaller:
            slot = max(smaller, key=lambda slot: typical(self.sizes[slot]))
            self.sizes[slot] = size
        else:
            self.sizes.append(size)
            return len(self.sizes) - 1
        self.free.remove(slot)
        return slot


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


def _may_overwrite(launch: LaunchOp, operand: SSAValue | None, result: SSAValue) -> bool:
    """Whether an element of `operand` is read only just before that of `result` is written."""
    assert operand is not None
    old, new = spec_of(operand.type), spec_of(result.type)
    if (old.count, old.dtype.itemsize) != (new.count, new.dtype.itemsize):
        return False
    buffers = list(zip((*launch.operands, *launch.results), launch.body.args, strict=True))
    involved = [buffer for value, buffer in buffers if value in (operand, result)]
    accesses: Sequence = [op for op in launch.accesses() if op.buffer in involved]
    if not accesses or not isinstance(store := accesses[-1], StoreOp) or store.row is not None:
        return False
    return all(
        isinstance(op, LoadOp) and op.parent is store.parent and op.attrs == store.attrs
        for op in accesses[:-1]
    )
