"""The distinct elements of an array."""

from typing import Any

import numpy as np

from dy2st.runtime import ops
from dy2st.runtime.numpy.composites.reductions import diff
from dy2st.runtime.numpy.composites.selection import argsort, flatnonzero, searchsorted, sort
from dy2st.runtime.numpy.registry import implements, supported
from dy2st.runtime.numpy.values import as_array, flat, smaller


@implements(np.unique)
def unique(
    ar: Any, return_index: bool = False, return_inverse: bool = False, return_counts: bool = False
) -> Any:
    ar = as_array(ar)
    supported(
        ar.ndim and ar.dtype.kind in "iuf" and ar.dtype != np.float16 and not isinstance(ar, ops.Wrapper)
    )
    supported(all(type(option) is bool for option in (return_index, return_inverse, return_counts)))
    x = flat(ar)
    order = argsort(x, stable=True) if return_index else None
    ordered = sort(x) if order is None else ops.gather(x, order)
    # NaNs come last, and count as one value.
    is_new = (ordered[1:] != ordered[:-1]) & ~ops.isnan(ordered[:-1])
    starts = flatnonzero(ops.concatenate(ops.full([smaller(x.size, 1)], True, bool), is_new, axis=0))
    results = [ops.gather(ordered, starts)]
    if order is not None:
        results.append(ops.gather(order, starts))
    if return_inverse:
        results.append(searchsorted(results[0], ar))
    if return_counts:
        results.append(diff(starts, append=x.size))
    return tuple(results) if len(results) > 1 else results[0]
