"""The base of every irgrad op: plain attributes, one syntax, one verifier."""

from __future__ import annotations

import inspect
from abc import ABCMeta
from collections.abc import Callable, Iterator, Mapping, Sequence
from enum import Enum, auto
from functools import cache
from types import MappingProxyType
from typing import TYPE_CHECKING, Any, ClassVar, Self, TypeVar, get_args, get_type_hints

import numpy as np
from xdsl.dialects.builtin import LocationAttr, StringAttr, UnknownLoc
from xdsl.ir import Attribute, Block, Operation, OpResult, Region, SSAValue, SSAValues, Use
from xdsl.irdl import traits_def
from xdsl.parser import Parser
from xdsl.printer import Printer
from xdsl.utils.hints import isa

from irgrad.dialects.errors import IRError, ShapeError
from irgrad.dialects.extents import OPEN
from irgrad.dialects.literals import (
    from_attribute,
    literal_key,
    parse_literal,
    print_literal,
    to_attribute,
)
from irgrad.dialects.specs import HALVES, SIZE_SPEC, ScalarSpec, TensorSpec, spec_of, widened

if TYPE_CHECKING:
    from irgrad.dialects.value import Value

T = TypeVar("T")
Attrs = dict[str, Any]

OPS: dict[str, type[Op]] = {}
"""Every op class by name. Defining a class with a `name` registers it."""

ROLES = ("forward", "backward", "update")

# These always equal the result's own, so the text form leaves them to the result type.
_FROM_RESULT = ("shape", "dtype")
# These say where a kernel's buffers are, and so do not change its code.
_OF_THE_CALL = ("places", "offsets")
_NOWHERE = UnknownLoc()
_REQUIRED = inspect.Parameter.empty


class Precision(Enum):
    """What a computation asks for under mixed precision."""

    HALF = auto()
    """It is much quicker in half precision."""
    FULL = auto()
    """It may overflow, or lose too many digits, in anything less than float32."""
    ANY = auto()
    """It goes along with its operands."""


class _PlainType(ABCMeta):
    """Passes test types all the time, which is several times slower for an abstract class."""

    __instancecheck__ = type.__instancecheck__
    __subclasscheck__ = type.__subclasscheck__


class _Result(OpResult):
    __hash__ = object.__hash__  # xDSL's is written in Python


def ops_in(block: Block) -> list[Operation]:
    """As `list(block.ops)`, but quicker."""
    ops, op = [], block.first_op
    while op is not None:
        ops.append(op)
        op = op._next_op
    return ops


