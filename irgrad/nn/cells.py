"""The cells of recurrent layers: each computes one time step."""

import math
from collections.abc import Callable
from typing import Any

from irgrad.dialects.errors import ShapeError
from irgrad.dialects.specs import common_shape
from irgrad.dialects.value import Value
from irgrad.frontend.arguments import require_choice
from irgrad.frontend.nests import for_each_leaf, leaves, outline, refilled
from irgrad.frontend.recording import operation
from irgrad.frontend.tensor import Parameter, Tensor
from irgrad.nn import functional as F
from irgrad.nn.functional.activations import activation_named
from irgrad.nn.initializer import Constant, Uniform
from irgrad.nn.layer import Layer
from irgrad.nn.parameters import ParamAttr
from irgrad.tensor.creation import full
from irgrad.tensor.manipulation import split
from irgrad.tensor.sizes import to_axis

__all__ = ["GRUCell", "LSTMCell", "RNNCellBase", "SimpleRNNCell"]


@operation
def _initial_state(batch: Value, axis: int, shape: Any, number: float, dtype: Any) -> Value:
    shape = shape[1:] if shape and shape[0] == -1 else shape
    return full([batch.size(to_axis(axis, batch)), *shape], number, dtype)


def _map_shapes(function: Callable[[Any], Any], shapes: Any) -> Any:
    """Applies `function` to each innermost list of a nest, which is one shape."""
    if isinstance(shapes, dict):
        return {key: _map_shapes(function, each) for key, each in shapes.items()}
    if any(isinstance(each, list | tuple | dict) for each in shapes):
        return type(shapes)(_map_shapes(function, each) for each in shapes)
    return function(shapes)


class RNNCellBase(Layer):
    """The base class of cells, whose `forward(inputs, states)` gives `(outputs, new_states)`."""

    @property
    def state_shape(self) -> Any:
        """The shape of each state without its batch axis, nested as the states are."""
        raise NotImplementedError(f"{type(self).__name__} must define state_shape, or get a state")

    @property
    def state_dtype(self) -> Any:
        """One dtype for all the states, or one for each. None is the default dtype."""
        return None

    def get_initial_states(
        self,
        batch_ref: Any,
        shape: Any = None,
        dtype: Any = None,
        init_value: float = 0.0,
        batch_dim_idx: int = 0,
    ) -> Any:
        """States full of `init_value`, for the batch on axis `batch_dim_idx` of `batch_ref`."""
        shapes = self.state_shape if shape is None else shape
        nest = _map_shapes(lambda sizes: lambda: sizes, shapes)  # makes each shape one leaf
        dtypes = for_each_leaf(self.state_dtype if dtype is None else dtype, nest)
        states = [
            _initial_state(leaves(batch_ref)[0], batch_dim_idx, sizes(), init_value, each)
            for sizes, each in zip(leaves(nest), dtypes, strict=True)
        ]
        return refilled(nest, states)


class GatedCell(RNNCellBase):
    """A cell whose gates add a product with the input to a product with the state.

    `project` is the part that needs no state, so a loop can do it once for all its steps.
    """

    def _create_weights(
        self, gates: int, input_size: int, hidden_size: int, output_size: int, *attrs: Any
    ) -> None:
        if hidden_size < 1:
            raise ValueError(f"hidden_size must be positive, but is {hidden_size}")
        self.input_size, self.hidden_size = input_size, hidden_size
        rows = gates * hidden_size
        shapes = [rows, input_size], [rows, output_size], [rows], [rows]
        self.weight_ih, self.weight_hh, self.bias_ih, self.bias_hh = map(
            self._create_weight, shapes, attrs
        )

    def _create_weight(self, shape: list[int], attr: Any) -> Parameter:
        is_bias, bound = len(shape) == 1, 1 / math.sqrt(self.hidden_size)
        if attr is False:
            attr = ParamAttr(initializer=Constant(0 if is_bias else 1), trainable=False)
        return self.create_parameter(shape, attr, None, is_bias, Uniform(-bound, bound))

    @property
    def state_shape(self) -> Any:
        return (self.hidden_size,)

    @property
    def state_dtype(self) -> Any:
        return self.weight_hh.dtype

    def project(self, inputs: Tensor) -> Tensor:
        """The input's share of the gates, for any number of leading axes."""
        return _project(inputs, self.weight_ih, self.bias_ih, self.bias_hh)

    def advance(self, projected: Tensor, states: Any) -> tuple[Tensor, Any]:
        """One step, from the result of `project`."""
        raise NotImplementedError

    def forward(self, inputs: Tensor, states: Any = None) -> tuple[Tensor, Any]:
        projected = self.project(inputs)
        return self.advance(
            projected, self.get_initial_states(inputs) if states is None else states
        )

    def extra_repr(self) -> str:
        return f"{self.input_size}, {self.hidden_size}"


def _project_inputs(inputs: Value, weight: Value, bias: Value, other: Value | None = None) -> Value:
    if common_shape(inputs.shape[-1:], weight.shape[1:]) is None:
        raise ShapeError(f"needs inputs of {weight.shape[1]} features, but gets {inputs.spec}")
    return F.linear(inputs, weight.mT, bias if other is None else bias + other)


