"""Erasing what nothing needs."""

from collections.abc import Iterable

from xdsl.ir import Operation

from irgrad.dialects.op import Op


def remove_dead(last_first: Iterable[Operation]) -> None:
    """Erases each of these ops that nothing needs, and the unused parts of those that stay."""
    for op in list(last_first):
        if not isinstance(op, Op) or op.parent is None:
            continue
        if all(result.first_use is None for result in op.results) and op.removable:
            erase(op)
        elif op.regions:
            op.trim()


def erase(op: Operation) -> None:
    op.detach()
    op.drop_all_references()
