"""Ops whose meaning, or whose gradient, a user supplies."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from xdsl.ir import Block

from irgrad.dialects.batching import Batched, lift
from irgrad.dialects.builder import Builder
from irgrad.dialects.control.regions import (
    Body,
    Derivatives,
    Differentiator,
    RegionOp,
    Vectorizer,
    close,
    conform,
    found_sizes,
    marked,
    or_zeros,
    require_fits,
    splice,
    trace,
)
from irgrad.dialects.errors import BadValueError, IRError, ShapeError
from irgrad.dialects.functions import require_match
from irgrad.dialects.op import Op
from irgrad.dialects.specs import TensorSpec, spec_of, type_of
from irgrad.dialects.value import Value

HOST_FUNCTIONS: dict[str, Callable[..., Sequence[Any]]] = {}
"""What `core.call_host` may call, by name. A name in a module is only ever looked up here."""


class HostCallOp(Op):
    """Calls a Python function on copies of its operands, with `options` as a first argument.

    The function should be pure: a call may be dropped, or be repeated for a gradient.
    """

    name = "core.call_host"

    @property
    def removable(self) -> bool:  # type: ignore[override]
        return not any(found_sizes(spec_of(result.type)) for result in self.results)

    def check(self, *operands: TensorSpec, callee: str, options: str = "") -> None:
        if not self.results:
            raise IRError("needs a result")

    @property
    def host_call(self) -> tuple[str, str]:
        """The name of the function, and its first argument."""
        return self.attrs["callee"], self.attrs["options"]

    @property
    def why_no_derivative(self) -> str:  # type: ignore[override]
        return f"'{self.attrs['callee']}' runs in Python, and was given no gradient of this order"


def run_on_host(
    callee: str,
    options: str,
    operands: Sequence[np.ndarray],
    declared: Sequence[TensorSpec],
    place: str | None = None,
) -> list[np.ndarray]:
    """An exception from the function itself passes through as it is."""
    if callee not in HOST_FUNCTIONS:
        raise IRError(f"no Python function is registered as '{callee}'", place)
    try:
        returned = HOST_FUNCTIONS[callee](options, *map(np.array, operands))
    except BadValueError as error:
        error.place = error.place or place
        raise
    results = [np.array(result, order="C") for result in returned]
    try:
        if len(results) != len(declared):
            raise ShapeError(f"'{callee}' must give {len(declared)} arrays, not {len(results)}")
        for at, (result, spec) in enumerate(zip(results, declared, strict=True)):
            require_match(f"result {at} of '{callee}'", TensorSpec.of(result), spec)
    except IRError as error:
        raise type(error)(error.message, place) from None
    return results


def call_host(
    builder: Builder,
    callee: str,
    operands: Sequence[Value],
    results: Sequence[TensorSpec],
    options: str = "",
) -> list[Value]:
    attrs, types = {"callee": callee, "options": options}, list(map(type_of, results))
    builder.insert(op := HostCallOp.make([x.ref for x in operands], attrs, types, builder.location))
    return list(map(builder.value, op.results))


def _floats(values: Sequence[Any]) -> list[int]:
    specs = (value if isinstance(value, TensorSpec) else spec_of(value.type) for value in values)
    return [at for at, spec in enumerate(specs) if spec.is_float]


class CustomGradientOp(RegionOp):
    """Computes its first region from its `inputs`, and is differentiated by its second.

    That takes the inputs, the results and a cotangent for each float result, and yields one for
    each float input. It must be linear in the cotangents for forward mode to hold.
    """

    name = "core.custom_gradient"
    region_count = 2

    @property
    def own_operand_count(self) -> int:
        return self.attrs["inputs"]

    def check(self, *operands: TensorSpec, inputs: int) -> None:
        if not 0 <= inputs <= len(operands):
            raise IRError(f"cannot take {inputs} of its {len(operands)} operands as inputs")
        (forward, backward), own = self.blocks, operands[:inputs]
        results = [spec_of(result.type) for result in self.results]
        self.require_arguments(forward, own)
        self.require_arguments(backward, [*own, *results, *(y for y in results if y.is_float)])
        require_fits("the result", Body(forward).specs, results)
        require_fits("the gradient", Body(backward).specs, [x for x in own if x.is_float])

    def active_results(self, active: Sequence[bool], autodiff: Differentiator) -> Sequence[bool]:
        own, forward = self.own_operand_count, self.blocks[0]
        captured = [x for x, flag in zip(forward.args[own:], active[own:], strict=True) if flag]
        through_captures = autodiff.reaches(forward, captured)
        floats = _floats(self.results)
        return [
            flag or (at in floats and any(active[:own])) for at, flag in enumerate(through_captures)
        ]

    def _require_covered(self, active: Sequence[bool], autodiff: Differentiator) -> None:
        own = self.own_operand_count
        if any(self.active_results([False] * own + list(active[own:]), autodiff)):
            raise IRError(
                "a gradient is needed by a value that the forward function uses but does not take "
                "as an input, so the backward function cannot give it: pass it as an input"
                if own
                else "has no derivative: it was given no backward function"
            )

    def _splice_backward(
        self, builder: Builder, cotangents: Sequence[Value]
    ) -> tuple[Any, list[Value]]:
        inputs = self.operands[: self.own_operand_count]
        arguments = [*inputs, *self.results, *(seed.ref for seed in cotangents), *self.captures]
        return splice(builder, self.blocks[1], arguments)

    def pull_back(
        self,
        builder: Builder,
        cotangents: Derivatives,
        wanted: Sequence[bool],
        autodiff: Differentiator,
    ) -> Derivatives:
        self._require_covered(wanted, autodiff)
        seeds = [
            _exactly(or_zeros(cotangents[at], y := builder.value(self.results[at])), y)
            for at in _floats(self.results)
        ]
        inputs = _floats(self.operands[: self.own_operand_count])
        found = dict(zip(inputs, self._splice_backward(builder, seeds)[1], strict=True))
        return [found.get(at) for at in range(len(wanted))]

    def push_forward(
        self, builder: Builder, tangents: Derivatives, autodiff: Differentiator
    ) -> Derivatives:
        """The transpose of the backward function."""
        self._require_covered([tangent is not None for tangent in tangents], autodiff)
        zeros = {at: builder.value(self.results[at]).full_like(0) for at in _floats(self.results)}
        probes = {at: builder.call("core.identity", zero) for at, zero in zeros.items()}
        ops, gradients = self._splice_backward(builder, list(probes.values()))
        slopes = (tangents[at] for at in _floats(self.operands[: self.own_operand_count]))
        seeds = [
            (y.ref, slope) for y, slope in zip(gradients, slopes, strict=True) if slope is not None
        ]
        found = autodiff.pull_back(ops, seeds, [probe.ref for probe in probes.values()])
        return [
            found.get(probes[at].ref) if at in probes else None for at in range(len(self.results))
        ]

    def vectorize(
        self, builder: Builder, operands: Sequence[Value], batch: Vectorizer
    ) -> Sequence[Value]:
        """The gradient by a shared input is the sum of those that the examples give."""
        inputs, captures = operands[: self.own_operand_count], operands[self.own_operand_count :]
        flags = [isinstance(x, Batched) for x in inputs]

        def run(block: Block, given: Sequence[Value], *others: Value) -> list[Batched]:
            arguments = [*marked(given, flags), *map(Batched.of, others), *captures]
            return [lift(y, batch.size) for y in batch.run(block, arguments)]

        def backward(
            given: Sequence[Value], results: Sequence[Value], cotangents: Sequence[Value]
        ) -> list[Value]:
            gradients = run(self.blocks[1], given, *results, *cotangents)
            pairs = zip(_floats([x.spec for x in inputs]), gradients, strict=True)
            return [gradient if flags[at] else gradient.sum([0]) for at, gradient in pairs]

        return custom_gradient(builder, lambda *given: run(self.blocks[0], given), backward, inputs)


def _exactly(value: Value, model: Value) -> Value:
    return value if value.spec == model.spec else value.reshape(model.sizes)


def custom_gradient(
    builder: Builder,
    forward: Callable[..., Sequence[Value]],
    backward: Callable[[Sequence[Value], Sequence[Value], Sequence[Value]], Sequence[Value]],
    inputs: Sequence[Value],
) -> list[Value]:
    """Adds the op. `backward` takes the inputs, the results and the cotangents."""
    specs = [x.spec for x in inputs]
    first = trace(builder, specs, forward)
    results, count = first.specs, len(inputs)

    def gradient(*given: Value) -> list[Value]:
        found = list(
            backward(
                given[:count], given[count : count + len(results)], given[count + len(results) :]
            )
        )
        wanted = [spec for spec in specs if spec.is_float]
        return [*map(conform, found, wanted), *found[len(wanted) :]]

    second = trace(builder, [*specs, *results, *(y for y in results if y.is_float)], gradient)
    return close(builder, CustomGradientOp, inputs, [first, second], results, inputs=count)
