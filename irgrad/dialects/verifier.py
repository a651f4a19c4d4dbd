"""What makes a module valid, beyond each op's own rule.

xDSL's `verify` is not used: it does not check that a definition comes before its uses, and it
searches the whole module for each call.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import chain

from xdsl.dialects.builtin import LocationAttr, ModuleOp, StringAttr
from xdsl.dialects.func import CallOp, FuncOp, ReturnOp
from xdsl.ir import Attribute, Block, Operation, SSAValue
from xdsl.irdl import IRDLOperation, OptionalDef
from xdsl.traits import IsolatedFromAbove, IsTerminator
from xdsl.utils.hints import isa

from irgrad.dialects import extents
from irgrad.dialects.control import HostCallOp, RegionOp
from irgrad.dialects.control.regions import found_sizes
from irgrad.dialects.errors import DTypeError, IRError
from irgrad.dialects.extents import Extent, Size
from irgrad.dialects.functions import guards_of, parameters_of
from irgrad.dialects.kernel import RequireOp, SizeOp
from irgrad.dialects.op import Op, TensorOp
from irgrad.dialects.specs import ScalarSpec, spec_of
from irgrad.dialects.state import DataOp, ParameterOp, SetParameterOp, inputs_of

_UPSTREAM = ("arith", "cf", "linalg", "math", "scf", "tensor")


def verify(module: ModuleOp, places: Mapping[Operation, LocationAttr] | None = None) -> None:
    """Raises an `IRError` for the first fault. `places` serve the ops with no location."""
    if not is_converted(module):  # xDSL's rules for MLIR's dialects refuse some open sizes
        _Verifier(places or {}).verify_module(module)


def is_converted(module: ModuleOp) -> bool:
    """Whether `convert-to-linalg` has written it. The reader of text knows none of its ops."""
    ops = (op for region in module.regions for block in region.blocks for op in block.ops)
    blocks = (block for op in ops for region in op.regions for block in region.blocks)
    firsts = (block.first_op for block in blocks if block.first_op is not None)
    return any(op.dialect_name() in _UPSTREAM and not isinstance(op, Op) for op in firsts)


def verify_after(pass_name: str, module: ModuleOp) -> None:
    try:
        verify(module)
    except IRError as error:
        message = f"after {pass_name}, the module is not valid: {error.message}"
        raise IRError(message, error.place) from None


class _Verifier:
    def __init__(self, places: Mapping[Operation, LocationAttr]) -> None:
        self.places = places
        self.functions: dict[str, FuncOp] = {}

    @contextmanager
    def blaming(self, op: Operation) -> Iterator[None]:
        try:
            yield
        except IRError as error:
            raise error.at(op.location, op.name).at(self.places.get(op)) from None

    def verify_module(self, module: ModuleOp) -> None:
        with self.blaming(module):
            _verify_fields(module)
        for op in module.ops:
            with self.blaming(op):
                if not isinstance(op, FuncOp):
                    raise IRError("must stand in a function")
                _verify_signature(op)
                if self.functions.setdefault(op.sym_name.data, op) is not op:
                    raise IRError(f"@{op.sym_name.data} is defined twice")
        for function in self.functions.values():
            self.verify_block(function.body.block, set())
            with self.blaming(function):
                parameters_of(function)
                _verify_symbols(function)

    def verify_block(self, block: Block, outer: set[SSAValue]) -> None:
        visible = {*outer, *block.args}
        for op in block.ops:
            with self.blaming(op):
                if not visible.issuperset(op.operands):
                    raise IRError("uses a value that is not defined before it, in its own scope")
                if op.next_op is not None and op.has_trait(IsTerminator):
                    raise IRError("must be the last op of its block")
                self.verify_op(op, block.parent_op())
            for inner in (inner for region in op.regions for inner in region.blocks):
                self.verify_block(inner, set() if op.has_trait(IsolatedFromAbove) else visible)
            visible.update(op.results)

    def verify_op(self, op: Operation, parent: Operation | None) -> None:
        if isinstance(op, Op):
            if op.attributes not in ({}, {"role": StringAttr(op.role)}):
                raise IRError("takes only a role, as a string, outside <{...}>")
            if isinstance(op, ParameterOp | SetParameterOp | DataOp) and not isinstance(
                parent, FuncOp
            ):
                raise IRError("cannot stand in a region")
            op.verify_()
        elif isinstance(op, CallOp) and isinstance(parent, FuncOp | RegionOp):
            self.verify_call(op)
        elif isinstance(op, ReturnOp) and isinstance(parent, FuncOp):
            _verify_fields(op)
            require_types(
                f"@{parent.sym_name.data} is declared to return",
                parent.function_type.outputs.data,
                op.operand_types,
            )
        else:
            raise IRError(f"cannot stand in {parent.name if parent else 'a block'}")
        if isinstance(parent, FuncOp | RegionOp):
            _require_tensors(*op.result_types)

    def verify_call(self, call: CallOp) -> None:
        _verify_fields(call)
        if (name := call.callee.string_value()) not in self.functions:
            raise IRError(f"the module has no function @{name}")
        signature = self.functions[name].function_type
        require_types(f"@{name} takes", signature.inputs.data, call.operand_types)
        require_types(f"@{name} returns", signature.outputs.data, call.result_types)


def _verify_fields(op: IRDLOperation) -> None:
    """Checks the operands, properties and regions of one of xDSL's ops, but not its traits."""
    definition = op.get_irdl_definition()
    if unknown := op.properties.keys() - definition.properties.keys():
        raise IRError(f"has no property '{min(unknown)}'")
    for name, field in definition.properties.items():
        value = op.properties.get(name)
        is_optional = isinstance(field, OptionalDef)
        if not (is_optional if value is None else field.constr.verifies(value)):
            raise IRError(f"needs a valid '{name}'")
    if (
        op.successors
        or len(op.regions) != len(definition.regions)
        or (op.operands and not definition.operands)
        or (op.results and not definition.results)
    ):
        raise IRError("has operands, results, regions or successors that it cannot take")
    if any(len(region.blocks) != 1 for region in op.regions):
        raise IRError("needs a body of exactly one block")


