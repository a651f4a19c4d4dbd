"""Reads the pickles that hold only arrays and plain data.

`pickle.Unpickler` is not used: even with no class allowed, a few bytes can make it allocate
gigabytes or overflow the stack. Here the opcodes are data. Nothing that a file names is imported
or called, and what a file can make is bounded by its size.
"""

import io
import math
import pickletools
import re
from collections import OrderedDict
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, BinaryIO

import numpy as np

from irgrad.dialects.errors import IRError

PLAIN = (type(None), bool, int, float, complex, str, bytes, bytearray)
ARRAY_KINDS = "biufcSU"
MAX_DEPTH = 100

_MAX_KEY_PARTS = _MAX_LINE = 1000
_MAX_RANK = _MAX_COLLISIONS = 64
_LITERAL = re.compile(r"BININT[12]?|LONG[14]|BINFLOAT|(SHORT_)?BIN(UNICODE|BYTES|STRING)8?")
_FRESH: dict[str, Callable[[], Any]] = {
    "NONE": lambda: None,
    "NEWTRUE": lambda: True,
    "NEWFALSE": lambda: False,
    "EMPTY_TUPLE": tuple,
    "EMPTY_LIST": list,
    "EMPTY_DICT": dict,
    "EMPTY_SET": set,
}
_NAMES = {
    "builtins": {"bytearray", "bytes", "complex", "eval", "frozenset", "set", "tuple"},
    "collections": {"OrderedDict"},
    "_codecs": {"encode"},
    "numpy": {"dtype", "ndarray"},
    "numpy._core.multiarray": {"_reconstruct", "scalar"},
    "numpy._core.numeric": {"_frombuffer"},
}


@dataclass(eq=False)
class _Name:
    """Stands for a function or class. With `arguments`, it is a call that awaits its state."""

    name: str
    arguments: tuple[Any, ...] | None = None
    memo_keys: list[int] = field(default_factory=list)


def _refusal(what: str) -> IRError:
    return IRError(f"it holds {what}, and only arrays and plain data are loaded")


def _named(module: str, name: str) -> _Name:
    if not (isinstance(module, str) and isinstance(name, str)):
        raise TypeError("a name is not a string")
    current = module.replace("numpy.core", "numpy._core").replace("__builtin__", "builtins")
    if name not in _NAMES.get(current, ()):
        raise _refusal(f"{module[:100]}.{name[:100]}")
    return _Name(name)


def _hashable(item: Any) -> Any:
    """`item`, once it is sure that hashing it is quick and shallow."""
    pending = [item]
    for _ in range(_MAX_KEY_PARTS):
        if type(part := pending.pop()) is tuple:
            pending += part
        elif not isinstance(part, (*PLAIN, frozenset, np.generic)):
            raise _refusal(f"a key of the type {type(part).__name__}")
        if not pending:
            return item
    raise _refusal(f"a key of more than {_MAX_KEY_PARTS} parts")


