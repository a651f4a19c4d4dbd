"""Traces users' functions into regions, and makes branches and loops of those.

An outer tensor that a region assigns to becomes one of its results, or part of a loop's state.
"""

from collections.abc import Callable, Iterable, Sequence
from contextlib import ExitStack
from typing import Any

from xdsl.ir import Block, BlockArgument, Operation, SSAValue

from irgrad.dialects.control import loops
from irgrad.dialects.control.branch import join_branches
from irgrad.dialects.control.regions import splice, trace, yield_of
from irgrad.dialects.core import IdentityOp, StopGradientOp
from irgrad.dialects.families import ConstantOp
from irgrad.dialects.op import Op
from irgrad.dialects.specs import TensorSpec, spec_of
from irgrad.dialects.value import Value
from irgrad.frontend.open_region import OpenRegion
from irgrad.frontend.static_recorder import RANDOM_SPEC, ProgramError, StaticRecorder, retyped
from irgrad.frontend.tensor import Tensor

MAX_NESTING = 50
"""Within this, the program's text can be read back, and Python's stack has room."""


def call_user(recorder: StaticRecorder, function: Callable[..., Any], *args: Any) -> Any:
    """Calls back, from inside an API call, a function that works on tensors."""
    was_busy, recorder.busy = recorder.busy, False
    try:
        return function(*args)
    finally:
        recorder.busy = was_busy


def wrap_all(
    recorder: StaticRecorder, values: Iterable[Value], kind: str, stopped: bool = False
) -> list[Tensor]:
    return [recorder.wrap(value, stopped or not value.spec.is_float, kind) for value in values]


class Trace:
    """The region that one call of `function` gives, on arguments of the given specs."""

    def __init__(
        self,
        recorder: StaticRecorder,
        arguments: Sequence[TensorSpec],
        function: Callable[..., Sequence[Value]],
        repeats: bool = False,
        row_count: int = 0,
    ) -> None:
        def run(*values: Value) -> list[Value]:
            self.region = OpenRegion(recorder.block, repeats, row_count)
            cleanup.enter_context(recorder.opened(self.region))
            return [*function(*values), *map(recorder.read, self.region.assigned)]

        if recorder.nesting >= MAX_NESTING:
            raise ProgramError(f"branches and loops may nest at most {MAX_NESTING} deep")
        self.recorder = recorder
        with ExitStack() as cleanup:
            self.body = trace(recorder, arguments, run)
            self._stop_gradients()
        yielded = list(map(recorder.value, self.body.results))
        count = len(yielded) - len(self.region.assigned)
        self.results = yielded[:count]
        self.assigned = dict(zip(self.region.assigned, yielded[count:], strict=True))

    def _stop_gradients(self) -> None:
        """A backward pass sees no flags inside a region, so each becomes an op."""
        recorder = self.recorder
        unchanged = set(self.region.entries.values())
        for name, versions in self.region.versions.items():
            stopped = [version for version in versions if version in recorder.stopped]
            if recorder.tensors[name].stop_gradient and versions[-1] not in unchanged:
                stopped.append(versions[-1])
            for version in stopped:
                stop_uses(recorder, version)

    def set_results(self, values: Sequence[Value], specs: Sequence[TensorSpec]) -> None:
        end = yield_of(self.body.block)
        with self.recorder.inside(self.body.block, before=end):
            end.operands = [retyped(*pair).ref for pair in zip(values, specs, strict=True)]

    def capture(self, tensors: Iterable[Tensor]) -> None:
        """Makes the region use the outer values of these tensors, in the place of arguments."""
        for tensor in tensors:
            argument = self.region.entries[tensor]
            argument.replace_all_uses_with(self.recorder.read(tensor).ref)
            self.body.block.erase_arg(argument)

    def replay(self, arguments: Sequence[Value]) -> list[Value]:
        """Adds the ops again, as if the function were called anew, and gives its results."""
        recorder, region = self.recorder, self.region
        given = {inner: recorder.read(tensor) for tensor, inner in region.entries.items()}
        if region.random_state is not None:
            given[region.random_state] = recorder.random_bits(RANDOM_SPEC.shape)
        values = [*arguments, *(given[inner] for inner in region.block.args[len(arguments) :])]
        _, yielded = splice(recorder, region.block, [value.ref for value in values])
        count = len(self.results)
        _assign(recorder, dict(zip(self.assigned, yielded[count:], strict=True)), [self], False)
        return yielded[:count]


