"""Chooses how `split-reductions` cuts a fold for a GPU, where parts cost one more wave."""

from irgrad.dialects import extents
from irgrad.dialects.extents import product
from irgrad.dialects.kernel import ContractOp, FoldOp
from irgrad.dialects.kernel.maps import bind
from irgrad.dialects.specs import spec_of
from irgrad.passes.estimates import typical
from irgrad.passes.schedule.panels import Product, best_panel
from irgrad.passes.schedule.teams import LONGEST_CHAIN, SECTOR
from irgrad.passes.targets import Gpu
from irgrad_runtime.abi import BLOCK_THREADS

WAVE_CYCLES = 2000
PART_TERMS = 16
"""How many terms a thread takes of a part. A fold that gives it a few times more is split."""
OPEN_PART_LENGTH = 256


def terms_per_gpu_part(op: FoldOp, gpu: Gpu) -> int | None:
    """How many terms each part should fold, or None to leave the op whole."""
    over = op.attrs["over"]
    if extents.axes_in(*over) or 0 in (*over, *op.spec.shape):
        return None
    results, length = typical(op.spec.count), typical(product(over))
    # A length that is not known yet may be far more than a few results' threads can take.
    is_open = not isinstance(product(over), int) and results < gpu.threads // SECTOR
    if isinstance(op, ContractOp) and op.column_axis is not None:
        terms = _contraction_terms(op, length, gpu)
        return max(terms or 0, OPEN_PART_LENGTH) if is_open else terms
    team = BLOCK_THREADS // (1 if op.folds_rows else min(results, SECTOR))
    is_idle = results * team < gpu.threads and length > 2 * PART_TERMS * team
    is_open &= not op.folds_rows or results < SECTOR  # rows stay whole, for `fuse`
    return PART_TERMS * team if is_open or is_idle or length > LONGEST_CHAIN * team else None


def _contraction_terms(op: ContractOp, length: int, gpu: Gpu) -> int | None:
    reads = (extents.symbols(*op.attrs[name]) for name in op.map_names)
    batch, rows, columns = map(typical, Product.of(bind("i", op.spec.shape), *reads).sizes)
    itemsize, factors = op.spec.dtype.itemsize, spec_of(op.operands[0].type).dtype

    def cycles(terms: int) -> float:
        parts = -(-length // terms)
        own, panel = best_panel(batch * parts, rows, columns, terms, factors, gpu)
        if terms > 4 * LONGEST_CHAIN * panel.team:
            return float("inf")
        moved = 2 * parts * batch * rows * columns * itemsize
        return own + (parts > 1) * (WAVE_CYCLES + moved / (16 * gpu.multiprocessors))

    shorter = [1 << power for power in range(6, 13) if 1.5 * (1 << power) <= length]
    best = min([length, *shorter], key=cycles)
    return None if best == length else best
