"""An LLVM function that one thread of a GPU runs.

It reaches the hardware only through the few functions that `assembly.py` defines.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

from irgrad.codegen.llvm import Function, Integer, Ref, constant, overload, vector_type

BYTES = {"i8": 1, "i16": 2, "i32": 4, "i64": 8, "float": 4, "double": 8}
WIDEST_ACCESS = 16

Mask = Ref | None
"""Whether a thread takes part. None is always."""


class ThreadFunction(Function):
    """Its indices have the type `index_type`, since 64-bit arithmetic is slow on a GPU.

    It keeps the constant part of each index apart. The elements of an unrolled loop then share
    their divisions and their address, and differ by an offset that is free.
    """

    def __init__(self, declarations: dict[str, None], index_type: str) -> None:
        super().__init__(declarations)
        self.index_type = index_type
        self.shared_bytes = 0
        self._sums: dict[Ref, tuple[Ref, int]] = {}
        self._narrow: dict[Ref, Ref] = {}
        self.thread = self.to_index(self.pinned("call i32 @thread_index()", "i32"))
        self.block = self.to_index(Ref("%block", "i32"))

    def to_index(self, value: Integer) -> Ref:
        if isinstance(value, int):
            return constant(value, self.index_type)
        if value.element == self.index_type:
            return value
        return self.convert("zext" if value.element == "i32" else "trunc", value, self.index_type)

    def widen(self, index: Integer) -> Ref:
        """An index as int64."""
        if isinstance(index, int):
            return constant(index)
        if index.element == "i64":
            return index
        self._narrow[wide := self.convert("sext", index, "i64")] = index
        return wide

    def level(self, *values: Ref) -> tuple[Ref, ...]:
        """A Python integer arrives as a 64-bit constant, and takes the type of its neighbour."""
        elements = [value.element for value in values]
        if "i32" in elements and "i64" in elements:
            return tuple([Ref(v.text, "i32") if v.element == "i64" else v for v in values])
        return values

    def binary(self, opcode: str, left: Integer, right: Integer) -> Ref:
        if opcode.startswith("icmp s") and all(map(self._fits_index, (left, right))):
            left, right = (self._narrow.get(x, x) for x in (left, right))  # type: ignore[arg-type]
        return super().binary(opcode, left, right)

    def _fits_index(self, value: Integer) -> bool:
        if isinstance(value, int) or value in self._narrow:
            return True
        return value.text[0] != "%" and abs(int(value.text)) < 2**31

    def _parts(self, index: Integer) -> tuple[Integer, int]:
        return (0, index) if isinstance(index, int) else self._sums.get(index, (index, 0))

    def _shifted(self, base: Integer, number: int) -> Integer:
        if isinstance(base, int) or number == 0:
            return base + number if isinstance(base, int) else base
        self._sums[total := self.binary("add nsw", base, number)] = base, number
        return total

    def add(self, left: Integer, right: Integer) -> Integer:
        (a, b), (c, d) = self._parts(left), self._parts(right)
        return self._shifted(c if a == 0 else a if c == 0 else self.binary("add nsw", a, c), b + d)

    def multiply(self, left: Integer, right: Integer) -> Integer:
        if isinstance(left, int):
            left, right = right, left
        if not isinstance(right, int):
            return super().multiply(left, right)
        base, number = self._parts(left)
        return self._shifted(super().multiply(base, right), number * right)

    def floordiv(self, left: Integer, right: Integer) -> Integer:
        if isinstance(right, int) and (isinstance(left, int) or right.bit_count() == 1):
            return super().floordiv(left, right)
        # For a negative number, rounding down is the complement of the complement's quotient.
        sign = self.binary("ashr", self.to_index(left), 8 * BYTES[self.index_type] - 1)
        return self.binary("xor", self.binary("udiv", self.binary("xor", left, sign), right), sign)

    def split(self, position: Integer, shape: Sequence[Integer]) -> list[Integer]:
        """The index in `shape` of a row-major position. Only the first entry can be too large."""
        index: list[Integer] = []
        for extent in reversed(shape[1:]):
            position, rest = self._divide(position, self.maximum(extent, 1))
            index.append(rest)
        return [position, *reversed(index)][: len(shape)]

    def _divide(self, position: Integer, extent: Integer) -> tuple[Integer, Integer]:
        if extent == 1:
            return position, 0
        base, number = self._parts(position)
        if not isinstance(extent, int):
            quotient = self.binary("udiv", position, extent)
            return quotient, self.binary("sub", position, self.multiply(quotient, extent))
        if isinstance(base, int):
            return divmod(number, extent)
        near = self._shifted(base, number % extent)
        quotient = self.binary("udiv", near, extent)
        rest = self.binary("sub", near, self.multiply(quotient, extent))
        return self._shifted(quotient, number // extent), rest

    def offset(self, pointer: Ref, element: str, index: Integer) -> Ref:
        for part in self._parts(index):
            pointer = super().offset(pointer, element, part)
        return pointer

    def below(self, index: Integer, limit: Integer) -> Mask:
        if isinstance(index, int) and isinstance(limit, int):
            return None if index < limit else constant(0, "i1")
        return self.binary("icmp slt", index, limit)

    def both(self, *masks: Mask) -> Mask:
        result = None
        for mask in filter(None, masks):
            result = mask if result is None else self.binary("and", result, mask)
        return result

    @contextmanager
    def where(self, mask: Mask) -> Iterator[None]:
        if mask is None:
            yield
            return
        with self.when(mask):
            yield

    def repeat(
        self,
        count: Integer,
        carried: Sequence[Ref],
        body: Callable[[Integer, Sequence[Ref]], Sequence[Ref]],
    ) -> Sequence[Ref]:
        if isinstance(count, int) and count <= 1:
            return body(0, carried) if count == 1 else carried
        start, stop = self.to_index(0), self.to_index(count)
        return self.loop(start, stop, 1, carried, body, not isinstance(count, int))

    def ceildiv(self, count: Integer, divisor: int) -> Integer:
        return self.floordiv(self.add(count, divisor - 1), divisor)

    def read(self, pointer: Ref, element: str, lanes: int = 1, mask: Mask = None) -> Ref:
        """From device memory that no thread writes before this one reads. Zero unless `mask`."""
        if mask is None:
            return self.pure(_load(pointer, element, lanes), element, lanes, pointer)
        returns = vector_type(element, lanes)
        text = f"call {returns} @load_if.{overload(element, lanes)}({pointer}, {mask})"
        return self.pure(text, element, lanes, pointer, mask)

    def load(self, pointer: Ref, element: str, count: int = 1) -> list[Ref]:
        """Consecutive elements of memory that changes. `pointer` is aligned to them all."""
        lanes = min(count, WIDEST_ACCESS // BYTES[element])
        pointers = [self.offset(pointer, element, at) for at in range(0, count, lanes)]
        vectors = [self.pinned(_load(each, element, lanes), element, lanes) for each in pointers]
        return [self.lane(vector, at) for vector in vectors for at in range(lanes)]

    def store(self, pointer: Ref, values: Sequence[Ref]) -> None:
        element = values[0].element
        lanes = min(len(values), WIDEST_ACCESS // BYTES[element])
        for start in range(0, len(values), lanes):
            whole = values[start] if lanes == 1 else Ref("poison", element, lanes)
            for at, value in enumerate(values[start : start + lanes] if lanes > 1 else ()):
                whole = self.pinned(f"insertelement {whole}, {value}, i32 {at}", element, lanes)
            target = self.offset(pointer, element, start)
            self.effect(f"store {whole}, {target}, align {lanes * BYTES[element]}")

    def lane(self, vector: Ref, at: int) -> Ref:
        if vector.lanes == 1:
            return vector
        return self.pure(f"extractelement {vector}, i32 {at}", vector.element, 1, vector)

    def shared(self, element: str, size: int) -> Ref:
        """The start of the block's shared memory, of which the caller uses `size` elements."""
        self.shared_bytes = max(self.shared_bytes, size * BYTES[element])
        return self.pure("call ptr @shared_memory()", "ptr", 1)

    def barrier(self) -> None:
        self.effect("call void @barrier()")

    def exchange(self, value: Ref, distance: int) -> Ref:
        """The `value` of the thread in this warp whose index differs by the bit `distance`."""
        element = value.element
        if element == "i32":
            return self.pinned(f"call i32 @exchange({value}, i32 {distance})", "i32")
        if element in ("float", "double"):
            bits = self.convert("bitcast", value, f"i{8 * BYTES[element]}")
            return self.convert("bitcast", self.exchange(bits, distance), element)
        if element != "i64":
            other = self.exchange(self.convert("zext", value, "i32"), distance)
            return self.convert("trunc", other, element)
        low, high = (
            self.convert("zext", self.exchange(self.convert("trunc", half, "i32"), distance), "i64")
            for half in (value, self.binary("lshr", value, 32))
        )
        return self.binary("or", low, self.binary("shl", high, 32))


def _load(pointer: Ref, element: str, lanes: int) -> str:
    return f"load {vector_type(element, lanes)}, {pointer}, align {lanes * BYTES[element]}"
