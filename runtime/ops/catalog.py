"""The library functions that a program may call by name.

Each computes its result from its arguments alone, calls no other code, and gives ranks that do not
depend on the data. Loading a saved program can reach these functions and no others.
"""

import enum
import importlib
import sys
from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np


class Sizes(enum.Enum):
    """What decides the sizes of a function's results."""

    SHAPES = "the shapes of the arguments, and integer scalars"
    COUNTS = "also the contents of integer and boolean arrays"
    DATA = "the data"


_SERIES = {
    "polynomial": "poly",
    "chebyshev": "cheb",
    "legendre": "leg",
    "laguerre": "lag",
    "hermite": "herm",
    "hermite_e": "herme",
}
_SERIES_FUNCTIONS = ("val", "val2d", "val3d", "grid2d", "der", "vander", "vander2d", "fit", "weight")

_BY_SHAPES = {
    "numpy": """
        all allclose amax amin angle any append argmax argmin argpartition argsort around array_equal
        array_equiv asarray_chkfinite average bartlett blackman block choose clip column_stack
        concatenate convolve copyto corrcoef correlate count_nonzero cov cross cumprod cumsum
        cumulative_prod cumulative_sum diag diag_indices diag_indices_from diagflat diff digitize dot
        dstack ediff1d einsum eye fill_diagonal fix geomspace gradient hamming hanning histogram
        histogram_bin_edges hstack i0 identity inner interp isclose iscomplex isin isneginf isposinf
        isreal kaiser kron lexsort linspace logspace max mean median meshgrid min nan_to_num nanargmax
        nanargmin nancumprod nancumsum nanmax nanmean nanmedian nanmin nanpercentile nanprod nanquantile
        nanstd nansum nanvar outer packbits partition percentile place poly polyadd polyder polyfit
        polyint polysub polyval prod ptp put put_along_axis putmask quantile ravel_multi_index roll round
        searchsorted select sinc sort sort_complex stack std sum take take_along_axis tensordot trace
        trapezoid tri tril tril_indices tril_indices_from triu triu_indices triu_indices_from unpackbits
        unravel_index unwrap vander var vdot vstack""",
    "numpy.linalg": """
        cholesky cond cross det eig eigh eigvals eigvalsh inv lstsq matmul matrix_norm matrix_power
        matrix_rank multi_dot norm outer pinv qr slogdet solve svd svdvals tensordot tensorinv tensorsolve
        trace vecdot vector_norm""",
    "numpy.fft": "fft fftfreq fftshift hfft ifft ifftshift ihfft irfft rfft rfftfreq",
    "numpy.ndarray": "view",
    "scipy.linalg": """
        block_diag cho_factor cho_solve cholesky det eigh expm inv norm pinv qr solve solve_banded
        solve_triangular svd toeplitz""",
    "scipy.spatial.distance": "cdist pdist squareform",
    "scipy.special": """
        assoc_laguerre comb diric factorial h1vp h2vp ivp jvp kvp lambertw log_softmax logsumexp multigammaln
        perm polygamma sinc softmax softplus spherical_in spherical_jn spherical_kn spherical_yn yvp zeta""",
    **{
        f"numpy.polynomial.{module}": " ".join(prefix + suffix for suffix in _SERIES_FUNCTIONS)
        for module, prefix in _SERIES.items()
    },
}
_BY_COUNTS = {
    "numpy": "delete histogram2d histogramdd indices insert pad repeat resize tile",
    "numpy.fft": "fft2 fftn ifft2 ifftn irfft2 irfftn rfft2 rfftn",
}
_BY_DATA = {
    "numpy": """
        arange argwhere bincount compress extract flatnonzero intersect1d ix_ nonzero polydiv polymul roots
        setdiff1d setxor1d trim_zeros union1d unique unique_all unique_counts unique_inverse unique_values
        where"""
}

FUNCTIONS = {
    f"{module}.{name}": sizes
    for sizes, table in {Sizes.SHAPES: _BY_SHAPES, Sizes.COUNTS: _BY_COUNTS, Sizes.DATA: _BY_DATA}.items()
    for module, names in table.items()
    for name in names.split()
}
_MODULES = tuple(_BY_SHAPES)
_UFUNC_MODULES = ("numpy", "scipy.special")
UFUNC_METHODS = ("accumulate", "at", "outer", "reduce", "reduceat")

# These give real arrays when every imaginary part is zero. A program gets complex ones, and which it was.
REAL_OR_COMPLEX = ("numpy.linalg.eig", "numpy.linalg.eigvals", "numpy.poly", "numpy.roots")

_WRITING = ("at", "copyto", "fill_diagonal", "place", "put", "put_along_axis", "putmask")


def writes_first_argument(name: str) -> bool:
    return name.rpartition(".")[2] in _WRITING


def _loaded(owner: str) -> Any:
    return np.ndarray if owner == "numpy.ndarray" else sys.modules.get(owner)


def name_of(function: Any) -> str | None:
    """The name under which a program may call `function`. This imports nothing."""
    short = getattr(function, "__name__", "")
    if isinstance(getattr(function, "__self__", None), np.ufunc):
        owner = name_of(function.__self__)
        return f"{owner}.{short}" if owner and short in UFUNC_METHODS else None
    is_ufunc = isinstance(function, np.ufunc)
    for module in _UFUNC_MODULES if is_ufunc else _MODULES:
        name = f"{module}.{short}"
        if (is_ufunc or name in FUNCTIONS) and getattr(_loaded(module), short, None) is function:
            return name
    return None


@cache
def function_named(name: str) -> Callable[..., Any]:
    owner, _, short = name.rpartition(".")
    found: Any = None
    if name in FUNCTIONS:
        found = getattr(_loaded(owner) or importlib.import_module(owner), short, None)
    elif owner in _UFUNC_MODULES:
        member = vars(importlib.import_module(owner)).get(short)
        found = member if isinstance(member, np.ufunc) else None
    elif short in UFUNC_METHODS and isinstance(ufunc := function_named(owner), np.ufunc):
        found = getattr(ufunc, short)
    if not callable(found):
        raise TypeError(f"a program may not call {name!r}")
    return found  # type: ignore[no-any-return]
