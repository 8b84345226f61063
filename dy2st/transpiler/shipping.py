"""Source for functions that cloudpickle sends to a worker: it sends their code, but not its file name."""

import inspect
import linecache
import sys
from collections import deque
from collections.abc import Iterator
from typing import Any

UNNAMED_FILE = "<dynamic-code>"
MOST_RECEIVED_FILES = 256

# Candidates only: text is used once it is proved to compile to the running code.
received: deque[list[str]] = deque(maxlen=MOST_RECEIVED_FILES)


def _files(value: Any) -> Iterator[str]:
    value = getattr(value, "__func__", value) if inspect.ismethod(value) else value
    members = vars(value).values() if inspect.isclass(value) else [value]
    for member in members:
        if inspect.isfunction(member):
            yield member.__code__.co_filename


def texts_for(target: Any) -> list[list[str]]:
    """The file of `target`, and those of the script's or notebook's other functions, which it may call."""
    script = [value for value in vars(sys.modules["__main__"]).values() if _is_from_script(value)]
    filenames = dict.fromkeys(name for value in [target, *script] for name in _files(value))
    own = [linecache.getlines(name) for name in filenames]
    return [*filter(None, own), *(received if UNNAMED_FILE in filenames else ())]


def _is_from_script(value: Any) -> bool:
    return (inspect.isfunction(value) or inspect.isclass(value)) and value.__module__ == "__main__"


def receive(texts: list[list[str]]) -> None:
    received.extend([lines for lines in texts if lines not in received])
