"""Works out the shapes of a function's results from those of its inputs, without running it."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from itertools import islice

from xdsl.dialects.builtin import ModuleOp

from irgrad.dialects import extents
from irgrad.dialects.errors import ShapeError
from irgrad.dialects.functions import SizeBinder, find_function, guards_of, return_of
from irgrad.dialects.specs import spec_of
from irgrad.dialects.state import inputs_of
from irgrad.engine.compiler import isolate, open_sizes
from irgrad.engine.pipelines import run_passes
from irgrad.passes.specialize import Specialize

Shapes = Sequence[tuple[int, ...]]


class _Formulas:
    """The shapes of one specialization's results."""

    def __init__(self, module: ModuleOp, sizes: tuple[int, ...], symbolic: bool) -> None:
        run_passes(module := isolate(module, None), [Specialize(None, sizes, symbolic)])
        function = find_function(module)
        inputs = [spec_of(x.type) for x in inputs_of(function)]
        self.bind = SizeBinder(inputs, guards_of(function))
        results = [spec_of(y.type) for y in return_of(function).operands]
        wanted = [size for spec in results for size in spec.shape]
        self._names = sorted(extents.symbols(*wanted))
        self._ranks = [spec.rank for spec in results]
        self._compute: Callable[..., list[int]] | None = None
        if not extents.data_symbols(*wanted):
            self._compute = extents.evaluator(self._names, wanted)

    def shapes(self, symbols: dict[str, int]) -> Shapes | None:
        if self._compute is None:
            return None
        sizes = iter(self._compute(*(symbols[name] for name in self._names)))
        return [tuple(islice(sizes, rank)) for rank in self._ranks]


class ShapeRule:
    """Gives None where a size depends on data, and raises for shapes that an op refuses."""

    MAX_FORMULAS = 8

    def __init__(self, module: ModuleOp) -> None:
        self._module = module
        self._inputs = [spec_of(x.type) for x in inputs_of(find_function(module))]
        self._formulas: list[_Formulas] = []

    def __call__(self, shapes: Shapes) -> Shapes | None:
        for formulas in self._formulas:
            if (symbols := formulas.bind(shapes)) is not None:
                return formulas.shapes(symbols)
        sizes = open_sizes(self._inputs, shapes)
        with suppress(ShapeError):
            formulas = _Formulas(self._module, sizes, symbolic=True)
            if (symbols := formulas.bind(shapes)) is not None:
                self._formulas = [formulas, *self._formulas[: self.MAX_FORMULAS]]
                return formulas.shapes(symbols)
        return _Formulas(self._module, sizes, symbolic=False).shapes({})
