"""Compare a converted function with the plain one, call by call."""

import contextlib
import copy
import io

import numpy as np

from dy2st import ConversionError, to_static

VECTORS = [np.array(row) for row in ([1.0, -2.0, 3.0, 4.0], [-1.0, -2.0, -3.0, 0.5], [9.0, 8.0, 7.0, 60.0])]


def assert_equal(got, want):
    assert type(got) is type(want)
    if isinstance(want, dict):
        assert_equal(list(got.items()), list(want.items()))
    elif isinstance(want, list | tuple):
        assert len(got) == len(want)
        for pair in zip(got, want, strict=True):
            assert_equal(*pair)
    elif isinstance(want, np.ndarray | np.generic | float | complex):
        np.testing.assert_allclose(got, want, rtol=1e-12, strict=True)
    elif hasattr(want, "__dict__") and not isinstance(want, type):
        assert_equal(vars(got), vars(want))
    else:
        assert got == want


def observe(fn, args):
    """The result or error, the arguments afterwards, and what was printed."""
    args = copy.deepcopy(args)
    with contextlib.redirect_stdout(io.StringIO()) as printed, np.errstate(all="ignore"):
        try:
            result = fn(*args)
        except ConversionError:
            raise
        except Exception as error:
            result = type(error), str(error)
    return result, args, printed.getvalue()


def assert_captured(fn, backend, calls=VECTORS, programs=1):
    static = to_static(fn, full_graph=True, backend=backend)
    for call in calls:
        args = call if isinstance(call, tuple) else (call,)
        assert_equal(observe(static, args), observe(fn, args))
    assert len(static.program_cache) == programs
    return static
