"""Branches and loops.

For a program, each calls the user's functions once, to record their ops. In eager mode they are
Python's own branches and loops.
"""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from numbers import Real
from typing import Any

import numpy as np

from irgrad.dialects.control.branch import FLAG, either_spec
from irgrad.dialects.control.loops import row_of
from irgrad.dialects.errors import DTypeError, ShapeError
from irgrad.dialects.specs import BOOL, INT64, TensorSpec, common_shape
from irgrad.dialects.value import Value
from irgrad.frontend.arguments import require_callable
from irgrad.frontend.mode import in_dynamic_mode
from irgrad.frontend.nests import leaves, outline, refilled
from irgrad.frontend.recording import locating, static_recording
from irgrad.frontend.regions import Trace, add_branches, add_loop, call_user, wrap_all
from irgrad.frontend.static_recorder import StaticRecorder, retyped
from irgrad.frontend.tensor import Tensor
from irgrad.frontend.tensor_array import TensorArray
from irgrad.tensor.creation import to_tensor
from irgrad.tensor.logic import less_than
from irgrad.tensor.manipulation import stack, unstack

Branch = Callable[[], Any]


def _tensors(nest: Any) -> list[Tensor]:
    """The leaves other than arrays, which travel by assignment. Numbers become tensors."""
    found = [leaf for leaf in leaves(nest) if not isinstance(leaf, TensorArray)]
    if strays := [x for x in found if not isinstance(x, Tensor | Real | np.ndarray | np.bool_)]:
        raise DTypeError(f"needs tensors, arrays or numbers, but gets {strays[0]!r}")
    return [leaf if isinstance(leaf, Tensor) else to_tensor(leaf) for leaf in found]


def _arrays(nest: Any) -> list[TensorArray]:
    return [leaf for leaf in leaves(nest) if isinstance(leaf, TensorArray)]


def _rebuilt(nest: Any, tensors: Sequence[Tensor]) -> Any:
    remaining = iter(tensors)
    return refilled(
        nest, (x if isinstance(x, TensorArray) else next(remaining) for x in leaves(nest))
    )


def _require_flag(given: Any) -> None:
    if not isinstance(given, Tensor):
        raise DTypeError(f"needs a Tensor as its condition, but gets {type(given).__name__}")
    if given.dtype != BOOL:
        raise DTypeError(f"needs a bool condition, but gets {given.spec}")
    if any(size not in (1, -1) for size in given.shape):
        raise ShapeError(f"needs a condition of one element, but gets {given.spec}")


def _holds(what: str, given: Any) -> bool:
    with locating(what):
        if not isinstance(given, bool | np.bool_):
            _require_flag(given)
    return bool(given)


def _flag(recorder: StaticRecorder, given: Any) -> Value:
    _require_flag(given)
    value = recorder.read(given)
    return value.reshape(()) if value.rank else value


def cond(
    pred: Tensor,
    true_fn: Branch | None = None,
    false_fn: Branch | None = None,
    name: str | None = None,
    return_names: Sequence[str] | None = None,
) -> Any:
    """What `true_fn()` gives if `pred` holds, and otherwise what `false_fn()` gives.

    The two must agree in structure, dtypes and ranks. A size in which they differ is open. A branch
    that is left out does nothing and gives None.
    """
    require_callable(optional=True, true_fn=true_fn, false_fn=false_fn)
    if in_dynamic_mode():
        branch = true_fn if _holds("cond", pred) else false_fn
        return None if branch is None else branch()
    with static_recording("cond") as recorder:
        condition, home = _flag(recorder, pred), recorder.region
        returned: list[Any] = []
        merged: dict[int, TensorArray] = {}

        def run(branch: Branch | None) -> list[Value]:
            returned.append(nest := None if branch is None else call_user(recorder, branch))
            if (first := outline(returned[0])) != (second := outline(nest)):
                raise ShapeError(f"one branch gives {first}, and the other {second}")
            for at, array in enumerate(_arrays(nest)):
                if at not in merged:
                    merged[at] = TensorArray(recorder, array.dtype, home)
                merged[at].assign(recorder, array)
            return list(map(recorder.read, _tensors(nest)))

        if_true, if_false = (Trace(recorder, (), partial(run, fn)) for fn in (true_fn, false_fn))
        results = zip(if_true.results, if_false.results, strict=True)
        specs = [either_spec(left.spec, right.spec) for left, right in results]
        tensors = iter(add_branches(condition, if_true, if_false, specs))
        pairs = zip(*map(_arrays, returned), merged.values(), strict=True)
        arrays = (left if left is right else either for left, right, either in pairs)
        sources = (arrays if isinstance(x, TensorArray) else tensors for x in leaves(returned[0]))
        return refilled(returned[0], map(next, sources))