def stop_uses(recorder: StaticRecorder, version: SSAValue) -> None:
    """Puts a `core.stop_gradient` between a value and its uses."""
    value, source = recorder.value(version), version.owner
    if not value.spec.is_float or isinstance(source, ConstantOp):
        return
    uses = list(version.uses)
    block = source if isinstance(source, Block) else source.parent
    assert block is not None
    following = source.next_op if isinstance(source, Operation) else block.first_op
    with recorder.inside(block, before=following):
        recorder.role = _role_of(version, recorder.role)
        constant = recorder.emit(StopGradientOp, value)
    for use in uses:
        use.operation.operands[use.index] = constant.ref


def all_stopped(traces: Iterable[Trace], inputs: Iterable[Tensor] = ()) -> bool:
    """Whether no gradient can pass to the inputs, or to anything that the regions use."""
    entered = (tensor for each in traces for tensor in each.region.entries)
    return all(tensor.stop_gradient for tensor in (*inputs, *entered))


def _role_of(value: SSAValue, default: str) -> str:
    return value.owner.role if isinstance(value.owner, Op) else default


def _assign(
    recorder: StaticRecorder, values: dict[Tensor, Value], traces: Sequence[Trace], stopped: bool
) -> None:
    for tensor, value in values.items():
        inner = (each.assigned[tensor].ref for each in traces if tensor in each.assigned)
        if any(_role_of(version, "") == "update" for version in inner):
            with recorder.stamping(recorder.location, "update"):  # for `clone` to leave out
                value = recorder.emit(IdentityOp, value)
        recorder.rebind(tensor, value)
        if not tensor.persistable:
            tensor.stop_gradient = stopped or not tensor.spec.is_float


def add_branches(
    condition: Value, if_true: Trace, if_false: Trace, specs: Sequence[TensorSpec]
) -> list[Tensor]:
    """Adds a `core.if` whose branches give results of these specs."""
    recorder, traces = if_true.recorder, (if_true, if_false)
    assigned = {tensor: recorder.read(tensor) for each in traces for tensor in each.assigned}
    for each in traces:
        values = [*each.results, *(assigned | each.assigned).values()]
        each.set_results(values, [*specs, *(tensor.spec for tensor in assigned)])
        each.capture(each.region.entries)
    results = join_branches(recorder, condition, if_true.body, if_false.body)
    stopped = all_stopped(traces)
    _assign(recorder, dict(zip(assigned, results[len(specs) :], strict=True)), traces, stopped)
    return wrap_all(recorder, results[: len(specs)], "cond", stopped)


def add_loop(
    step: Trace,
    state: Sequence[Value],
    inputs: Sequence[Tensor],
    sliced: Sequence[Value] = (),
    reverse: bool = False,
) -> list[Tensor]:
    """Adds a loop, and gives its last state and its stacks. `inputs` are what it starts from."""
    recorder, region, count = step.recorder, step.region, len(state)
    step.capture([tensor for tensor in region.entries if tensor not in step.assigned])
    carried: dict[BlockArgument, tuple[Value, Value]] = {
        region.entries[tensor]: (recorder.read(tensor), value)
        for tensor, value in step.assigned.items()
    }
    if region.random_state is not None:  # each trip draws the state of the next
        with recorder.inside(region.block, before=yield_of(region.block)):
            following = recorder.draw(recorder.value(region.random_state), RANDOM_SPEC.shape)
        carried[region.random_state] = recorder.random_bits(RANDOM_SPEC.shape), following
    hidden = [carried[argument] for argument in region.block.args[count : count + len(carried)]]
    yielded = [*step.results[:count], *(value for _, value in hidden), *step.results[count:]]
    step.set_results(yielded, [spec_of(value.ref.type) for value in yielded])
    first = [*state, *(value for value, _ in hidden)]
    results = loops.close_loop(recorder, step.body, first, sliced, reverse)
    stopped = all_stopped([step], inputs)
    last = {tensor: results[region.entries[tensor].index] for tensor in step.assigned}
    _assign(recorder, last, [step], stopped)
    kind = "scan" if sliced else "while_loop"
    return wrap_all(recorder, [*results[:count], *results[len(first) :]], kind, stopped)