class Op(Operation, metaclass=_PlainType):
    """An op whose attributes are the keyword-only parameters of its type rule.

    They are held in `attrs` as plain Python values, and become xDSL properties only on demand.
    The syntax is `name %operands {attribute = literal} : result types {region}`.
    """

    traits = traits_def()
    attrs: Attrs
    segment: object = None
    """What it shares with the ops that the pass `recompute` repeats with it. Text omits it."""
    defaults: ClassVar[Attrs]
    region_count: ClassVar[int] = 0
    removable: ClassVar[bool] = False
    """Whether the op may go when nothing uses its results."""
    why_no_derivative: ClassVar[str] = "run autodiff before lowering"

    __hash__ = object.__hash__

    def __init_subclass__(cls) -> None:
        parameters = inspect.signature(cls.type_rule()).parameters.values()
        cls.defaults = {p.name: p.default for p in parameters if p.kind is p.KEYWORD_ONLY}
        if "name" in vars(cls):
            if cls.name in OPS and OPS[cls.name].__module__ != cls.__module__:
                owner = OPS[cls.name].__module__.partition(".")[0]
                raise IRError(f"{owner} already has an op named {cls.name}")
            OPS[cls.name] = cls

    @classmethod
    def type_rule(cls) -> Callable[..., Any]:
        return cls.check

    def check(self, *operands: Any, **attrs: Any) -> None:
        """Raises an `IRError` unless the op is well formed, given the specs of its operands."""
        raise NotImplementedError

    @property
    def is_pure(self) -> bool:
        """Whether the op does nothing but give its results."""
        return self.removable

    def walk(self, *, reverse: bool = False, region_first: bool = False) -> Iterator[Operation]:
        if reverse or region_first:
            return super().walk(reverse=reverse, region_first=region_first)
        ops: list[Operation] = [self]
        for region in self.regions:
            for block in region.blocks:
                for op in ops_in(block):
                    ops += op.walk() if op.regions else (op,)
        return iter(ops)

    def trim(self) -> None:
        """Drops the results that nothing needs, and the operands and inner ops that served them."""

    @classmethod
    def make(
        cls,
        operands: Sequence[SSAValue],
        attrs: Attrs,
        result_types: Sequence[Attribute] = (),
        location: LocationAttr | None = None,
        regions: Sequence[Region] = (),
    ) -> Self:
        """Creates the op with no check at all."""
        # xDSL's constructor takes twice as long, and passes make many ops.
        op = cls.__new__(cls)
        op.attrs, op.attributes, op.location = cls.defaults | attrs, {}, location or _NOWHERE
        op.results = SSAValues([_Result(each, op, at) for at, each in enumerate(result_types)])
        op._operands = SSAValues(operands)
        op._operand_uses = tuple([Use(op, at) for at in range(len(operands))])
        for operand, use in zip(operands, op._operand_uses, strict=True):
            operand.add_use(use)
        for region in regions:
            op.add_region(region)
        return op

    @property  # type: ignore[override]
    def properties(self) -> Mapping[str, Attribute]:
        return MappingProxyType({name: to_attribute(v) for name, v in self.stated().items()})

    @properties.setter
    def properties(self, properties: Mapping[str, Attribute]) -> None:
        self._read({name: from_attribute(value) for name, value in properties.items()})

    def _read(self, stated: Attrs) -> None:
        self.attrs = self.defaults | stated
        for name in _FROM_RESULT:
            if name in stated:
                raise IRError(f"{self.name}: has no attribute '{name}': its result type gives that")
            if name in self.defaults and self.results:
                self.attrs[name] = getattr(spec_of(self.results[0].type), name)

    def stated(self) -> Attrs:
        """The attributes that the text must give."""
        return {
            name: value
            for name, value in self.attrs.items()
            if name not in _FROM_RESULT
            and value is not _REQUIRED
            and literal_key(value) != literal_key(self.defaults.get(name, _REQUIRED))
        }

    @property
    def role(self) -> str:
        """Which part of a training step the op belongs to: one of `ROLES`."""
        role = self.attributes.get("role")
        return role.data if isinstance(role, StringAttr) else ROLES[0]

    def print(self, printer: Printer) -> None:
        if self.operands:
            printer.print_string(" ")
            printer.print_list(self.operands, printer.print_ssa_value)
        entries = self.stated() | ({"role": self.role} if self.role != ROLES[0] else {})

        def print_entry(name: str) -> None:
            printer.print_string(f"{name} = ")
            print_literal(printer, entries[name])

        if entries or (self.regions and not self.results):
            printer.print_string(" ")
            with printer.in_braces():
                printer.print_list(entries, print_entry)
        if self.results:
            printer.print_string(" : ")
            printer.print_list(self.result_types, printer.print_attribute)
        for region in self.regions:
            printer.print_string(" ")
            printer.print_region(region)

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        def parse_entry() -> tuple[str, Any]:
            name = parser.parse_identifier()
            parser.parse_punctuation("=")
            return name, parse_literal(parser)

        # Operands carry no type, so each must be defined before it is used.
        parse_operand = parser._parse_optional_operand_without_type
        operands = parser.parse_optional_undelimited_comma_separated_list(
            parse_operand, lambda: parser.expect(parse_operand, "expected an operand")
        )
        braces = parser.Delimiter.BRACES
        entries = parser.parse_optional_comma_separated_list(braces, parse_entry) or ()
        if len(stated := dict(entries)) != len(entries):
            raise IRError(f"{cls.name}: is given an attribute twice")
        result_types = []
        if parser.parse_optional_punctuation(":"):
            result_types = parser.parse_comma_separated_list(
                parser.Delimiter.NONE, parser.parse_type
            )
        regions = [parser.parse_region() for _ in range(cls.region_count)]
        op = cls.create(operands=operands or (), result_types=result_types, regions=regions)
        if "role" in stated:
            op.attributes["role"] = to_attribute(stated.pop("role"))
        op._read(stated)
        return op

    def verify_(self) -> None:
        try:
            if not self.results and self.defaults.keys() & set(_FROM_RESULT):
                raise IRError("needs a result")
            self.verify_attributes(self.attrs)
            if self.role not in ROLES:
                raise IRError(f"needs one of {ROLES} as its role")
            if len(self.regions) != self.region_count or self.successors:
                raise IRError(f"needs {self.region_count} regions and no successors")
            operands = self._verify_size_operands([spec_of(t) for t in self.operand_types])
            require_operand_count(self.check_against, len(operands))
            self.check(*operands, **self.attrs)
        except IRError as error:
            raise error.at(self.location, self.name) from None

    @property
    def check_against(self) -> Callable[..., Any]:
        """The rule whose parameters say how many operands the op takes."""
        return self.check

    @classmethod
    def verify_attributes(cls, attrs: Attrs) -> None:
        hints = attribute_types(cls)
        for name, value in (cls.defaults | attrs).items():
            if name not in cls.defaults:
                known = [known for known in cls.defaults if known not in _FROM_RESULT]
                raise IRError(f"has no attribute '{name}'; it has {known}")
            if value is _REQUIRED:
                raise IRError(f"needs '{name}'")
            # To Python, True is an int.
            has_flag = bool in map(type, value if isinstance(value, tuple) else (value,))
            takes_flags = bool in (hints[name], *get_args(hints[name]))
            if not isa(value, hints[name]) or (has_flag and not takes_flags):
                raise IRError(f"cannot take {value!r} as '{name}'")

    def _verify_size_operands(self, operands: list[TensorSpec]) -> list[TensorSpec]:
        return operands


