"""Chooses how a GPU's threads share a kernel that is no tiled contraction.

Each point of the space gets a team of threads, whose members take turns through its loops.
"""

from irgrad.dialects.extents import Size, ceildiv, product, stride, symbol
from irgrad.dialects.kernel import LaunchOp, LoopOp, StoreOp
from irgrad.dialects.op import Attrs
from irgrad.passes.estimates import typical
from irgrad.passes.targets import Gpu
from irgrad_runtime.abi import BLOCK_THREADS

WARP = 32
LARGEST_TEAM = 1 << 20
LONGEST_CHAIN = 1024
"""The most terms that one thread adds up, which bounds its rounding error."""
RUN = 4
"""How many consecutive elements a thread takes, where one wide access can move them."""
OVERLAPPED_TERMS = 4
"""So many terms are in flight at once, and take a thread hardly longer than one."""
SECTOR = 8
"""Neighbouring threads that read fewer neighbouring elements waste bandwidth."""


def choose_teams(launch: LaunchOp, gpu: Gpu) -> Attrs:
    points, last = typical(product(launch.attrs["space"])), tuple(launch.axes)[-1:]
    if not launch.loops:
        is_wide = last and launch.axes[last[0]] % RUN == 0 and points >= gpu.threads
        return {"team": 1, "along": last, "lanes": RUN if is_wide else 1}
    most = _largest_team(launch)
    if any(loop.accumulates for loop in launch.loops):
        rows = typical(product(launch.loops[0].attrs["over"]))
        owners = max(min(most, rows, gpu.threads // max(points, 1)), 1)
        return {"team": 1 << (owners.bit_length() - 1), "along": last}

    length = max(typical(product(loop.attrs["over"])) for loop in launch.loops)
    is_across = _reads_along_loops(launch)
    along = tuple(name for loop in launch.loops for name in tuple(loop.axes)[-1:])

    def is_worth_doubling(team: int) -> bool:
        terms = -(-length // team)
        if 2 * team > most or terms <= OVERLAPPED_TERMS:
            return False
        if terms > LONGEST_CHAIN or (is_across and team < WARP):
            return True
        stays_coalesced = is_across or BLOCK_THREADS // (2 * team) >= min(points, SECTOR)
        return points * team < gpu.threads and (stays_coalesced or terms > 4 * OVERLAPPED_TERMS)

    team = 1
    while is_worth_doubling(team):
        team *= 2
    return {"team": team, "along": along if is_across and team > 1 else last}


def fits_teams(launch: LaunchOp) -> bool:
    """Whether code can be made for the kernel's schedule, which may be hand-written."""
    lanes, last = launch.attrs["lanes"], (1, *launch.attrs["space"])[-1]
    has_runs = lanes == 1 or (lanes <= RUN and not launch.loops and last % lanes == 0)
    return has_runs and launch.attrs["team"] <= _largest_team(launch)


def _largest_team(launch: LaunchOp) -> int:
    if any(loop.accumulates for loop in launch.loops):
        return LARGEST_TEAM if _has_row_owners(launch) else 1
    # Without a fold the members never meet, so they need not share a block.
    return BLOCK_THREADS if has_folds(launch) else 1 if _stores_outside(launch) else LARGEST_TEAM


def count_team_blocks(launch: LaunchOp) -> Size:
    return ceildiv(count_runs(launch) * launch.attrs["team"], BLOCK_THREADS)


def count_runs(launch: LaunchOp) -> Size:
    """How many teams the kernel needs."""
    return product(launch.attrs["space"]) // launch.attrs["lanes"]


def has_folds(launch: LaunchOp) -> bool:
    return any(loop.results for loop in launch.loops)


def _stores_outside(launch: LaunchOp) -> bool:
    return any(isinstance(op, StoreOp) for op in launch.body.ops)


def _reads_along_loops(launch: LaunchOp) -> bool:
    """Whether more accesses are contiguous along their loop than along the space."""
    votes = 0
    for op in launch.accesses():
        if isinstance(loop := op.parent_op(), LoopOp):
            for nest, vote in ((loop, 1), (launch, -1)):
                votes += vote * any(stride(op.attrs["at"], n) == 1 for n in tuple(nest.axes)[-1:])
    return votes > 0 or not launch.axes


def _has_row_owners(launch: LaunchOp) -> bool:
    """Whether each member of a scatter can own some rows, to fill and then update in order."""
    stores = [op for op in launch.accesses() if isinstance(op, StoreOp)]
    if len(launch.loops) != 2 or len(stores) != 2 or has_folds(launch):
        return False
    (clearing, _), (clear, add) = launch.loops, stores
    if len(clearing.axes) != 1 or clear.parent_op() is not clearing or clear.row is not None:
        return False
    (row,) = clearing.axes
    return clear.attrs["at"] == add.attrs["at"] + symbol(row) * add.attrs["step"]
