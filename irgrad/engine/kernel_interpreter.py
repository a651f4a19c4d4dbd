"""Interprets a kernel with NumPy, running all the iterations of each loop at once."""

from collections.abc import Mapping, Sequence
from functools import reduce

import numpy as np
from xdsl.ir import Block, SSAValue

from irgrad.dialects.errors import BadIndexError, IRError
from irgrad.dialects.extents import Extent
from irgrad.dialects.families import PointwiseOp
from irgrad.dialects.kernel import (
    AccessOp,
    LaunchOp,
    LoadOp,
    LoopOp,
    RunningSumOp,
    ScalarOp,
    StoreOp,
    YieldOp,
)
from irgrad.dialects.kernel.grids import Grid, lift, read
from irgrad.dialects.kernel.pairs import split_arrays
from irgrad.dialects.op import evaluate_quietly
from irgrad.dialects.specs import spec_of


def _outside(sizes: Mapping[str, int]) -> Grid:
    return Grid(indices={name: np.array(size) for name, size in sizes.items()})


def start_results(
    launch: LaunchOp, operands: Sequence[np.ndarray], sizes: Mapping[str, int]
) -> list[np.ndarray]:
    """A kernel's results before it has stored anything."""
    outside, specs = _outside(sizes), [spec_of(result.type) for result in launch.results]
    results = [np.zeros([int(outside(size)) for size in spec.shape], spec.dtype) for spec in specs]
    if launch.attrs["inherits"]:
        kept = min(operands[0].size, results[0].size)
        results[0].reshape(-1)[:kept] = operands[0].reshape(-1)[:kept]
    return results


def run_kernel(
    launch: LaunchOp, operands: Sequence[np.ndarray], sizes: Mapping[str, int]
) -> list[np.ndarray]:
    results = start_results(launch, operands, sizes)
    buffers: dict[SSAValue, np.ndarray] = {
        buffer: x.ravel().view(spec_of(buffer.type).dtype)
        for buffer, x in zip(launch.body.args, (*operands, *results), strict=True)
    }
    grid = _outside(sizes).extend(list(launch.axes), launch.attrs["space"])
    if 0 not in grid.shape:
        _run_block(launch.body, grid, buffers, {})
    return results


def _run_block(
    block: Block,
    grid: Grid,
    buffers: Mapping[SSAValue, np.ndarray],
    values: dict[SSAValue, np.ndarray],
) -> None:
    def position(op: AccessOp) -> np.ndarray:
        at = grid(op.attrs["at"] + op.offset)
        return at if op.row is None else at + values[op.row] * grid(op.attrs["step"])

    for op in block.ops:
        match op:
            case ScalarOp():
                number = op.attrs["value"]
                results = [
                    grid(number)
                    if isinstance(number, Extent)
                    else np.array(number, op.attrs["dtype"])
                ]
            case LoadOp():
                guard = np.array(True) if op.guard is None else values[op.guard]
                loaded = read(buffers[op.buffer], [position(op)], grid.active & guard)
                results = [np.where(guard, loaded, loaded.dtype.type(0))]
            case StoreOp():
                active = grid.active
                if op.row is not None and op.attrs["count"] != 0:
                    place = values[op.row] - grid(op.attrs["first"])
                    active = active & (place >= 0) & (place < grid(op.attrs["count"]))
                active = np.broadcast_to(active, grid.shape)
                _store(op, buffers[op.buffer], position(op), values[op.operands[1]], active)
                results = []
            case LoopOp():
                inner = grid.extend(op.attrs["axes"], op.attrs["over"])
                visible = {ssa: lift(array, len(op.axes)) for ssa, array in values.items()}
                _run_block(op.body, inner, buffers, visible)
                results = []
                for how, terms in op.folds():
                    arrays = [visible[term] for term in terms]
                    sides = split_arrays(*arrays) if op.attrs["pairs"] else [arrays]
                    results.append(reduce(np.add, (inner.fold(how, x, grid) for x in sides)))
            case RunningSumOp():
                results = [grid.running_sum(values[op.operands[0]], len(op.loop.axes))]
            case PointwiseOp():
                try:
                    results = [
                        evaluate_quietly(type(op), [values[x] for x in op.operands], op.attrs)
                    ]
                except IRError as error:
                    raise error.at(op.location, op.name) from None
            case YieldOp():
                results = []
            case _:
                raise IRError("cannot stand in a kernel").at(op.location, op.name)
        values.update(zip(op.results, results, strict=True))


def _store(
    op: StoreOp, buffer: np.ndarray, at: np.ndarray, value: np.ndarray, active: np.ndarray
) -> None:
    at, value = (np.broadcast_to(array, active.shape)[active] for array in (at, value))
    if ((at < 0) | (at >= buffer.size)).any():
        raise BadIndexError(f"a store leaves a result of {buffer.size} elements")
    if op.row is None or op.attrs["combine"] == "set":
        buffer[at] = value
    else:
        with np.errstate(all="ignore"):
            (np.add if op.attrs["combine"] == "sum" else np.maximum).at(buffer, at, value)
