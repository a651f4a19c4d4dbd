"""The `fuse` pass."""

from collections.abc import Mapping
from dataclasses import dataclass

from xdsl.dialects.func import FuncOp, ReturnOp
from xdsl.ir import Operation, SSAValue

from irgrad.dialects import core
from irgrad.dialects.families import PointwiseOp
from irgrad.dialects.kernel import LaunchOp
from irgrad.dialects.state import ParameterOp, SetParameterOp
from irgrad.passes.fuse.axes import simplify_axes
from irgrad.passes.fuse.bodies import KernelWriter
from irgrad.passes.fuse.groups import Group, Grouping, Kind
from irgrad.passes.fuse.roots import choose_roots, is_fusible
from irgrad.passes.preconditions import require_specialized
from irgrad.passes.rewriting import FunctionPass, Rewriter, remove_dead
from irgrad.passes.targets import Gpu, find_machine


@dataclass(frozen=True)
class Fuse(FunctionPass):
    """Turns tensor ops into kernels, as few as pay.

    A kernel has an iteration space, loops for the reductions or the one contraction in it, and the
    pointwise work before and after them. Views become indices. A bias, an activation or an
    optimizer's update rides on a contraction, and a softmax passes over each row while it is in
    cache. Each result and parameter write gets a kernel result of its own. Ops that `layout` has
    not prepared stay as they are. The function must be specialized.

    target: The machine to fuse for. A GPU's contractions read through padding and transposes.
    """

    name = "fuse"
    target: str = "host"

    def apply_to(self, function: FuncOp) -> None:
        require_specialized(function, self.name)
        block = function.body.block
        remove_dead(reversed(block.ops))
        exits = [op for op in block.ops if isinstance(op, SetParameterOp | ReturnOp)]
        outputs = {_own_output(op, at): op for op in exits for at in range(len(op.operands))}
        ops = [op for op in block.ops if op not in exits]
        roots = choose_roots(ops, outputs, isinstance(find_machine(self.target), Gpu))
        grouping = Grouping(roots)
        sources = [op for op in ops if not op.operands and not is_fusible(op)]
        for op in ops:
            if op in roots and (op.operands or is_fusible(op)):
                grouping.add(op)
        _delay_updates(grouping, outputs)

        needed = {
            value.owner
            for op, accesses in grouping.accesses.items()
            for value, _ in accesses
            if grouping.group_of.get(value.owner) is not grouping.group_of[op]  # type: ignore[arg-type]
        }
        rewriter = Rewriter(function)
        rewriter.sweep(sources)
        for group in grouping.order():
            if not is_fusible(group.members[0]):
                rewriter.sweep(group.members)
                continue
            stored = [op for op in group.members if op in needed or op in outputs]
            launch, operands = KernelWriter(group, grouping, stored).launch()
            launch.operands = [rewriter.values[operand] for operand in operands]
            simplify_axes(launch, keep_last=group.kind is Kind.TILED)
            rewriter.block.add_op(launch)
            for op, result in zip(stored, launch.results, strict=True):
                rewriter.replace(op.results[0], result)
        rewriter.sweep(exits)
        rewriter.commit()


def _own_output(exit: Operation, position: int) -> Operation:
    """An op that stands for the write of one result or parameter."""
    value = exit.operands[position]
    if isinstance(value.owner, LaunchOp) and value.has_one_use():
        return value.owner
    location = value.owner.location if isinstance(value.owner, Operation) else exit.location
    output = core.IdentityOp.make([value], {}, [value.type], location)
    output.results[0].name_hint = value.name_hint
    assert exit.parent is not None
    exit.parent.insert_op_before(output, exit)
    exit.operands[position] = output.results[0]
    return output


def _delay_updates(grouping: Grouping, outputs: Mapping[Operation, Operation]) -> None:
    """A parameter can be written in place only after its readers, and after all that can fail."""
    readers: dict[str, list[Group]] = {}
    failing = []
    value: SSAValue
    for op, accesses in grouping.accesses.items():
        if isinstance(op, PointwiseOp) and op.can_fail:
            failing.append(grouping.group_of[op])
        for value, _ in accesses:
            if isinstance(value.owner, ParameterOp):
                readers.setdefault(value.owner.attrs["parameter_name"], []).append(
                    grouping.group_of[op]
                )
    for output, exit in outputs.items():
        if isinstance(exit, SetParameterOp) and output in grouping.group_of:
            earlier = [*failing, *readers.get(exit.attrs["parameter_name"], ())]
            grouping.run_after(grouping.group_of[output], earlier)
