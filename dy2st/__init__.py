"""Turn ordinary NumPy and Tensor code, control flow included, into one compiled program."""

import importlib
from typing import TYPE_CHECKING, Any

from dy2st.capture.decorator import to_static
from dy2st.capture.errors import ConversionError, FallbackWarning
from dy2st.capture.specs import InputSpec
from dy2st.capture.static_function import StaticFunction
from dy2st.capture.switch import enable_to_static, enable_to_static_guard, not_to_static
from dy2st.runtime.collector import fewer_collections as _fewer_collections

# Every first call needs these, even when the disk cache has its code. The compiler itself loads on a miss.
with _fewer_collections():
    importlib.import_module("dy2st.capture.attempts")
    importlib.import_module("dy2st.capture.building")

if TYPE_CHECKING:
    from dy2st import testing
    from dy2st.capture.report import explain
    from dy2st.runtime.backends.native.kernels.threads import get_num_threads, set_num_threads
    from dy2st.runtime.io import InvalidFile
    from dy2st.saving import export_onnx, load, load_state_dict, save, save_state_dict
    from dy2st.transpiler import func_to_source_code

__version__ = "0.1.0"

__all__ = [
    "ConversionError",
    "FallbackWarning",
    "InputSpec",
    "InvalidFile",
    "StaticFunction",
    "enable_to_static",
    "enable_to_static_guard",
    "explain",
    "export_onnx",
    "func_to_source_code",
    "get_num_threads",
    "load",
    "load_state_dict",
    "not_to_static",
    "save",
    "save_state_dict",
    "set_num_threads",
    "testing",
    "to_static",
]

# These load on first use, so that `import dy2st` stays quick.
_LATE = {
    "InvalidFile": "dy2st.runtime.io",
    "explain": "dy2st.capture.report",
    "export_onnx": "dy2st.saving",
    "func_to_source_code": "dy2st.transpiler",
    "get_num_threads": "dy2st.runtime.backends.native.kernels.threads",
    "load": "dy2st.saving",
    "load_state_dict": "dy2st.saving",
    "save": "dy2st.saving",
    "save_state_dict": "dy2st.saving",
    "set_num_threads": "dy2st.runtime.backends.native.kernels.threads",
}


def __getattr__(name: str) -> Any:
    if name == "testing":
        return importlib.import_module("dy2st.testing")
    if name not in _LATE:
        raise AttributeError(f"module 'dy2st' has no attribute {name!r}")
    return getattr(importlib.import_module(_LATE[name]), name)


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
