"""The layers that run a cell along a sequence, as one `scan`."""

from collections.abc import Callable
from functools import partial
from typing import Any

from irgrad.dialects.core.reductions import spread
from irgrad.dialects.errors import ShapeError
from irgrad.dialects.specs import common_shape, require_kind
from irgrad.dialects.value import Value
from irgrad.frontend.arguments import require_choice
from irgrad.frontend.mode import in_dynamic_mode
from irgrad.frontend.nests import leaves, outline, refilled
from irgrad.frontend.recording import composite, locating, operation
from irgrad.frontend.tensor import Tensor
from irgrad.nn import functional as F
from irgrad.nn.cells import GatedCell, GRUCell, LSTMCell, SimpleRNNCell
from irgrad.nn.containers import LayerList
from irgrad.nn.layer import Layer
from irgrad.tensor.control_flow import scan
from irgrad.tensor.manipulation import concat, moveaxis, stack, unstack

__all__ = ["GRU", "LSTM", "RNN", "BiRNN", "SimpleRNN"]


def _each(function: Callable[..., Any], *nests: Any) -> Any:
    """`function` of the matching leaves of some nests, nested as the last is."""
    groups = zip(*map(leaves, nests), strict=True)
    return refilled(nests[-1], [function(*group) for group in groups])


@operation
def valid_steps(inputs: Value, sequence_length: Value, time_axis: int) -> Value:
    """Whether each step is within its sequence, for the first two axes of `inputs`."""
    require_kind(sequence_length.spec, "iu")
    if common_shape(sequence_length.shape, (inputs.shape[1 - time_axis],)) is None:
        raise ShapeError(f"needs a length for each sequence, but gets {sequence_length.spec}")
    return moveaxis(F.sequence_mask(sequence_length, inputs.size(time_axis), "bool"), 1, time_axis)


@operation
def where_valid(is_valid: Value, x: Value, otherwise: Any) -> Value:
    return spread(is_valid, tuple(range(is_valid.rank, x.rank)), x).where(x, otherwise)


def _unroll(
    cell: Any,
    inputs: Any,
    initial_states: Any,
    sequence_length: Tensor | None,
    is_reverse: bool,
    time_major: bool,
    /,
    **kwargs: Any,
) -> tuple[Any, Any]:
    time_axis = 0 if time_major else 1
    steps = _each(lambda x: moveaxis(x, time_axis, 0), inputs)
    if initial_states is None:
        initial_states = cell.get_initial_states(steps, batch_dim_idx=1)
    valid = None if sequence_length is None else valid_steps(leaves(steps)[0], sequence_length, 0)
    advance = cell
    if type(cell).forward is GatedCell.forward:  # one large product serves every step
        steps, advance = cell.project(steps), cell.advance

    def step(states: Any, row: Any) -> tuple[Any, Any]:
        x, is_valid = row
        outputs, following = advance(x, states, **kwargs)
        if is_valid is not None:
            following = _each(partial(where_valid, is_valid), following, states)
        return following, outputs

    states, outputs = scan(step, initial_states, (steps, valid), is_reverse)
    return _each(lambda y: moveaxis(y, 0, time_axis), outputs), states


@composite
def _unroll_known(kind: type, members: Any, arguments: Any, kwargs: Any) -> tuple[Any, Any]:
    """These cells depend on their public members alone, so eager mode can keep the loop whole."""
    cell: Any = object.__new__(kind)
    vars(cell).update(members)
    return _unroll(cell, *arguments, **kwargs)


class RNN(Layer):
    """Runs `cell` along axis 1 of its inputs, or along axis 0 if `time_major`.

    It gives the output of each step, and the last states. A sequence's states stop changing at its
    `sequence_length`.
    """

    def __init__(self, cell: Layer, is_reverse: bool = False, time_major: bool = False) -> None:
        super().__init__()
        self.cell: Any = cell
        self.is_reverse, self.time_major = is_reverse, time_major

    def forward(
        self,
        inputs: Any,
        initial_states: Any = None,
        sequence_length: Tensor | None = None,
        **kwargs: Any,
    ) -> tuple[Any, Any]:
        arguments = inputs, initial_states, sequence_length, self.is_reverse, self.time_major
        if in_dynamic_mode() and type(self.cell) in (SimpleRNNCell, GRUCell, LSTMCell):
            members = {name: x for name, x in vars(self.cell).items() if name[0] != "_"}
            return _unroll_known(type(self.cell), members, arguments, kwargs)
        return _unroll(self.cell, *arguments, **kwargs)


class BiRNN(Layer):
    """Runs one cell forwards and one backwards, and joins their outputs along the last axis."""

    def __init__(self, cell_fw: Layer, cell_bw: Layer, time_major: bool = False) -> None:
        super().__init__()
        self.cell_fw, self.cell_bw, self.time_major = cell_fw, cell_bw, time_major

    def forward(
        self,
        inputs: Any,
        initial_states: Any = None,
        sequence_length: Tensor | None = None,
        **kwargs: Any,
    ) -> tuple[Any, tuple[Any, Any]]:
        states = (None, None) if initial_states is None else initial_states
        if not isinstance(states, list | tuple) or len(states) != 2:
            raise TypeError(f"needs the states of two cells, but gets {outline(states)}")
        (ahead, last), (behind, first) = (
            RNN(cell, is_reverse, self.time_major)(inputs, state, sequence_length, **kwargs)
            for cell, is_reverse, state in zip(
                (self.cell_fw, self.cell_bw), (False, True), states, strict=True
            )
        )
        return _each(lambda *pair: concat(pair, -1), ahead, behind), (last, first)


