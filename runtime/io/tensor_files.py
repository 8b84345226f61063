"""Named arrays in a safetensors file."""

import errno
import os
from collections.abc import Mapping

import numpy as np

from dy2st.runtime.io.constants import NDArray, checked_bools
from dy2st.runtime.io.documents import reading, shown
from dy2st.runtime.io.errors import ExportError, InvalidFile
from dy2st.runtime.io.files import FilePath, replacing

_READABLE = ("BOOL", "I8", "I16", "I32", "I64", "U8", "U16", "U32", "U64", "F16", "F32", "F64", "C64")


def write_tensors(
    path: FilePath, arrays: Mapping[str, NDArray], metadata: dict[str, str] | None = None
) -> None:
    from safetensors import SafetensorError
    from safetensors.numpy import save_file

    for name, array in arrays.items():
        if not isinstance(name, str) or name == "__metadata__":
            raise ExportError(f"{name!r} cannot name a tensor in a safetensors file")
        if array.dtype.kind not in "biufc" or array.dtype.itemsize > 8:
            raise ExportError(f"{name!r} has dtype {array.dtype}, which safetensors cannot hold")
    # The library writes an array's memory as it lies.
    ordered = {name: np.asarray(array, order="C") for name, array in arrays.items()}
    with replacing(path) as temporary:
        try:
            save_file(ordered, temporary, metadata)
        except SafetensorError as error:
            raise OSError(errno.EIO, str(error), os.fspath(path)) from None


def read_tensors(path: FilePath) -> tuple[dict[str, NDArray], dict[str, str]]:
    """The arrays, which are writeable and independent of the file, and the metadata."""
    from safetensors import SafetensorError, safe_open

    # Opening it here gives Python's usual errors for a missing file or a folder.
    with open(path, "rb"), reading(path):
        try:
            with safe_open(os.fspath(path), "numpy") as file:
                names = file.keys()
                for name in names:
                    if (dtype := file.get_slice(name).get_dtype()) not in _READABLE:
                        raise InvalidFile(f"the tensor {shown(name)} has dtype {dtype}, which NumPy lacks")
                return {name: checked_bools(file.get_tensor(name)) for name in names}, file.metadata() or {}
        except InvalidFile:
            raise
        except (SafetensorError, ValueError, OverflowError) as error:
            raise InvalidFile(f"not a safetensors file, or damaged or cut short ({error})") from None