class _Reader:
    def __init__(self, size: int) -> None:
        self.stack: list[Any] = []
        self._outer: list[list[Any]] = []
        self._memo: dict[int, Any] = {}
        self._allowance = 2 * size
        self._keys_by_hash: dict[int, set[Any]] = {}

    def step(self, opcode: str, argument: Any) -> None:
        match opcode:
            case "FRAME" | "STOP":
                pass
            case "MARK":
                self._outer.append(self.stack)
                self.stack = []
            case "MEMOIZE" | "BINPUT" | "LONG_BINPUT":
                key = len(self._memo) if argument is None else argument
                self._memo[key] = top = self.stack[-1]
                if isinstance(top, _Name):
                    top.memo_keys.append(key)
            case "APPEND" | "APPENDS":
                items = self._take(1 if opcode == "APPEND" else None)
                list.extend(self.stack[-1], items)
            case "ADDITEMS":
                items = self._take()
                set.update(self.stack[-1], map(self._key, items))
            case "SETITEM" | "SETITEMS":
                items = self._take(2 if opcode == "SETITEM" else None)
                if not isinstance(target := self.stack[-1], dict):
                    raise TypeError("only a dict has items")
                target.update(zip(map(self._key, items[::2]), items[1::2], strict=True))
            case _:
                made = self._make(opcode, argument)
                self.stack.append(made)

    def _key(self, item: Any) -> Any:
        """Keys that share a hash would take quadratic time. Those of strings cannot be foreseen."""
        if not isinstance(_hashable(item), str):
            (alike := self._keys_by_hash.setdefault(hash(item), set())).add(item)
            if len(alike) > _MAX_COLLISIONS:
                raise _refusal(f"more than {_MAX_COLLISIONS} keys with one hash")
        return item

    def _take(self, count: int | None = None) -> list[Any]:
        """Pops `count` items, or else all since the last mark."""
        if count is not None:
            return [self.stack.pop() for _ in range(count)][::-1]
        items, self.stack = self.stack, self._outer.pop()
        return items

    def _make(self, opcode: str, argument: Any) -> Any:
        match opcode:
            case "BINGET" | "LONG_BINGET":
                return self._memo[argument]
            case "TUPLE" | "TUPLE1" | "TUPLE2" | "TUPLE3":
                return tuple(self._take(None if opcode == "TUPLE" else int(opcode[-1])))
            case "FROZENSET":
                return frozenset(map(self._key, self._take()))
            case "GLOBAL":
                return _named(*argument.split(" ", 1))
            case "STACK_GLOBAL":
                return _named(*self._take(2))
            case "REDUCE":
                function, arguments = self._take(2)
                return self._call(function.name, arguments)
            case "BUILD":
                call, state = self._take(2)
                built = self._build(call, state)
                self._memo |= dict.fromkeys(call.memo_keys, built)
                call.memo_keys.clear()
                return built
        if opcode in _FRESH:
            return _FRESH[opcode]()
        if _LITERAL.fullmatch(opcode) or opcode == "BYTEARRAY8":
            return argument
        raise _refusal(f"the opcode {opcode}")

    def _call(self, name: str, arguments: Any) -> Any:
        """What the call would give, for the few calls with which Python and NumPy pickle data."""
        match name, arguments:
            case "OrderedDict", ():
                return OrderedDict()
            case "tuple", (tuple(items),):
                return items
            case "set" | "frozenset", (list(items),):
                return (set if name == "set" else frozenset)(map(self._key, self._copied(items)))
            case "complex", (float(real), float(imaginary)):
                return complex(real, imaginary)
            case "encode", (str(text), "latin1"):
                return self._copied(text).encode("latin1")
            case "bytes" | "bytearray", () | (bytes(),):
                data = self._copied(arguments[0]) if arguments else b""
                return data if name == "bytes" else bytearray(data)
            case "eval", ("data", {"data": np.ndarray() as array}):  # a static tensor of Paddle's
                return array
            case "dtype", (str(code), _, _):
                if not re.fullmatch(rf"[{ARRAY_KINDS}]\d{{1,6}}", code):
                    raise _refusal(f"an array of the type {code[:20]!r}")
                return _Name(name, (code,))
            case "_reconstruct", (_Name("ndarray"), _, _):
                return _Name(name, ())
            case "scalar", (dtype, data):
                return self._array(data, dtype, (), False)[()]
            case "_frombuffer", (data, dtype, shape, order):
                return self._array(data, dtype, shape, order == "F")
        raise _refusal(f"a call of {name}")

    def _build(self, call: Any, state: Any) -> Any:
        match call, state:
            case _Name("dtype", (code,)), (3, "<" | ">" | "|" | "=" as order, None, None, None, *_):
                return np.dtype(order + code)
            case _Name("_reconstruct", ()), (1, shape, dtype, is_fortran, data):
                return self._array(data, dtype, shape, is_fortran is True)
        raise _refusal("an object with a state")

    def _array(self, data: Any, dtype: Any, shape: Any, is_fortran: bool) -> np.ndarray:
        data = self._copied(data)
        data = data.encode("latin1") if isinstance(data, str) else data
        if not (
            isinstance(dtype, np.dtype)
            and len(shape) <= (_MAX_RANK if dtype.itemsize else 0)
            and all(type(size) is int and 0 <= size < 2**63 for size in shape)
            and math.prod(shape) * dtype.itemsize == len(data)
        ):
            raise ValueError("an array does not have the data that its shape calls for")
        if not data:
            return np.zeros(shape, dtype.newbyteorder("="))
        flat = np.frombuffer(data, np.uint8 if dtype.kind == "b" else dtype)
        return flat.reshape(shape, order="F" if is_fortran else "C").astype(dtype.newbyteorder("="))

    def _copied(self, source: Any) -> Any:
        """Counts a copy of `source`, of which a file could otherwise ask for any number."""
        self._allowance -= len(source)
        if self._allowance < 0:
            raise ValueError("it asks for more data than it holds")
        return source


class _Bounded:
    """A stream that is never asked for more than it has, because a file would allocate it all."""

    def __init__(self, stream: BinaryIO) -> None:
        start, self._stream = stream.tell(), stream
        self.size = stream.seek(0, io.SEEK_END) - start
        stream.seek(start)

    def read(self, count: int) -> bytes:
        return self._stream.read(min(count, self.size))

    def readline(self) -> bytes:
        return self._stream.readline(_MAX_LINE)


def read(stream: BinaryIO) -> Any:
    """What `pickle.load(stream)` would give, or else an `IRError` that says why not."""
    if stream.read(2) not in (b"\x80\x02", b"\x80\x03", b"\x80\x04", b"\x80\x05"):
        raise IRError("it is neither safetensors nor a pickle of protocol 2 to 5")
    source: Any = _Bounded(stream)
    reader = _Reader(source.size)
    try:
        for opcode, argument, _ in pickletools.genops(source):
            reader.step(opcode.name, argument)
        (result,) = reader.stack
        return map_leaves(result, _loaded_leaf)
    except (ValueError, TypeError, LookupError, AttributeError, OverflowError) as error:
        raise IRError(f"it is cut short or damaged ({str(error)[:200]})") from None


def _loaded_leaf(item: Any) -> Any:
    if not isinstance(item, (*PLAIN, np.ndarray, np.generic, np.dtype)):
        raise _refusal(item.name)
    return item


def map_leaves(
    nest: Any, change: Callable[[Any], Any], is_leaf: Callable[[Any], bool] = lambda _: False
) -> Any:
    """A copy of nested containers with `change` of each leaf. What was shared stays shared."""
    done: dict[int, tuple[Any, Any]] = {}  # holds on to each item, so that its id is not reused

    def copy(item: Any, depth: int) -> Any:
        if depth > MAX_DEPTH:
            raise ValueError(f"containers are nested more than {MAX_DEPTH} deep, or in a circle")
        if id(item) not in done:
            done[id(item)] = item, rebuilt(item, depth + 1)
        return done[id(item)][1]

    def rebuilt(item: Any, depth: int) -> Any:
        if isinstance(item, Mapping):
            pairs = ((copy(key, depth), copy(value, depth)) for key, value in item.items())
            return OrderedDict(pairs) if isinstance(item, OrderedDict) else dict(pairs)
        for kind in (list, tuple, set, frozenset):
            if isinstance(item, kind) and not is_leaf(item):
                return kind(copy(each, depth) for each in item)
        return change(item)

    return copy(nest, 0)
