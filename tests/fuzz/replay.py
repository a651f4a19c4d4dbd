"""Runs a program in eager mode: a call for each op, and `paddle.grad` for `autodiff`."""

from xdsl.dialects.func import ReturnOp

import irgrad as paddle
from irgrad.dialects.core import DimOp, FullOp
from irgrad.dialects.op import TensorOp, copy_op
from irgrad.dialects.specs import SIZE_SPEC, kind_of, spec_of
from irgrad.dialects.state import DataOp, ParameterOp, SetParameterOp, inputs_of
from irgrad.frontend.eager import running
from irgrad.frontend.recording import current_recorder, operation
from irgrad.frontend.static_recorder import retyped
from irgrad_tools.faults.reference import Reference

RUNS = ("interpreted", "compiled")
FLAT = ("core.floor", "core.round", "core.bitcast", "core.after", "nn.dropout")
"""Eager mode passes zeros back through these, as Paddle does, and `autodiff` passes nothing."""


def check_eager(trial, program):
    if any(stage.name != "reverse" for stage in program.stages):
        return
    trial.doing = "running eagerly"
    function = (program.stages[0].before if program.stages else program.calls)[0].function
    if program.stages and any(op.name in FLAT for op in function.walk()):
        return
    replay = Replay(function, len(program.stages))
    running._recent.clear()
    for call in program.calls:
        reference = Reference(call, reorders=bool(program.stages))
        for way in RUNS:
            trial.require(f"eager, {way}", reference.disagreement(call.run(replay)))


def _is_size(op):
    """Whether it belongs inside the calls that use it, as it would in a function of the API."""
    return isinstance(op, DimOp | FullOp) or (
        isinstance(op, TensorOp)
        and op.shareable
        and op.spec == SIZE_SPEC
        and bool(op.operands)
        and all(_is_size(x.owner) for x in op.operands)
    )


def _as_call(op):
    """An API function for one op, and the values that it takes."""
    ops, taken = {}, {}

    def gather(op):
        for x in op.operands:
            gather(x.owner) if _is_size(x.owner) else taken.setdefault(x)
        ops[op] = None

    def body(*given):
        recorder = current_recorder()
        values = {x: retyped(y, spec_of(x.type)).ref for x, y in zip(taken, given, strict=True)}
        for each in ops:
            recorder.insert(copy_op(each, values))
        return [recorder.value(values[y]) for y in op.results]

    gather(op)
    return operation(body, "replay"), list(taken)


class Replay:
    """Is called as the function is after `autodiff` has been applied `order` times."""

    def __init__(self, function, order):
        self.function, self.order = function, order
        outside = DataOp | ParameterOp | SetParameterOp | ReturnOp
        ops = function.body.block.ops
        self.calls = {op: _as_call(op) for op in ops if not isinstance(op, outside)}

    def __call__(self, inputs, parameters):
        def tensor(array):
            return paddle.to_tensor(array, stop_gradient=not (self.order and _is_float(array)))

        block, count = self.function.body.block, len(self.function.args)
        given, state = list(map(tensor, inputs)), {n: tensor(x) for n, x in parameters.items()}
        end = len(given) - len(inputs_of(self.function)) + count
        arguments, seeds, data = given[:count], given[count:end], given[end:]
        values = dict(zip(inputs_of(self.function), arguments + data, strict=True))
        read, written = [], {}
        for op in block.ops:
            if op in self.calls:
                call, taken = self.calls[op]
                values.update(zip(op.results, call(*map(values.get, taken)), strict=True))
            elif isinstance(op, ParameterOp):
                read.append(values.setdefault(op.results[0], state[op.attrs["parameter_name"]]))
            elif isinstance(op, SetParameterOp):
                written[op.attrs["parameter_name"]] = values[op.operands[0]].clone()
        results = [values[y] for y in block.last_op.operands]
        for left in reversed(range(self.order)):
            outputs = list(filter(_is_float, results))
            own, seeds = seeds[: len(outputs)], seeds[len(outputs) :]
            variables = list(filter(_is_float, arguments + data + read))
            results += _gradients(outputs, variables, own, create_graph=left > 0)
            arguments += own
        results = [y.detach().clone() for y in results]
        values.clear()
        with paddle.no_grad():
            for name, new in written.items():
                paddle.assign(new, state[name])
        parameters.update({name: state[name].numpy() for name in written})
        return [y.numpy() for y in results]


def _is_float(x):
    return kind_of(x.dtype) == "f"


def _gradients(outputs, variables, seeds, create_graph):
    pairs = [(y, seed) for y, seed in zip(outputs, seeds, strict=True) if not y.stop_gradient]
    found = [None] * len(variables)
    if pairs and variables:
        outputs, seeds = map(list, zip(*pairs, strict=True))
        found = paddle.grad(outputs, variables, seeds, True, create_graph, allow_unused=True)
    return [paddle.zeros_like(x) if g is None else g for x, g in zip(variables, found, strict=True)]