def _verify_signature(function: FuncOp) -> None:
    _verify_fields(function)
    inputs, outputs = function.function_type.inputs.data, function.function_type.outputs.data
    _require_tensors(*inputs, *outputs)
    require_types("is declared to take", inputs, function.body.block.arg_types)
    if not isinstance(function.body.block.last_op, ReturnOp):
        raise IRError("must end in func.return")
    for notes, types in ((function.arg_attrs, inputs), (function.res_attrs, outputs)):
        if notes is not None and len(notes) != len(types):
            raise IRError("needs attributes for each argument or result, or for none")
    if not isa(guards_of(function), tuple[Size, ...]):
        raise IRError("needs a list of extents as its guards")


def _verify_symbols(function: FuncOp) -> None:
    """A symbol gets its value from a `kernel.size`, or an axis whose size is it alone."""
    given = [size for value in inputs_of(function) for size in spec_of(value.type).shape]
    known = {extents.name_of(size) for size in (*given, extents.OPEN)}

    def require_known(sizes: Iterable[object], op: Operation) -> None:
        used = extents.symbols(*(size for size in sizes if isinstance(size, Extent)))
        if unknown := used - known:
            message = f"uses the size {min(unknown)}, which no input has"
            raise IRError(message).at(op.location, op.name)

    require_known((*given, *guards_of(function)), function)
    for op in function.body.block.walk():
        if isinstance(op, SizeOp):
            known.add(extents.name_of(op.attrs["symbol"]))
        if isinstance(op, RegionOp | HostCallOp):
            known.update(name for y in op.results for name in found_sizes(spec_of(y.type)))
            require_known((size for y in op.results for size in spec_of(y.type).shape), op)
        if isinstance(op, RequireOp) or (isinstance(op, TensorOp) and op.takes_sizes):
            lists = (each if isinstance(each, tuple) else (each,) for each in op.attrs.values())
            require_known(chain.from_iterable(lists), op)


def _require_tensors(*types: Attribute) -> None:
    for each in types:
        if isinstance(spec_of(each), ScalarSpec):
            raise DTypeError(f"needs a tensor, such as tensor<{each}>, but gets {each}")


def require_types(claim: str, declared: Sequence[Attribute], given: Sequence[Attribute]) -> None:
    if tuple(declared) != tuple(given):
        expected, found = (", ".join(map(str, types)) for types in (declared, given))
        raise DTypeError(f"{claim} ({expected}), not ({found})")
