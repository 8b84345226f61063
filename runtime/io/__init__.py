"""Programs and arrays in files: JSON, safetensors, ONNX (`io.onnx`) and pictures (`io.pictures`)."""

from dy2st.runtime.io.errors import ExportError, InvalidFile
from dy2st.runtime.io.program_files import deserialize_program, serialize_program

__all__ = ["ExportError", "InvalidFile", "deserialize_program", "serialize_program"]
