"""The reverse of a template, from the `autodiff` pass, and what it needs kept of the forward."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import lru_cache

from xdsl.dialects.func import ReturnOp
from xdsl.ir import Block, Operation, SSAValue

from irgrad.dialects.builder import Builder
from irgrad.dialects.core import ConcatOp, ScatterAddOp
from irgrad.dialects.dead_code import erase, remove_dead
from irgrad.dialects.dist import CollectiveOp
from irgrad.dialects.errors import IRError
from irgrad.dialects.families import ConstantOp, PointwiseOp, ViewOp
from irgrad.dialects.specs import spec_of
from irgrad.dialects.value import Value
from irgrad.frontend.eager.template import Template
from irgrad.passes.autodiff import differentiate, feeding
from irgrad.passes.recompute import recompute_marked

Flags = tuple[bool, ...]


@dataclass(frozen=True)
class Pullback:
    """Its template takes the saved values at `takes`, and then the cotangents that there are."""

    template: Template
    takes: tuple[int, ...]
    gives: tuple[tuple[int, int, bool], ...]
    """For each gradient: which wanted input it is for, which result it is, and if that is only
    some rows, whose indices are then the next result."""


class Differentiable:
    """A template, with the inputs that need a gradient and the results that pass one.

    `forward` is the template with more results: the costly values that the reverse needs.
    `saved` are positions among its inputs and then its results.
    """

    def __init__(self, template: Template, wanted: tuple[int, ...], passing: Flags) -> None:
        self.wanted, self.forward, self.passing = wanted, template, passing
        self._pullbacks: dict[tuple, Pullback] = {}
        count = len(template.inputs)
        try:
            reverse = _Reverse(template, passing, self.wanted)
        except IRError:  # it is raised again if a gradient is ever asked for
            self.saved = tuple(range(count + len(passing)))
            return
        known = [*reverse.inputs, *reverse.results]
        needed = reverse.needs(known)
        self.saved = tuple(at for at, value in enumerate(known) if value in needed)
        if residuals := [value for value in needed if value not in known]:
            self.forward = reverse.forward_with(residuals, template)
            self.passing += tuple(spec_of(value.type).is_float for value in residuals)
            # A gradient by a residual may need any input.
            extra = range(len(known), len(known) + len(residuals))
            self.saved = (*range(count), *(at for at in self.saved if at >= count), *extra)
        self.forward.starts_step = True

    def pullback(self, seeded: Flags, wanted: Flags | None, by_rows: bool) -> Pullback:
        """From the `seeded` results to some of the wanted inputs, or all if None."""
        key = seeded, wanted, by_rows
        if (found := self._pullbacks.get(key)) is None:
            chosen = [at for at in range(len(self.wanted)) if wanted is None or wanted[at]]
            found = self._pullbacks[key] = self._derive(seeded, chosen, by_rows)
        return found

    def _derive(self, seeded: Flags, chosen: Sequence[int], by_rows: bool) -> Pullback:
        reverse = _Reverse(self.forward, seeded, [self.wanted[at] for at in chosen])
        results: list[SSAValue] = []
        gives = []
        for at, gradient in zip(chosen, reverse.gradients, strict=True):
            if gradient is not None:
                made = by_rows and gradient.spec.is_static and gradient.made_by(ScatterAddOp)
                parts = made[0] if made and made[1]["batch"] == 0 else [gradient]
                gives.append((at, len(results), len(parts) == 2))
                results += [part.ref for part in parts]
        known = [*reverse.inputs, *reverse.results]
        block, takes, results = reverse.cut([known[at] for at in self.saved], results)
        return Pullback(Template(block, results), takes, tuple(gives))


rule_for = lru_cache(maxsize=1024)(Differentiable)


def _is_cheap(op: Operation | Block) -> bool:
    """Whether the reverse computes it again. In one trace with the forward, the two are shared."""
    return isinstance(op, PointwiseOp | ViewOp | ConstantOp | ConcatOp)


class _Reverse:
    """A copy of a template's ops, followed by their reverse pass. It serves one purpose only."""

    def __init__(self, template: Template, seeded: Flags, wanted: Sequence[int]) -> None:
        self.block = block = Block(arg_types=template.block.arg_types)
        builder = Builder(block)
        builder.location = template.location
        self.inputs = list(block.args)
        self.results = [y.ref for y in template.emit(builder, list(map(builder.value, block.args)))]
        self.forward_ops = set(block.ops)
        targets = [y for y, flag in zip(self.results, seeded, strict=True) if flag]
        seeds = [(y, builder.value(block.insert_arg(y.type, len(block.args)))) for y in targets]
        wrt = [self.inputs[at] for at in wanted]
        reached = feeding(block, targets, ())
        found = differentiate(builder, seeds, wrt)
        recompute_marked(block)
        self.gradients: list[Value | None] = [
            # A path with no derivative leads through a step, such as floor.
            found[x] if x in found else builder.value(x).full_like(0) if x in reached else None
            for x in wrt
        ]

    def needs(self, known: Collection[SSAValue]) -> dict[SSAValue, None]:
        """The forward values that the gradients use, as far as they are `known` or costly."""
        known, used = set(known), {each.ref for each in self.gradients if each is not None}
        needed = []
        for op in reversed(self.block.ops):
            for y in reversed(op.results):
                if y not in used:
                    continue
                if op in self.forward_ops and (y in known or not _is_cheap(op)):
                    needed.append(y)
                else:
                    used.update(op.operands)
        return dict.fromkeys([*(x for x in self.inputs if x in used), *needed[::-1]])

    def forward_with(self, residuals: Sequence[SSAValue], original: Template) -> Template:
        results = [*self.results, *residuals]
        self._keep_only(results, self.forward_ops)
        for seed in reversed(self.block.args[len(self.inputs) :]):
            self.block.erase_arg(seed)
        return Template(self.block, results, original.updates)

    def cut(
        self, saved: Sequence[SSAValue], results: Sequence[SSAValue]
    ) -> tuple[Block, tuple[int, ...], list[SSAValue]]:
        """The reverse pass alone, with the positions in `saved` of its first arguments."""
        block, stand_ins = self.block, dict[SSAValue, SSAValue]()
        arguments = [block.insert_arg(x.type, at) for at, x in enumerate(saved)]
        for value, argument in zip(saved, arguments, strict=True):
            value.replace_all_uses_with(stand_ins.setdefault(value, argument))
        results = [stand_ins.get(y, y) for y in results]
        self._keep_only(results)
        takes = tuple(at for at, x in enumerate(arguments) if x.first_use or x in results)
        for unused in (*self.inputs, *(x for at, x in enumerate(arguments) if at not in takes)):
            block.erase_arg(unused)
        return block, takes, results

    def _keep_only(self, results: Sequence[SSAValue], own: Collection[Operation] = ()) -> None:
        """A collective that nothing needs stays only if it is among the part's `own` ops."""
        self.block.add_op(end := ReturnOp(*results))
        for op in list(reversed(self.block.ops)):
            if isinstance(op, CollectiveOp) and op not in own and not op.results[0].first_use:
                erase(op)
            else:
                remove_dead([op])
        self.block.erase_op(end)
