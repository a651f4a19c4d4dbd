"""Kernels: loop nests over scalars. `fuse` makes them, and every target compiles them.

Inside a kernel a tensor is a flat buffer. Loop axes are named symbols, so that the position of each
load and store is an `Extent` that passes can reason about. Arithmetic is the core pointwise ops.
"""

import re
from collections.abc import Iterator
from typing import Literal

import numpy as np
from xdsl.dialects.func import ReturnOp
from xdsl.ir import Block, BlockArgument, SSAValue, Use
from xdsl.irdl import traits_def
from xdsl.traits import IsolatedFromAbove, IsTerminator

from irgrad.dialects.core.sources import require_number_fits
from irgrad.dialects.errors import IRError
from irgrad.dialects.extents import Extent, Size, stride, substitute, symbol, symbols
from irgrad.dialects.families import PointwiseOp
from irgrad.dialects.kernel.pairs import dtype_of_sums, holds_pairs_of
from irgrad.dialects.op import Op, ops_in
from irgrad.dialects.specs import BOOL, INT64, Number, ScalarSpec, Shape, TensorSpec, spec_of
from irgrad.dialects.state import is_update

Combine = Literal["sum", "max", "min", "dot"]
_PLACE = re.compile(r"result|parameter|(state|slot)[0-9]+")


def _require_results(op: Op, *specs: TensorSpec) -> None:
    if [spec_of(result.type) for result in op.results] != list(specs):
        raise IRError(f"must give {', '.join(map(str, specs)) or 'nothing'}")


class YieldOp(Op):
    """Ends a kernel, or an iteration of a loop with the terms that it folds."""

    name = "kernel.yield"
    traits = traits_def(IsTerminator())

    def check(self, *terms: TensorSpec) -> None:
        _require_results(self)


class _NestOp(Op):
    region_count = 1

    @property
    def axes(self) -> dict[str, Size]:
        """The name and the extent of each axis that it runs over."""
        raise NotImplementedError

    @property
    def body(self) -> Block:
        return self.regions[0].block

    @property
    def yielded(self) -> list[SSAValue]:
        blocks = self.regions[0].blocks
        if len(blocks) != 1 or not isinstance(last := blocks[0].last_op, YieldOp):
            raise IRError("needs one block, which ends in kernel.yield")
        return list(last.operands)


