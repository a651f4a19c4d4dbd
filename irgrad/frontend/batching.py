"""`vmap`: records a function on one example, and replaces its ops through the `vectorize` pass."""

from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import Any, cast

from xdsl.ir import Operation, SSAValue

from irgrad.dialects.batching import Batched, lift, move_axis
from irgrad.dialects.core import ConcatOp, IdentityOp
from irgrad.dialects.dead_code import erase, remove_dead
from irgrad.dialects.errors import ShapeError
from irgrad.dialects.specs import may_equal
from irgrad.dialects.value import Value, known_size, same_sizes
from irgrad.frontend.arguments import require_choice
from irgrad.frontend.nests import for_each_leaf, leaves, refilled
from irgrad.frontend.recording import static_recording
from irgrad.frontend.regions import call_user, stop_uses
from irgrad.frontend.static_recorder import ProgramError, StaticRecorder
from irgrad.frontend.tensor import Tensor
from irgrad.passes.vectorize.driver import vectorize


def vmap(
    func: Callable[..., Any], in_axes: Any = 0, out_axes: Any = 0, randomness: str = "different"
) -> Callable[..., Any]:
    """Turns a function of one example into a function of a batch.

    `in_axes` gives the batch axis of the arguments, and `out_axes` that of the results, or None for
    what all examples share. Each is one entry for all, or nests as they do in lists, tuples and
    dicts. Keyword arguments are shared. Each example makes its own random draws, unless
    `randomness` is "same".
    """
    require_choice("randomness", randomness, ("different", "same"))

    def batched(*args: Any, **kwargs: Any) -> Any:
        with static_recording("vmap") as recorder:
            batch = Batch(recorder)
            examples = refilled(
                args, map(batch.example_of, leaves(args), for_each_leaf(in_axes, args))
            )
            batch.match_sizes()
            outputs = call_user(recorder, partial(func, *examples, **kwargs))
            tensors = list(map(_require_tensor, leaves(outputs)))
            values = batch.finish(list(map(recorder.read, tensors)), randomness == "different")
            placed = map(batch.placed, values, for_each_leaf(out_axes, outputs))
            pairs = zip(placed, tensors, strict=True)
            return refilled(
                outputs, (recorder.wrap(y, own.stop_gradient, "vmap") for y, own in pairs)
            )

    return batched


def _require_tensor(leaf: Any) -> Tensor:
    if not isinstance(leaf, Tensor):
        raise TypeError(f"vmap batches and returns only Tensors, but gets {type(leaf).__name__}")
    return leaf


def _to_axis(what: str, axis: Any, value: Value) -> int:
    if type(axis) is not int or not -value.rank <= axis < value.rank:
        raise ShapeError(f"{what} needs None or an axis of {value.spec}, but gets {axis!r}")
    return axis % value.rank


class Batch:
    """The ops that use its stand-ins are those of one example, until `finish` replaces them."""

    def __init__(self, recorder: StaticRecorder) -> None:
        self.recorder = recorder
        self.size: Any = None
        self.batches: dict[SSAValue, Batched] = {}
        self.older, self.draws = set(recorder.tensors), recorder.draws
        self.mark = recorder.last_op

    def stand_in(self, whole: Value) -> Value:
        """A value for one row of `whole`."""
        size, *shape = whole.sizes
        if self.size is None:
            self.size = size
        elif not may_equal(known_size(size), known_size(self.size)):
            raise ShapeError(f"needs batches of one size, but gets {self.size} and {size}")
        elif isinstance(self.size, Value) and isinstance(size, int):
            self.size = size
        # The copy hides the zeros from rules that treat a constant in their own way.
        example = self.recorder.emit(IdentityOp, self.recorder.full(tuple(shape), 0, whole.dtype))
        self.batches[example.ref] = Batched.of(whole)
        return example

    def example_of(self, argument: Any, axis: Any) -> Any:
        if axis is None:
            return argument
        whole = self.recorder.read(_require_tensor(argument))
        example = self.stand_in(move_axis(whole, _to_axis("in_axes", axis, whole), 0))
        return self.recorder.wrap(example, argument.stop_gradient, "example")

    def match_sizes(self) -> None:
        if self.size is None:
            raise ShapeError("needs an argument with a batch axis")
        if len(self.batches) > 1:  # open sizes are compared when the program runs
            for example, whole in self.batches.items():
                if not same_sizes(whole.sizes[:1], (self.size,)):
                    self.batches[example] = Batched.of(whole.reshape((self.size, *whole.sizes[1:])))

    def finish(self, results: Sequence[Value], own_draws: bool = False) -> list[Value]:
        """The `results` for the whole batch. All that belongs to one example is then gone."""
        recorder = self.recorder
        self._keep_stops({*self.batches, *_reached(recorder.ops_after(self.mark), self.batches)})
        ops = recorder.ops_after(self.mark)
        has_draws = own_draws and recorder.draws > self.draws
        batches = self.batches | (self._random_states() if has_draws else {})
        varying = _reached(ops, batches) | self.batches.keys()
        names = {recorder.handles[value].name for value in varying & recorder.handles.keys()}
        for name in names:
            if name in self.older or recorder.tensors[name].persistable:
                raise ProgramError(f"cannot assign '{name}' a value that differs between examples")
        found, replaced = vectorize(recorder, ops, batches, [y.ref for y in results], self.size)
        for name in names:
            del recorder.tensors[name]
            for version in recorder.local_versions.pop(name):
                recorder.handles.pop(version, None)
        recorder.stopped -= varying
        for op in reversed(replaced):
            erase(op)
        for example in self.batches:
            copy = cast(Operation, example.owner)
            remove_dead([copy, cast(Operation, copy.operands[0].owner)])
        return found

    def placed(self, result: Value, axis: Any) -> Value:
        if axis is not None:
            result = lift(result, self.size)
            return move_axis(result, 0, _to_axis("out_axes", axis, result))
        if isinstance(result, Batched):
            raise ShapeError("out_axes is None for a result that differs between examples")
        return result

    def _keep_stops(self, varying: Iterable[SSAValue]) -> None:
        """The tensors of one example will be gone, so ops must say what their flags did."""
        recorder = self.recorder
        stopped = recorder.stopped_values()
        for value in varying:
            if value in stopped and any(
                not stopped.issuperset(use.operation.results) for use in value.uses
            ):
                stop_uses(recorder, value)

    def _random_states(self) -> dict[SSAValue, Batched]:
        """A seed for each example, which is itself a draw."""
        recorder = self.recorder
        seeds = recorder.random_bits((self.size, 1))
        states = recorder.emit(ConcatOp, seeds, seeds.full_like(0), axis=1)
        return {recorder.random_state().ref: Batched.of(states)}


def _reached(ops: Iterable[Operation], sources: Iterable[SSAValue]) -> set[SSAValue]:
    """The results of `ops` that depend on `sources`."""
    reached = set(given := set(sources))
    for op in ops:
        if not reached.isdisjoint(op.operands):
            reached.update(op.results)
    return reached - given