def copy_op(op: Operation, values: dict[SSAValue, SSAValue]) -> Operation:
    """A deep copy. Operands are looked up in `values`, which also gets the new results."""
    if not isinstance(op, Op):
        return op.clone(values)
    regions = []
    for block in (region.block for region in op.regions):
        regions.append(Region(inner := Block(arg_types=block.arg_types)))
        values.update(zip(block.args, inner.args, strict=True))
        inner.add_ops(copy_op(each, values) for each in block.ops)
    operands = [values.get(operand, operand) for operand in op.operands]
    copy = op.make(operands, op.attrs, op.result_types, op.location, regions)
    copy.attributes.update(op.attributes)
    if op.segment is not None:
        copy.segment = op.segment
    values.update(zip(op.results, copy.results, strict=True))
    return copy


def structure_of(root: Operation) -> tuple:
    """Equal for two ops just if they do the same to their operands, wherever they are."""
    numbers: dict[SSAValue, int] = {}
    parts = []
    for op in root.walk():
        part: list = [op.name, *map(numbers.get, op._operands)]
        defined: list[SSAValue] = list(op.results)
        for region in op.regions:
            defined += region.block.args
            part.append(len(ops_in(region.block)))
        for value in defined:
            numbers[value] = len(numbers)
            part.append(spec_of(value.type))
        for name, literal in op.attrs.items() if isinstance(op, Op) else ():
            if op is not root or name not in _OF_THE_CALL:
                part.append(literal_key(literal))
        parts.append(tuple(part))
    return tuple(parts)


def require_operand_count(rule: Callable[..., Any], count: int) -> None:
    parameters = inspect.signature(rule).parameters.values()
    least = sum(p.kind in (p.POSITIONAL_ONLY, p.POSITIONAL_OR_KEYWORD) for p in parameters)
    takes_more = any(p.kind is p.VAR_POSITIONAL for p in parameters)
    if count < least or (count > least and not takes_more):
        wanted = f"{'at least ' * takes_more}{least} operand{'s' * (least != 1)}"
        raise IRError(f"needs {wanted}, but gets {count}")


@cache
def attribute_types(op: type[Op]) -> Mapping[str, Any]:
    return get_type_hints(op.type_rule())


