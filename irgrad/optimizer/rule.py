"""The base of the built-in optimizers, whose rules serve a whole parameter or some of its rows."""

from collections.abc import Callable

from irgrad.dialects.specs import HALVES, widened
from irgrad.dialects.value import Value
from irgrad.frontend.program import Block
from irgrad.frontend.recording import current_recorder, recording
from irgrad.frontend.sparse_rows import SparseRows
from irgrad.frontend.tensor import Tensor
from irgrad.optimizer.optimizer import Optimizer, Pair
from irgrad.optimizer.state import MASTER


def repeated(scalar: Value, x: Value) -> Value:
    """A 0-d value as an operand to go with `x`."""
    return scalar.astype(x.dtype).broadcast_like(x)


class RuleOptimizer(Optimizer):
    """A subclass gives `_updated`, which is written on values.

    A parameter of half precision is updated in float32, and has accumulators of that type.
    """

    _multi_precision = False
    """Whether such a parameter keeps a copy in float32, in which small steps can add up."""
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
            slope, holder = slope.astype(widened(slope.dtype)), parameter
            precise = value.astype(widened(value.dtype))
            if self._multi_precision and parameter.dtype in HALVES:
                master = recorder.read(holder := self._wide_slot(MASTER, parameter))
                is_current = master.astype(value.dtype).equal(value)  # not if the user has set it
                precise = is_current.where(master, precise)
            precise = self._shrunk(parameter, precise, rate)
            self._replace(holder, precise, lambda x: self._updated(parameter, x, slope, rate))
            if holder is not parameter:
                recorder.rebind(parameter, recorder.read(holder).astype(parameter.dtype))

    def _wide_slot(self, kind: str, parameter: Tensor, first: float = 0.0) -> Tensor:
        return self._add_accumulator(kind, parameter, widened(parameter.dtype), first)

    def _accumulate(
        self, kind: str, parameter: Tensor, step: Callable[[Value], Value], first: float = 0.0
    ) -> Value:
        """Replaces a parameter's slot, which starts as `first`, by `step` of it."""
        slot = self._wide_slot(kind, parameter, first)
        return self._replace(slot, current_recorder().read(slot), step)

    def _average(self, kind: str, parameter: Tensor, term: Value, decay: float) -> Value:
        """Moves a parameter's slot towards `term`."""
        decay = term.dtype.type(decay).item()  # rounded first, so that the two weights sum to 1
        return self._accumulate(kind, parameter, lambda old: old * decay + term * (1 - decay))

    def _replace(self, tensor: Tensor, old: Value, step: Callable[[Value], Value]) -> Value:
        rows = self._rows
        new = step(rows.take(old) if rows else old)
        current_recorder().rebind(
            tensor, (rows.put(old, new) if rows else new).astype(tensor.dtype)
        )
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
