"""The `join-products` pass."""

from collections.abc import Sequence
from dataclasses import dataclass

from xdsl.dialects.func import FuncOp
from xdsl.ir import SSAValue

from irgrad.dialects.builder import Builder
from irgrad.dialects.control.products import Factors, split_products
from irgrad.dialects.core import AddOp, ConcatOp
from irgrad.dialects.core.reductions import ReduceSumOp
from irgrad.dialects.dead_code import remove_dead
from irgrad.dialects.value import Value
from irgrad.passes.estimates import typical
from irgrad.passes.rewriting import FunctionPass

FEWEST_TERMS = 4
MOST_ROWS = 128


@dataclass(frozen=True)
class JoinProducts(FunctionPass):
    """Turns a long sum of thin matrix products into one deep product of concatenated factors.

    That is the gradient of a weight in an unrolled recurrence, and each step would pass over all of
    it. The column sums that make up a bias's gradient are joined likewise. Only the order of the
    additions changes. The function must be specialized.
    """

    name = "join-products"

    def apply_to(self, function: FuncOp) -> None:
        totals = [op for op in function.walk() if isinstance(op, AddOp) and _is_total(op)]
        if sums := [(op, terms) for op in totals if len(terms := _terms(op)) >= FEWEST_TERMS]:
            for op, terms in reversed(sums):  # one sum may be a term of a later one
                _join(op, terms)
            remove_dead(reversed(function.body.block.ops))


def _is_total(op: AddOp) -> bool:
    return op.spec.is_float and not isinstance(op.results[0].get_user_of_unique_use(), AddOp)


def _terms(total: AddOp) -> list[SSAValue]:
    terms, pending = [], list(reversed(total.operands))
    while pending:
        value = pending.pop()
        if isinstance(value.owner, AddOp) and value.has_one_use():
            pending += reversed(value.owner.operands)
        else:
            terms.append(value)
    return terms


def _join(total: AddOp, terms: Sequence[SSAValue]) -> None:
    builder = Builder.replacing(total)
    others: list[Value] = []
    products: list[Factors] = []
    summed: list[Value] = []
    for term in map(builder.value, terms):
        if not term.ref.has_one_use():
            others.append(term)
        elif (rows := _summed_rows(term)) is not None:
            summed.append(rows)
        else:
            rest, factors = split_products(term)
            others += rest
            products += factors
    if max(len(products), len(summed)) < FEWEST_TERMS:
        return
    if products:
        left, right = map(_concat, zip(*products, strict=True))
        others.append(left.mT @ right)
    if summed:
        others.append(_concat(summed).sum([0]))
    total.results[0].replace_all_uses_with(sum(others[1:], others[0]).ref)


def _summed_rows(term: Value) -> Value | None:
    if (made := term.made_by(ReduceSumOp)) is None or made[1]["axes"] != (0,):
        return None
    (rows,) = made[0]
    return rows if typical(rows.shape[0]) <= MOST_ROWS else None


def _concat(pieces: Sequence[Value]) -> Value:
    return pieces[0].emitter.emit(ConcatOp, *pieces, axis=0)
