"""Records a model into the current program, and keeps its recordings for eager calls."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

import numpy as np
from xdsl.ir import Operation

from irgrad.dialects.control.regions import conform
from irgrad.dialects.core import DimOp
from irgrad.dialects.errors import ShapeError
from irgrad.dialects.specs import TensorSpec
from irgrad.dialects.value import Value
from irgrad.frontend.eager.capture import Capture
from irgrad.frontend.eager.captured import Captured
from irgrad.frontend.mode import thread
from irgrad.frontend.recording import static_recording
from irgrad.frontend.regions import wrap_all
from irgrad.frontend.tensor import Tensor
from irgrad.onnx.importing.errors import UndecidedError, UnsupportedError
from irgrad.onnx.importing.facts import MAX_KNOWN, Facts
from irgrad.onnx.importing.graph import Input, Model
from irgrad.onnx.importing.scope import Scope

MAX_RECORDINGS = 64


def record(
    model: Model,
    inputs: Sequence[Tensor],
    weights: Sequence[Tensor],
    fixed: Mapping[int, np.ndarray] | None = None,
) -> list[Tensor]:
    """Adds the ops of a call. The inputs at the positions in `fixed` count as those constants."""
    with static_recording(model.file) as recorder:
        facts, fixed = Facts(recorder), fixed or {}
        values = [
            facts.constant(fixed[at]) if at in fixed else recorder.read(x)
            for at, x in enumerate(inputs)
        ]
        fed = [
            conform(x, each.spec_for(x.spec)) for x, each in zip(values, model.inputs, strict=True)
        ]
        stored = {
            weight: recorder.read(x).astype(weight.spec.dtype)
            for weight, x in zip(model.weights, weights, strict=True)
        }
        outputs = Scope(recorder, facts, stored).run(model.graph, fed)
        if not all(isinstance(y, Value) for y in outputs):
            raise UnsupportedError("outputs that are not tensors are not supported")
        is_stopped = all(x.stop_gradient for x in (*inputs, *weights))
        return wrap_all(recorder, outputs, "onnx", is_stopped)


class Recordings:
    """One recording serves all sizes, unless the ops to record turn out to depend on them.

    Then each set of shapes gets its own. So does each value of an input that acts as an option,
    such as the axes of a sum.
    """

    def __init__(self, model: Model) -> None:
        self.model = model
        self._known: dict[tuple, Captured] = {}
        self._options: tuple[int, ...] = ()
        self._is_general = False
        if all(each.shape is not None for each in model.inputs):
            self._try_general()

    def __reduce__(self) -> Any:
        """A copy starts with no recordings."""
        return object.__new__, (Recordings,), vars(self) | {"_known": {}}

    def _try_general(self) -> None:
        """It also finds the faults of a model before its first call."""
        specs = [TensorSpec(x.shape, x.dtype) for x in self.model.inputs]  # type: ignore[arg-type]
        is_open = not all(spec.is_static for spec in specs)
        with suppress(UndecidedError, *[ShapeError] * is_open), Capture("onnx") as capture:
            inputs = list(map(capture.stand_in, specs))
            record(self.model, inputs, [capture.stand_in(x.spec) for x in self.model.weights])
            self._is_general = True

    def call(self, inputs: list[Tensor], weights: list[Tensor]) -> list[Tensor]:
        tensors = inputs + weights
        kinds = [(x.stop_gradient, x.spec.dtype) for x in tensors]
        key: tuple = (thread.grad_enabled, thread.autocast, *kinds)
        if not self._is_general:
            values = [inputs[at].numpy().tobytes() for at in self._options]
            key += (self._options, *values, *[x.spec.shape for x in inputs])
        if (captured := self._known.get(key)) is None:
            if (captured := self._capture(inputs, weights)) is None:
                return self.call(inputs, weights)
            if len(self._known) >= MAX_RECORDINGS:
                self._known.pop(next(iter(self._known)), None)
            self._known[key] = captured
        return captured(tensors)

    def _capture(self, inputs: list[Tensor], weights: list[Tensor]) -> Captured | None:
        """None if it has found more inputs that act as options."""
        if trained := [
            self.model.inputs[at].name for at in self._options if not inputs[at].stop_gradient
        ]:
            raise UnsupportedError(f"{trained} decide which ops run, and so can have no gradient")
        fixed = {at: inputs[at].numpy() for at in self._options}
        specs = [x.spec for x in inputs]
        if self._is_general:
            specs = list(map(Input.spec_for, self.model.inputs, specs))
        with Capture("onnx") as capture:
            fed = list(map(capture.stand_in, specs, (x.stop_gradient for x in inputs)))
            stored = [capture.stand_in(x.spec, x.stop_gradient) for x in weights]
            try:
                return capture.finish(record(self.model, fed, stored, fixed))
            except UndecidedError as error:
                sources = _sources_of(error.value)
                found = [at for at, x in enumerate(fed) if capture.recorder.current(x) in sources]
                if not found or any(inputs[at].size > MAX_KNOWN for at in found):
                    raise
        self._options = (*self._options, *found)
        return None


def _sources_of(value: Value | None) -> set[Any]:
    """The values whose elements `value` is computed from."""
    seen, pending = set(), [] if value is None else [value.ref]
    while pending:
        if (each := pending.pop()) not in seen:
            seen.add(each)
            if isinstance(each.owner, Operation) and not isinstance(each.owner, DimOp):
                pending += each.owner.operands
    return seen