class _Stack(LayerList):
    """Recurrent layers, each of which reads the outputs of the one before.

    A state has the shape `[num_layers * directions, batch, size]`. Outputs beyond
    `sequence_length` are zeros. `dropout` acts between layers.
    """

    def _build(
        self,
        make_cell: Callable[[int], GatedCell],
        input_size: int,
        num_layers: int,
        direction: str,
        time_major: bool,
        dropout: float,
    ) -> None:
        require_choice("direction", direction, ("forward", "bidirect", "bidirectional"))
        if num_layers < 1:
            raise ValueError(f"num_layers must be positive, but is {num_layers}")
        suffixes = [""] if direction == "forward" else ["", "_reverse"]
        self.input_size, self.num_layers = input_size, num_layers
        self.num_directions, self.time_major, self.dropout = len(suffixes), time_major, dropout
        for depth in range(num_layers):
            cells = [make_cell(input_size) for _ in suffixes]
            for cell, suffix in zip(cells, suffixes, strict=True):
                for name, parameter in cell.named_parameters():
                    self.add_parameter(f"{name}_l{depth}{suffix}", parameter)
            runner: Any = RNN if len(cells) == 1 else BiRNN
            self.append(runner(*cells, time_major=time_major))
            self.hidden_size = cells[0].hidden_size
            input_size = len(cells) * cells[0].weight_hh.shape[1]

    def _states_by_layer(self, states: Any) -> list[Any]:
        if states is None:
            return [None] * self.num_layers
        count = self.num_layers * self.num_directions
        with locating(type(self).__name__):
            for state in leaves(states):
                if state.ndim != 3 or state.shape[0] not in (count, -1):
                    raise ShapeError(
                        f"needs states of shape [{count}, batch, size], but gets {state.spec}"
                    )
        pieces = zip(*(unstack(state, 0, count) for state in leaves(states)), strict=True)
        by_cell = [refilled(states, piece) for piece in pieces]
        return (
            by_cell
            if self.num_directions == 1
            else list(zip(by_cell[::2], by_cell[1::2], strict=True))
        )

    def forward(
        self, inputs: Tensor, initial_states: Any = None, sequence_length: Tensor | None = None
    ) -> tuple[Tensor, Any]:
        with locating(type(self).__name__):
            if not isinstance(inputs, Tensor) or inputs.ndim != 3:
                raise ShapeError(f"needs a tensor of three axes, but gets {inputs!r}")
        x = inputs
        finals: list[Any] = []
        for layer, states in zip(self, self._states_by_layer(initial_states), strict=True):
            if finals and self.dropout:
                x = F.dropout(x, self.dropout, training=self.training)
            x, last = layer(x, states, sequence_length)
            finals += last if self.num_directions == 2 else [last]
        if sequence_length is not None:
            x = where_valid(valid_steps(x, sequence_length, 0 if self.time_major else 1), x, 0)
        return x, _each(lambda *states: stack(states), *finals)


class SimpleRNN(_Stack):
    """Stacked layers of `SimpleRNNCell`, in one direction or both."""

    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        num_layers: int = 1,
        direction: str = "forward",
        time_major: bool = False,
        dropout: float = 0.0,
        activation: str = "tanh",
        weight_ih_attr: Any = None,
        weight_hh_attr: Any = None,
        bias_ih_attr: Any = None,
        bias_hh_attr: Any = None,
        name: str | None = None,
    ) -> None:
        super().__init__()
        attrs = weight_ih_attr, weight_hh_attr, bias_ih_attr, bias_hh_attr
        self._build(
            lambda size: SimpleRNNCell(size, hidden_size, activation, *attrs, name),
            *(input_size, num_layers, direction, time_major, dropout),
        )


class GRU(_Stack):
    """Stacked layers of `GRUCell`, in one direction or both."""

    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        num_layers: int = 1,
        direction: str = "forward",
        time_major: bool = False,
        dropout: float = 0.0,
        weight_ih_attr: Any = None,
        weight_hh_attr: Any = None,
        bias_ih_attr: Any = None,
        bias_hh_attr: Any = None,
        name: str | None = None,
    ) -> None:
        super().__init__()
        attrs = weight_ih_attr, weight_hh_attr, bias_ih_attr, bias_hh_attr
        self._build(
            lambda size: GRUCell(size, hidden_size, *attrs, name),
            *(input_size, num_layers, direction, time_major, dropout),
        )


class LSTM(_Stack):
    """Stacked layers of `LSTMCell`, in one direction or both. Its states are `(h, c)`."""

    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        num_layers: int = 1,
        direction: str = "forward",
        time_major: bool = False,
        dropout: float = 0.0,
        weight_ih_attr: Any = None,
        weight_hh_attr: Any = None,
        bias_ih_attr: Any = None,
        bias_hh_attr: Any = None,
        proj_size: int = 0,
        name: str | None = None,
    ) -> None:
        super().__init__()
        attrs = weight_ih_attr, weight_hh_attr, bias_ih_attr, bias_hh_attr
        self._build(
            lambda size: LSTMCell(size, hidden_size, *attrs, proj_size, name),
            *(input_size, num_layers, direction, time_major, dropout),
        )