def case(
    pred_fn_pairs: Sequence[tuple[Tensor, Branch]],
    default: Branch | None = None,
    name: str | None = None,
) -> Any:
    """Runs the function of the first condition that holds, or else `default` or the last one."""
    pairs = list(pred_fn_pairs) if isinstance(pred_fn_pairs, list | tuple) else []
    if not pairs or any(not isinstance(pair, list | tuple) or len(pair) != 2 for pair in pairs):
        raise TypeError("pred_fn_pairs must be a list of at least one (condition, function) pair")
    if default is None:
        default = pairs.pop()[1]
    require_callable(default=default)
    branches = [*(branch for _, branch in pairs), default]
    if in_dynamic_mode():
        return next((branch for pred, branch in pairs if _holds("case", pred)), default)()
    with static_recording("case") as recorder:
        position = recorder.full((), len(pairs), INT64)
        for at, (pred, _) in reversed(list(enumerate(pairs))):
            position = _flag(recorder, pred).where(at, position)
        (chosen,) = wrap_all(recorder, [position], "case")

    def bisect(start: int, stop: int) -> Branch:
        """A chain of branches would nest as deep as it is long."""
        if (middle := (start + stop) // 2) == start:
            return branches[start]
        return lambda: cond(less_than(chosen, middle), bisect(start, middle), bisect(middle, stop))

    return bisect(0, len(branches))()


def switch_case(
    branch_index: Tensor,
    branch_fns: Mapping[int, Branch] | Sequence[Branch | tuple[int, Branch]],
    default: Branch | None = None,
    name: str | None = None,
) -> Any:
    """Runs the function whose key is `branch_index`, or else `default` or that of the largest key.

    `branch_fns` is a dict, a list of (key, function) pairs, or a list whose positions are the keys.
    """
    if not isinstance(branch_index, Tensor) or branch_index.dtype.kind not in "iu":
        raise TypeError(f"branch_index must be a Tensor of one integer, but is {branch_index!r}")
    items = branch_fns.items() if isinstance(branch_fns, Mapping) else branch_fns
    pairs = [(at, item) if callable(item) else item for at, item in enumerate(items)]
    if not all(isinstance(key, int) for key, _ in pairs):
        raise TypeError("the keys of branch_fns must be ints")
    if len(branches := dict(pairs)) != len(pairs):
        raise ValueError(f"the keys of branch_fns repeat: {[key for key, _ in pairs]}")
    index = branch_index.astype("int64")
    return case([(index == key, branches[key]) for key in sorted(branches)], default)


def _next_state(
    recorder: StaticRecorder, first: Any, following: Any, specs: Sequence[TensorSpec]
) -> list[Value]:
    """Checks what a body returned against the state that it was given."""
    if outline(following) != outline(first):
        raise ShapeError(f"the state is {outline(first)}, but the body gives {outline(following)}")
    values = list(map(recorder.read, _tensors(following)))
    for value, spec in zip(values, specs, strict=True):
        message = f"the state has a {spec}, but the body gives a {value.spec} for it"
        if value.dtype != spec.dtype:
            raise DTypeError(message)
        if common_shape(value.shape, spec.shape) is None:
            raise ShapeError(f"{message}: only a size that starts open may change")
    # Arrays may trade places, so all are read before any is assigned to.
    copies = {}
    for array, source in zip(_arrays(first), _arrays(following), strict=True):
        if source is not array:
            copies[array] = TensorArray(recorder, source.dtype, recorder.region)
            copies[array].assign(recorder, source)
    for array, copy in copies.items():
        array.assign(recorder, copy)
    return list(map(retyped, values, specs))


def _as_state(given: Sequence[Any], returned: Any) -> Any:
    """A lone variable may be returned without a list around it."""
    return [returned] if len(given) == 1 and outline(returned) != outline(given) else returned


def while_loop(
    cond: Callable[..., Tensor],
    body: Callable[..., Any],
    loop_vars: Sequence[Any],
    is_test: bool = False,
    name: str | None = None,
) -> Any:
    """Replaces `loop_vars` by `body(*loop_vars)` while `cond(*loop_vars)` holds, and returns them.

    The state keeps its structure and its types, though an open size may change.
    """
    require_callable(cond=cond, body=body)
    if not isinstance(loop_vars, list | tuple):
        raise TypeError(f"loop_vars must be a list or tuple, but is a {type(loop_vars).__name__}")
    if not loop_vars:
        raise ValueError("loop_vars must not be empty")
    if in_dynamic_mode():
        while _holds("while_loop", cond(*loop_vars)):
            loop_vars = _as_state(loop_vars, body(*loop_vars))
        return list(loop_vars)
    with static_recording("while_loop") as recorder:
        inputs = _tensors(loop_vars)
        specs = [tensor.spec for tensor in inputs]

        def test(*state: Value) -> list[Value]:
            tensors = wrap_all(recorder, state, "state")
            flag = _flag(recorder, call_user(recorder, cond, *_rebuilt(loop_vars, tensors)))
            return [flag, *map(recorder.read, tensors)]

        def step(_: Value, *state: Value) -> list[Value]:
            given = _rebuilt(loop_vars, wrap_all(recorder, state, "state"))
            following = _as_state(given, call_user(recorder, body, *given))
            return condition.replay(_next_state(recorder, given, following, specs))

        condition = Trace(recorder, specs, test, repeats=True)
        first = condition.replay(list(map(recorder.read, inputs)))
        _, *last = add_loop(Trace(recorder, [FLAG, *specs], step, repeats=True), first, inputs)
        return _rebuilt(list(loop_vars), last)


def scan(
    body: Callable[[Any, Any], tuple[Any, Any]], init: Any, xs: Any, reverse: bool = False
) -> tuple[Any, Any]:
    """Runs `state, y = body(state, x)` for each row `x` of `xs`, the last row first if `reverse`.

    It gives the last state, and each `y` stacked in the order of the rows. `init`, `xs` and `y` may
    be nested, and `init` or `y` may be None.
    """
    require_callable(body=body)
    counts = {len(x) if isinstance(x, Tensor) and x.is_eager and x.ndim else 0 for x in leaves(xs)}
    if in_dynamic_mode() and len(counts) == 1 and 0 not in counts:
        return _scan_eagerly(body, init, xs, reverse)
    with static_recording("scan") as recorder:
        inputs, scanned = _tensors(init), _tensors(xs)
        if not scanned or _arrays(xs):
            raise DTypeError(f"needs tensors to take the rows of, but gets {outline(xs)}")
        specs, count = [tensor.spec for tensor in inputs], len(inputs)
        outputs = None

        def step(*arguments: Value) -> list[Value]:
            nonlocal outputs
            state = _rebuilt(init, wrap_all(recorder, arguments[:count], "state"))
            rows = _rebuilt(xs, wrap_all(recorder, arguments[count:], "row"))
            returned = call_user(recorder, body, state, rows)
            if not isinstance(returned, list | tuple) or len(returned) != 2 or _arrays(returned[1]):
                raise ShapeError(
                    f"the body must give (state, tensors to stack), but gives {outline(returned)}"
                )
            following, outputs = returned
            stacked = list(map(recorder.read, _tensors(outputs)))
            return [*_next_state(recorder, state, following, specs), *stacked]

        state, sliced = (list(map(recorder.read, tensors)) for tensors in (inputs, scanned))
        arguments = [*specs, *(row_of(value.spec) for value in sliced)]
        trace = Trace(recorder, arguments, step, repeats=True, row_count=len(sliced))
        results = add_loop(trace, state, [*inputs, *scanned], sliced, bool(reverse))
        return _rebuilt(init, results[:count]), _rebuilt(outputs, results[count:])


def _scan_eagerly(
    body: Callable[[Any, Any], tuple[Any, Any]], state: Any, xs: Any, reverse: bool
) -> tuple[Any, Any]:
    state, order, outputs = _rebuilt(state, _tensors(state)), -1 if reverse else 1, []
    for rows in list(zip(*map(unstack, leaves(xs)), strict=True))[::order]:
        state, output = body(state, refilled(xs, rows))
        outputs.append(_tensors(output))
    return state, refilled(output, map(stack, zip(*outputs[::order], strict=True)))
