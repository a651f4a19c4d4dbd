"""Gradients in a static program, through the `autodiff` pass."""

from collections.abc import Iterable, Sequence
from typing import Any

from xdsl.ir import Operation, SSAValue

from irgrad.dialects.errors import ShapeError
from irgrad.dialects.families import ConstantOp
from irgrad.dialects.op import Op
from irgrad.dialects.specs import common_shape
from irgrad.dialects.value import Value
from irgrad.frontend.arguments import as_list, reject
from irgrad.frontend.mode import process
from irgrad.frontend.program import program_guard, program_of
from irgrad.frontend.recording import recording
from irgrad.frontend.static_recorder import ProgramError, StaticRecorder
from irgrad.frontend.tensor import Parameter, Tensor
from irgrad.passes.autodiff import differentiate, feeding
from irgrad.passes.recompute import mark_up_to


def grad_var_name(var_name: str) -> str:
    """The name that the first backward pass gives to the gradient of a value."""
    return f"{var_name}@GRAD"


def gradients(
    targets: Tensor | Sequence[Tensor],
    inputs: Tensor | Sequence[Tensor],
    target_gradients: Tensor | Sequence[Tensor | None] | None = None,
    no_grad_set: Iterable[Tensor | str] | None = None,
) -> list[Tensor | None]:
    """Appends the gradient of the sum of `targets` by each input, or gives None if it has none.

    `target_gradients` weigh the targets, and are ones by default. No gradient passes through a
    value in `no_grad_set`. The results can be differentiated in turn.
    """
    targets, inputs = require_tensors("targets", targets), require_tensors("inputs", inputs)
    weights = as_list(target_gradients) or [None] * len(targets)
    require_tensors("target_gradients", [weight for weight in weights if weight is not None])
    if not targets or len(weights) != len(targets):
        raise ValueError(
            f"gradients needs a target, and one target gradient for each, "
            f"but gets {len(targets)} and {len(weights)}"
        )
    found = _backward(targets, weights, inputs, no_grad_set)
    return [found.get(tensor.name) for tensor in inputs]


def append_backward(
    loss: Tensor,
    parameter_list: Iterable[Tensor | str] | None = None,
    no_grad_set: Iterable[Tensor | str] | None = None,
    callbacks: Any = None,
    checkpoints: Iterable[Tensor | str] | None = None,
    distop_context: Any = None,
) -> list[tuple[Tensor, Tensor]]:
    """Appends the backward pass of `loss`, and pairs the parameters with their gradients.

    With `checkpoints`, it keeps those values, and computes the ones before and between them again.
    """
    reject(callbacks=callbacks, distop_context=distop_context)
    require_tensors("loss", [loss])
    program = program_of(loss)
    recorder = program.recorder
    if parameter_list is None:
        chosen: list[Tensor] = list(program.all_parameters())
    else:
        chosen = _find_all(recorder, parameter_list)
    kept = [recorder.current(each) for each in as_list(checkpoints)]
    others = [
        recorder.handles[result]
        for op in recorder.block.ops
        for result in op.results
        if isinstance(op, Op) and op.role == "forward" and result in recorder.handles
    ]
    wrt = chosen + [tensor for tensor in others if not isinstance(tensor, Parameter)]
    found = _backward([loss], [None], wrt, no_grad_set)
    mark_up_to(recorder.block, kept)
    pairs = [(tensor, found[tensor.name]) for tensor in chosen if tensor.name in found]
    if process.after_backward:
        process.after_backward(dict(pairs))
    return pairs


def require_tensors(what: str, given: Any) -> list[Tensor]:
    for item in (items := as_list(given)):
        if not isinstance(item, Tensor):
            raise TypeError(f"{what} must be given as Tensors, not as {type(item).__name__}")
    return items