class TensorOp(Op):
    """A function of tensors with at most one result.

    Its rules are static functions of the operands and the attributes, so they need no xDSL object.
    An entry of a tuple attribute may be open, and is then given by a trailing `tensor<i64>`
    operand. Rules never see those operands: they find each size in its place in the attribute.
    """

    removable: ClassVar[bool] = True
    shareable: ClassVar[bool] = True
    """Whether two equal ops always give equal results."""
    takes_scalars: ClassVar[bool] = False
    """Whether the op may also stand inside a kernel, on single elements."""
    takes_halves: ClassVar[bool] = False
    """Whether it works on float16 and bfloat16 as they are. If not, it gets them as float32."""
    precision: ClassVar[Precision] = Precision.ANY
    takes_sizes: ClassVar[bool] = True
    """Whether an open attribute entry stands for an operand."""
    vectorize: ClassVar[Callable[..., Value | None] | None] = None
    """The batching rule: see `batching`. Without a result from it, examples are taken in turn."""

    @classmethod
    def type_rule(cls) -> Callable[..., Any]:
        return cls.infer

    @staticmethod
    def infer(*operands: Any, **attrs: Any) -> TensorSpec | None:
        """The result's spec, from the operands' specs."""
        raise NotImplementedError

    @staticmethod
    def evaluate(*operands: Any, **attrs: Any) -> Any:
        """The result, from NumPy arrays."""
        raise NotImplementedError

    @staticmethod
    def fold(*operands: Any, **attrs: Any) -> Value | None:
        """A simpler value that is exactly the result, if there is one."""
        return None

    @property
    def spec(self) -> TensorSpec:
        return spec_of(self.results[0].type)

    def unpack(
        self, operands: Sequence[T], size: Callable[[T], Any] = lambda given: given
    ) -> tuple[Sequence[T], Attrs]:
        """What a rule takes: the operands proper, and the attributes with open sizes filled in.

        `operands` stand for this op's own, in whatever form the rule works on.
        """
        count = self._count_size_operands()
        if not count:
            return operands, self.attrs
        sizes = map(size, operands[-count:])
        attrs = {
            name: tuple(next(sizes) if item is OPEN else item for item in value)
            if isinstance(value, tuple)
            else value
            for name, value in self.attrs.items()
        }
        return operands[:-count], attrs

    def _count_size_operands(self) -> int:
        if not self.takes_sizes or not self.attrs or not self._operands:
            return 0
        tuples = [value for value in self.attrs.values() if isinstance(value, tuple)]
        return len([item for value in tuples for item in value if item is OPEN])

    def _verify_size_operands(self, operands: list[TensorSpec]) -> list[TensorSpec]:
        count = self._count_size_operands()
        if count and operands[-count:] != [SIZE_SPEC] * count:
            raise ShapeError(f"needs {count} last operands of type tensor<i64>, one for each ?")
        return operands[: len(operands) - count]

    @property
    def check_against(self) -> Callable[..., Any]:
        return self.infer

    def check(self, *operands: Any, **attrs: Any) -> None:
        declared = [spec_of(result.type) for result in self.results]
        scalars = [isinstance(spec, ScalarSpec) for spec in (*operands, *declared)]
        if any(scalars) and not (self.takes_scalars and all(scalars)):
            raise IRError("needs tensors, but gets a scalar")
        inferred = self.infer(*operands, **attrs)
        if declared != ([] if inferred is None else [inferred]):
            written = ", ".join(map(str, declared)) or "nothing"
            raise ShapeError(f"gives {inferred or 'nothing'}, but is declared to give {written}")


def needs_widening(op: type[TensorOp], operands: Sequence[Any]) -> bool:
    """Whether the op computes on half-precision operands, which it then does in float32."""
    return not op.takes_halves and any(operand.dtype in HALVES for operand in operands)


def evaluate_quietly(
    op: type[TensorOp], operands: Sequence[np.ndarray], attrs: Attrs
) -> np.ndarray:
    """Runs an op's NumPy rule. As in compiled code, NaN and overflow give no warning."""
    with np.errstate(all="ignore"):
        if not needs_widening(op, operands):
            return np.asarray(op.evaluate(*operands, **attrs))
        result = op.evaluate(*(x.astype(widened(x.dtype)) for x in operands), **attrs)
        specs = (
            ScalarSpec((), x.dtype) if op.takes_scalars else TensorSpec.of(x) for x in operands
        )
        spec = op.infer(*specs, **attrs)
        assert spec is not None
        return np.asarray(result).astype(spec.dtype)
