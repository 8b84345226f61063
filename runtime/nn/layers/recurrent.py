"""Recurrent cells, which give `(output, new_states)`, and the layers that run them over a sequence."""

import math
from typing import Any, ClassVar

import numpy as np

from dy2st.runtime.nn import arguments
from dy2st.runtime.nn.creation import AttrLike
from dy2st.runtime.nn.functional.activations import relu, tanh
from dy2st.runtime.nn.functional.base import as_floats, with_rank
from dy2st.runtime.nn.functional.common import dropout, linear
from dy2st.runtime.nn.functional.recurrent import gru_update, lstm_update, zero_state
from dy2st.runtime.nn.initializer.base import Uniform
from dy2st.runtime.nn.layer import Layer
from dy2st.runtime.nn.layers.containers import LayerList
from dy2st.runtime.ops import Array


class _Cell(Layer):
    _gates: ClassVar[int]

    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        weight_ih_attr: AttrLike = None,
        weight_hh_attr: AttrLike = None,
        bias_ih_attr: AttrLike = None,
        bias_hh_attr: AttrLike = None,
    ) -> None:
        self.input_size = arguments.size("input_size", input_size)
        self.hidden_size = arguments.size("hidden_size", hidden_size)
        rows, bound = self._gates * hidden_size, 1 / math.sqrt(hidden_size)

        def create(attr: AttrLike, *columns: int) -> Any:
            return self.create_parameter((rows, *columns), attr, default_initializer=Uniform(-bound, bound))

        self.weight_ih = create(arguments.required(weight_ih_attr), input_size)
        self.weight_hh = create(arguments.required(weight_hh_attr), hidden_size)
        self.bias_ih = create(bias_ih_attr)
        self.bias_hh = create(bias_hh_attr)

    def initial_states(self, batch_shape: tuple[Any, ...], x: Array) -> Any:
        return zero_state(batch_shape, self.hidden_size, x, self.weight_hh)

    def _sums(self, x: Array, hidden: Array) -> tuple[Any, Any]:
        return linear(x, self.weight_ih, self.bias_ih), linear(hidden, self.weight_hh, self.bias_hh)


class SimpleRNNCell(_Cell):
    _gates = 1

    def __init__(
        self, input_size: int, hidden_size: int, activation: str = "tanh", **attrs: AttrLike
    ) -> None:
        self.activation = arguments.choice("activation", activation, ("tanh", "relu"))
        super().__init__(input_size, hidden_size, **attrs)

    def forward(self, inputs: Array, states: Array = None) -> tuple[Any, Any]:
        hidden = self.initial_states(inputs.shape[:-1], inputs) if states is None else states
        from_input, from_hidden = self._sums(inputs, hidden)
        hidden = (tanh if self.activation == "tanh" else relu)(from_input + from_hidden)
        return hidden, hidden


class GRUCell(_Cell):
    """The gates are stacked as reset, update, candidate."""

    _gates = 3

    def forward(self, inputs: Array, states: Array = None) -> tuple[Any, Any]:
        hidden = self.initial_states(inputs.shape[:-1], inputs) if states is None else states
        hidden = gru_update(*self._sums(inputs, hidden), hidden)
        return hidden, hidden


class LSTMCell(_Cell):
    """The states are `(hidden, cell)`. The gates are stacked as input, forget, cell, output."""

    _gates = 4

    def initial_states(self, batch_shape: tuple[Any, ...], x: Array) -> Any:
        return super().initial_states(batch_shape, x), super().initial_states(batch_shape, x)

    def forward(self, inputs: Array, states: Any = None) -> tuple[Any, Any]:
        hidden, cell = self.initial_states(inputs.shape[:-1], inputs) if states is None else states
        from_input, from_hidden = self._sums(inputs, hidden)
        hidden, cell = lstm_update(from_input + from_hidden, cell)
        return hidden, (hidden, cell)


def _each(function: Any, *states: Any) -> Any:
    """Apply a function to states that are each one array, or each a pair."""
    if isinstance(states[0], tuple | list):
        return tuple([function(*parts) for parts in zip(*states, strict=True)])
    return function(*states)


def _run(cell: _Cell, steps: Array, states: Any, lengths: Array, backwards: bool) -> tuple[Any, Any]:
    """`steps` is time-major. Past its length, a sequence keeps its states and gives zeros."""
    outputs, count = [], steps.shape[0]
    for trip in range(count):
        time = count - 1 - trip if backwards else trip
        output, new_states = cell(steps[time], states)
        if lengths is not None:
            live = (lengths > time)[:, None]
            output = np.where(live, output, 0)
            new_states = _each(lambda new, old, live=live: np.where(live, new, old), new_states, states)
        states = new_states
        outputs.append(output)
    stacked = np.stack(outputs)
    return stacked[::-1] if backwards else stacked, states


class _Recurrent(Layer):
    _cell: ClassVar[type[_Cell]]

    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        num_layers: int = 1,
        direction: str = "forward",
        time_major: bool = False,
        dropout: float = 0.0,
        **cell_options: Any,
    ) -> None:
        """`dropout` acts between layers."""
        self.num_layers = arguments.size("num_layers", num_layers)
        arguments.choice("direction", direction, ("forward", "bidirect", "bidirectional"))
        self.num_directions = 1 if direction == "forward" else 2
        self.time_major = time_major
        self.dropout = arguments.fraction("dropout", dropout)
        widths = [input_size] + [hidden_size * self.num_directions] * (num_layers - 1)
        self.cells = LayerList(
            [
                self._cell(width, hidden_size, **cell_options)
                for width in widths
                for _ in range(self.num_directions)
            ]
        )

    def forward(self, inputs: Array, initial_states: Any = None, sequence_length: Array = None) -> Any:
        """Gives the outputs and the final states, each of shape (layers x directions, batch, hidden)."""
        steps = with_rank("a recurrent layer", inputs, 3)
        steps = steps if self.time_major else steps.swapaxes(0, 1)
        lengths = np.array(sequence_length) if isinstance(sequence_length, list | tuple) else sequence_length
        finals: list[Any] = []
        for depth in range(self.num_layers):
            if depth:
                steps = dropout(steps, self.dropout, None, self.training)
            outputs = []
            for direction in range(self.num_directions):
                cell = self.cells[len(finals)]
                if initial_states is None:
                    states = cell.initial_states(steps.shape[1:2], steps)
                else:
                    states = _each(lambda part: as_floats(part)[len(finals)], initial_states)
                output, states = _run(cell, steps, states, lengths, backwards=direction == 1)
                outputs.append(output)
                finals.append(states)
            steps = outputs[0] if len(outputs) == 1 else np.concatenate(outputs, -1)
        return steps if self.time_major else steps.swapaxes(0, 1), _each(
            lambda *parts: np.stack(parts), *finals
        )


class SimpleRNN(_Recurrent):
    _cell = SimpleRNNCell


class GRU(_Recurrent):
    _cell = GRUCell


class LSTM(_Recurrent):
    _cell = LSTMCell
