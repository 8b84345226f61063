"""Comprehensions and generator expressions, as nests of `Each`, `When` and `Element`."""

from collections.abc import Callable, Iterator
from typing import Any

from dy2st.jst.graph_path import Clause, Each, Element, When, active
from dy2st.jst.operations import unpack


def _run(clause: Clause, emit: Callable[[Any], object]) -> None:
    """Not built on `_generate`: a generator would turn a user's StopIteration into RuntimeError."""
    if isinstance(clause, Element):
        emit(clause.value)
    elif isinstance(clause, Each):
        for item in clause.iterable:
            _run(clause.body(item), emit)
    elif clause.test:
        _run(clause.body(), emit)


def _generate(clause: Clause) -> Iterator[Any]:
    if isinstance(clause, Element):
        yield clause.value
    elif isinstance(clause, When):
        if clause.test:
            yield from _generate(clause.body())
    else:
        for item in clause.iterable:
            yield from _generate(clause.body(item))


def ListComp(each: Each) -> Any:
    if (path := active.get()) is not None:
        return path.collect("list", each)
    result: list[Any] = []
    _run(each, result.append)
    return result


def SetComp(each: Each) -> Any:
    if (path := active.get()) is not None:
        return path.collect("set", each)
    result: set[Any] = set()
    _run(each, result.add)
    return result


def DictComp(each: Each) -> Any:
    if (path := active.get()) is not None:
        return path.collect("dict", each)
    result: dict[Any, Any] = {}
    _run(each, lambda pair: result.__setitem__(*pair))
    return result


def GeneratorExp(each: Each) -> Any:
    if (path := active.get()) is not None:
        return path.collect("generator", each)
    # As in Python, the outermost iterator is made at once.
    return (value for item in each.iterable for value in _generate(each.body(item)))


def spread(item: Any, before: int, after: int | None, body: Callable[..., Clause]) -> Clause:
    """Bind a comprehension's target list: `body` takes one argument for each target."""
    return body(*unpack(item, before, after))
