"""Programs as ONNX models. Importing this package imports `onnx`."""

try:
    import onnx as _onnx  # noqa: F401
except ImportError:
    raise ImportError("exporting to ONNX needs the onnx package: pip install onnx") from None

from dy2st.runtime.io.onnx.model import IR_VERSION, OPSET, to_onnx, write_onnx

__all__ = ["IR_VERSION", "OPSET", "to_onnx", "write_onnx"]
