"""`rt.fft`: every function of `numpy.fft`, for Tensors."""

from typing import TYPE_CHECKING, Any

import numpy as np

from dy2st.runtime.numpy.namespace.exporting import export, tensor_result

globals().update(export(np.fft, np.fft.__all__))


def fftfreq(n: Any, /, d: Any = 1.0, *, dtype: Any = None, device: Any = None) -> Any:
    """The frequencies of `fft`'s results, float32 by default."""
    return _frequencies(np.fft.fftfreq, n, d, dtype, device)


def rfftfreq(n: Any, /, d: Any = 1.0, *, dtype: Any = None, device: Any = None) -> Any:
    """The frequencies of `rfft`'s results, float32 by default."""
    return _frequencies(np.fft.rfftfreq, n, d, dtype, device)


def _frequencies(function: Any, n: Any, d: Any, dtype: Any, device: Any) -> Any:
    exact = tensor_result(function, n, np.float64(1) * d, device=device)
    return exact.astype(np.float32 if dtype is None else dtype)


if TYPE_CHECKING:

    def __getattr__(name: str) -> Any: ...
