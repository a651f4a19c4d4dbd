"""Gathers roots into groups, each of which becomes one kernel, and orders the groups.

A group's kernel runs once for each of its rows. A member has one element a row, or is wide and has
several. A root may join a group only if all that it reads from there lies in its own row.
"""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from enum import Enum, auto
from typing import Any

from xdsl.ir import Operation, SSAValue

from irgrad.dialects.control import RegionOp
from irgrad.dialects.extents import Size, axes, flatten, lies_within, product
from irgrad.dialects.families import Index
from irgrad.dialects.kernel import FoldOp
from irgrad.dialects.op import Op
from irgrad.dialects.specs import Shape
from irgrad.passes.estimates import typical
from irgrad.passes.fuse.reads import (
    element_reads,
    fold_reads,
    inherits,
    is_elementwise,
    is_interleaved,
    spec,
)
from irgrad.passes.fuse.roots import MAX_TREE_SIZE, is_tiled

MAX_MEMBERS = 24
MAX_CHAIN = 160
"""The most ops that may lead to one another in a kernel, whose body is written by recursion."""
MAX_SERIAL_ROW = 8192
"""A row longer than this is fused only if there are enough rows to keep the threads busy."""

Access = tuple[SSAValue, Size | None]
"""A value that is a root or an input, and the position read from it, if that is known."""


class Kind(Enum):
    PLAIN = auto()
    ROW_FOLDS = auto()
    COLUMN_FOLDS = auto()
    TILED = auto()
    ALONE = auto()


@dataclass(eq=False)
class Group:
    kind: Kind
    rows: Shape
    bit: int
    members: list[Operation] = field(default_factory=list)
    parents: dict[Group, None] = field(default_factory=dict)
    ancestors: int = 0
    """The bits of all the groups that must run first."""
    is_needed: bool = False
    """Whether it is the parent of another."""


def row_rank(shape: Shape, rows: Size) -> int | None:
    """How many leading axes of `shape` count `rows` rows, if some do."""
    return next((at for at in range(len(shape), -1, -1) if product(shape[:at]) == rows), None)


def shape_of(op: Operation) -> Shape:
    """The indices at which a kernel computes `op`."""
    if is_interleaved(op):
        return spec(op.operands[0]).shape
    return spec(op.results[0]).shape if op.results else ()


