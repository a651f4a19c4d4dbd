"""The `pack-weights` pass."""

from dataclasses import dataclass
from typing import cast

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.dialects.func import FuncOp, ReturnOp
from xdsl.ir import Block, Operation, Region, SSAValue
from xdsl.passes import ModulePass

from irgrad.dialects.builder import Builder
from irgrad.dialects.core import ReshapeOp
from irgrad.dialects.dead_code import remove_dead
from irgrad.dialects.errors import IRError
from irgrad.dialects.extents import axes, axes_in, symbols
from irgrad.dialects.functions import functions_of
from irgrad.dialects.kernel import ContractOp
from irgrad.dialects.op import TensorOp, copy_op
from irgrad.dialects.specs import spec_of
from irgrad.dialects.state import ParameterOp, SetParameterOp
from irgrad.dialects.value import Value
from irgrad.passes.contraction_axes import split_axis
from irgrad.passes.estimates import typical
from irgrad.passes.hoist_invariants import is_safe_anywhere, sizes_in
from irgrad.passes.layout.placement import as_written
from irgrad.passes.preconditions import require_specialized
from irgrad.passes.targets import Target, find_target

LEAST_BYTES = 1 << 16
"""A smaller weight stays in cache, where its order hardly matters."""


@dataclass(frozen=True)
class PackWeights(ModulePass):
    """Moves the copies that a function makes of its weights to a function of their own.

    It takes the second factor of each product, if that is large and comes from parameters alone.
    `@f` then takes it as a further argument, and `@f_pack` returns it, so that one call of that
    serves until a weight changes. A wide factor is also cut into panels of columns, which a
    register tile reads as one stream. A function that writes a parameter stays as it is.

    target: The machine to pack for.
    """

    name = "pack-weights"
    target: str = "host"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for name, function in functions_of(op).items():
            require_specialized(function, self.name)
            if (packer := _split(function, find_target(self.target))) is None:
                continue
            if packer.sym_name.data in functions_of(op):
                raise IRError(f"the module already has a @{name}_pack").at(function.location)
            op.body.block.add_op(packer)


def _split(function: FuncOp, target: Target) -> FuncOp | None:
    """The packer, if there is anything to pack."""
    block, packer = function.body.block, Block()
    if any(isinstance(op, SetParameterOp) for op in block.ops):
        return None
    panels: dict[SSAValue, SSAValue] = {}
    for op in _products_of(block, _from_parameters(block)):
        # That is the width of the usual register tile, which holds six rows.
        width = target.registers // 8 * target.vector_bytes // op.spec.dtype.itemsize
        _cut_into_panels(op, width, panels)

    steady = _from_parameters(block)
    products = [op for op in _products_of(block, steady) if _is_a_copy(op.operands[1].owner)]
    if not products:
        return None
    copies: dict[SSAValue, SSAValue] = {}
    # This comes first, since the packer may hold one of those products too.
    packer.add_ops(copy_op(cast(Operation, value.owner), copies) for value in steady)
    arguments: dict[SSAValue, SSAValue] = {}
    for op in products:
        if (weight := op.operands[1]) not in arguments:
            arguments[weight] = block.insert_arg(weight.type, len(block.args))
        op.operands[1] = arguments[weight]
    packer.add_op(ReturnOp(*map(copies.__getitem__, arguments)))
    for each in (block, packer):
        remove_dead(reversed(each.ops))
    function.update_function_type()
    types = [weight.type for weight in arguments]
    return FuncOp(f"{function.sym_name.data}_pack", ((), types), Region(packer))


def _from_parameters(block: Block) -> dict[SSAValue, int]:
    """The values that no input affects, in order, each with the size of its largest parameter."""
    found: dict[SSAValue, int] = {}
    for op in block.ops:
        if isinstance(op, ParameterOp):
            found[op.results[0]] = typical(op.spec.count)
        elif all(x in found for x in op.operands) and is_safe_anywhere(op) and _is_static(op):
            found[op.results[0]] = max((found[x] for x in op.operands), default=0)
    return found


def _is_static(op: TensorOp) -> bool:
    sizes = sizes_in(op)
    return symbols(*sizes) == axes_in(*sizes)


def _products_of(block: Block, steady: dict[SSAValue, int]) -> list[ContractOp]:
    def is_worth_keeping(weight: SSAValue) -> bool:
        spec = spec_of(weight.type)
        size = typical(spec.count)
        return size * spec.dtype.itemsize >= LEAST_BYTES and size <= 2 * steady.get(weight, 0)

    return [x for x in block.ops if isinstance(x, ContractOp) and is_worth_keeping(x.operands[1])]


def _is_a_copy(op: Operation | Block) -> bool:
    while isinstance(op, ReshapeOp):
        op = op.operands[0].owner
    return not isinstance(op, ParameterOp)


def _cut_into_panels(op: ContractOp, width: int, panels: dict[SSAValue, SSAValue]) -> None:
    """The columns become two axes, of which the outer comes first in the weight."""
    at, attrs, builder = op.column_axis, op.attrs, Builder.replacing(op)
    if at is None or attrs["slides"]:
        return
    x, weight = map(builder.value, op.operands)
    shape, columns = op.spec.shape, weight.shape[-1]
    is_whole = attrs["rhs"][-1] == axes("i", shape)[at] and shape[at] == columns
    if not is_whole or columns % width or columns == width:
        return
    if weight.ref not in panels:
        panels[weight.ref] = _in_panels(weight, width).ref
    split = split_axis(attrs, f"i{at}", width)
    panel, column = axes("i", split["shape"])[at : at + 2]
    split["rhs"] = (panel, *split["rhs"][:-1], column)
    result = builder.emit(ContractOp, x, builder.value(panels[weight.ref]), **split)
    op.results[0].replace_all_uses_with(result.reshape(shape).ref)
    op.detach()
    op.erase()


def _in_panels(weight: Value, width: int) -> Value:
    *others, columns = weight.spec.shape
    shape = (columns // width, *others, width)
    panel, *rest, column = axes("i", shape)
    return as_written(weight).view(shape, [*rest, panel * width + column])
