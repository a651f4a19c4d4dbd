"""The `fuse` pass."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass

from xdsl.dialects.func import FuncOp, ReturnOp
from xdsl.ir import Block, Operation, Region, SSAValue

from irgrad.dialects import core, extents
from irgrad.dialects.control import RegionOp, YieldOp
from irgrad.dialects.dead_code import remove_dead
from irgrad.dialects.families import PointwiseOp
from irgrad.dialects.kernel import FoldOp, LaunchOp, MapOp
from irgrad.dialects.op import copy_op
from irgrad.dialects.state import DataOp, ParameterOp, SetParameterOp
from irgrad.passes.fuse.axes import simplify_axes
from irgrad.passes.fuse.bodies import KernelWriter
from irgrad.passes.fuse.groups import MAX_MEMBERS, Group, Grouping, Kind
from irgrad.passes.fuse.reads import inherits, is_elementwise, is_interleaved, spec
from irgrad.passes.fuse.reuse import reuse_between_loops
from irgrad.passes.fuse.roots import choose_roots, is_fusible
from irgrad.passes.preconditions import require_specialized
from irgrad.passes.rewriting import FunctionPass, Rewriter
from irgrad.passes.targets import Gpu, find_machine


@dataclass(frozen=True)
class Fuse(FunctionPass):
    """Turns tensor ops into kernels, as few as pay.

    A kernel has an iteration space, loops for the reductions or the one contraction in it, and the
    pointwise work before and after them. Views become indices. A bias, an activation or an
    optimizer's update rides on a contraction, and a softmax passes over each row while it is in
    cache. Each result and parameter write gets a kernel result of its own, though on a CPU later
    kernels may read a result. Ops that `layout` has not prepared stay as they are. The function
    must be specialized.

    target: The machine to fuse for. A GPU's contractions read through padding and transposes.
    merge: Whether ops may share a kernel. If not, only views become part of other ops.
    """

    name = "fuse"
    target: str = "host"
    merge: bool = True

    def apply_to(self, function: FuncOp) -> None:
        require_specialized(function, self.name)
        _fuse(function.body, isinstance(find_machine(self.target), Gpu), self.merge)


def _fuse(region: Region, on_gpu: bool, merge: bool) -> None:
    block = region.block
    remove_dead(reversed(block.ops))
    exits = [op for op in block.ops if isinstance(op, SetParameterOp | ReturnOp | YieldOp)]
    outputs = {_own_output(op, at, on_gpu): op for op in exits for at in range(len(op.operands))}
    sources = [op for op in block.ops if isinstance(op, ParameterOp | DataOp | core.DenseOp)]
    others = {*exits, *sources}
    ops = [op for op in block.ops if op not in others]
    roots = choose_roots(ops, outputs, on_gpu) | set(sources)
    if not merge:
        roots.update(op for op in ops if isinstance(op, PointwiseOp))
    grouping = Grouping(roots, MAX_MEMBERS if merge else 1)
    for op in ops:
        if op in roots:
            grouping.add(op)
    _delay_updates(grouping, outputs)

    needed = {
        value.owner
        for op, accesses in grouping.accesses.items()
        for value, _ in accesses
        if grouping.group_of.get(value.owner) is not grouping.group_of[op]  # type: ignore[arg-type]
    }
    rewriter = Rewriter(region)
    rewriter.sweep(sources)
    for group in grouping.order():
        if not is_fusible(first := group.members[0]):
            rewriter.insert(copy := copy_op(first, rewriter.values))
            for old, new in zip(first.results, copy.results, strict=True):
                rewriter.replace(old, new)
            for inner in copy.regions if isinstance(copy, RegionOp) else ():
                _fuse(inner, on_gpu, merge)
            continue
        stored = [op for op in group.members if op in needed or op in outputs]
        launch, operands = KernelWriter(group, grouping, stored, on_gpu).launch()
        launch.operands = [rewriter.values[operand] for operand in operands]
        if not any(loop.attrs["slides"] for loop in launch.loops):
            simplify_axes(launch, keep_last=group.kind is Kind.TILED)
        if not on_gpu:
            reuse_between_loops(launch)
        rewriter.block.add_op(launch)
        for op, result in zip(stored, launch.results, strict=True):
            rewriter.replace(op.results[0], result)
    rewriter.sweep(exits)
    rewriter.commit()


def _own_output(exit: Operation, position: int, on_gpu: bool) -> Operation:
    """An op that stands for the write of one result or parameter."""
    value = exit.operands[position]
    is_own = value.has_one_use() or (not on_gpu and _is_read_from_result(value))
    if isinstance(owner := value.owner, Operation) and is_own:
        is_own_kernel = is_fusible(owner) and not (
            is_elementwise(owner) or isinstance(owner, FoldOp)
        )
        if is_own_kernel or isinstance(owner, LaunchOp):
            return owner
    location = value.owner.location if isinstance(value.owner, Operation) else exit.location
    output: Operation
    if isinstance(value.owner, Block | RegionOp):  # as a view, it may `inherit` and stay put
        attrs = {"index": extents.axes("i", shape := spec(value).shape), "shape": shape}
        output = MapOp.make([value], attrs, [value.type], location)
    elif is_interleaved(value.owner):  # a copy would have to wait for all the pieces
        output = copy_op(value.owner, {})
    else:
        output = core.IdentityOp.make([value], {}, [value.type], location)
    output.results[0].name_hint = value.name_hint
    assert exit.parent is not None
    exit.parent.insert_op_before(output, exit)
    exit.operands[position] = output.results[0]
    return output


def _is_read_from_result(value: SSAValue) -> bool:
    """Whether the function returns `value` once, and its other users can read it from there."""
    others = [use.operation for use in value.uses if not is_fusible(use.operation)]
    return len(others) == 1 and isinstance(others[0], ReturnOp)


def _delay_updates(grouping: Grouping, outputs: Mapping[Operation, Operation]) -> None:
    """A buffer is overwritten only after its readers, and a parameter after all that can fail."""
    readers: dict[object, list[Group]] = defaultdict(list)
    failing = []
    for op, accesses in grouping.accesses.items():
        if not is_fusible(op) or (isinstance(op, PointwiseOp) and op.can_fail):
            failing.append(grouping.group_of[op])
        for value, _ in accesses:
            key = (
                value.owner.attrs["parameter_name"]
                if isinstance(value.owner, ParameterOp)
                else value
            )
            readers[key].append(grouping.group_of[op])
    for op, group in grouping.group_of.items():
        if inherits(op):
            grouping.run_after(group, readers[op.operands[0]])
        if isinstance(exit := outputs.get(op), SetParameterOp):
            grouping.run_after(group, [*failing, *readers[exit.attrs["parameter_name"]]])
