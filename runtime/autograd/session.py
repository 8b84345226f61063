"""What one recording knows about its Tensors."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from dy2st.runtime import tensor
from dy2st.runtime.ir import Value
from dy2st.runtime.tracing import TracedArray, current_scope

if TYPE_CHECKING:
    from dy2st.runtime.tensor import Tensor


class Session:
    def twin(self, x: Tensor) -> Tensor:
        if isinstance(x._data, TracedArray):
            return x
        return tensor.Tensor(current_scope().recording.bind(x._data, "parameter"))

    def require_constant(self, value: Value, message: str) -> None:
        raise NotImplementedError

    def __getattr__(self, name: str) -> Any:
        raise NotImplementedError


def current_session() -> Session:
    return Session()
