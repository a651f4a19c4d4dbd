"""A kernel in which a team of threads takes each point of the space."""

from collections.abc import Sequence
from functools import reduce

from irgrad.codegen.body import memory_element
from irgrad.codegen.llvm import Integer, Ref
from irgrad.codegen.ptx.function import Mask
from irgrad.codegen.ptx.threads import ThreadWriter
from irgrad.dialects import extents
from irgrad.dialects.kernel import LoopOp, StoreOp
from irgrad.dialects.specs import BOOL, spec_of
from irgrad.dialects.value import Value
from irgrad.passes.estimates import even_part
from irgrad.passes.schedule.teams import WARP, count_runs, has_folds
from irgrad_runtime.abi import BLOCK_THREADS

UNROLLED_OPS = 64
"""About how many scalar ops an unrolled trip of a loop may hold."""
MAX_UNROLLED_TERMS = 16


class TeamWriter(ThreadWriter):
    def write_block(self) -> None:
        function, launch = self.function, self.launch
        self.team, lanes, runs = launch.attrs["team"], launch.attrs["lanes"], count_runs(launch)
        self.is_across = launch.axes.keys().isdisjoint(launch.attrs["along"])
        """Whether the members of a team are neighbours."""
        number, self.member, is_exact = self._place_thread()
        if not is_exact:
            inside = function.below(number, self.index(runs))
            self.mask = function.both(inside, function.below(self.member, self.team))
            if any(extents.axes_in(*loop.attrs["over"]) for loop in launch.loops):
                number = function.minimum(number, self.index(runs - 1))  # to keep loops finite
        self.locate(number, launch.axes, lanes)
        self.store_mask = function.below(self.member, 1)
        for _ in self.run("".join(list(launch.axes)[-1:]), lanes):
            self.write_ops(launch.body.ops)
        all_have_effects = launch.checks or any(map(_has_stores, launch.loops))
        if self.team > 1 and has_folds(launch) and all_have_effects:
            function.barrier()  # a result may overwrite what another member has yet to read
        self.flush()

    def _place_thread(self) -> tuple[Integer, Integer, bool]:
        """The number of this thread's team, its own in that, and whether all threads have one."""
        function, team, runs = self.function, self.team, count_runs(self.launch)
        is_exact = runs * team % BLOCK_THREADS == 0
        flat = function.add(function.multiply(function.block, BLOCK_THREADS), function.thread)
        if self.is_across or team == 1:
            number, member = function.split(flat, [0, team])
        elif has_folds(self.launch):
            member, slot = function.split(function.thread, [team, BLOCK_THREADS // team])
            number = function.add(function.multiply(function.block, BLOCK_THREADS // team), slot)
        else:
            member, number = function.split(flat, [team, self.index(runs)])
        return number, member, is_exact

    def may_add(self, row: Ref) -> Mask:
        if self.team == 1:
            return None
        owner = self.function.binary("and", row, self.team - 1)
        return self.function.binary("icmp eq", owner, self.member)

    def write_loop(self, loop: LoopOp) -> Sequence[Value]:
        function, outer_masks = self.function, (self.mask, self.store_mask)
        self.flush()
        # Every member of a scatter's team looks at every index.
        team, member = (1, 0) if loop.accumulates else (self.team, self.member)
        length = self.length_of(loop)
        terms = function.ceildiv(length, team)
        unroll = min(max(UNROLLED_OPS // len(loop.body.ops), 1), MAX_UNROLLED_TERMS)
        unroll = even_part(terms, unroll) if isinstance(terms, int) else unroll
        is_exact = isinstance(length, int) and length % (team * unroll) == 0

        def trip(number: Integer, totals: Sequence[Ref]) -> Sequence[Ref]:
            first = function.add(member, function.multiply(number, team * unroll))
            for at in range(unroll):
                position = function.add(first, team * at)
                inside = None if is_exact else function.below(position, length)
                self.mask, self.store_mask = function.both(outer_masks[0], inside), None
                self.locate(position, loop.axes)
                following = self.fold_step(loop, totals)
                totals = [
                    new if inside is None else function.select(inside, new, old)
                    for new, old in zip(following, totals, strict=True)
                ]
            self.flush()
            return totals

        totals = function.repeat(function.ceildiv(terms, unroll), self.initial_totals(loop), trip)
        self.mask, self.store_mask = outer_masks
        parts = zip(loop.attrs["combine"], totals, loop.results, strict=True)
        return [
            self._fold_team(how, self.instructions.wrap(total, spec_of(result.type).dtype))
            for how, total, result in parts
        ]

    def _fold_team(self, how: str, total: Value) -> Value:
        """Gives every member the same bits: first within each warp, and then across them."""
        function, dtype = self.function, total.dtype

        def combine(left: Value, right: Ref) -> Value:
            other = self.instructions.wrap(right, dtype)
            return self.instructions.combine("sum" if how == "dot" else how, left, other)

        nearest = 1 if self.is_across else BLOCK_THREADS // self.team
        distances = [nearest << bit for bit in range(self.team.bit_length() - 1)]
        for distance in (each for each in distances if each < WARP):
            total = combine(total, function.exchange(total.ref, distance))
        if not (far := [each for each in distances if each >= WARP]):
            return total

        element = memory_element(dtype)
        shared = function.shared(element, BLOCK_THREADS)
        own = function.convert("zext", total.ref, element) if dtype == BOOL else total.ref
        function.store(function.offset(shared, element, function.thread), [own])
        function.barrier()
        first = function.binary("and", function.thread, ~sum(far))
        places = (function.add(first, at) for at in range(0, 2 * far[-1], far[0]))
        parts = [function.load(function.offset(shared, element, at), element)[0] for at in places]
        function.barrier()
        if dtype == BOOL:
            parts = [function.convert("trunc", part, "i1") for part in parts]
        return reduce(combine, parts[1:], self.instructions.wrap(parts[0], dtype))


def _has_stores(loop: LoopOp) -> bool:
    return any(isinstance(op, StoreOp) for op in loop.body.ops)