_project = operation(_project_inputs, "rnn_input")


def _require_state(state: Value, projected: Value, width: Any) -> None:
    shape = (*projected.shape[:-1], width)
    if common_shape(state.shape, shape) is None:
        raise ShapeError(f"needs a state of shape {list(shape)}, but gets {state.spec}")


def _recurrent(projected: Value, hidden: Value, weight: Value, bias: Value | None = None) -> Value:
    """The state's share of the gates."""
    _require_state(hidden, projected, weight.shape[1])
    return F.linear(hidden, weight.mT, bias)


@operation
def simple_rnn_cell(projected: Value, states: Value, weight: Value, activation: str) -> Value:
    return activation_named(activation)(projected + _recurrent(projected, states, weight))


@operation
def gru_cell(projected: Value, states: Value, weight: Value, bias: Value) -> Value:
    x_reset, x_update, x_new = split(projected, 3, -1)
    h_reset, h_update, h_new = split(_recurrent(projected, states, weight, bias), 3, -1)
    candidate = (x_new + F.sigmoid(x_reset + h_reset) * h_new).tanh()
    return (states - candidate) * F.sigmoid(x_update + h_update) + candidate


@operation
def lstm_cell(projected: Value, hidden: Value, memory: Value, weight: Value) -> tuple[Value, Value]:
    admit, keep, candidate, show = split(projected + _recurrent(projected, hidden, weight), 4, -1)
    _require_state(memory, projected, keep.shape[-1])
    memory = F.sigmoid(keep) * memory + F.sigmoid(admit) * candidate.tanh()
    return F.sigmoid(show) * memory.tanh(), memory


class SimpleRNNCell(GatedCell):
    """`activation(x @ weight_ih.T + bias_ih + h @ weight_hh.T + bias_hh)`."""

    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        activation: str = "tanh",
        weight_ih_attr: Any = None,
        weight_hh_attr: Any = None,
        bias_ih_attr: Any = None,
        bias_hh_attr: Any = None,
        name: str | None = None,
    ) -> None:
        super().__init__(name)
        require_choice("activation", activation, ("tanh", "relu"))
        attrs = weight_ih_attr, weight_hh_attr, bias_ih_attr, bias_hh_attr
        self._create_weights(1, input_size, hidden_size, hidden_size, *attrs)
        self.activation = activation

    def advance(self, projected: Tensor, states: Tensor) -> tuple[Tensor, Tensor]:
        hidden = simple_rnn_cell(projected, states, self.weight_hh, self.activation)
        return hidden, hidden


class GRUCell(GatedCell):
    """A gated recurrent unit. The rows of its weights are the reset, update and new gates."""

    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        weight_ih_attr: Any = None,
        weight_hh_attr: Any = None,
        bias_ih_attr: Any = None,
        bias_hh_attr: Any = None,
        name: str | None = None,
    ) -> None:
        super().__init__(name)
        attrs = weight_ih_attr, weight_hh_attr, bias_ih_attr, bias_hh_attr
        self._create_weights(3, input_size, hidden_size, hidden_size, *attrs)

    def project(self, inputs: Tensor) -> Tensor:
        return _project(inputs, self.weight_ih, self.bias_ih)  # the reset gate scales bias_hh

    def advance(self, projected: Tensor, states: Tensor) -> tuple[Tensor, Tensor]:
        hidden = gru_cell(projected, states, self.weight_hh, self.bias_hh)
        return hidden, hidden


class LSTMCell(GatedCell):
    """Long short-term memory, with the states `(h, c)`.

    The rows of its weights are the input, forget, new and output gates. With `proj_size`, `h` is
    narrowed to that size by `weight_ho`.
    """

    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        weight_ih_attr: Any = None,
        weight_hh_attr: Any = None,
        bias_ih_attr: Any = None,
        bias_hh_attr: Any = None,
        proj_size: int = 0,
        name: str | None = None,
    ) -> None:
        super().__init__(name)
        if proj_size and not 0 < proj_size < hidden_size:
            raise ValueError(f"proj_size must be between 0 and {hidden_size}, but is {proj_size}")
        attrs = weight_ih_attr, weight_hh_attr, bias_ih_attr, bias_hh_attr
        self._create_weights(4, input_size, hidden_size, proj_size or hidden_size, *attrs)
        self.proj_size = proj_size
        if proj_size:
            self.weight_ho = self._create_weight([hidden_size, proj_size], weight_hh_attr)

    @property
    def state_shape(self) -> Any:
        return (self.proj_size or self.hidden_size,), (self.hidden_size,)

    def advance(self, projected: Tensor, states: Any) -> tuple[Tensor, tuple[Tensor, Tensor]]:
        if not isinstance(states, list | tuple) or len(states) != 2:
            raise TypeError(f"an LSTM needs the states (h, c), but gets {outline(states)}")
        hidden, memory = lstm_cell(projected, *states, self.weight_hh)
        if self.proj_size:
            hidden = F.linear(hidden, self.weight_ho).astype(memory.dtype)  # under auto_cast
        return hidden, (hidden, memory)
