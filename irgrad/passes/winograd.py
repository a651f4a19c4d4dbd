"""The `winograd` pass."""

from dataclasses import dataclass

from xdsl.dialects.func import FuncOp
from xdsl.ir import Block, SSAValue

from irgrad.dialects import extents
from irgrad.dialects.extents import Size, axes, stride
from irgrad.dialects.families import inverse
from irgrad.dialects.kernel import ContractOp
from irgrad.dialects.kernel.maps import apply_map, bind
from irgrad.dialects.op import Attrs, TensorOp
from irgrad.dialects.specs import Axes
from irgrad.dialects.value import Value
from irgrad.passes.contraction_axes import split_axis, substituted
from irgrad.passes.estimates import typical
from irgrad.passes.layout.placement import Placed, as_written
from irgrad.passes.rewriting import FunctionPass, Rewriter
from irgrad.passes.schedule.winograd import Convolution, direct_cycles, plan
from irgrad.passes.targets import Target, find_machine

LEAST_CYCLES = 100_000
"""A smaller convolution is not worth the longer time that its kernel takes to compile."""
MOST_SHARE = 0.8
"""The estimate must be at most this share of the direct method's."""


@dataclass(frozen=True)
class Winograd(FunctionPass):
    """Marks the convolutions, and their gradients, that are quicker by Winograd's method.

    The mark is the attribute `slides`, and changes no meaning. It takes a window of two or three
    taps along each of the last two axes of an image. A stride that divides the window is first made
    an axis of its own, so that a window of 4 at stride 2 is two windows of 2. It does nothing for
    a GPU.

    target: The machine to choose for.
    """

    name = "winograd"
    target: str = "host"

    def apply_to(self, function: FuncOp) -> None:
        target = find_machine(self.target)
        if isinstance(target, Target) and any(isinstance(x, ContractOp) for x in function.walk()):
            _Marker(function, target).run()


class _Marker(Rewriter):
    moves_ops = True

    def __init__(self, function: FuncOp, target: Target) -> None:
        super().__init__(function)
        self.target = target
        self.filters: dict[tuple[Block, SSAValue], Value] = {}

    def rewrite(self, op: TensorOp) -> Value | None:
        if not isinstance(op, ContractOp) or op.column_axis is None or op.attrs["slides"]:
            return None
        if op.attrs["pairs"]:  # two numbers in one word cannot be transformed
            return None
        attrs = _with_slides(op.attrs)
        convolution = attrs and Convolution.of(
            bind("i", attrs["shape"]),
            bind("k", attrs["over"]),
            attrs["slides"],
            *(extents.symbols(*attrs[name]) for name in ContractOp.map_names),
        )
        if not (attrs and convolution and self._pays(convolution, op.spec.dtype.itemsize)):
            return None
        image, other = map(self.mapped, op.operands)
        if not convolution.is_gradient:
            return self._emit_convolution(image, other, attrs).reshape(op.spec.shape)
        if attrs["shape"] == op.spec.shape:
            return self._emit_gradient(image, other, attrs)
        # A window with phases has taps enough to transpose well as it is.
        return self.emit(ContractOp, image, other, **attrs).reshape(op.spec.shape)

    def _pays(self, convolution: Convolution, itemsize: int) -> bool:
        direct = direct_cycles(convolution, self.target, itemsize)
        own = plan(convolution, self.target, itemsize).cycles
        return direct >= LEAST_CYCLES and own <= MOST_SHARE * direct

    def _emit_convolution(self, image: Value, weights: Value, attrs: Attrs) -> Value:
        order, key = _channels_first(weights.rank), (self.block, weights.ref)
        if key not in self.filters:
            self.filters[key] = as_written(weights).in_order(order)
        rhs = tuple(attrs["rhs"][axis] for axis in order)
        return self.emit(ContractOp, image, self.filters[key], **attrs | {"rhs": rhs})

    def _emit_gradient(self, image: Value, response: Value, attrs: Attrs) -> Value:
        order = _channels_first(len(attrs["shape"]))
        shape = tuple(attrs["shape"][axis] for axis in order)
        names = bind("i", [axes("i", shape)[axis] for axis in inverse(order)])
        moved = {"shape": shape, "slides": apply_map(attrs["slides"], names)}
        stored = self.emit(ContractOp, image, response, **substituted(attrs, names) | moved)
        return Placed(stored, order).plain()


def _channels_first(rank: int) -> Axes:
    """Orders a packed filter as `[in, *window, group, out]`.

    The method takes any order, and this one is a plain matrix transpose from that of a parameter.
    """
    return tuple(sorted(range(rank), key=lambda axis: axis != rank - 3))


def _with_slides(attrs: Attrs) -> Attrs | None:
    """The same contraction, in which places and taps move the window by equal steps."""
    if len(attrs["lhs"]) < 4 or extents.axes_in(*attrs["over"]):
        return None
    for position in (-3, -2):
        if (pair := _moving_pair(attrs, attrs["lhs"][position])) is None:
            return None
        (place, step), (tap, gap) = pair
        if gap == -step:  # only a summed axis can turn round and leave the result as it is
            attrs = _reversed(attrs, tap if tap[0] == "k" else place)
        elif gap == 1 and step > 1 and _extent(attrs, tap) % step == 0:
            attrs = split_axis(attrs, tap, step)
        elif gap != step:
            return None
    slides = []
    for at in attrs["lhs"][-3:-1]:
        if (pair := _moving_pair(attrs, at)) is None:
            return None
        (place, _), (tap, _) = pair
        steps = [(stride(entry, place), stride(entry, tap)) for entry in attrs["lhs"]]
        if any(step is None or step != gap for step, gap in steps):
            return None
        slides.append(extents.symbol(place) + extents.symbol(tap))
    return attrs | {"slides": tuple(slides)}


def _moving_pair(attrs: Attrs, position: Size) -> list[tuple[str, int]] | None:
    """The place and the tap that a position in the image is linear in, each with its step."""
    steps = [(name, stride(position, name)) for name in sorted(extents.axes_in(position))]
    linear = [(name, step) for name, step in steps if isinstance(step, int)]
    nests = [[(name, step) for name, step in linear if name[0] == prefix] for prefix in "ik"]
    if not all(nests):
        return None
    pair = [max(nest, key=lambda each: abs(each[1])) for nest in nests]  # a phase steps less
    return sorted(pair, key=lambda each: -typical(_extent(attrs, each[0])) * abs(each[1]))


def _extent(attrs: Attrs, name: str) -> Size:
    return (bind("i", attrs["shape"]) | bind("k", attrs["over"]))[name]


def _reversed(attrs: Attrs, tap: str) -> Attrs:
    extent = _extent(attrs, tap)
    return substituted(attrs, {tap: extent - 1 - extents.axis(tap, extent)})
