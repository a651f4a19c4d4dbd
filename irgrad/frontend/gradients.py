"""Gradients as eager code asks for them: `backward`, `grad` and hooks."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from irgrad.dialects.callers import caller_location
from irgrad.dialects.errors import ShapeError
from irgrad.frontend import backward as static
from irgrad.frontend.arguments import as_list, require_callable, require_choice
from irgrad.frontend.eager import primitives
from irgrad.frontend.eager.backward import Retainer, Walk, accumulate, routes_to
from irgrad.frontend.eager.graph import Hook, edge_of, tensor_of
from irgrad.frontend.eager.replay import replay_backward
from irgrad.frontend.eager.trace import end_step
from irgrad.frontend.eager.writes import set_slot
from irgrad.frontend.mode import in_dynamic_mode, process, set_grad_enabled, thread
from irgrad.frontend.tensor import NoValueError, Tensor

Tensors = Tensor | Sequence[Tensor]


def _require_eager(what: str, tensor: Tensor) -> None:
    if not (tensor.is_eager and in_dynamic_mode()):
        raise NoValueError(f"{what} needs eager mode: in a program, use grad or append_backward")


def _seeded(what: str, outputs: Sequence[Tensor], seeds: Any, recorded: bool) -> Walk:
    given = as_list(seeds) or [None] * len(outputs)
    if not outputs or len(given) != len(outputs):
        raise ValueError(
            f"{what} needs an output, and one gradient for each, "
            f"but gets {len(outputs)} and {len(given)}"
        )
    walk = Walk(recorded)
    for output, seed in zip(outputs, given, strict=True):
        if seed is not None and static.require_tensors("gradients", [seed])[0].spec != output.spec:
            message = f"the output is {output.spec}, but its gradient is {seed.spec}"
            raise ShapeError(message).at(caller_location(), what)
        if output.stop_gradient or not output.spec.is_float:
            continue
        slot = primitives.ones_like(output._slot) if seed is None else seed._slot
        walk.send(
            edge_of(output), (tensor_of(slot) if seed is None else seed) if recorded else slot
        )
    return walk


def backward(
    tensors: Tensors,
    grad_tensors: Tensor | Sequence[Tensor | None] | None = None,
    retain_graph: bool = False,
) -> None:
    """Adds the gradient of the sum of `tensors` to the `grad` of each leaf behind them.

    `grad_tensors` weigh them, and are ones by default. The graph is freed unless `retain_graph`.
    """
    for output in (outputs := static.require_tensors("tensors", tensors)):
        _require_eager("backward", output)
    _finish(_seeded("backward", outputs, grad_tensors, False).run(retain_graph))


def backward_from(
    tensor: Tensor, grad_tensor: Tensor | None = None, retain_graph: bool = False
) -> None:
    """`autograd.backward` of this one tensor."""
    is_usual = grad_tensor is None and not (tensor.stop_gradient or process.has_detours)
    found = replay_backward(tensor, retain_graph) if is_usual and in_dynamic_mode() else None
    if found is None:
        backward(tensor, grad_tensor, retain_graph)
    else:
        _finish(found)


def _finish(gradients: Mapping[Any, Any]) -> None:
    accumulate(gradients)
    if process.after_backward:
        process.after_backward(gradients)
    end_step()


def grad(
    outputs: Tensors,
    inputs: Tensors,
    grad_outputs: Tensor | Sequence[Tensor | None] | None = None,
    retain_graph: bool | None = None,
    create_graph: bool = False,
    only_inputs: bool = True,
    allow_unused: bool = False,
    no_grad_vars: Tensor | Iterable[Tensor] | None = None,
) -> list[Any]:
    """The gradient of the sum of `outputs` by each of `inputs`. No `.grad` changes.

    With `create_graph` the results can be differentiated in turn, and the graph is retained unless
    told otherwise. An input that the outputs do not depend on raises, or with `allow_unused` gets
    None. No gradient passes through `no_grad_vars`.
    """
    require_choice("only_inputs", only_inputs, (True,))
    ys, xs = static.require_tensors("outputs", outputs), static.require_tensors("inputs", inputs)
    blocked = static.require_tensors("no_grad_vars", no_grad_vars)
    with set_grad_enabled(create_graph):
        if all(y.is_eager for y in ys):
            retains = create_graph if retain_graph is None else retain_graph
            found = _in_graph(ys, xs, grad_outputs, retains, blocked)
        else:
            found = _in_program(ys, xs, grad_outputs, blocked)
    if not allow_unused and (unused := [at for at, x in enumerate(found) if x is None]):
        raise ValueError(
            f"the outputs do not depend on input {unused[0]}, or stop_gradient is set on the way: "
            "set stop_gradient=False on it before it is used, take an earlier gradient with "
            "create_graph=True, or pass allow_unused=True to get None for it"
        )
    return found


def _in_graph(
    ys: list[Tensor], xs: list[Tensor], seeds: Any, retains: bool, blocked: list[Tensor]
) -> list[Tensor | None]:
    recorded = thread.grad_enabled or thread.capture is not None
    targets = dict.fromkeys(edge_of(x) for x in xs if not x.stop_gradient)
    routes = routes_to(targets, list(map(edge_of, ys)), set(map(edge_of, blocked)))
    cotangents = _seeded("grad", ys, seeds, recorded).run(retains, routes, targets)
    found = [None if x.stop_gradient else cotangents.get(edge_of(x)) for x in xs]
    if not recorded:
        return [slot and tensor_of(slot) for slot in found]
    # One tensor may be the gradient of several, and even a constant one can be differentiated.
    return [None if x is None else x.clone().requires_grad_(thread.grad_enabled) for x in found]


def _in_program(
    ys: list[Tensor], xs: list[Tensor], seeds: Any, blocked: list[Tensor]
) -> list[Tensor | None]:
    if capture := thread.capture:
        xs, blocked = capture.variables(xs), list(map(capture.own, blocked))
    return static.gradients(ys, xs, seeds, blocked)


class HookHandle:
    """What `register_hook` returns."""

    def __init__(self, hooks: dict[Any, Hook]) -> None:
        self._hooks = hooks

    def remove(self) -> bool:
        """Takes the hook off, and says whether it was still on."""
        return self._hooks.pop(self, None) is not None


def _hooks_of(what: str, tensor: Tensor) -> dict[Any, Any]:
    _require_eager(what, tensor)
    if tensor.stop_gradient:
        raise RuntimeError(f"{what} needs a tensor that has a gradient, but stop_gradient is set")
    if isinstance(edge := edge_of(tensor), Tensor):
        edge._hooks = {} if edge._hooks is None else edge._hooks
        return edge._hooks
    node, at = edge
    node.hooks = node.hooks or {}
    return node.hooks.setdefault(at, {})


def register_hook(tensor: Tensor, hook: Hook) -> HookHandle:
    """Calls `hook` on each gradient of the tensor. A tensor that it returns replaces that."""
    require_callable(hook=hook)
    hooks = _hooks_of("register_hook", tensor)
    hooks[handle := HookHandle(hooks)] = hook
    return handle


def retain_grads(tensor: Tensor) -> None:
    """Makes `backward` fill in the `grad` of a tensor that is no leaf."""
    if tensor._origin is not None:
        _hooks_of("retain_grads", tensor)[Retainer] = Retainer(tensor)


def clear_gradient(tensor: Tensor, set_to_zero: bool = True) -> None:
    """Sets the gradient to zeros if there is one, or else drops it."""
    if not set_to_zero:
        tensor._grad = None
    elif tensor._grad is not None:
        set_slot(tensor._grad, primitives.Rows(tensor.spec))
