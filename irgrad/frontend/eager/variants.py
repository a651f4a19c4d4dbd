"""The templates of one line of the user's code, whose sizes and numbers may keep changing.

The sizes of a call's tensors and then its numbers are its *figures*. Once the calls in three traces
have differed in the same figures, those become inputs of one template.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Any

import numpy as np

from irgrad.dialects.errors import IRError, ShapeError
from irgrad.dialects.extents import OPEN
from irgrad.dialects.specs import BOOL, FLOAT64, INT64, TensorSpec
from irgrad.frontend.eager.arguments import Arguments, replaced
from irgrad.frontend.eager.capture import Capture
from irgrad.frontend.eager.captured import Captured
from irgrad.frontend.eager.graph import tensor_of
from irgrad.frontend.eager.trace import current, loose
from irgrad.frontend.nests import leaves, refilled
from irgrad.frontend.tensor import Tensor
from irgrad.frontend.varying import Check, Varying
from irgrad_runtime.interruptions import uninterrupted

MAX_EXACT = 512
"""With so many exact templates for one line, even calls within one trace count as repeats."""

HOLE = np.empty(0)
"""Stands for a tensor, so that none is kept alive."""

Figures = tuple[Any, ...]


@dataclass(frozen=True)
class Variant:
    captured: Captured
    nest: Any
    """What the function returns, with holes for the tensors."""
    scalars: tuple[int, ...] = ()
    """The numbers that it takes as 0-d tensors, after the tensors proper."""
    sizes: tuple[int, ...] = ()
    """The numbers that it takes after those, as the lengths of empty tensors."""
    checks: Sequence[Check] = ()

    def operands_for(self, numbers: Sequence[Any]) -> list[Tensor]:
        arrays = [np.array(numbers[at], _dtype_of(numbers[at])) for at in self.scalars]
        arrays += [np.empty((numbers[at], 0), BOOL) for at in self.sizes]
        return [tensor_of(loose(array)) for array in arrays]


def _dtype_of(number: Any) -> np.dtype:
    return INT64 if isinstance(number, (int, np.integer)) else FLOAT64


@dataclass(frozen=True)
class _Pattern:
    fixed: list[tuple[int, Any]]
    """The positions and values of the figures that do not vary."""
    sizes: list[int]
    """Those that are open sizes. A size under 2 has rules of its own, so it never matches."""
    variant: Variant | None
    """None if the function cannot leave these figures open."""

    def matches(self, figures: Figures) -> bool:
        is_same = all(figures[at] == value for at, value in self.fixed)
        return is_same and all(figures[at] > 1 for at in self.sizes)


class Variants:
    """For the calls of one function from one line that differ only in their figures."""

    def __init__(self, function: Callable[..., Any], arguments: Arguments) -> None:
        self._function = function
        self._arguments = replaced(arguments, lambda _: HOLE, lambda number: number)
        self._patterns: list[_Pattern] = []
        self._exact: dict[Figures, tuple[int, Variant]] = {}
        """With the number of the trace that each first came in."""

    def find(self, tensors: Sequence[Tensor], numbers: Sequence[Any]) -> tuple[Variant, bool]:
        """The variant for a call, and whether it outdates any that were given before."""
        figures = (*[size for x in tensors for size in x.spec.shape], *numbers)
        for pattern in self._patterns:
            if pattern.variant and pattern.matches(figures):
                if not all(check(numbers) for check in pattern.variant.checks):
                    break
                try:
                    _result_specs(pattern.variant, tensors, numbers)
                except ShapeError:
                    break  # the function itself says best what is wrong
                return pattern.variant, False
        if figures in self._exact:
            return self._exact[figures][1], False
        exact = self._trace(tensors, numbers)
        if (varying := self._varying(figures)) and (
            variant := self._generalize(tensors, numbers, figures, varying, exact)
        ):
            return variant, True
        if len(self._exact) > MAX_EXACT:
            self._exact.clear()
        self._exact[figures] = current.trace.number, exact
        return exact, False

    def _varying(self, figures: Figures) -> set[int]:
        """The fewest figures in which this call differs from those of two other traces."""
        if any(pattern.matches(figures) for pattern in self._patterns):
            return set()
        is_crowded = len(self._exact) >= MAX_EXACT
        others = [
            ({at for at, figure in enumerate(figures) if figure != seen[at]}, trace)
            for seen, (trace, _) in self._exact.items()
            if is_crowded or trace != current.trace.number
        ]
        if not others:
            return set()
        nearest, first = min(others, key=lambda other: len(other[0]))
        repeats = (
            differing <= nearest and (is_crowded or trace != first) for differing, trace in others
        )
        return nearest if any(repeats) else set()

    def _generalize(
        self,
        tensors: Sequence[Tensor],
        numbers: Sequence[Any],
        figures: Figures,
        varying: set[int],
        exact: Variant,
    ) -> Variant | None:
        """Integers are tried as operands, and then as sizes."""
        count = len(figures) - len(numbers)
        axes = [at for at in sorted(varying) if at < count]
        changing = [at - count for at in sorted(varying) if at >= count]
        integers = [at for at in changing if _dtype_of(numbers[at]) == INT64]
        fixed = [(at, figure) for at, figure in enumerate(figures) if at not in varying]
        for sizes in ([], integers) if integers else ([],):
            pattern = _Pattern(fixed, [*axes, *(at + count for at in sizes)], None)
            if not pattern.matches(figures):
                return None
            scalars = [at for at in changing if at not in sizes]
            try:
                variant = self._trace(tensors, numbers, axes, scalars, sizes)
                found, wanted = (_result_specs(x, tensors, numbers) for x in (variant, exact))
            except (TypeError, AttributeError, ValueError, NotImplementedError, IRError):
                continue
            if found == wanted:
                self._patterns.insert(0, _Pattern(fixed, pattern.sizes, variant))
                return variant
        self._patterns.append(pattern)
        return None

    @uninterrupted()  # or else the thread might stay in the capture
    def _trace(
        self,
        tensors: Sequence[Tensor],
        numbers: Sequence[Any],
        axes: Sequence[int] = (),
        scalars: Sequence[int] = (),
        sizes: Sequence[int] = (),
    ) -> Variant:
        """`axes` are the open ones, counted through all the tensors."""
        every_size = enumerate(size for x in tensors for size in x.spec.shape)
        shapes = (OPEN if at in axes else size for at, size in every_size)
        with Capture(self._function.__name__) as capture:
            capture.opens_sizes = bool(axes)
            stand_ins = [
                capture.stand_in(x.spec.with_shape(islice(shapes, x.ndim)), x.stop_gradient)
                for x in tensors
            ]
            given, read = list(numbers), capture.recorder.read
            checks: list[Check] = []
            for at in scalars:
                number = read(capture.stand_in(TensorSpec((), _dtype_of(given[at]))))
                given[at] = Varying(number, at, checks)
            for at in sizes:
                empty = read(capture.stand_in(TensorSpec((OPEN, 0), BOOL)))
                given[at] = Varying(empty.size(0), at, checks, is_size=True)
            tensors_left, numbers_left = iter(stand_ins), iter(given)
            args, kwargs = replaced(
                self._arguments, lambda _: next(tensors_left), lambda _: next(numbers_left)
            )
            outputs = leaves(result := self._function(*args, **kwargs))
            nest = refilled(result, [HOLE] * len(outputs))
            return Variant(capture.finish(outputs), nest, tuple(scalars), tuple(sizes), checks)


def _result_specs(variant: Variant, tensors: Sequence[Tensor], numbers: Sequence[Any]) -> Any:
    template = variant.captured.template
    if variant.scalars and template.fixed_results:
        return template.fixed_results
    state = [tensor_of(loose(np.empty(2, INT64)))] if variant.captured.draws else []
    return template.results_for([*tensors, *variant.operands_for(numbers), *state])
