"""The `split-reductions` pass."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from xdsl.dialects.func import FuncOp

from irgrad.dialects import extents
from irgrad.dialects.extents import Size, axes, ceildiv, product
from irgrad.dialects.kernel import ContractOp, FoldOp, MappedReduceOp
from irgrad.dialects.kernel.maps import apply_map, bind
from irgrad.dialects.op import TensorOp
from irgrad.dialects.specs import spec_of
from irgrad.dialects.state import ParameterOp
from irgrad.dialects.value import Value
from irgrad.passes.estimates import even_part, typical
from irgrad.passes.rewriting import FunctionPass, Rewriter
from irgrad.passes.schedule.parts import terms_per_gpu_part
from irgrad.passes.targets import Gpu, Target, find_machine

TASK_ELEMENTS = 16384
"""About how many elements make it worth a task's overhead."""
CACHED_ELEMENTS = 3 * 2**16
LONGEST_CHAIN = 1024
"""The most terms that one accumulator takes, which bounds its rounding error."""


@dataclass(frozen=True)
class SplitReductions(FunctionPass):
    """Splits a long reduction or contraction into partial results and a reduction of those.

    The parts run on several threads, and keep a float32 sum accurate. They depend on shapes alone,
    so the result is the same bits whatever the number of threads. Short rows stay whole, so that
    `fuse` can keep them in cache.

    target: The machine to split for.
    """

    name = "split-reductions"
    target: str = "host"

    def apply_to(self, function: FuncOp) -> None:
        _Splitter(function, find_machine(self.target)).run()


class _Splitter(Rewriter):
    moves_ops = True

    def __init__(self, function: FuncOp, machine: Target | Gpu) -> None:
        super().__init__(function)
        self.on_cpu = isinstance(machine, Target)
        self.choose: Callable[[FoldOp], int | None] = _terms_per_part
        if isinstance(machine, Gpu):
            self.choose = partial(terms_per_gpu_part, gpu=machine)

    def rewrite(self, op: TensorOp) -> Value | None:
        if not isinstance(op, FoldOp) or (terms := self.choose(op)) is None:
            return None
        total = self._split(op, terms)
        again = total.ref.owner
        # One more level covers any static size. A symbolic count of parts would never shrink.
        if isinstance(product(again.attrs["over"]), int) and (terms := self.choose(again)):
            self.values.update((operand, operand) for operand in again.operands)
            return self._split(again, terms)
        return total

    def _split(self, op: FoldOp, terms: int) -> Value:
        """The axes before the one that is cut become axes of the partial result."""
        over, shape = op.attrs["over"], op.spec.shape
        cut = len(over) - 1
        # Parts of a tiled product are large, so it takes an open axis whole, and guesses its size.
        guesses = self.on_cpu and isinstance(op, ContractOp) and op.column_axis is not None
        while cut > 0 and (guesses or isinstance(over[cut], int)) and typical(over[cut]) <= terms:
            terms //= typical(over[cut])
            cut -= 1
        length = _part_length(over[cut], terms)
        parts = (*over[:cut], ceildiv(over[cut], length))
        outer = axes("i", parts + shape)
        start = outer[cut] * length
        is_even = parts[-1] * length == over[cut]
        inner_over = (
            length if is_even else extents.minimum(length, over[cut] - start),
            *over[cut + 1 :],
        )
        inner = axes("k", (length, *over[cut + 1 :]))
        names = bind("i", outer[len(parts) :]) | bind(
            "k", (*outer[:cut], start + inner[0], *inner[1:])
        )
        mapped = (*op.map_names, *op.attrs.keys() & {"slides"})
        maps = {name: apply_map(op.attrs[name], names) for name in mapped}
        attrs = op.attrs | maps | {"over": inner_over, "shape": parts + shape}
        pieces = self.emit(type(op), *map(self.mapped, op.operands), **attrs)
        combine = "sum" if op.combine == "dot" else op.combine
        index = (*axes("k", parts), *axes("i", shape))
        return self.emit(
            MappedReduceOp, pieces, combine=combine, over=parts, index=index, shape=shape
        )


def _part_length(extent: Size, limit: int) -> int:
    """At most `limit`, and a divisor of `extent` if one is near."""
    if not isinstance(extent, int):
        return limit
    divisors = (length for length in range(limit, limit // 2, -1) if extent % length == 0)
    return next(divisors, even_part(extent, limit))


def _count_operands(op: FoldOp) -> int:
    return sum(typical(spec_of(operand.type).count) for operand in op.operands)


def _places_per_part(op: FoldOp) -> int | None:
    """Winograd's method sums in blocks too, and transforms each part back, so parts are few."""
    over = op.attrs["over"]
    folded = [
        over[int(name[1:])] for name in extents.symbols(*op.attrs["slides"]) if name[0] == "k"
    ]
    if all(extent in (2, 3) for extent in folded):
        return None  # they are taps
    length, parts = typical(product(over)), -(-_count_operands(op) // typical(4 * op.spec.count))
    row = max(typical(over[-1]), math.isqrt(length))  # so a longer sum has longer parts too
    terms = max(-(-length // parts), LONGEST_CHAIN, 16 * row)
    return terms if length > terms else None


def _terms_per_part(op: FoldOp) -> int | None:
    """How many terms each part should fold, or None to leave the op whole."""
    over = op.attrs["over"]
    if extents.axes_in(*over) or 0 in (*over, *op.spec.shape):
        return None
    results, length = typical(op.spec.count), typical(product(over))
    is_open = not isinstance(product(over), int)
    if op.attrs.get("slides"):
        return _places_per_part(op)
    if isinstance(op, ContractOp) and op.column_axis is not None:
        return _terms_of_product(op, results, length, is_open)
    if op.folds_rows:
        is_parallel = results >= 8
        terms = TASK_ELEMENTS
        return (
            None
            if (length <= 4 * terms if is_parallel else length <= terms and not is_open)
            else terms
        )
    terms = min(max(TASK_ELEMENTS // results, 128), LONGEST_CHAIN)
    has_enough_tasks = results >= TASK_ELEMENTS // 8 and length <= LONGEST_CHAIN
    return terms if is_open or (length >= 2 * terms and not has_enough_tasks) else None


def _terms_of_product(op: ContractOp, results: int, length: int, is_open: bool) -> int | None:
    operands, weight = _count_operands(op), op.operands[1]
    assert op.column_axis is not None
    rows = results // typical(op.spec.shape[op.column_axis])
    if op.folds_rows and rows >= 8 and not is_open:
        # Threads update a weight by its rows. With halves, each reads only those that it wrote.
        # In a recurrence it is better that each fetch the whole once.
        products = sum(isinstance(use.operation, ContractOp) for use in weight.uses)
        is_trained = isinstance(weight.owner, ParameterOp) and not weight.has_one_use()
        is_large = length * results // rows >= 4 * TASK_ELEMENTS
        if is_trained and is_large and products <= 2 and 3 * rows <= length <= 4 * LONGEST_CHAIN:
            return -(-length // 2)
        # Threads had better take whole rows, if there are many or if each can cache both operands.
        if results > TASK_ELEMENTS or operands <= CACHED_ELEMENTS:
            return None
    # Its kernel sums in blocks anyway. Parts pay only while they are small beside the operands.
    if not is_open and len(op.attrs["over"]) == 1:
        pairs = min(operands // (8 * results), length // 512)  # an even count shares out well
        return -(-length // (2 * pairs)) if pairs > 0 else None
    terms = max(256, -(-length // max(operands // (4 * results), 1)))
    return terms if length >= 2 * terms or (is_open and results <= 4096) else None