class Grouping:
    """`add` each root in program order, and then ask for the `order`."""

    def __init__(self, roots: Collection[Operation], max_members: int) -> None:
        self.roots, self.max_members = roots, max_members
        self.groups: dict[Group, None] = {}
        self.group_of: dict[Operation, Group] = {}
        self.accesses: dict[Operation, list[Access]] = {}
        self._chains: dict[Any, int] = {}
        """For each root, at most how many ops of its group lead up to it."""
        self._siblings: dict[object, Group] = {}
        self._barrier: list[Group] = []
        """The last op that finds or checks a size, which all later ones may rely on."""

    def add(self, root: Operation) -> None:
        self.accesses[root] = accesses = list(dict.fromkeys(self._trace(root)))
        sources = self._groups_behind(accesses)
        kind = _kind_of(root)
        behind = 0
        for source in sources:
            behind |= source.ancestors
        keys = _sibling_keys(root, kind, accesses, sources)
        siblings = [self._siblings[key] for key in keys if self._siblings.get(key) in self.groups]
        # Joining a group that another source needs would make a cycle.
        free = [g for g in dict.fromkeys([*sources, *siblings]) if not g.bit & behind]
        before: list[Any] = [x.owner for x, _ in accesses if x.owner in self.group_of]
        if self._chains[root] + max(map(self._chains.__getitem__, before), default=0) > MAX_CHAIN:
            free = []
        free.sort(key=lambda g: (g not in sources, g.kind is Kind.PLAIN, -g.bit))

        group = next((g for g in free if self._may_join(root, kind, g)), None)
        if group is None:
            group = Group(kind, shape_of(root), 1 << len(self.accesses))
            self.groups[group] = None
        elif group.kind is Kind.PLAIN and kind is not Kind.PLAIN:
            group.kind, group.rows = kind, shape_of(root)
        for other in free:
            if other is not group and other in sources and self._may_absorb(root, group, other):
                self._absorb(group, other)
        group.members.append(root)
        self.group_of[root] = group
        inner = (self._chains[op] for op in before if self.group_of[op] is group)
        self._chains[root] += max(inner, default=0)
        self._siblings.update(dict.fromkeys(keys, group))
        self.run_after(group, self._groups_behind(accesses))
        if inherits(root):  # now, so that nothing which comes later is fused with a reader
            table = root.operands[0]
            readers = (op for op, read in self.accesses.items() if table in dict(read))
            self.run_after(group, [self.group_of[op] for op in readers])
        if kind is Kind.ALONE and isinstance(root, Op) and not root.is_pure:
            self._barrier = [group]

    def run_after(self, group: Group, others: Iterable[Group]) -> None:
        """Puts `group` after each of `others` that does not itself need it."""
        before = group.ancestors
        for other in others:
            if other is not group and not other.ancestors & group.bit:
                group.parents[other], other.is_needed = None, True
                group.ancestors |= other.bit | other.ancestors
        if group.ancestors != before and group.is_needed:
            for later in self.groups:
                if later.ancestors & group.bit:
                    later.ancestors |= group.ancestors

    def order(self) -> list[Group]:
        """The groups in program order, each with what it needs pulled up ahead of it."""
        done: dict[Group, None] = {}
        stack = list(reversed(self.groups))
        while stack:
            waiting = [parent for parent in stack[-1].parents if parent not in done]
            if waiting:
                stack += sorted(waiting, key=lambda group: -group.bit)
            else:
                done[stack.pop()] = None
        return list(done)

    def _groups_behind(self, accesses: Iterable[Access]) -> list[Group]:
        owners: Iterator = (value.owner for value, _ in accesses)
        producers = (self.group_of[op] for op in owners if op in self.group_of)
        return list(dict.fromkeys([*producers, *self._barrier]))

    def _trace(self, root: Operation) -> Iterator[Access]:
        index = axes("i", shape_of(root))
        pending: list[tuple[SSAValue, Index | None]]
        if isinstance(root, FoldOp):
            pending = list(fold_reads(root, index))
        elif is_elementwise(root) or is_interleaved(root):
            pending = list(element_reads(root, index))
        else:
            pending = [(operand, None) for operand in root.operands]
        seen = set(pending)
        while pending:
            value, at = pending.pop()
            op = value.owner
            if not isinstance(op, Operation) or op in self.roots:
                yield value, None if at is None else flatten(at, spec(value).shape)
                continue
            for read in ((x, None) for x in op.operands) if at is None else element_reads(op, at):
                if read not in seen:
                    seen.add(read)
                    pending.append(read)
        self._chains[root] = min(len(seen), MAX_TREE_SIZE)

    def _may_join(self, root: Operation, kind: Kind, group: Group) -> bool:
        if (
            kind in (Kind.TILED, Kind.ALONE)
            or group.kind is Kind.ALONE
            or len(group.members) >= self.max_members
        ):
            return False
        own, rows = product(shape_of(root)), product(group.rows)
        if kind is Kind.PLAIN:
            fits = own == rows or (group.kind is Kind.ROW_FOLDS and _rows_suit(own, rows))
        elif group.kind is Kind.PLAIN:
            fits, rows = own == rows or (kind is Kind.ROW_FOLDS and _rows_suit(rows, own)), own
        else:
            fits = own == rows and group.kind is kind
        return fits and self._stays_in_row(root, group.members, rows)

    def _may_absorb(self, root: Operation, group: Group, other: Group) -> bool:
        rows, theirs = product(group.rows), product(other.rows)
        if other.kind is not Kind.PLAIN or group.kind is Kind.ALONE or not group.members:
            return False
        fits = theirs == rows or (group.kind is Kind.ROW_FOLDS and _rows_suit(theirs, rows))
        is_small = len(group.members) + len(other.members) < self.max_members
        is_apart = not (group.ancestors & other.bit or other.ancestors & group.bit)
        return fits and is_small and is_apart and self._stays_in_row(root, other.members, rows)

    def _stays_in_row(self, root: Operation, members: Sequence[Operation], rows: Size) -> bool:
        ranks: Mapping[object, int | None] = {
            op: row_rank(shape_of(op), rows) for op in (root, *members)
        }
        if None in ranks.values():
            return False
        leading = shape_of(root)[: ranks[root]]
        row = flatten(axes("i", leading), leading)
        for value, position in self.accesses[root]:
            if value.owner in ranks:
                if is_interleaved(value.owner):  # type: ignore[arg-type]
                    return False
                width = product(spec(value).shape[ranks[value.owner] :])
                if position is None or not lies_within(position - row * width, width):
                    return False
        return True

    def _absorb(self, group: Group, other: Group) -> None:
        del self.groups[other]
        group.members += other.members
        self.group_of.update(dict.fromkeys(other.members, group))
        self.run_after(group, other.parents)
        for later in self.groups:
            if other in later.parents:
                del later.parents[other]
                self.run_after(later, [group])


def _kind_of(root: Operation) -> Kind:
    if isinstance(root, FoldOp):
        return (
            Kind.TILED
            if is_tiled(root)
            else Kind.ROW_FOLDS
            if root.folds_rows
            else Kind.COLUMN_FOLDS
        )
    return Kind.PLAIN if is_elementwise(root) or is_interleaved(root) else Kind.ALONE


def _rows_suit(count: Size, rows: Size) -> bool:
    return typical(rows) >= 8 or (isinstance(count, int) and count <= MAX_SERIAL_ROW)


def _sibling_keys(
    root: Operation, kind: Kind, accesses: Sequence[Access], sources: Sequence[Group]
) -> list[object]:
    """Roots with a key in common are worth one kernel, although neither reads the other."""
    if kind in (Kind.ROW_FOLDS, Kind.COLUMN_FOLDS):
        assert isinstance(root, FoldOp)
        loop = (shape_of(root), root.attrs["over"])
        return [
            (loop, access)
            for access in accesses
            if typical(spec(access[0]).count) > typical(root.spec.count)
        ]
    if kind is Kind.PLAIN and isinstance(root.parent_op(), RegionOp):  # each trip pays for a launch
        return [product(shape_of(root))]
    is_scalar_of_inputs = kind is Kind.PLAIN and not sources and product(shape_of(root)) == 1
    return ["scalars"] if is_scalar_of_inputs else []
