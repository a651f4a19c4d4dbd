"""`if`, conditional expressions, `and`, `or` and `not`, on Python values or on tensors."""

from collections.abc import Callable
from functools import partial
from typing import Any

from irgrad.dialects.control.regions import yield_of
from irgrad.dialects.value import Value
from irgrad.frontend.recording import static_recording
from irgrad.frontend.regions import Trace, add_branches, call_user
from irgrad.frontend.static_recorder import StaticRecorder
from irgrad.frontend.tensor import Tensor
from irgrad.jit import lists, scalars
from irgrad.jit.functions import user_method
from irgrad.jit.layouts import tensors_in
from irgrad.jit.snapshots import Snapshot, State
from irgrad.tensor.logic import logical_not

Block = Callable[[], Any]


def truth(value: Any) -> bool | Tensor:
    if lists.is_open(value):
        value = lists.length_of(value)
    if method := user_method(value, "__bool__") or user_method(value, "__len__"):
        return truth(method())
    if not isinstance(value, Tensor):
        return bool(value)
    return (
        value
        if scalars.is_traced(value) and value.dtype == bool
        else scalars.converted(value, bool)
    )


def negate(flag: bool | Tensor) -> bool | Tensor:
    return scalars.as_number(logical_not(flag)) if isinstance(flag, Tensor) else not flag


def both(left: Any, right: Block) -> Any:
    return choose(truth(left), right, lambda: left)


def either(left: Any, right: Block) -> Any:
    return choose(truth(left), lambda: left, right)


def choose(flag: bool | Tensor, if_true: Block, if_false: Block) -> Any:
    if not isinstance(flag, Tensor):
        return if_true() if flag else if_false()
    chosen: list[Any] = [None]

    def run(side: Block) -> None:
        chosen[0] = side()

    _record(flag, partial(run, if_true), partial(run, if_false), chosen)
    return chosen[0]


def branch(flag: bool | Tensor, body: Block, orelse: Block) -> None:
    if isinstance(flag, Tensor):
        _record(flag, body, orelse)
    elif flag:
        body()
    else:
        orelse()


class _Side:
    """One of the two regions. Its results are chosen once the other is known too."""

    def __init__(self, recorder: StaticRecorder, snapshot: Snapshot, block: Block) -> None:
        self.recorder, self.state = recorder, State()
        made: list[Tensor] = []

        def run() -> list[Value]:
            with snapshot.region():
                call_user(recorder, block)
                self.state = snapshot.changes()
            made.extend(x for value in self.state.values() for x in tensors_in(value))
            return list(map(recorder.read, made))

        self.trace = Trace(recorder, (), run)
        self._values = self.trace.assigned | dict(zip(made, self.trace.results, strict=True))

    def read(self, tensor: Tensor) -> Value:
        return self._values[tensor] if tensor in self._values else self.recorder.read(tensor)


def _record(flag: Tensor, body: Block, orelse: Block, *more_state: Any) -> None:
    snapshot = Snapshot(body, orelse, *more_state)
    with static_recording("if") as recorder:
        condition = recorder.read(flag)
        sides = [_Side(recorder, snapshot, block) for block in (body, orelse)]
        plan = snapshot.join(states := [side.state for side in sides])
        sources: list[Tensor] = []
        for side in sides:
            sources += (tensors := snapshot.tensors(side.state, plan))
            values = {tensor: side.read(tensor) for tensor in tensors}
            block = side.trace.body.block
            with recorder.inside(block, before=yield_of(block)):
                side.trace.results = snapshot.pack(side.state, plan, values.__getitem__)
        specs = [spec for layout in plan.values() for spec in layout.specs]
        results = add_branches(condition, sides[0].trace, sides[1].trace, specs)
    if not all(tensor.stop_gradient for tensor in sources):
        for result in results:
            result.stop_gradient = not result.spec.is_float
    snapshot.unpack(plan, results, states)
