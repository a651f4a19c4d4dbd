"""Chooses the panel of a contraction: the part of its result that one block of a GPU computes.

The block copies a slab of each factor to shared memory, `depth` terms at a time. Each thread sums
a small tile in registers. Where the panel has fewer tiles than the block has threads, a team of
threads shares each tile, and each member takes a slice of the slab's terms. On
tensor cores a warp takes the place of a thread.
"""

import itertools
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache

import numpy as np
from xdsl.ir import SSAValue

from irgrad.dialects import extents
from irgrad.dialects.core import CastOp
from irgrad.dialects.extents import Size, ceildiv, product, stride
from irgrad.dialects.kernel import LaunchOp, LoadOp, LoopOp
from irgrad.dialects.kernel.loops import axes_read_by, ops_behind
from irgrad.dialects.op import Attrs
from irgrad.dialects.specs import FLOAT32, HALVES, element_type, spec_of, widened
from irgrad.passes.estimates import typical
from irgrad.passes.schedule.teams import RUN, WARP
from irgrad.passes.targets import GPUS, Gpu
from irgrad_runtime.abi import BLOCK_THREADS

SHARED_BYTES = 48 * 1024
TILE_BYTES = 128
PREFETCH_BYTES = 96
"""A thread holds its tile, and its share of the next slabs, in registers."""
PADDING = 4
"""Extra elements on each line of shared memory, which spread its columns over the banks."""
TF32 = "tf32"
CORE_SIDE = 16
"""A warp's tile is made of squares with this side."""

# In cycles of one multiprocessor.
MEMORY_LATENCY = 600
CACHE_BYTES_PER_CYCLE = 48
CORE_CYCLES = 8
"""For one instruction of a tensor core. It follows from the peak rate, and was not measured."""


@dataclass(frozen=True)
class Product:
    """A contraction as matrix products. The first factor spans `rows`, the second `columns`."""

    batch: dict[str, Size]
    rows: dict[str, Size]
    columns: dict[str, Size]

    @classmethod
    def of(cls, axes: Mapping[str, Size], first: set[str], second: set[str]) -> "Product":
        """`first` and `second` name what each factor, or the extent of the sum, depends on."""
        columns = {name: extent for name, extent in axes.items() if name not in first}
        rows = {n: extent for n, extent in axes.items() if n in first and n not in second}
        return cls({n: extent for n, extent in axes.items() if n in first & second}, rows, columns)

    @property
    def sizes(self) -> tuple[Size, ...]:
        return tuple(product(group.values()) for group in (self.batch, self.rows, self.columns))


def product_of(launch: LaunchOp) -> Product:
    (loop,) = launch.loops
    ragged = extents.symbols(*loop.attrs["over"])
    return Product.of(launch.axes, *(axes_read_by(factor) | ragged for factor in loop.yielded))


