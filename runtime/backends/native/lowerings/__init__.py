"""The rules that turn ops into arrays and loops. Importing a module here registers its rules."""

from dy2st.runtime.backends.native.kernels import rules
from dy2st.runtime.backends.native.lowerings import (
    branches,
    draws,
    indexing,
    integers,
    linalg,
    lists,
    loops,
    reductions,
    shapes,
    updates,
)
from dy2st.runtime.backends.native.lowerings.elementwise import default_rule

__all__ = [
    "branches",
    "default_rule",
    "draws",
    "indexing",
    "integers",
    "linalg",
    "lists",
    "loops",
    "reductions",
    "rules",
    "shapes",
    "updates",
]
