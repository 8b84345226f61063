"""One step of each recurrent cell. Gates are stacked along the first axis of the weights."""

from typing import Any

from dy2st.runtime import ops
from dy2st.runtime.nn.functional.base import as_floats, composite
from dy2st.runtime.ops import Array
from dy2st.runtime.tensor import Tensor


@composite(lambda grad, out, x: grad * out * (1 - out))
def _opening(x: Array) -> Array:
    """A sigmoid whose gradient needs one saved array. Only its absolute error is small, as suits a gate."""
    return 0.5 * ops.tanh(0.5 * x) + 0.5


def _gates(stacked: Array, count: int) -> list[Array]:
    width = stacked.shape[-1] // count
    whole = (ops.Slice(),) * (stacked.ndim - 1)
    return [ops.index(stacked, key=(*whole, ops.Slice(k * width, (k + 1) * width))) for k in range(count)]


def zero_state(batch_shape: tuple[Any, ...], size: int, x: Array, weight: Tensor) -> Tensor:
    """Zeros of the dtype that a step on `x` gives, so that a loop's state keeps one type."""
    dtype = ops.result_type(x, weight) if x.dtype.kind == "f" else weight.dtype
    return Tensor(ops.full([*batch_shape, size], 0, dtype))


def lstm_update(stacked: Array, cell: Array) -> tuple[Any, Any]:
    """The new hidden and cell states, from the input, forget, cell and output gates' sums."""
    admit, forget, candidate, emit = _gates(stacked, 4)
    cell = _opening(forget) * as_floats(cell) + _opening(admit) * ops.tanh(candidate)
    return _opening(emit) * ops.tanh(cell), cell


def gru_update(from_input: Array, from_hidden: Array, hidden: Array) -> Any:
    """The new hidden state, from the two halves of the reset, update and candidate gates' sums."""
    (reset_x, keep_x, new_x), (reset_h, keep_h, new_h) = _gates(from_input, 3), _gates(from_hidden, 3)
    candidate = ops.tanh(new_x + _opening(reset_x + reset_h) * new_h)
    return candidate + _opening(keep_x + keep_h) * (as_floats(hidden) - candidate)
