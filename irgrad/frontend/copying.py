"""Copies of a program's function: clones, pruned forms, and the way to and from a module."""

from collections.abc import Mapping, Sequence

from xdsl.dialects.builtin import ModuleOp
from xdsl.dialects.func import FuncOp
from xdsl.ir import Block, Operation, SSAValue

from irgrad.dialects.core import RandomBitsOp
from irgrad.dialects.errors import IRError
from irgrad.dialects.functions import find_function, functions_of, parameters_of, return_of
from irgrad.dialects.op import Op, TensorOp
from irgrad.dialects.specs import spec_of
from irgrad.dialects.state import DataOp, ParameterOp, SetParameterOp, inputs_of
from irgrad.frontend.static_recorder import (
    RANDOM_STATE,
    ProgramError,
    StaticRecorder,
    main_function,
)
from irgrad.frontend.tensor import Parameter, Tensor
from irgrad.passes.inline import inline_calls
from irgrad.passes.prune import prune
from irgrad.passes.rewriting import Rewriter


def input_names(function: FuncOp) -> list[str]:
    return [op.attrs["name"] for op in function.body.block.ops if isinstance(op, DataOp)]


def export(source: StaticRecorder, fetches: Sequence[Tensor | str] | None) -> FuncOp:
    """A copy of the function, cut down to `fetches` and the parameter writes if they are given."""
    results = (
        return_of(source.function).operands if fetches is None else map(source.current, fetches)
    )
    copy = source.copy()
    function = main_function(copy.block, kept := [copy.values[result] for result in results])
    if fetches is not None:
        prune(function, kept, updates=True)
    return function


def copy_all(source: StaticRecorder, target: StaticRecorder) -> None:
    copy = source.copy()
    _adopt(source, target, copy.block, copy.values)


def copy_forward(source: StaticRecorder, target: StaticRecorder) -> None:
    """Copies the forward ops and what they need. They read each parameter as if never updated."""
    copy = _forward_copy(source)
    function = main_function(copy.block)
    ops = [op for op in function.body.block.ops if isinstance(op, TensorOp)]
    roots = [result for op in ops if op.role == "forward" for result in op.results]
    roots += [copy.values[result] for result in return_of(source.function).operands]
    prune(function, roots)
    _adopt(source, target, copy.block, copy.values)
    for name in source.writes:
        if name in target.tensors and not isinstance(target.current(name).owner, ParameterOp):
            target.write(name)


def copy_inference(
    source: StaticRecorder,
    target: StaticRecorder,
    feeds: Sequence[Tensor | str],
    fetches: Sequence[Tensor | str],
) -> None:
    """Copies what computes `fetches` from `feeds`. An inner value among those becomes an input."""
    fed = {source.current(feed): source.find(feed).name for feed in feeds}
    copy = _forward_copy(source, fed)
    results = [copy.values[source.current(fetch)] for fetch in fetches]
    function = main_function(copy.block)
    prune(function, results, inputs=[copy.values[value] for value in fed])
    if missing := [n for n in input_names(function) if n not in (*fed.values(), RANDOM_STATE)]:
        raise ProgramError(
            f"the fetched values also need the inputs {missing}: add them to feed_vars"
        )
    _adopt(source, target, copy.block, copy.values)
    target.set_results(results)


def _forward_copy(source: StaticRecorder, fed: Mapping[SSAValue, str] = {}) -> Rewriter:
    """Copies every op, but lets each optimizer update stand for the version that it replaced."""
    replaced = {
        new: old
        for versions in source.versions.values()
        for old, new in zip(versions, versions[1:], strict=False)
        if isinstance(new.owner, Op) and new.owner.role == "update"
    }
    copy = source.copy(())
    for op in source.ops:
        copy.sweep([op])
        for result in op.results:
            if result in fed and not isinstance(op, DataOp):
                shape, dtype = op.spec.shape, op.spec.dtype
                copy.replace(
                    result, copy.emit(DataOp, name=fed[result], shape=shape, dtype=dtype).ref
                )
            elif result in replaced:
                copy.values[result] = copy.values[replaced[result]]
    return copy


def _move_ops(block: Block, target: StaticRecorder) -> None:
    for op in list(block.ops):
        if isinstance(op, TensorOp):
            op.detach()
            target.insert(op)
            if isinstance(op, SetParameterOp):
                target.writes[op.attrs["parameter_name"]] = op
        else:
            op.drop_all_references()


def _adopt(
    source: StaticRecorder,
    target: StaticRecorder,
    block: Block,
    values: Mapping[SSAValue, SSAValue],
) -> None:
    """Gives `target` the ops of `block`, with the names that their originals have in `source`."""
    _move_ops(block, target)
    kept = {old: new for old, new in values.items() if _owner(new).parent is target.block}
    for name, versions in source.versions.items():
        for version in dict.fromkeys(kept[old] for old in versions if old in kept):
            target.bind(source.tensors[name], version)
    target.stopped = {kept[old] for old in source.stopped if old in kept}
    target.draws, target.is_startup = source.draws, source.is_startup
    target.set_results([kept[old] for old in return_of(source.function).operands if old in kept])


def _owner(value: SSAValue) -> Operation:
    assert isinstance(value.owner, Operation)
    return value.owner


def load(module: ModuleOp, func: str | None, target: StaticRecorder) -> None:
    """Fills an empty program from a function of `module`."""
    function = find_function(module, func).clone()
    inline_calls(function, functions_of(module))
    *ops, end = function.body.block.ops
    for op in ops:
        if not isinstance(op, TensorOp) or op.regions:
            raise IRError("cannot be part of a Program").at(op.location, op.name)
    taken = {*input_names(function), *parameters_of(function)}
    for position, value in enumerate(inputs_of(function)):
        if isinstance(value.owner, DataOp):
            target.bind(Tensor(value.owner.attrs["name"], value.owner.spec), value)
        else:
            wanted = value.name_hint if value.name_hint not in taken else None
            name = target.free_name("arg", wanted or f"arg{position}")
            value.replace_all_uses_with(target.current(target.add_input(name, spec_of(value.type))))
    results = list(end.operands)
    _move_ops(function.body.block, target)
    target.writes.clear()
    for op in target.ops:
        if isinstance(op, ParameterOp):
            name = op.attrs["parameter_name"]
            target.bind(_lasting_tensor(name, op, op.results[0]), op.results[0])
        elif isinstance(op, RandomBitsOp):
            target.draws = max(target.draws, op.attrs["draw"] + 1)
    for op in target.ops:
        if isinstance(op, SetParameterOp):
            name, (value,) = op.attrs["parameter_name"], op.operands
            target.block.erase_op(op)
            with target.stamping(op.location, op.role):
                tensor = target.tensors.get(name, _lasting_tensor(name, op, value))
                target.rebind(tensor, target.value(value))
    target.set_results(results)


def _lasting_tensor(name: str, op: TensorOp, value: SSAValue) -> Tensor:
    spec = spec_of(value.type)
    if op.role == "update" or not spec.is_float:
        return Tensor(name, spec, persistable=True)
    return Parameter(name, spec)