class LaunchOp(_NestOp):
    """Runs its body once for each index `i0`, `i1`, ... of `space`, in any order.

    The block's arguments are the operands' buffers, and then the results'. If it `inherits`, its
    first result starts as the elements of its first operand, cut short or followed by zeros.
    An operand of bfloat16 may be taken as pairs, of int32.

    The other attributes, `tf32` aside, change no result. `schedule` writes these:

    - `block`: how many indices along each axis make one task;
    - `vector`: the axes that run in vector lanes, and `lanes`: how many lanes;
    - `tile`: for a contraction or a transpose, how many indices of each axis are in registers;
    - `depth`: how much of a contraction's first axis a task sums in one go, if not all;
    - `pack`: whether a task first copies a contraction's second operand to contiguous scratch;
    - `prefetch`: the buffers, by position, that are asked for a tile or a row ahead;
    - `winograd`: for a loop with `slides`, the height and the width of a tile of places;
    - `chunk`: how many samples, rows, columns and channels of its image are transformed at once.

    For a GPU it writes `depth`, `lanes` (the consecutive elements that a thread takes) and these:

    - `team`: how many threads share the loops of one index, or the sum of one tile;
    - `panel`: for a contraction, the rows and columns of a block of threads, and of one thread;
    - `along`: the axes on which neighbouring threads lie; for a contraction, one for each factor;
    - `cores`: the type that tensor cores multiply. A warp then takes the place of a thread.

    `group-waves` writes `wave`: kernels with the same number may run at the same time.

    `plan-memory` writes `places`: for each result its offset in the arena, or `"result"` or
    `"parameter"` when it is written straight to where its block puts it. `"state0"` is the buffer
    of a loop's first carried value, and `"slot0"` one that grows to a size that depends on data.

    `share-kernels` writes `offsets`: for each operand, a number added to each position in it.
    """

    name = "kernel.launch"
    traits = traits_def(IsolatedFromAbove())
    removable = True

    def check(
        self,
        *operands: TensorSpec,
        space: Shape,
        inherits: bool = False,
        block: Shape | None = None,
        vector: tuple[str, ...] = (),
        lanes: int = 1,
        tile: tuple[int, ...] = (),
        depth: int = 0,
        pack: bool = False,
        prefetch: tuple[int, ...] = (),
        winograd: tuple[int, ...] = (),
        chunk: tuple[int, ...] = (),
        team: int = 0,
        panel: tuple[int, ...] = (),
        along: tuple[str, ...] = (),
        cores: Literal["", "f16", "bf16", "tf32"] = "",
        wave: int | None = None,
        places: tuple[Size | str, ...] = (),
        offsets: tuple[int, ...] = (),
    ) -> None:
        if len(offsets) not in (0, len(operands)):
            raise IRError("needs an offset for each operand")
        if self.yielded or not self._takes_its_buffers():
            raise IRError("needs a block that takes its operands and results, and yields nothing")
        if (block is not None and len(block) != len(space)) or len(tile) not in (0, len(space)):
            raise IRError("needs a block size and a tile size for each axis of its space")
        if len(panel) not in (0, 4) or any(
            n.bit_count() != 1 or n < 0 for n in (*panel, team or 1)
        ):
            raise IRError("needs powers of two as its team and as the four sizes of its panel")
        is_whole = (len(winograd), len(chunk), bool(tile)) == (2, 4, True)
        if winograd and not (is_whole and set(winograd) <= {2, 3, 4}):
            raise IRError("needs two sizes from 2 to 4 for winograd, a chunk of four, and a tile")
        named = (_PLACE.fullmatch(place) for place in places if isinstance(place, str))
        if len(places) not in (0, len(self.results)) or not all(named):
            raise IRError("needs a place for each result")
        if inherits and not (
            operands and self.results and operands[0].dtype == spec_of(self.results[0].type).dtype
        ):
            raise IRError("needs an operand and a result of one dtype in order to inherit")
        if inherits and not (
            isinstance(self.parent_op(), Op) or is_update(self.operands[0], self.results[0])
        ):
            raise IRError("can inherit only inside a region, or to update a parameter")
        if lanes not in [2**power for power in range(9)] or not all(0 < n <= 256 for n in tile):
            raise IRError("needs at most 256 lanes, a power of two, and tiles from 1 to 256")

    def _takes_its_buffers(self) -> bool:
        taken, count = self.body.arg_types, len(self.operands)
        return (
            taken[count:] == self.result_types
            and len(taken) >= count
            and all(
                buffer == given or holds_pairs_of(spec_of(buffer), spec_of(given))
                for buffer, given in zip(taken, self.operand_types, strict=False)
            )
        )

    @property
    def axes(self) -> dict[str, Size]:
        return {f"i{at}": extent for at, extent in enumerate(self.attrs["space"])}

    @property
    def loops(self) -> list["LoopOp"]:
        return [op for op in ops_in(self.body) if isinstance(op, LoopOp)]

    @property
    def checks(self) -> list[PointwiseOp]:
        """The ops in it that can fail."""
        return [op for op in self.walk() if isinstance(op, PointwiseOp) and op.can_fail]

    def accesses(self) -> Iterator["AccessOp"]:
        return (op for op in self.walk() if isinstance(op, AccessOp))

    @property
    def contraction(self) -> "LoopOp | None":
        """The one loop, if it is a product that reuses its first factor along the last axis."""
        if len(loops := self.loops) != 1 or not self.axes:
            return None
        (loop,), column = loops, list(self.axes)[-1]
        if loop.attrs["combine"] != ("dot",) or not spec_of(loop.results[0].type).is_float:
            return None
        if any(isinstance(op, StoreOp) for op in loop.body.ops):
            return None
        reused, streamed = loop.yielded
        is_plain = all(stride(extent, column) == 0 for extent in loop.attrs["over"])
        varies = [column in axes_read_by(factor) for factor in (reused, streamed)]
        return loop if is_plain and varies == [False, True] else None


