"""Copies of a program's function: clones, pruned forms, and the way to and from a module."""

from collections.abc import Mapping, Sequence
from itertools import pairwise

from xdsl.dialects.builtin import ModuleOp
from xdsl.dialects.func import FuncOp
from xdsl.ir import Block, SSAValue

from irgrad.dialects.core import RandomBitsOp
from irgrad.dialects.errors import IRError
from irgrad.dialects.functions import find_function, functions_of, parameters_of, return_of
from irgrad.dialects.names import unique_names
from irgrad.dialects.op import Op
from irgrad.dialects.specs import spec_of
from irgrad.dialects.state import DataOp, ParameterOp, SetParameterOp
from irgrad.frontend.names import OFFSETS_SUFFIX
from irgrad.frontend.static_recorder import (
    RANDOM_STATE,
    ProgramError,
    StaticRecorder,
    main_function,
)
from irgrad.frontend.tensor import Parameter, Tensor
from irgrad.passes.eval_mode import EvalRewriter, original
from irgrad.passes.inline import inlined_copy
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
    copy = _copy_without_updates(source)
    function = main_function(copy.block)
    results = (result for op in source.ops if op.role == "forward" for result in op.results)
    roots = [copy.values[result] for result in results if result in source.handles]
    roots += [copy.values[result] for result in return_of(source.function).operands]
    prune(function, roots)
    _adopt(source, target, copy.block, copy.values)
    for name in source.writes:
        if name in target.tensors:
            op = original(target.current(name)).owner
            if not (isinstance(op, ParameterOp) and op.attrs["parameter_name"] == name):
                target.write(name)


def copy_inference(
    source: StaticRecorder,
    target: StaticRecorder,
    feeds: Sequence[Tensor | str],
    fetches: Sequence[Tensor | str],
) -> None:
    """Copies what computes `fetches` from the inputs `feeds`."""
    fed, inputs = [source.find(feed).name for feed in feeds], input_names(source.function)
    if inner := [name for name in fed if name not in inputs]:
        raise ProgramError(f"feed_vars must come from static.data, but {inner} do not")
    fed += [name + OFFSETS_SUFFIX for name in fed if name + OFFSETS_SUFFIX in inputs]
    copy = _copy_without_updates(source)
    results = [copy.values[source.current(fetch)] for fetch in fetches]
    function = main_function(copy.block)
    prune(function, results, inputs=[copy.values[source.versions[name][0]] for name in fed])
    if missing := [name for name in input_names(function) if name not in (*fed, RANDOM_STATE)]:
        raise ProgramError(
            f"the fetched values also need the inputs {missing}: add them to feed_vars"
        )
    _adopt(source, target, copy.block, copy.values)
    target.set_results(results)


def _copy_without_updates(source: StaticRecorder) -> Rewriter:
    """Copies every op for evaluation. An update stands for the version that it replaced."""
    replaced = {
        new: old
        for versions in source.versions.values()
        for old, new in pairwise(versions)
        if isinstance(new.owner, Op) and new.owner.role == "update"
    }
    copy = EvalRewriter(source.function)
    for op in source.ops:
        copy.sweep([op])
        for result in replaced.keys() & op.results:
            copy.values[result] = copy.values[replaced[result]]
    return copy


def _move_ops(block: Block, target: StaticRecorder) -> None:
    for op in list(block.ops):
        if isinstance(op, Op):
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
    kept = {old: new for old, new in values.items() if new.owner.parent is target.block}
    for name, versions in source.versions.items():
        for version in dict.fromkeys(kept[old] for old in versions if old in kept):
            target.bind(source.tensors[name], version)
    target.stopped = {kept[old] for old in source.stopped if old in kept}
    target.inner_names = set(source.inner_names)
    target.draws, target.is_startup = source.draws, source.is_startup
    target.generator, target.mixed_precision = source.generator, source.mixed_precision
    target.set_results([kept[old] for old in return_of(source.function).operands if old in kept])


def load(
    module: ModuleOp, func: str | None, target: StaticRecorder, result_names: Sequence[str] = ()
) -> None:
    """Fills an empty program from a function of `module`, whose values keep their names."""
    function = inlined_copy(find_function(module, func), functions_of(module))
    block, names = function.body.block, unique_names(function)
    for op in list(block.ops)[:-1]:
        if not isinstance(op, Op):
            raise IRError("cannot be part of a Program").at(op.location, op.name)
    taken = {*input_names(function), *parameters_of(function)}
    for position, argument in enumerate(block.args):
        name = names.pop(argument, f"arg{position}")
        while name in taken:
            name += "_"
        taken.add(name)
        tensor = target.add_input(name, spec_of(argument.type))
        argument.replace_all_uses_with(target.current(tensor))
    results = list(return_of(function).operands)
    _move_ops(block, target)
    for op in target.ops:
        with target.stamping(op.location, op.role):
            _register(op, target)
    for op in target.function.walk():
        if isinstance(op, RandomBitsOp):
            target.draws = max(target.draws, op.attrs["draw"] + 1)
    for value, name in (*zip(results, result_names, strict=False), *names.items()):
        if value.owner.parent is target.block:
            target.handle(value, name)
    target.set_results(results)


def _register(op: Op, target: StaticRecorder) -> None:
    """Notes what an op from outside means to a program: an input or a parameter."""
    if isinstance(op, DataOp) and op.results[0] not in target.handles:
        target.bind(Tensor.named(op.attrs["name"], op.spec), op.results[0])
    elif isinstance(op, ParameterOp | SetParameterOp):
        name, value = op.attrs["parameter_name"], target.value((*op.results, *op.operands)[0])
        if name in target.tensors:
            tensor = target.tensors[name]
        elif op.role == "update" or not value.spec.is_float:
            tensor = Tensor.named(name, value.spec, persistable=True)
        else:
            tensor = Parameter(name, value.spec)
        if isinstance(op, ParameterOp):
            target.bind(tensor, value.ref)
        else:
            target.rebind(tensor, value)
