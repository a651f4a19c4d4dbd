"""Sorts the code that a converted function meets: to convert, to call as it is, or to avoid."""

import sys
from collections.abc import Callable
from enum import Enum
from types import FunctionType, ModuleType
from typing import Any, TypeGuard
from weakref import WeakSet

from irgrad.frontend.tensor import Tensor

ignored_modules: set[str] = set()
"""The modules whose functions the user declares to depend on their arguments alone."""
python_flow: WeakSet[FunctionType] = WeakSet()
"""The functions whose branches and loops stay Python."""

_LIBRARIES = {"irgrad", "numpy", *sys.stdlib_module_names}

_OWN_CONVERTED = "irgrad.nn.utils.weight_hooks"
"""Its hooks assign to attributes of layers, which only converted code can repeat."""
_OWN_PURE = (
    "irgrad.amp.casting",
    "irgrad.autograd",
    "irgrad.distributed.collectives",
    "irgrad.distributed.parallel",
    "irgrad.distributed.fleet.utils",
    "irgrad.frontend.backward",
    "irgrad.frontend.batching",
    "irgrad.frontend.gradients",
    "irgrad.frontend.jacobians",
    "irgrad.frontend.mode",
    "irgrad.frontend.places",
    "irgrad.frontend.shapes",
    "irgrad.frontend.tensor",
    "irgrad.func",
    "irgrad.geometric",
    "irgrad.jit.translated",
    "irgrad.linalg",
    "irgrad.nn",
    "irgrad.onnx.importing.layer",
    "irgrad.static.sequences",
    "irgrad.tensor",
    "irgrad.vision.models",
)
_OWN_PURE_NAMES = {"accuracy", "get_default_dtype", "get_rank", "get_world_size", "in_dynamic_mode"}
_OWN_IMPURE = ("irgrad.nn.clip", "irgrad.nn.utils")
_OWN_EFFECTS = {
    *("append", "clear", "extend", "insert", "pop", "update", "__delitem__", "__setitem__"),
    *("backward", "backward_from", "clear_grad", "clear_gradient", "register_hook", "retain_grads"),
    *("create_parameter", "disable_static", "enable_static", "requires_grad_", "set_device"),
    *("DataParallel", "all_gather", "load", "no_sync"),
}
_LAYER_READERS = (
    *("Layer", "__call__", "__init__", "buffers", "children", "forward", "full_name", "get_"),
    *("modules", "named_", "parameters", "state_dict", "sublayers"),
)
"""How the names start of the methods of `Layer` that change nothing."""

_PURE_MODULES = {
    *("_bisect", "_collections", "_functools", "_operator", "cmath", "collections", "fractions"),
    *("functools", "itertools", "math", "numpy", "re", "string", "types", "typing"),
}
_PURE_BUILTINS = {
    *("abs", "all", "any", "bin", "bool", "bytes", "callable", "chr", "complex", "dict", "divmod"),
    *("enumerate", "filter", "float", "format", "frozenset", "hex", "int", "isinstance"),
    *("issubclass", "iter", "len", "list", "map", "max", "min", "next", "object", "ord", "pow"),
    *("range", "repr", "reversed", "round", "set", "slice", "sorted", "str", "sum", "super"),
    *("tuple", "type", "zip"),
}
_EFFECT_NAMES = {
    *("attrgetter", "copyto", "delitem", "fill_diagonal", "fromfile", "genfromtxt", "insort"),
    *("load", "loadtxt", "memmap", "methodcaller", "place", "put", "put_along_axis", "putmask"),
    *("save", "savetxt", "savez", "savez_compressed", "setitem", "at", "dump", "tofile"),
}
CHANGING_METHODS = {
    *("add", "append", "appendleft", "clear", "difference_update", "discard", "extend"),
    *("extendleft", "fill", "insert", "intersection_update", "move_to_end", "partition", "pop"),
    *("popitem", "popleft", "remove", "resize", "reverse", "rotate", "setdefault", "sort"),
    *("subtract", "symmetric_difference_update", "update", "__delitem__", "__setitem__"),
}
_SEEN_METHODS = {
    *("__call__", "__getattr__", "__getitem__", "__init__", "__post_init__", "__init_subclass__"),
    *("__getstate__", "__setstate__", "__deepcopy__", "__delattr__", "__setattr__", "__repr__"),
}


class Convertible:
    """An object that stands for the function `dygraph_function`."""

    dygraph_function: Callable[..., Any]


def module_name(item: Any) -> str:
    """Where a function, a built-in method or a class is defined."""
    if isinstance(item, FunctionType):
        return item.__globals__.get("__name__", "")
    owner = getattr(item, "__self__", None)
    if owner is not None and not isinstance(owner, ModuleType):
        return module_name(owner if isinstance(owner, type) else type(owner))
    return getattr(item, "__module__", None) or type(item).__module__


def is_within(module: str, *packages: str) -> bool:
    return any(f"{module}.".startswith(f"{package}.") for package in packages)


def is_own(item: Any) -> bool:
    return is_within(module_name(item), "irgrad")


def is_user_module(module: str) -> bool:
    if module == _OWN_CONVERTED:
        return True
    return module.partition(".")[0] not in _LIBRARIES and not is_within(module, *ignored_modules)


def is_user_code(item: Any) -> bool:
    return is_user_module(module_name(item))


def is_user_function(item: Any) -> TypeGuard[FunctionType]:
    return isinstance(item, FunctionType) and is_user_code(item)


def is_pure(item: Any) -> bool:
    """Whether a library's function depends on its arguments alone, and changes only tensors."""
    module = getattr(item, "__module__", None) or module_name(item)
    name = getattr(item, "__name__", "")
    if is_within(module, *ignored_modules):
        return True
    if module == "irgrad.nn.layer":
        return name.startswith(_LAYER_READERS)
    if is_within(module, "irgrad"):
        changes_state = name in _OWN_EFFECTS or is_within(module, *_OWN_IMPURE)
        return name in _OWN_PURE_NAMES or (is_within(module, *_OWN_PURE) and not changes_state)
    if module == "builtins":
        owner = getattr(item, "__self__", getattr(item, "__objclass__", None))
        is_method = owner is not None and not isinstance(owner, ModuleType)
        return name in _PURE_BUILTINS or is_method or _is_exception(item)
    is_impure = name in _EFFECT_NAMES or is_within(module, "numpy.random")
    return name == "nullcontext" or (is_within(module, *_PURE_MODULES) and not is_impure)


def _is_exception(item: Any) -> bool:
    return isinstance(item, type) and issubclass(item, BaseException)


def has_unseen_methods(value: Any) -> bool:
    """Whether Python itself may call methods of the object, as for `len`, `in` or `+`."""
    if isinstance(value, type | ModuleType | Enum | Tensor):
        return False
    members = (item for base in type(value).__mro__[:-1] for item in vars(base).items())
    return any(
        name.startswith("__") and name not in _SEEN_METHODS and isinstance(member, FunctionType)
        for name, member in members
    )
