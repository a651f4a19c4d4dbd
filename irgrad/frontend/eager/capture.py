"""Records a piece of eager code as a static program, and makes a template of that."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, Self

from xdsl.ir import SSAValue

from irgrad.dialects.control.custom import custom_gradient
from irgrad.dialects.core import IdentityOp
from irgrad.dialects.dead_code import erase, remove_dead
from irgrad.dialects.specs import INT32, TensorSpec, kind_of
from irgrad.dialects.state import DataOp
from irgrad.dialects.value import Sizes, Value
from irgrad.frontend.eager.captured import Captured
from irgrad.frontend.eager.template import Template, interned
from irgrad.frontend.mode import thread
from irgrad.frontend.program import Program
from irgrad.frontend.regions import stop_uses
from irgrad.frontend.static_recorder import RANDOM_STATE, StaticRecorder, retyped
from irgrad.frontend.tensor import Tensor
from irgrad.frontend.varying import Varying
from irgrad.passes.recompute import recompute_marked


class CaptureRecorder(StaticRecorder):
    """Each eager tensor that it meets becomes an input, for which a static tensor stands."""

    def __init__(self, *args: Any) -> None:
        super().__init__(*args)
        self.implicit: dict[Tensor, Tensor] = {}
        self._flags_when_read: dict[SSAValue, bool] = {}

    def own(self, tensor: Tensor) -> Tensor:
        if not tensor.is_eager:
            return tensor
        if tensor not in self.implicit:
            self.implicit[tensor] = self.stand_in(tensor.spec, tensor.stop_gradient, tensor._name)
        return self.implicit[tensor]

    def stand_in(self, spec: TensorSpec, stop_gradient: bool, name: str | None) -> Tensor:
        tensor = self.add_input(self.free_name("input", name), spec)
        tensor.stop_gradient = stop_gradient or not spec.is_float
        return tensor

    def free_name(self, kind: str, wanted: str | None) -> str:
        """Numbers come from this program alone, so that the process's names do not depend on it."""
        count = len(self.tensors) + len(self.inner_names)
        return super().free_name(kind, wanted or f"{kind}.tmp_{count}")

    def find(self, key: Tensor | str) -> Tensor:
        return super().find(self.own(key) if isinstance(key, Tensor) else key)

    def read(self, tensor: Tensor) -> Value:
        if not tensor.is_eager and tensor.home is not self.program:
            tensor._slot.read()  # raises
        tensor = self.own(tensor)
        if self.regions or tensor.name not in self.tensors:
            return super().read(tensor)
        self._keep_earlier_uses(tensor)
        self._flags_when_read[self.current(tensor)] = tensor.stop_gradient
        return super().read(tensor)

    def _keep_earlier_uses(self, tensor: Tensor) -> None:
        """As in eager mode, a change of `stop_gradient` holds only from then on."""
        value = self.current(tensor)
        earlier = self._flags_when_read.get(value, tensor.stop_gradient)
        if earlier != tensor.stop_gradient and not isinstance(value.owner, DataOp):
            self.bind(tensor, self.emit(IdentityOp, self.value(value)).ref)
            self.stopped.update([value] * earlier)

    def stopped_values(self) -> set[SSAValue]:
        for tensor in () if self.regions else list(self.tensors.values()):
            self._keep_earlier_uses(tensor)
        return super().stopped_values()

    def rebind(self, tensor: Tensor, value: Value) -> None:
        super().rebind(self.own(tensor), value)

    def full(self, shape: Sizes, number: Any, dtype: Any) -> Value:
        if not isinstance(number, Varying):
            return super().full(shape, number, dtype)
        if kind_of(dtype) != "f" and (
            dtype.itemsize < INT32.itemsize or number.value.spec.is_float
        ):
            raise TypeError(f"only a constant can be checked to fit {dtype}")
        return number.value.astype(dtype).broadcast(shape)


