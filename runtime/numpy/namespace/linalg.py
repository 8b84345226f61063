"""`rt.linalg`: every function of `numpy.linalg`, for Tensors."""

from typing import TYPE_CHECKING, Any

import numpy as np

from dy2st.runtime.numpy.namespace.exporting import export

LinAlgError = np.linalg.LinAlgError
globals().update(export(np.linalg, set(np.linalg.__all__) - {"LinAlgError"}))

if TYPE_CHECKING:

    def __getattr__(name: str) -> Any: ...
