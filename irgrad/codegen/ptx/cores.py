"""A panel whose slabs are multiplied on tensor cores, where a warp has a tile.

An instruction adds the product of 16 rows and 8 columns, over 8 words of terms. A word is two
halves or one TF32 number, and in words all three types are spread over a warp alike: lane `4g + t`
holds word `t` of line `g`, in each block of 8 lines by 4 words.
"""

import itertools
from collections.abc import Sequence

from xdsl.ir import SSAValue

from irgrad.codegen.llvm import Integer, Ref
from irgrad.codegen.ptx.panels import Factor, PanelWriter, Sheet
from irgrad.passes.schedule.panels import CORE_SIDE, TF32, half_behind
from irgrad.passes.schedule.teams import WARP

_BLOCK = 8
_SUMS = "{float, float, float, float}"
_WORDS = "{i32, i32, i32, i32}"


class CoreWriter(PanelWriter):
    @property
    def slab_element(self) -> str:
        return "float" if self.panel.cores == TF32 else "i16"

    def stored_factor(self, factor: SSAValue) -> SSAValue:
        half = half_behind(factor)
        return factor if half is None or self.panel.cores == TF32 else half

    def rounded(self, value: Ref) -> Ref:
        if self.panel.cores != TF32:
            return value
        bits = self.function.pure(f"call i32 @round_to_tf32({value})", "i32", 1, value)
        return self.function.convert("bitcast", bits, "float")

    def multiply(self, totals: Sequence[Ref]) -> Sequence[Ref]:
        """Members interleave the runs of terms that one instruction takes."""
        function, panel = self.function, self.panel
        for run in range(panel.depth // (panel.team * panel.run)):
            first = function.multiply(function.add(self.member, run * panel.team), panel.run)
            rows, columns = (
                [self._square(factor, at, first) for at in range(0, factor.tile, CORE_SIDE)]
                for factor in self.factors
            )
            strips = [square[half::2] for square in columns for half in range(2)]
            pairs = enumerate(itertools.product(rows, strips))
            totals = [x for at, (a, b) in pairs for x in self._add(a, b, totals[4 * at :][:4])]
        return totals

    def _add(self, a: Sequence[Ref], b: Sequence[Ref], sums: Sequence[Ref]) -> list[Ref]:
        operands = ", ".join(map(str, (*a, *b, *sums)))
        return self._unpack(f"@mma.{self.panel.cores}({operands})", _SUMS, "float")

    def _unpack(self, call: str, returns: str, element: str) -> list[Ref]:
        whole = self.function.pinned(f"call {returns} {call}", returns)
        return [self.function.pinned(f"extractvalue {whole}, {at}", element) for at in range(4)]

    def _square(self, factor: Factor, start: int, first: Integer) -> list[Ref]:
        """This thread's words of 16 lines of the tile, from each block of 8 in turn."""
        function = self.function
        corner = function.add(function.multiply(factor.place, factor.tile), start)

        def element(line: Integer, term: Integer) -> Ref:
            line, term = function.add(corner, line), function.add(first, term)
            outer, inner = (line, term) if factor.runs_along_terms else (term, line)
            pitch = (
                self.panel.depth if factor.runs_along_terms else factor.side.size
            ) + factor.padding
            return self.in_slab(factor, function.multiply(outer, pitch), inner)

        if self.panel.cores == TF32:
            line, word = self._in_warp(_BLOCK, 4)
            places = (
                element(function.add(line, lines), function.add(word, words))
                for words, lines in itertools.product((0, 4), (0, _BLOCK))
            )
            return [function.load(place, "i32")[0] for place in places]
        # Each lane points at 8 halves that lie together, and the hardware deals them out.
        terms, lines, own = self._in_warp(2, 2, _BLOCK)
        terms, lines = (function.multiply(each, _BLOCK) for each in (terms, lines))
        if factor.runs_along_terms:
            return self._unpack(
                f"@load_blocks({element(function.add(lines, own), terms)})", _WORDS, "i32"
            )
        place = element(lines, function.add(terms, own))
        return self._unpack(f"@load_blocks.transposed({place})", _WORDS, "i32")

    def _in_warp(self, *shape: int) -> list[Integer]:
        """This thread's index in its warp, if that has `shape`."""
        return self.function.split(
            self.function.binary("and", self.function.thread, WARP - 1), shape
        )

    def spill(self, totals: Sequence[Ref], results: Sheet) -> None:
        """A lane has two neighbouring sums in each block of 8 by 8."""
        function, (rows, columns) = self.function, self.factors
        line, pair = self._in_warp(_BLOCK, 4)
        corner = (
            function.multiply(self.member, results.lines.size * results.pitch),
            function.multiply(rows.place, rows.tile * results.pitch),
            function.multiply(line, results.pitch),
            function.multiply(columns.place, columns.tile),
            function.multiply(pair, 2),
        )
        blocks = itertools.product(
            range(0, rows.tile, CORE_SIDE), range(0, columns.tile, _BLOCK), (0, _BLOCK)
        )
        for at, (row, column, lower) in enumerate(blocks):
            place = self.in_sums(*corner, (row + lower) * results.pitch + column)
            function.store(place, totals[2 * at :][:2])