@dataclass(frozen=True)
class Panel:
    rows: int
    columns: int
    tile_rows: int
    tile_columns: int
    depth: int
    cores: str = ""

    @property
    def workers(self) -> int:
        """How many threads hold one tile together."""
        return WARP if self.cores else 1

    @property
    def sums(self) -> int:
        """How many each thread holds."""
        return self.tile_rows * self.tile_columns // self.workers

    @property
    def team(self) -> int:
        return BLOCK_THREADS * self.sums // (self.rows * self.columns)

    @property
    def run(self) -> int:
        """How many consecutive terms a member takes at once."""
        return {"": RUN, TF32: 8}.get(self.cores, 16)

    @property
    def packing(self) -> int:
        """How many elements of a slab take the room of one sum."""
        return 1 if self.cores in ("", TF32) else 2

    def padding(self, runs_along_terms: bool) -> int:
        """That of a slab's lines, such that the lanes of a warp read different banks."""
        return PADDING * (2 if self.cores and not runs_along_terms else self.packing)

    def slab_size(self, side: int) -> int:
        """Room for either orientation."""
        return side * self.depth + self.padding(False) * max(side, self.depth)

    @property
    def shared_size(self) -> int:
        """The partial sums take the place of the slabs."""
        partial_sums = self.team * self.rows * (self.columns + PADDING)
        slabs = self.slab_size(self.rows) + self.slab_size(self.columns)
        return max(slabs // self.packing, partial_sums)

    def count_blocks(self, batch: Size, rows: Size, columns: Size) -> Size:
        return batch * ceildiv(rows, self.rows) * ceildiv(columns, self.columns)


def panel_of(launch: LaunchOp) -> Panel:
    rows, columns, tile_rows, tile_columns = launch.attrs["panel"]
    return Panel(
        rows, columns, tile_rows, tile_columns, launch.attrs["depth"], launch.attrs["cores"]
    )


def has_panels(launch: LaunchOp) -> bool:
    loop = launch.contraction
    return loop is not None and bool(loop.axes) and bool(product_of(launch).rows)


def fits_panels(launch: LaunchOp) -> bool:
    """Whether code can be made for the kernel's schedule, which may be hand-written."""
    if not has_panels(launch) or len(launch.attrs["along"]) != 2:
        return False
    panel, dtype = panel_of(launch), _factor_dtype(launch.loops[0])
    own_cores = cores_for(dtype, GPUS["cuda-tf32"])
    return panel.cores in ("", own_cores) and panel in list_panels(
        widened(dtype).itemsize, panel.cores
    )


def half_behind(factor: SSAValue) -> SSAValue | None:
    """The half-precision scalar that a float32 factor is a cast of."""
    if not isinstance(op := factor.owner, CastOp) or op.spec.dtype != FLOAT32:
        return None
    return op.operands[0] if spec_of(op.operands[0].type).dtype in HALVES else None


def _factor_dtype(loop: LoopOp) -> np.dtype:
    """The narrowest that holds both factors."""
    first, second = (spec_of((half_behind(x) or x).type).dtype for x in loop.yielded)
    return first if first == second else FLOAT32


def cores_for(factors: np.dtype, gpu: Gpu) -> str:
    """The type in which tensor cores are to multiply, or nothing if they are not."""
    if factors in HALVES and gpu.has_tensor_cores:
        return str(element_type(factors))
    return TF32 if factors == FLOAT32 and gpu.allows_tf32 else ""


def choose_panels(launch: LaunchOp, gpu: Gpu) -> Attrs:
    (loop,), shape = launch.loops, product_of(launch)
    batch, rows, columns = map(typical, shape.sizes)
    length = typical(product(loop.attrs["over"]))
    _, panel = best_panel(batch, rows, columns, length, _factor_dtype(loop), gpu)
    along = tuple(
        _contiguous_axis(factor, list(side)[-1], list(loop.axes)[-1])
        for factor, side in zip(loop.yielded, (shape.rows, shape.columns), strict=True)
    )
    return {
        "panel": (panel.rows, panel.columns, panel.tile_rows, panel.tile_columns),
        "depth": panel.depth,
        "team": panel.team,
        "along": along,
        "cores": panel.cores,
    }


def _contiguous_axis(factor: SSAValue, side: str, term: str) -> str:
    """Neighbouring threads load along the axis on which the factor's elements lie closest."""
    loads = [op for op in ops_behind(factor) if isinstance(op, LoadOp)]

    def distance(name: str) -> int:
        steps = (stride(load.attrs["at"], name) for load in loads)
        return sum(RUN if step is None else abs(typical(step)) for step in steps)

    return min((term, side), key=distance)


@cache
def best_panel(
    batch: int, rows: int, columns: int, length: int, factors: np.dtype, gpu: Gpu
) -> tuple[float, Panel]:
    """The quickest panel for so many products of these sizes, and their cycles."""
    itemsize = widened(factors).itemsize

    def cycles(panel: Panel) -> float:
        blocks = typical(panel.count_blocks(batch, rows, columns))
        return _cycles(panel, blocks, length, itemsize, gpu)

    best = min(list_panels(itemsize, cores_for(factors, gpu)), key=cycles)
    return cycles(best), best


@cache
def list_panels(itemsize: int, cores: str = "") -> list[Panel]:
    sides = (8, 16, 32, 64, 128, 256)
    tiles = [(16, 16), (32, 16), (32, 32)] if cores else [(2, 2), (4, 2), (4, 4), (8, 4)]
    choices = itertools.product(sides, sides, tiles, (4, *sides))
    return [
        panel
        for panel in (
            Panel(rows, columns, *tile, depth, cores) for rows, columns, tile, depth in choices
        )
        if 0 < panel.run * panel.team <= panel.depth
        and panel.tile_rows <= panel.rows
        and panel.tile_columns <= panel.columns
        and panel.sums * itemsize <= TILE_BYTES
        and (panel.rows + panel.columns) * panel.depth * itemsize <= PREFETCH_BYTES * BLOCK_THREADS
        and panel.shared_size * itemsize <= SHARED_BYTES
    ]


def _cycles(panel: Panel, blocks: int, length: int, itemsize: int, gpu: Gpu) -> float:
    steps, terms = -(-length // panel.depth), panel.depth // panel.team
    tile, edge = panel.sums, panel.tile_rows + panel.tile_columns
    loaded = (panel.rows + panel.columns) * panel.depth
    results = panel.rows * panel.columns / BLOCK_THREADS
    # A block's eight warps share four schedulers, and one path to shared memory.
    if panel.cores:
        runs = terms / panel.run
        arithmetic, reading = runs * tile / 4 * CORE_CYCLES, 2 * runs * edge
    else:
        arithmetic, reading = terms * (tile + edge / RUN), 5 * terms * edge
    issue = 2 * (arithmetic + 4 * loaded / BLOCK_THREADS + 20)
    step = max(issue, reading, loaded * itemsize / panel.packing / CACHE_BYTES_PER_CYCLE)
    busy = steps * step + 2 * (100 + 4 * tile + 20 * max(results, 1))
    waiting = MEMORY_LATENCY * (1 + -(-results // (2 * RUN)))
    waiting += (steps - 1) * max(MEMORY_LATENCY - step, 0) + 100 * steps
    rounds = -(-blocks // gpu.multiprocessors)
    elapsed = rounds * busy + -(-rounds // 2) * waiting  # two blocks wait at once
    occupied = blocks / gpu.multiprocessors * (busy + waiting / 2)
    # Idle multiprocessors are not wasted, since other kernels may share the wave.
    return 0.6 * elapsed + 0.4 * occupied
