"""Jacobians and Hessians in a static program: whole, or as products with a vector."""

import math
from collections.abc import Callable, Sequence
from typing import Any

from xdsl.ir import SSAValue

from irgrad.dialects.batching import lift, move_axis
from irgrad.dialects.control import CustomGradientOp
from irgrad.dialects.control.regions import or_zeros
from irgrad.dialects.core import IdentityOp
from irgrad.dialects.errors import DTypeError, ShapeError
from irgrad.dialects.extents import product
from irgrad.dialects.families import drop_axes
from irgrad.dialects.specs import INT64, TensorSpec, may_equal
from irgrad.dialects.value import Sizes, Value
from irgrad.frontend.arguments import as_list, require_choice
from irgrad.frontend.backward import paths_to, require_tensors, seed_for, stopped_values
from irgrad.frontend.batching import Batch
from irgrad.frontend.mode import thread
from irgrad.frontend.program import default_main_program, program_guard, program_of
from irgrad.frontend.recording import recording
from irgrad.frontend.static_recorder import ProgramError, StaticRecorder
from irgrad.frontend.tensor import Tensor
from irgrad.passes.autodiff import ancestors, differentiate, push_forward

Tensors = Tensor | Sequence[Tensor]
Seeds = Sequence[tuple[SSAValue, Value]]


def vjp(func: Callable[..., Tensors], xs: Tensors, v: Tensors | None = None) -> tuple[Any, Any]:
    inputs, ys = _call("vjp", func, xs)
    return ys, like(xs, _product("vjp", _pull, as_list(ys), v, inputs))


def jvp(func: Callable[..., Tensors], xs: Tensors, v: Tensors | None = None) -> tuple[Any, Any]:
    inputs, ys = _call("jvp", func, xs)
    return ys, like(ys, _product("jvp", _push, inputs, v, as_list(ys)))


def jacobian(ys: Tensors, xs: Tensors, batch_axis: int | None = None) -> Any:
    outputs, inputs = require_tensors("ys", ys), require_tensors("xs", xs)
    with program_guard(program_of(outputs[0])), recording("jacobian", "backward"):
        blocks = _Blocks(outputs, inputs, batch_axis)
        return like(ys, [like(xs, row) for row in blocks.of(blocks.outputs)])


def hessian(ys: Tensor, xs: Tensors, batch_axis: int | None = None) -> Any:
    outputs, inputs = require_tensors("ys", [ys]), require_tensors("xs", xs)
    with program_guard(program_of(ys)), recording("hessian", "backward"):
        blocks = _Blocks(outputs, inputs, batch_axis)
        (y,) = blocks.outputs
        require_one_number(y.spec, blocks.lead)
        gradients = _pull(blocks.recorder, [(y.ref, y.full_like(1))], blocks.inputs)
        return like(xs, [like(xs, row) for row in blocks.of(gradients)])


def checked_lead(ys: Sequence[Tensor], xs: Sequence[Tensor], batch_axis: int | None) -> int:
    """The number of batch axes."""
    require_choice("batch_axis", batch_axis, (None, 0))
    for tensor in (*ys, *xs):
        if not tensor.spec.is_float:
            raise DTypeError(f"needs floats, but '{tensor.name}' is {tensor.spec}")
        is_alike = (
            tensor.ndim and ys[0].ndim and may_equal(tensor.spec.shape[0], ys[0].spec.shape[0])
        )
        if batch_axis is not None and not is_alike:
            raise ShapeError(f"needs one batch size, but '{tensor.name}' is {tensor.spec}")
    if stopped := [x.name for x in xs if x.stop_gradient]:
        raise ProgramError(f"set stop_gradient = False on {stopped} before using them")
    return int(batch_axis is not None)


def require_one_number(y: TensorSpec, lead: int) -> None:
    if any(size != 1 for size in y.shape[lead:]):
        raise ShapeError(f"needs one number{' for each row' * lead}, but gets {y}")


def like(model: Tensors, items: Sequence[Any]) -> Any:
    return items[0] if isinstance(model, Tensor) else tuple(items)


def _call(what: str, func: Callable[..., Tensors], xs: Tensors) -> tuple[list[Tensor], Tensors]:
    """Calls `func` on copies, so that repeats, closures and `stop_gradient` have no part in it."""
    with recording(what) as recorder:
        copies = [
            recorder.wrap(recorder.emit(IdentityOp, recorder.read(x)), not x.spec.is_float, what)
            for x in require_tensors("xs", xs)
        ]
    require_tensors("the results of func", ys := func(*copies))
    return copies, ys


