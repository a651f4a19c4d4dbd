"""Decoding step by step, with beam search. It is one `while_loop`, so it serves in either mode."""

from collections.abc import Callable
from typing import Any, NamedTuple

from irgrad.dialects.core import GatherOp
from irgrad.dialects.core.reductions import spread
from irgrad.dialects.specs import BOOL, INT64
from irgrad.dialects.value import Value
from irgrad.frontend.arguments import require_count
from irgrad.frontend.nests import leaves, refilled
from irgrad.frontend.recording import operation
from irgrad.frontend.tensor import Tensor
from irgrad.nn.functional.activations import log_softmax
from irgrad.nn.functional.beams import gather_tree
from irgrad.tensor.arrays import array_write
from irgrad.tensor.control_flow import while_loop
from irgrad.tensor.creation import cast, full, zeros_like
from irgrad.tensor.manipulation import flatten, moveaxis, stack
from irgrad.tensor.ranking import topk
from irgrad.tensor.sizes import replaced

__all__ = ["BeamSearchDecoder", "dynamic_decode"]

_NEVER = -1e9


def _for_each(function: Callable[..., Any], nest: Any, *arguments: Any) -> Any:
    return refilled(nest, [function(leaf, *arguments) for leaf in leaves(nest)])


@operation
def _for_beams(x: Value, beam_size: int) -> Value:
    return x.unsqueeze((1,)).broadcast(replaced(x.sizes, 0, x.size(0), beam_size))


@operation
def _split_like(x: Value, beams: Value) -> Value:
    return x.reshape(replaced(x.sizes, 0, *beams.sizes))


@operation
def _of_beams(x: Value, beams: Value) -> Value:
    return x.emitter.emit(GatherOp, x, beams, batch=1)


@operation
def _first_scores(state: Value, beam_size: int) -> Value:
    """Only one beam starts, or all would make the same choice."""
    scores = full([state.size(0), beam_size], 0, state.dtype if state.spec.is_float else None)
    return scores.positions(1).equal(0).where(scores, _NEVER)


