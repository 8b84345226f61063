"""The array functions of `rt`: the Array API standard, and NumPy's names beyond it. All give Tensors."""

import numpy as np

from dy2st.runtime.numpy.custom import custom_function
from dy2st.runtime.numpy.namespace import fft, linalg, standard
from dy2st.runtime.numpy.namespace.exporting import main_functions

_DTYPES = (
    "bool int8 int16 int32 int64 uint8 uint16 uint32 uint64 float16 float32 float64 complex64 complex128"
)

# Kept in a table, since names such as `sum` and `bool` would hide the builtins of a module.
MEMBERS = {
    **main_functions(),
    **{name: getattr(standard, name) for name in standard.__all__},
    **{name: np.dtype(name) for name in _DTYPES.split()},
    **{name: getattr(np, name) for name in ("e", "inf", "nan", "newaxis", "pi")},
    "custom_function": custom_function,
    "fft": fft,
    "linalg": linalg,
    "__array_api_version__": "2024.12",
    "__array_namespace_info__": standard.NamespaceInfo,
}