def _product(
    what: str,
    mode: Callable[[StaticRecorder, Seeds, Sequence[Value]], list[Value]],
    seeded: Sequence[Tensor],
    v: Tensors | None,
    wanted: Sequence[Tensor],
) -> list[Tensor]:
    vectors = [None] * len(seeded) if v is None else require_tensors("v", v)
    if len(vectors) != len(seeded):
        raise ValueError(f"{what} needs {len(seeded)} tensors as v, but gets {len(vectors)}")
    recorder = default_main_program().recorder
    with recording(what, "backward"):
        seeds = [seed_for(recorder, *pair) for pair in zip(seeded, vectors, strict=True)]
        found = mode(recorder, seeds, list(map(recorder.read, wanted)))
        return [recorder.wrap(value, not value.spec.is_float, what) for value in found]


def _pull(recorder: StaticRecorder, seeds: Seeds, inputs: Sequence[Value]) -> list[Value]:
    wrt = {x.ref for x in inputs}
    found = differentiate(recorder, seeds, wrt, stopped_values(recorder, wrt))
    return [or_zeros(found.get(x.ref), x) for x in inputs]


def _push(recorder: StaticRecorder, seeds: Seeds, outputs: Sequence[Value]) -> list[Value]:
    blocked = stopped_values(recorder, {x for x, _ in seeds})
    found = push_forward(recorder, seeds, [y.ref for y in outputs], blocked)
    return [or_zeros(found.get(y.ref), y) for y in outputs]


class _Blocks:
    """Makes the blocks of a Jacobian, each row or each column of them in one batch."""

    def __init__(self, ys: Sequence[Tensor], xs: Sequence[Tensor], batch_axis: int | None) -> None:
        self.recorder = recorder = default_main_program().recorder
        self.lead = checked_lead(ys, xs, batch_axis)
        if capture := thread.capture:
            xs = capture.variables(xs)
        self.outputs = list(map(recorder.read, ys))
        current = list(map(recorder.read, xs))
        blocked = stopped_values(recorder, {x.ref for x in current})
        used = paths_to(recorder, [y.ref for y in self.outputs], xs, blocked)
        self.inputs = []
        for x, value in zip(xs, current, strict=True):  # by the latest value that is used
            latest = [version for version in recorder.local_versions[x.name] if version in used]
            self.inputs.append(recorder.value(latest[-1]) if latest else value)

    def of(self, outputs: Sequence[Value]) -> list[list[Tensor]]:
        if self._prefers_forward(outputs):
            columns = [self._sweep(_push, x, outputs) for x in self.inputs]
            rows = [[block.mT for block in row] for row in zip(*columns, strict=True)]
        else:
            rows = [self._sweep(_pull, y, self.inputs) for y in outputs]
        return [
            [self._wrap(block, y, x) for block, x in zip(row, self.inputs, strict=True)]
            for row, y in zip(rows, outputs, strict=True)
        ]

    def _prefers_forward(self, outputs: Sequence[Value]) -> bool:
        """A hand-written gradient need not be linear, and only reverse mode takes it as it is."""
        rows, columns = (
            sum(product(x.shape[self.lead :]) for x in side) for side in (outputs, self.inputs)
        )
        if isinstance(rows, int) and isinstance(columns, int):
            is_tall = columns <= rows
        else:
            is_tall = isinstance(columns, int)
        ops = ancestors(self.recorder, [y.ref for y in outputs])
        return is_tall and not any(
            isinstance(inner, CustomGradientOp) for op in ops for inner in op.walk()
        )

    def _flat(self, x: Value) -> Sizes:
        return (*x.sizes[: self.lead], math.prod(x.sizes[self.lead :]))

    def _sweep(
        self, mode: Callable[..., list[Value]], seeded: Value, wanted: Sequence[Value]
    ) -> list[Value]:
        """For each of `wanted`, a block `[*batch, elements of seeded, elements of it]`."""
        recorder, flat = self.recorder, self._flat(seeded)
        count = flat[-1]
        grid = recorder.full((count, *flat), 0, INT64)
        basis = grid.positions(0).equal(grid.positions(len(flat))).astype(seeded.dtype)
        batch = Batch(recorder)
        seed = batch.stand_in(basis.reshape((count, *seeded.sizes)))
        found = batch.finish(mode(recorder, [(seeded.ref, seed)], wanted))
        return [
            move_axis(lift(block, count).reshape((count, *self._flat(x))), 0, self.lead)
            for block, x in zip(found, wanted, strict=True)
        ]

    def _wrap(self, block: Value, y: Value, x: Value) -> Tensor:
        absent = [self.lead + at for at, side in enumerate((y, x)) if side.rank == self.lead]
        shaped = block.reshape(drop_axes(block.sizes, absent)) if absent else block
        return self.recorder.wrap(shaped, False, "jacobian")
