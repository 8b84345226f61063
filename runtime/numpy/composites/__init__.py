"""NumPy's functions in terms of the primitives. Importing a module here registers its composites."""

from dy2st.runtime.numpy.composites import (
    arithmetic,
    creation,
    einsum,
    inquiry,
    joining,
    linalg,
    products,
    reductions,
    selection,
    sets,
    statistics,
    views,
)
from dy2st.runtime.numpy.composites.creation import CREATORS
from dy2st.runtime.numpy.composites.helpers import subscript_helper
from dy2st.runtime.numpy.composites.inquiry import PURE
from dy2st.runtime.numpy.composites.ufuncs import for_ufunc, ufunc_into

__all__ = [
    "CREATORS",
    "PURE",
    "arithmetic",
    "creation",
    "einsum",
    "for_ufunc",
    "inquiry",
    "joining",
    "linalg",
    "products",
    "reductions",
    "selection",
    "sets",
    "statistics",
    "subscript_helper",
    "ufunc_into",
    "views",
]
