"""Every primitive, and the few functions that reach them without NumPy's conventions.

Each takes ndarrays, traced values and Tensors alike, so code written with them serves every mode.
"""

# ruff: noqa: F403
from dy2st.runtime.ops.composite import *
from dy2st.runtime.ops.control import *
from dy2st.runtime.ops.convolution import *
from dy2st.runtime.ops.decompositions import *
from dy2st.runtime.ops.elementwise import *
from dy2st.runtime.ops.external import *
from dy2st.runtime.ops.gradients import *
from dy2st.runtime.ops.indexing import *
from dy2st.runtime.ops.linalg import *
from dy2st.runtime.ops.lists import *
from dy2st.runtime.ops.pooling import *
from dy2st.runtime.ops.primitive import *
from dy2st.runtime.ops.random import *
from dy2st.runtime.ops.reductions import *
from dy2st.runtime.ops.shapes import *
from dy2st.runtime.ops.sorting import *
from dy2st.runtime.ops.subscripts import *

# Users may add to PRIMITIVES.
BUILT_IN = frozenset(PRIMITIVES.values())  # noqa: F405