class LoopOp(_NestOp):
    """Runs its body in order over the named `axes`, and folds what the body yields.

    Each entry of `combine` gives one result. `"dot"` takes two yielded terms and sums their
    products; the others take one. The extents in `over` may depend on the kernel's axes.

    `slides` marks a convolution for Winograd's method. Each is the sum of an axis of the kernel and
    one of the loop, and promises that the first factor depends on those two only through that sum.

    With `pairs`, each factor holds two bfloat16 numbers, and a term is the sum of two products.
    """

    name = "kernel.loop"

    def check(
        self,
        *,
        axes: tuple[str, ...],
        over: Shape,
        combine: tuple[Combine, ...] = (),
        slides: tuple[Size, ...] = (),
        pairs: bool = False,
    ) -> None:
        if len(axes) != len(over) or self.body.args or not isinstance(self.parent_op(), LaunchOp):
            raise IRError("needs an extent for each axis, and a place directly in a kernel.launch")
        if len(self.yielded) != len(combine) + combine.count("dot"):
            raise IRError(f"yields the wrong number of terms for {list(combine)}")
        if any(len({term.type for term in terms}) != 1 for _, terms in self.folds()):
            raise IRError("needs factors of one type")
        if pairs and (combine != ("dot",) or slides):
            raise IRError("needs one dot, and no slides, in order to take pairs")
        sums = (dtype_of_sums(spec_of(terms[0].type), pairs) for _, terms in self.folds())
        _require_results(self, *(ScalarSpec((), dtype) for dtype in sums))

    @property
    def axes(self) -> dict[str, Size]:
        return dict(zip(self.attrs["axes"], self.attrs["over"], strict=True))

    @property
    def accumulates(self) -> bool:
        """Whether it stores to rows that come from data, as a scatter does."""
        return any(isinstance(op, StoreOp) and op.row is not None for op in self.body.ops)

    @property
    def owning_store(self) -> "StoreOp | None":
        """Its store, if that writes only some rows."""
        stores = (op for op in self.body.ops if isinstance(op, StoreOp))
        return next((op for op in stores if op.attrs["count"] != 0), None)

    def by_position(self, index: Size) -> Size:
        """`index` with this loop's axes named by their positions, to compare it with another's."""
        return substitute(index, {name: symbol(f"axis{at}") for at, name in enumerate(self.axes)})

    def folds(self) -> Iterator[tuple[str, list[SSAValue]]]:
        """Each result's combining function and terms."""
        terms = iter(self.yielded)
        for combine in self.attrs["combine"]:
            yield combine, [next(terms) for _ in range(2 if combine == "dot" else 1)]


class ScalarOp(Op):
    """A number, or the current value of an index."""

    name = "kernel.scalar"

    def check(self, *, value: Number | Extent, dtype: np.dtype) -> None:
        require_number_fits(value, dtype)
        _require_results(self, ScalarSpec((), dtype))