class Capture:
    """Inside its `with` block, this thread's calls add ops to `program`."""

    opens_sizes = False
    """Whether eager mode has opened sizes on its own account, and could do without."""

    def __init__(self, what: str) -> None:
        self.what = what
        self.program = Program(CaptureRecorder)
        assert isinstance(self.program.recorder, CaptureRecorder)
        self.recorder = self.program.recorder
        self.explicit: list[Tensor] = []
        self.differentiated: list[Tensor] = []
        """The eager tensors that a gradient was taken by."""
        self._flags: dict[Tensor, bool] = {}
        self._grad_enabled = thread.grad_enabled

    def __enter__(self) -> Self:
        self._outer, thread.capture = thread.capture, self
        return self

    def __exit__(self, *_: object) -> None:
        thread.capture = self._outer

    def stand_in(
        self, spec: TensorSpec, stop_gradient: bool = True, name: str | None = None
    ) -> Tensor:
        """A tensor for the next argument."""
        self.explicit.append(tensor := self.recorder.stand_in(spec, stop_gradient, name))
        self._flags[tensor] = tensor.stop_gradient
        return tensor

    def own(self, tensor: Tensor) -> Tensor:
        """The static tensor that stands for an eager one here. A static one stands for itself."""
        return self.recorder.own(tensor)

    def variables(self, tensors: Sequence[Tensor]) -> list[Tensor]:
        """As `own`, for tensors that a gradient is taken by."""
        self.differentiated += [x for x in tensors if x.is_eager]
        return list(map(self.own, tensors))

    def has(self, tensor: Tensor) -> bool:
        """False for a tensor of a branch or loop that is closed."""
        return self.recorder.tensors.get(tensor.name) is tensor

    def outer(self, tensor: Tensor) -> Tensor | None:
        """The eager tensor that a static one stands for, if that is known."""
        return next((x for x, own in self.recorder.implicit.items() if own is tensor), None)

    def assign(self, tensor: Tensor, new: Tensor, keeps_graph: bool) -> None:
        """With `keeps_graph`, the gradient by the new value goes to the old one."""
        with self.recorder.editing("assign") as recorder:
            old, value = recorder.read(tensor), recorder.read(new)
            recorder.require_assignable(tensor, value.spec)
            if keeps_graph and not tensor.stop_gradient:
                (value,) = custom_gradient(
                    recorder,
                    lambda _, second: [second],
                    lambda _, __, seeds: [seeds[0], seeds[0].full_like(0)],
                    [old, retyped(value, old.spec)],
                )
            recorder.rebind(
                tensor, value.stop_gradient() if tensor.stop_gradient and keeps_graph else value
            )
        if not keeps_graph:
            tensor.stop_gradient = new.stop_gradient

    def splice(self, template: Template, tensors: Sequence[Tensor]) -> list[Tensor]:
        recorder, stopped = self.recorder, all(x.stop_gradient for x in tensors)
        results = template.emit(recorder, list(map(recorder.read, tensors)))
        if all(x.spec.is_static for x in tensors) and (specs := template.results_for(tensors)):
            results = list(map(retyped, results, specs))
        return [recorder.wrap(y, stopped or not y.spec.is_float, self.what) for y in results]

    def call_once(self) -> None:
        """Calls the recorded ops, and turns the tensors that they made into the eager results."""
        recorder = self.recorder
        inputs = {*recorder.implicit.values(), recorder.tensors.get(RANDOM_STATE)}
        made = [tensor for tensor in recorder.tensors.values() if tensor not in inputs]
        for tensor, result in zip(made, self.finish(made, may_recur=True)(()), strict=True):
            tensor.__dict__ = vars(result)

    def finish(self, outputs: Sequence[Tensor], may_recur: bool = False) -> Captured:
        """What calls the recorded ops. `program` stays as it is, but for its stopped gradients.

        If the same ops `may_recur` in another capture, the two share a template.
        """
        recorder = self.recorder
        outputs = [recorder.find(tensor) for tensor in outputs]
        implicit = recorder.implicit
        inputs = [*self.explicit, *implicit.values()]
        flags = [*self._flags.values(), *(x.stop_gradient or not x.spec.is_float for x in implicit)]
        wanted = tuple(at for at, flag in enumerate(flags) if not flag and self._grad_enabled)
        if wanted:
            self._keep_stops({recorder.versions[inputs[at].name][0] for at in wanted})
        changed = [at for at, x in enumerate(inputs) if len(recorder.versions[x.name]) > 1]
        results = [*outputs, *(inputs[at] for at in changed)]
        if RANDOM_STATE in recorder.tensors:
            inputs.append(recorder.tensors[RANDOM_STATE])

        copy = recorder.copy()
        block = copy.block
        for tensor in inputs:
            source = copy.values[first := recorder.versions[tensor.name][0]]
            copy.values[first] = block.insert_arg(source.type, len(block.args))
            source.replace_all_uses_with(copy.values[first])
            erase(source.owner)  # type: ignore[arg-type]
        updates = tuple((old, new) for new, old in enumerate(changed, len(outputs)))
        template = Template(block, [copy.values[recorder.current(y)] for y in results], updates)
        recompute_marked(block)  # for the gradients that were taken inside
        remove_dead(reversed(block.ops))
        template = interned(template) if may_recur else template
        passing = tuple(not y.stop_gradient and y.spec.is_float for y in results)
        return Captured(
            template, wanted, passing, list(implicit), recorder.draws, self.differentiated
        )

    def _keep_stops(self, sources: set[SSAValue]) -> None:
        """A template has no flags, so each that cuts a gradient from `sources` becomes an op."""
        recorder = self.recorder
        stopped = recorder.stopped_values()
        active = sources - stopped
        for value in sources & stopped:
            stop_uses(recorder, value)
        for op in recorder.ops:
            if not active.isdisjoint(op.operands):
                for result in op.results:
                    if result not in stopped:
                        active.add(result)
                    elif result.first_use:
                        stop_uses(recorder, result)
