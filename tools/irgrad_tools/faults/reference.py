"""What the interpreter gives for a call, and how far a right answer may lie from that."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial

import ml_dtypes
import numpy as np
from xdsl.dialects.builtin import ModuleOp
from xdsl.dialects.func import FuncOp

from irgrad.dialects.errors import IRError
from irgrad.dialects.functions import find_function
from irgrad.dialects.op import Attrs, TensorOp
from irgrad.dialects.specs import TensorSpec, kind_of, spec_of
from irgrad.dialects.state import inputs_of
from irgrad.engine.compiler import open_sizes
from irgrad.engine.interpreter import PLAIN, Rules, interpret
from irgrad_tools.faults.rounding import Perturber

Outputs = dict[str, np.ndarray]
"""The results of a call and its parameters afterwards, by names such as `result 0`."""

SAMPLES = (0, 1, 2, 3, 5, 8, 16, 32, 64, 128)
"""How many perturbed runs to have made before each look at an answer."""
MARGIN = 4
"""An answer may lie so many times the spread of those runs away."""


@dataclass(frozen=True)
class Call:
    """A module of one function, and what to run it on."""

    module: ModuleOp
    inputs: Sequence[np.ndarray]
    parameters: Mapping[str, np.ndarray]

    @property
    def function(self) -> FuncOp:
        return find_function(self.module)

    @property
    def open_sizes(self) -> tuple[int, ...]:
        specs = [spec_of(x.type) for x in inputs_of(self.function)]
        return open_sizes(specs, [x.shape for x in self.inputs])

    def of(self, module: ModuleOp) -> Call:
        return replace(self, module=module)

    def run(self, function: Callable[..., Sequence[np.ndarray]]) -> Outputs:
        """`function` takes the inputs and the parameters, as a compiled one does."""
        results = function(self.inputs, parameters := dict(self.parameters))
        outputs = {f"result {at}": result for at, result in enumerate(results)}
        return outputs | {f"parameter {name}": parameters[name] for name in sorted(parameters)}

    def interpret(self, rules: Rules = PLAIN) -> Outputs:
        return self.run(partial(interpret, self.module, rules=rules))


class Reference:
    """Judges each element by how far it moves in runs of the interpreter with other rounding.

    So an exact computation must give the very bits, a sum that cancels gets the room that it needs,
    and an element that hangs on a near tie is left open. Such runs are made only when needed.
    """

    def __init__(self, call: Call, reorders: bool = False, most_steps: float = np.inf) -> None:
        self.call, self.reorders, self.most_steps = call, reorders, most_steps
        self._steps = self._samples = 0
        self.outputs = call.run(partial(interpret, call.module, inspect=self._count))
        self.most_steps = 10 * self._steps + 1000
        """A variant of the call that runs more ops than this has a loop that does not end."""
        self._spreads = {name: np.zeros(y.shape) for name, y in self.outputs.items()}
        """Infinite for an element that rounding decides."""

    @property
    def decided_share(self) -> float:
        """The share of the elements that no perturbed run so far has left open."""
        spreads = self._spreads.values()
        total = sum(spread.size for spread in spreads)
        return sum(int(np.isfinite(spread).sum()) for spread in spreads) / total if total else 1

    def disagreement(self, got: Outputs) -> str | None:
        """Describes the first element that rounding cannot explain."""
        if list(got) != list(self.outputs):
            return f"it gives {list(got)}, not {list(self.outputs)}"
        for samples in SAMPLES:
            self.sample(samples)
            if not (found := next(filter(None, map(self._judge, got, got.values())), None)):
                break
        return found

    def sample(self, count: int) -> Outputs:
        """How far each element has moved, once there have been `count` perturbed runs."""
        while self._samples < count:
            self._samples += 1
            self._steps, outputs = 0, {}
            perturber = Perturber(self._samples, self.reorders)
            with suppress(IRError):  # rounding decides an index, a size, or whether a loop ends
                outputs = self.call.interpret(Rules(partial(self._evaluate, perturber)))
            for name, exact in self.outputs.items():
                if name in outputs and outputs[name].shape == exact.shape:
                    moved = _distance(outputs[name], exact)
                    self._spreads[name] = np.maximum(self._spreads[name], moved)
                else:
                    self._spreads[name] = np.full(max(exact.size, 1), np.inf)[None]
        return self._spreads

    def _count(self, *_: object) -> None:
        self._steps += 1
        if self._steps > self.most_steps:
            raise IRError("a loop does not end")

    def _evaluate(
        self, perturber: Perturber, op: type[TensorOp], operands: Sequence[np.ndarray], attrs: Attrs
    ) -> np.ndarray:
        self._count()
        return perturber.evaluate(op, operands, attrs)

    @np.errstate(over="ignore")
    def _judge(self, name: str, got: np.ndarray) -> str | None:
        exact, spread = self.outputs[name], self._spreads[name]
        if spread.size and np.isinf(spread).all() and got.dtype == exact.dtype:
            return None
        if TensorSpec.of(got) != TensorSpec.of(exact):
            return f"{name} is {TensorSpec.of(got)}, not {TensorSpec.of(exact)}"
        if got.tobytes() == exact.tobytes():
            return None
        if not (is_wrong := _distance(got, exact) > MARGIN * spread).any():
            return None
        at = tuple(np.argwhere(is_wrong)[0].tolist())
        return (
            f"{name}{list(at) if at else ''} is {got[at]!s}, not {exact[at]!s} "
            f"({is_wrong.sum()} of {exact.size} elements differ)"
        )


@np.errstate(all="ignore")
def _distance(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    """Infinite between unequal integers, or if just one is not finite. Zeros differ by a hair."""
    if kind_of(x.dtype) != "f":
        return np.where(x == y, 0, np.inf)
    hair = float(ml_dtypes.finfo(x.dtype).smallest_subnormal)
    x, y = x.astype(np.float64), y.astype(np.float64)
    gap = np.where(x == y, hair * (np.signbit(x) != np.signbit(y)), abs(x - y))
    return np.where(np.isnan(gap), np.where(np.isnan(x) & np.isnan(y), 0, np.inf), gap)
