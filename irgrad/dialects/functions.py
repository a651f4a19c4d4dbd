"""Finding the functions of a module, and what they read, write and return."""

from collections.abc import Iterable, Mapping, Sequence

from xdsl.dialects.builtin import ArrayAttr, ModuleOp
from xdsl.dialects.func import FuncOp, ReturnOp

from irgrad.dialects import extents
from irgrad.dialects.errors import DTypeError, IRError, ShapeError, describe_location
from irgrad.dialects.extents import OPEN, Size
from irgrad.dialects.literals import from_attribute, to_attribute
from irgrad.dialects.specs import TensorSpec, spec_of
from irgrad.dialects.state import ParameterOp, SetParameterOp


def functions_of(module: ModuleOp) -> dict[str, FuncOp]:
    """The functions that have a body, by name."""
    return {
        op.sym_name.data: op
        for op in module.ops
        if isinstance(op, FuncOp) and not op.is_declaration
    }


def find_function(module: ModuleOp, name: str | None = None) -> FuncOp:
    """The function `name`. With no name: the only function, or else `main`."""
    functions = functions_of(module)
    if name is None and len(functions) == 1:
        return next(iter(functions.values()))
    if not functions:
        raise IRError("the module has no function")
    if (name or "main") not in functions:
        wanted = f"has no function @{name}" if name else "has no @main, so name a function"
        raise IRError(f"the module {wanted}; it has {[*functions]}")
    return functions[name or "main"]


def return_of(function: FuncOp) -> ReturnOp:
    last = function.body.block.last_op
    assert isinstance(last, ReturnOp)
    return last


def parameters_of(function: FuncOp) -> dict[str, TensorSpec]:
    """Each parameter that the function itself reads or writes, in order of first mention."""
    found: dict[str, TensorSpec] = {}
    for op in function.body.block.ops:
        if isinstance(op, ParameterOp | SetParameterOp):
            name, spec = op.attrs["parameter_name"], spec_of((*op.results, *op.operands)[0].type)
            if found.setdefault(name, spec) != spec:
                message = f"parameter '{name}' is {spec} here, but {found[name]} elsewhere"
                raise ShapeError(message, describe_location(op.location))
    return found


def guards_of(function: FuncOp) -> tuple[Size, ...]:
    """What must not be negative for a specialized function to be right."""
    return from_attribute(function.attributes.get("guards", ArrayAttr(())))


def set_guards(function: FuncOp, guards: Iterable[Size]) -> None:
    function.attributes.pop("guards", None)
    if unique := tuple(dict.fromkeys(guards)):
        function.attributes["guards"] = to_attribute(unique)


class SizeBinder:
    """Finds the values of a function's size symbols. Each new shape of a batch comes here."""

    def __init__(self, specs: Sequence[TensorSpec], guards: Iterable[Size]) -> None:
        declared = [size for spec in specs for size in spec.shape]
        stated = {at: size for at, size in enumerate(declared) if size is not OPEN}
        self._sources = {name: at for at, size in stated.items() if (name := extents.name_of(size))}
        self._stated, sizes = list(stated), [*stated.values(), *guards]
        is_solvable = extents.symbols(*sizes) <= self._sources.keys()
        self._compute = extents.evaluator(list(self._sources), sizes) if is_solvable else None

    def __call__(self, shapes: Iterable[tuple[int, ...]]) -> dict[str, int] | None:
        """The value of each symbol when inputs have `shapes`, or None if a guard fails."""
        actual = [size for shape in shapes for size in shape]
        sizes = {name: actual[at] for name, at in self._sources.items()}
        if self._compute is None or 0 in sizes.values():
            return None
        values, count = self._compute(*sizes.values()), len(self._stated)
        fits = values[:count] == [actual[at] for at in self._stated]
        return sizes if fits and min(values[count:], default=0) >= 0 else None


def require_match(what: str, given: TensorSpec, declared: TensorSpec) -> None:
    """Checks an array from outside against the type that the function declares for it."""
    if given.dtype != declared.dtype:
        raise DTypeError(f"{what} must be {declared.dtype}, but is {given.dtype}")
    pairs = zip(given.shape, declared.shape, strict=False)
    if given.rank != declared.rank or any(isinstance(b, int) and a != b for a, b in pairs):
        raise ShapeError(
            f"{what} must have shape {list(declared.shape)}, but has {list(given.shape)}"
        )


def require_parameter(name: str, parameters: Mapping[str, object]) -> None:
    if name not in parameters:
        raise IRError(f"parameter '{name}' is read, but has no value")