class AccessOp(Op):
    """Touches the element `at` of a buffer, plus `step` times an int64 operand if it has one."""

    @property
    def buffer(self) -> BlockArgument:
        buffer = self.operands[0]
        assert isinstance(buffer, BlockArgument)
        return buffer

    @property
    def is_of_result(self) -> bool:
        """Whether the kernel writes this buffer."""
        launch = self.buffer.block.parent_op()
        return isinstance(launch, LaunchOp) and self.buffer.index >= len(launch.operands)

    @property
    def offset(self) -> int:
        """What its kernel adds to the position."""
        launch, index = self.buffer.block.parent_op(), self.buffer.index
        assert isinstance(launch, LaunchOp)
        return launch.attrs["offsets"][index] if index < len(launch.attrs["offsets"]) else 0

    @property
    def row(self) -> SSAValue | None:
        return self.operands[-1] if self.attrs["step"] != 0 else None

    def _check_row(self, extras: tuple[TensorSpec, ...]) -> tuple[TensorSpec, ...]:
        if not isinstance(self.operands[0], BlockArgument):
            raise IRError("needs a buffer of its kernel")
        if self.attrs["step"] == 0:
            return extras
        if extras[-1:] != (ScalarSpec((), INT64),):
            raise IRError("needs an i64 operand to multiply by its step")
        return extras[:-1]


class LoadOp(AccessOp):
    """Reads an element. With an i1 operand, it gives zero instead where that is false."""

    name = "kernel.load"

    def check(self, buffer: TensorSpec, *extras: TensorSpec, at: Size, step: Size = 0) -> None:
        if self._check_row(extras) not in ((), (ScalarSpec((), BOOL),)):
            raise IRError("takes at most an i1 guard and an i64 row after its buffer")
        _require_results(self, ScalarSpec((), buffer.dtype))

    @property
    def guard(self) -> SSAValue | None:
        return self.operands[1] if len(self.operands) > 1 + (self.row is not None) else None


class StoreOp(AccessOp):
    """Writes an element of a result. With a row from data, it applies `combine` to the old one.

    With a `count`, it skips any row but that many from `first`, so that threads can share a table.
    It must then be all that its loop does.
    """

    name = "kernel.store"

    def check(
        self,
        buffer: TensorSpec,
        value: TensorSpec,
        *extras: TensorSpec,
        at: Size,
        step: Size = 0,
        combine: Literal["sum", "max", "set"] = "sum",
        first: Size = 0,
        count: Size = 0,
    ) -> None:
        if count != 0:
            loop = self.parent_op()
            is_alone = (
                isinstance(loop, LoopOp)
                and sum(isinstance(op, StoreOp) for op in loop.body.ops) == 1
            )
            if step == 0 or not is_alone or loop.results:  # type: ignore[union-attr]
                raise IRError("needs a row from data and a loop of its own in order to own rows")
        if self._check_row(extras) or value != ScalarSpec((), buffer.dtype):
            raise IRError(f"needs one element to put in {buffer}")
        if not self.is_of_result:
            raise IRError("can only write a result of its kernel")
        _require_results(self)


def exit_of(value: SSAValue) -> Use | None:
    """The use by which a kernel's result leaves its block. Kernels may read a returned one too."""
    others = [use for use in value.uses if not isinstance(use.operation, LaunchOp)]
    is_returned = len(others) == 1 and isinstance(others[0].operation, ReturnOp)
    return others[0] if is_returned else value.get_unique_use()


def index_attributes(op: object) -> list[str]:
    """The attributes of an op in a kernel that hold one index each."""
    if isinstance(op, AccessOp):
        return ["at", "first"] if op.attrs.get("count") else ["at"]
    return ["value"] if isinstance(op, ScalarOp) and isinstance(op.attrs["value"], Extent) else []


def ops_behind(*values: SSAValue) -> list[Op]:
    """The ops of a kernel that compute `values`, operands first. It does not look into loops."""
    found: dict[Op, None] = {}

    def visit(value: SSAValue) -> None:
        if isinstance(op := value.owner, Op) and op not in found:
            for operand in op.operands:
                visit(operand)
            found[op] = None

    for value in values:
        visit(value)
    return list(found)


def axes_read_by(value: SSAValue) -> set[str]:
    """The symbols that a scalar in a kernel depends on."""
    return symbols(*(op.attrs[name] for op in ops_behind(value) for name in index_attributes(op)))
