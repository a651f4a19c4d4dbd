"""The base of the built-in optimizers, whose rules serve a whole parameter or some of its rows."""

from collections.abc import Callable

from irgrad.dialects.value import Value
from irgrad.frontend.program import Block
from irgrad.frontend.recording import current_recorder, recording
from irgrad.frontend.sparse_rows import SparseRows
from irgrad.frontend.tensor import Tensor
from irgrad.optimizer.optimizer import Optimizer, Pair


def repeated(scalar: Value, x: Value) -> Value:
    """A 0-d value as an operand to go with `x`."""
    return scalar.astype(x.dtype).broadcast_like(x)


class RuleOptimizer(Optimizer):
    """A subclass gives `_updated`, which is written on values."""

    _rows: SparseRows | None = None
    """Those that the update under way is limited to."""

    def _append_optimize_op(self, block: Block, param_and_grad: Pair) -> None:
        parameter, gradient = param_and_grad
        own_rate = self._create_param_lr(param_and_grad)
        with recording(type(self).__name__) as recorder:
            value, slope, rate = map(recorder.read, (parameter, gradient, own_rate))
            rate = self._scaled_rate(parameter, rate)
            self._rows = self._sparse_rows(slope)
            slope = self._rows.rows() if self._rows else slope
            value = self._shrunk(parameter, value, rate)
            self._replace(parameter, value, lambda x: self._updated(parameter, x, slope, rate))

    def _accumulate(
        self, kind: str, parameter: Tensor, step: Callable[[Value], Value], first: float = 0.0
    ) -> Value:
        """Replaces a parameter's slot, which starts as `first`, by `step` of it."""
        slot = self._add_accumulator(kind, parameter, fill_value=first)
        return self._replace(slot, current_recorder().read(slot), step)

    def _average(self, kind: str, parameter: Tensor, term: Value, decay: float) -> Value:
        """Moves a parameter's slot towards `term`."""
        decay = term.dtype.type(decay).item()  # rounded first, so that the two weights sum to 1
        return self._accumulate(kind, parameter, lambda old: old * decay + term * (1 - decay))

    def _replace(self, tensor: Tensor, old: Value, step: Callable[[Value], Value]) -> Value:
        rows = self._rows
        new = step(rows.take(old) if rows else old)
        current_recorder().rebind(tensor, rows.put(old, new) if rows else new)
        return new

    def _sparse_rows(self, gradient: Value) -> SparseRows | None:
        """The only rows to update, or None for all."""
        return None

    def _scaled_rate(self, parameter: Tensor, rate: Value) -> Value:
        return rate

    def _shrunk(self, parameter: Tensor, value: Value, rate: Value) -> Value:
        """The whole parameter, as the update is to find it."""
        return value

    def _updated(self, parameter: Tensor, value: Value, gradient: Value, rate: Value) -> Value:
        """The parameter's next value. `rate` is a `SCALAR`."""
        raise NotImplementedError
