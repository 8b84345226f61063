"""The interface between rewritten code and whatever is capturing it."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager
from contextvars import ContextVar
from typing import Any, Literal, NamedTuple, Protocol

Thunk = Callable[[], Any]
CollectionKind = Literal["list", "set", "dict", "generator"]


class Variables(NamedTuple):
    """The locals that an outlined block assigns."""

    get: Callable[[], tuple[Any, ...]]
    set: Callable[[Sequence[Any]], None]
    names: tuple[str, ...]
    dead: tuple[str, ...]  # never read after the block, nor at the head of a loop


class Each(NamedTuple):
    """A `for` clause of a comprehension; `body` takes one item."""

    iterable: Any
    body: Callable[[Any], Clause]


class When(NamedTuple):
    """An `if` clause of a comprehension."""

    test: Any
    body: Callable[[], Clause]


class Element(NamedTuple):
    """What a comprehension produces: a value, or a (key, value) pair for a dict."""

    value: Any


Clause = Each | When | Element


class Finalizer(Protocol):
    def begin(self, may_exit: bool = False) -> None:
        """Called first in the `finally` block. If that `may_exit` by a jump, it discards any exception."""


class GraphPath(Protocol):
    """Sees every operation of rewritten code while it is `active`.

    A `name_fn` is `lambda: NAME`, for a global, a builtin or a free variable of the converted function.
    """

    def if_else(self, test: Any, true_fn: Thunk, false_fn: Thunk, variables: Variables | None, /) -> Any:
        """Give the value of the arm taken."""

    def while_loop(self, condition_fn: Thunk, body_fn: Thunk, variables: Variables, /) -> None: ...

    def for_loop(
        self, iterable: Any, body_fn: Callable[[Any], None], variables: Variables, until: Thunk | None, /
    ) -> None:
        """`until()` is tested after each trip, before the iterator advances."""

    def truth(self, value: Any, /) -> Any:
        """Give a bool, which may be traced."""

    def decide(self, value: Any, /) -> bool:
        """Give a real bool, for a statement that could not be outlined."""

    def iterate(self, value: Any, /) -> Iterator[Any]: ...

    def arguments(self, value: Any, /) -> Iterator[Any]:
        """The operand of `*` in a call. What it yields goes straight to `call`."""

    def unpack(self, value: Any, before: int, after: int | None, /) -> Sequence[Any]:
        """Unpack one level of a target list. `after` is None without a star; the starred entry is a list."""

    def mapping(self, value: Any, /) -> dict[Any, Any]:
        """The operand of `**`."""

    def key(self, value: Any, /) -> Any:
        """A value about to be hashed by a dict or set display."""

    def call(self, fn: Any, args: tuple[Any, ...], kwargs: dict[str, Any], /) -> Any: ...

    def get_attr(self, obj: Any, name: str, /) -> Any: ...

    def set_attr(self, obj: Any, name: str, value: Any, /) -> None: ...

    def del_attr(self, obj: Any, name: str, /) -> None: ...

    def get_item(self, obj: Any, key: Any, /) -> Any: ...

    def set_item(self, obj: Any, key: Any, value: Any, /) -> None: ...

    def del_item(self, obj: Any, key: Any, /) -> None: ...

    def load(self, name_fn: Thunk, /) -> Any: ...

    def store(self, name_fn: Thunk, value: Any, /) -> None: ...

    def delete(self, name_fn: Thunk, /) -> None: ...

    def operate(self, op: Callable[..., Any], /, *operands: Any) -> Any:
        """Apply a function of the `operator` module."""

    def format(self, value: Any, conversion: str | None, spec: Any, /) -> Any:
        """One field of an f-string; `conversion` is "r", "s", "a" or None, and `spec` is text."""

    def join(self, parts: list[Any], /) -> Any: ...

    def bound(self, value: Any, name: str, free: bool, /) -> Any:
        """Read a local that may hold an `UndefinedVar`."""

    def raising(self, exception: Any, /) -> Any:
        """The operand of `raise` or of its `from`."""

    def imported(self, value: Any, module: str, attribute: str | None, /) -> Any:
        """What an import statement has just bound; `module` is absolute."""

    def context(self, manager: Any, /) -> Any: ...

    def handling(self, types_fn: Thunk, /) -> AbstractContextManager[Any]:
        """Wraps the body of a `try`; `types_fn()` gives a tuple of what its clauses catch."""

    def finalizing(self) -> AbstractContextManager[Finalizer]:
        """Wraps a whole `try` that has a `finally` block."""

    def collect(self, kind: CollectionKind, each: Each, /) -> Any: ...

    def unsupported(self, reason: str, /) -> None:
        """The next construct cannot be captured."""


active: ContextVar[GraphPath | None] = ContextVar("dy2st_graph_path", default=None)
