"""Programs and arrays in files: JSON, safetensors, ONNX (`io.onnx`) and pictures (`io.pictures`)."""

from dy2st.runtime.io.errors import ExportError, InvalidFile

__all__ = ["ExportError", "InvalidFile"]