@operation
def _best_continuations(logits: Value, scores: Value, finished: Value, end: int) -> list[Value]:
    """Their scores, tokens and beams. A finished beam can only repeat `end`, at no cost."""
    repeating = logits.positions(2).equal(end).where(logits.full_like(0), _NEVER)
    gains = spread(finished, (2,), logits).where(repeating, log_softmax(logits))
    totals = gains.astype(scores.dtype) + spread(scores, (2,), logits)
    best, places = topk(flatten(totals, 1), scores.size(1))
    return [best, places % logits.size(2), places // logits.size(2)]


class BeamSearchDecoder:
    """For `dynamic_decode`: keeps the `beam_size` most likely sequences of each sample.

    `embedding_fn` turns tokens into the inputs of `cell`, and `output_fn` its outputs into logits.
    """

    tracks_own_finished = True

    class OutputWrapper(NamedTuple):
        scores: Tensor
        predicted_ids: Tensor
        parent_ids: Tensor

    class StateWrapper(NamedTuple):
        cell_states: Any
        log_probs: Tensor
        finished: Tensor
        lengths: Tensor

    def __init__(
        self,
        cell: Any,
        start_token: int,
        end_token: int,
        beam_size: int,
        embedding_fn: Callable[..., Any] | None = None,
        output_fn: Callable[..., Any] | None = None,
    ) -> None:
        require_count(beam_size=beam_size)
        self.cell, self.embedding_fn, self.output_fn = cell, embedding_fn, output_fn
        self.start_token, self.end_token, self.beam_size = start_token, end_token, beam_size

    @staticmethod
    def tile_beam_merge_with_batch(x: Tensor, beam_size: int) -> Tensor:
        """Repeats each sample once a beam, as the cell's other inputs must be."""
        return flatten(_for_beams(x, beam_size), 0, 1)

    def _embedded(self, tokens: Tensor) -> Any:
        return tokens if self.embedding_fn is None else self.embedding_fn(tokens)

    def initialize(self, initial_cell_states: Any) -> tuple[Any, StateWrapper, Tensor]:
        """The first inputs, the first states, and which beams are finished."""
        scores = _first_scores(leaves(initial_cell_states)[0], self.beam_size)
        scores.stop_gradient = True
        finished, lengths = zeros_like(scores, BOOL), zeros_like(scores, INT64)
        cell_states = _for_each(_for_beams, initial_cell_states, self.beam_size)
        states = self.StateWrapper(cell_states, scores, finished, lengths)
        return self._embedded(lengths + self.start_token), states, finished

    def step(
        self, time: Tensor, inputs: Any, states: StateWrapper, **kwargs: Any
    ) -> tuple[Any, ...]:
        """This step's outputs, the next states, the next inputs, and which beams are finished."""
        merged = _for_each(flatten, (inputs, states.cell_states), 0, 1)
        outputs, cell_states = _for_each(_split_like, self.cell(*merged, **kwargs), states.lengths)
        logits = outputs if self.output_fn is None else self.output_fn(outputs)
        scores, tokens, parents = _best_continuations(
            logits, states.log_probs, states.finished, self.end_token
        )
        carried = cell_states, states.finished, states.lengths
        cell_states, finished, lengths = _for_each(_of_beams, carried, parents)
        lengths, finished = lengths + cast(~finished, INT64), finished | (tokens == self.end_token)
        states = self.StateWrapper(cell_states, scores, finished, lengths)
        return self.OutputWrapper(scores, tokens, parents), states, self._embedded(tokens), finished

    def finalize(
        self, outputs: OutputWrapper, final_states: StateWrapper, sequence_lengths: Tensor
    ) -> tuple[Tensor, StateWrapper]:
        """The tokens of each beam, as `[steps, batch, beams]`, and the states."""
        return gather_tree(outputs.predicted_ids, outputs.parent_ids), final_states


@operation
def _kept_if(finished: Value, old: Value, new: Value) -> Value:
    return spread(finished, tuple(range(finished.rank, new.rank)), new).where(old, new)


def dynamic_decode(
    decoder: Any,
    inits: Any = None,
    max_step_num: int | None = None,
    output_time_major: bool = False,
    impute_finished: bool = False,
    is_test: bool = False,
    return_length: bool = False,
    **kwargs: Any,
) -> tuple[Any, ...]:
    """Steps `decoder` until all is finished, or `max_step_num + 1` times.

    It gives the stacked outputs, the last states, and the lengths if `return_length`. `decoder` has
    the methods of `BeamSearchDecoder`, of which `finalize` is optional. Unless it
    `tracks_own_finished`, `impute_finished` stops the states of a finished sample from changing.
    `is_test` does not change a result.
    """

    def advance(time: Any, inputs: Any, states: Any, finished: Any, lengths: Tensor) -> Any:
        outputs, following, inputs, ending = decoder.step(time, inputs, states, **kwargs)
        if getattr(decoder, "tracks_own_finished", False):
            lengths = getattr(following, "lengths", lengths)
        else:
            if impute_finished:
                pairs = zip(leaves(states), leaves(following), strict=True)
                following = refilled(following, [_kept_if(finished, *pair) for pair in pairs])
            lengths, ending = lengths + cast(~finished, INT64), ending | finished
        return outputs, [time + 1, inputs, following, ending, lengths]

    def goes_on(time: Any, inputs: Any, states: Any, finished: Tensor, lengths: Tensor) -> Any:
        is_open = ~finished.all()
        return is_open if max_step_num is None else is_open & (time <= max_step_num)

    def advance_and_write(time: Tensor, *others: Any) -> list[Any]:
        outputs, state = advance(time, *others)
        for output, array in zip(leaves(outputs), arrays, strict=True):
            array_write(output, time, array)
        return state

    inputs, states, finished = decoder.initialize(inits)
    first, state = advance(
        full([1], 0, INT64), inputs, states, finished, zeros_like(finished, INT64)
    )
    arrays = [array_write(output, 0) for output in leaves(first)]
    _, _, states, _, lengths = while_loop(goes_on, advance_and_write, state)
    outputs = refilled(first, map(stack, arrays))
    if hasattr(decoder, "finalize"):
        outputs, states = decoder.finalize(outputs, states, lengths)
    if not output_time_major:
        outputs = _for_each(moveaxis, outputs, 0, 1)
    return (outputs, states, lengths) if return_length else (outputs, states)
