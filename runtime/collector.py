"""Keep the garbage collector from scanning the whole heap again and again while the compiler runs."""

import gc
import sys
from collections.abc import Iterator
from contextlib import contextmanager

# How many new objects start a collection. It bounds the garbage that waits, at some tens of megabytes.
_PATIENT_THRESHOLD = 200_003


@contextmanager
def fewer_collections() -> Iterator[None]:
    """Whoever raises the threshold lowers it again, unless the user has set it meanwhile."""
    usual, modules = gc.get_threshold()[0], len(sys.modules)
    is_raised = 0 < usual < _PATIENT_THRESHOLD
    if is_raised:
        gc.set_threshold(_PATIENT_THRESHOLD)
    try:
        yield
    finally:
        if is_raised and gc.get_threshold()[0] == _PATIENT_THRESHOLD:
            if len(sys.modules) > modules:
                _count_all_as_old()
            gc.set_threshold(usual)


def _count_all_as_old() -> None:
    """What imports make lasts, so there is no use in scanning it as if it were young."""
    if not gc.get_freeze_count():
        gc.freeze()
        gc.unfreeze()