def _backward(
    targets: Sequence[Tensor],
    weights: Sequence[Tensor | None],
    inputs: Sequence[Tensor],
    no_grad_set: Iterable[Tensor | str] | None,
) -> dict[str, Tensor]:
    """Appends a backward pass, and names the gradient of each named value on its way."""
    if isinstance(no_grad_set, Tensor | str):
        raise TypeError("no_grad_set must be a set, list or tuple of Tensors or names")
    if targets[0].is_eager:
        raise ProgramError("an eager tensor belongs to no program: use grad or backward on it")
    program = program_of(targets[0])
    recorder = program.recorder
    with program_guard(program), recording("gradients", "backward"):
        seeds = [seed_for(recorder, *pair) for pair in zip(targets, weights, strict=True)]
        wrt = _versions(recorder, inputs)
        blocked = _versions(recorder, no_grad_set or ()) | stopped_values(recorder, wrt)
        used = wrt & paths_to(recorder, [target for target, _ in seeds], inputs, blocked)
        cotangents = differentiate(recorder, seeds, wrt, blocked)
        found = {}
        for name, versions in list(recorder.local_versions.items()):
            if reached := [each for each in versions if each in cotangents or each in used]:
                gradient = cotangents.get(reached[-1])
                if gradient is None:  # each path leads through a step, such as floor
                    gradient = recorder.value(reached[-1]).full_like(0)
                found[name] = recorder.wrap(gradient, False, "", grad_var_name(name))
        return found


def seed_for(
    recorder: StaticRecorder, target: Tensor, weight: Tensor | None
) -> tuple[SSAValue, Value]:
    value = recorder.read(target)
    if weight is None:
        return value.ref, value.full_like(1)
    seed = recorder.read(weight)
    if seed.dtype != value.dtype or common_shape(seed.shape, value.shape) is None:
        raise ShapeError(f"the target is {value.spec}, but its target gradient is {seed.spec}")
    return value.ref, seed if seed.spec == value.spec and seed.spec.is_static else seed.reshape(
        value.sizes
    )


def paths_to(
    recorder: StaticRecorder,
    targets: Iterable[SSAValue],
    inputs: Sequence[Tensor],
    blocked: set[SSAValue],
) -> set[SSAValue]:
    """The values of the current block from which a gradient of `targets` can be followed."""
    reached = feeding(recorder.block, targets, blocked)
    _require_local(recorder, reached, inputs, blocked)
    return reached


def _require_local(
    recorder: StaticRecorder,
    reached: set[SSAValue],
    inputs: Sequence[Tensor],
    blocked: set[SSAValue],
) -> None:
    """A backward pass inside a region covers only its ops, so no path may come from outside."""
    levels = [(recorder.function.body.block, recorder.versions)]
    levels += [(region.block, region.versions) for region in recorder.regions]
    entered: set[str] = set()
    for region, (block, versions) in reversed(list(zip(recorder.regions, levels, strict=False))):
        entered |= {x.name for x, argument in region.entries.items() if argument in reached}
        outer = {versions[name][-1] for name in entered & versions.keys()} - blocked
        entered -= versions.keys()
        reached = feeding(block, outer, blocked)
        sources = [x.owner for x in reached if isinstance(x.owner, Operation)]
        used = {x for op in sources if not isinstance(op, ConstantOp) for x in op.operands}
        for tensor in inputs:
            if not (used & reached).isdisjoint(versions.get(tensor.name, [])[-1:]):
                raise ProgramError(
                    f"the target depends on '{tensor.name}' through ops outside this branch or "
                    "loop: take the gradient outside it, or move those ops inside"
                )


def _find_all(recorder: StaticRecorder, keys: Iterable[Tensor | str]) -> list[Tensor]:
    """The program's tensors for `keys`, less the parameters that it never reads."""
    used = [key for key in keys if not isinstance(key, Parameter) or key.name in recorder.tensors]
    return list(dict.fromkeys(map(recorder.find, used)))


def _versions(recorder: StaticRecorder, keys: Iterable[Tensor | str]) -> set[SSAValue]:
    tensors = _find_all(recorder, keys)
    for tensor in tensors:
        recorder.read(tensor)  # which gives an outer tensor a version in the current region
    return {version for x in tensors for version in recorder.local_versions[x.name]}


def stopped_values(recorder: StaticRecorder, wrt: set[SSAValue]) -> set[SSAValue]:
    """The values with `stop_gradient` set, and the inner values of optimizer updates."""
    updates = {result for op in recorder.ops if op.role == "update" for result in op.results}
    return recorder.stopped_values() | (updates - wrt)
