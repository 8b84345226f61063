"""Run a program's calls undecorated and on each back end, and compare all that a caller could see."""

import contextlib
import inspect
import io
import itertools
import linecache
import re
import textwrap
import warnings
from collections import deque
from pathlib import Path
from typing import NamedTuple

import numpy as np

import dy2st
from tests.generator import world

BACKENDS = ("numpy", "native")
_WORLD = compile(Path(world.__file__).read_text(), world.__file__, "exec")
_serial = itertools.count()


class Verdict(NamedTuple):
    """`kind` is "captured", "refused", or a failure: "differs", or "fault" for a bug that capture reports."""

    kind: str
    cause: str = ""
    details: str = ""

    @property
    def is_failure(self):
        return self.kind in ("differs", "fault")


def _parts(value):
    if isinstance(value, tuple | list | deque):
        return dict(enumerate(value))
    # The order of an object's attributes is not compared.
    return value if isinstance(value, dict) else dict(sorted(vars(value).items()))


def _facts(value, path, seen):
    """What there is to know about a value, as (path, fact) pairs. `seen` holds the mutable objects met."""
    yield f"type of {path}", type(value).__name__
    if id(value) in seen:
        yield f"identity of {path}", seen[id(value)][0]
    elif isinstance(value, np.ndarray):
        arrays = [(name, other) for name, other in seen.values() if isinstance(other, np.ndarray)]
        yield f"memory of {path}", [name for name, other in arrays if np.shares_memory(value, other)]
        yield f"value of {path}", f"{value.dtype} {value.shape} {value.tolist()} {value.flags.writeable}"
        seen[id(value)] = path, value
    elif isinstance(value, tuple | list | deque | dict) or type(value).__name__ == "Box":
        if not isinstance(value, tuple):
            seen[id(value)] = path, value
        parts = _parts(value)
        yield f"keys of {path}", list(parts)
        for key, part in parts.items():
            yield from _facts(part, f"{path}[{key!r}]", seen)
    else:
        yield f"value of {path}", repr(value)


def _gist(message):
    """Programs raise these errors with NumPy's type, but not always in its exact words."""
    return next((word for word in ("read-only", "broadcast", "boolean index") if word in message), message)


def run_module(code):
    namespace = {"__name__": "generated"}
    exec(_WORLD, namespace)
    exec(code, namespace)
    return namespace


def _observe(code, backend, refusals):
    """Yield the facts after each call. Earlier results stay in view, since a later call could change them."""
    namespace = run_module(code)
    function = namespace["program"]
    names = list(inspect.signature(function).parameters)
    function = dy2st.to_static(function, backend=backend) if backend else function
    np.random.seed(0)
    results = []
    for given in namespace["calls"]():
        printed, raised = io.StringIO(), None
        with contextlib.redirect_stdout(printed), warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            try:
                results.append(function(*(given[name] for name in names)))
            except dy2st.ConversionError as error:
                refusals.append(str(error))
                return
            except Exception as error:
                raised = error
        refusals += [str(w.message) for w in caught if w.category is dy2st.FallbackWarning]
        outside = {name: namespace[name] for name in world.OUTSIDE}
        draws = namespace["RNG"].random(), namespace["DICE"].random(), np.random.rand()
        facts = [
            ("exception", type(raised).__name__),
            ("message", _gist(str(raised))),
            ("prints", printed.getvalue()),
        ]
        seen = {}
        for path, value in {"arguments": given, "outside": outside, "results": tuple(results)}.items():
            facts += _facts(value, path, seen)
        yield [*facts, ("next draws", draws)]


@contextlib.contextmanager
def compiled(source):
    filename = f"<generated {next(_serial)}>"
    linecache.cache[filename] = len(source), None, source.splitlines(keepends=True), filename
    random_state = np.random.get_state()
    try:
        yield compile(source, filename, "exec")
    finally:
        linecache.cache.pop(filename, None)
        np.random.set_state(random_state)


def cause_of(refusal):
    """The line that gives the cause, without the names and numbers of one program."""
    return re.sub(r"`[^`]*`|\d+", "_", refusal.splitlines()[-2])


def judge_function(function, layout="plain"):
    """Judge a function that is written as a generated program is, less its one decorator, on varied data."""
    source = (
        re.sub(r"^@.*\n", "", textwrap.dedent(inspect.getsource(function)))
        + f"program = {function.__name__}\n"
    )
    return judge(f"{source}def calls():\n    return (inputs(seed, {layout!r}) for seed in range(12))\n")


def judge(source, backends=BACKENDS):
    """`source` defines `program` and `calls`, and may use all that `world` defines."""
    refusals = []
    with compiled(source) as code:
        expected = list(_observe(code, None, refusals))
        for backend in backends:
            for call, (wanted, got) in enumerate(
                zip(expected, _observe(code, backend, refusals), strict=False)
            ):
                for want, have in zip(wanted, got, strict=True):
                    if want != have:
                        what = f"{want[1]} became {have[1]}" if want[0] == "exception" else want[0].split()[0]
                        details = f"call {call}: undecorated {want}, decorated {have}; {got[1][1]}"
                        return Verdict("differs", f"{backend}: {what}", details)
    for refusal in refusals:
        if "Please report it" in refusal or "used outside the branch" in refusal:
            return Verdict("fault", cause_of(refusal), refusal)
    return Verdict("refused", cause_of(refusals[0]), refusals[0]) if refusals else Verdict("captured")
