"""`dataclass` for our own classes, which a first call defines by the dozen.

The standard decorator compiles up to six methods for each class. This one compiles only `__init__`, and
leaves it to mypy to keep a frozen class unchanged.
"""

from __future__ import annotations

import dataclasses
import operator
import reprlib
from typing import TYPE_CHECKING, Any

__all__ = ["dataclass", "field", "replace"]

from dataclasses import field, replace


@reprlib.recursive_repr()
def _shown(record: Any) -> str:
    parts = [f"{f.name}={getattr(record, f.name)!r}" for f in dataclasses.fields(record) if f.repr]
    return f"{type(record).__qualname__}({', '.join(parts)})"


def _define(
    kind: Any,
    /,
    *,
    repr: bool = True,
    eq: bool = True,
    frozen: bool = False,
    unsafe_hash: bool = False,
    **options: Any,
) -> Any:
    kind.__doc__ = kind.__doc__ or kind.__name__  # Otherwise one is made from the signature.
    kind = dataclasses.dataclass(kind, repr=False, eq=False, **options)
    content = operator.attrgetter("__class__", *[f.name for f in dataclasses.fields(kind) if f.compare])

    def equals(record: Any, other: Any) -> Any:
        return content(record) == content(other) if type(other) is type(record) else NotImplemented

    def hashed(record: Any) -> int:
        return hash(content(record))

    methods: dict[str, Any] = {"__repr__": _shown} if repr else {}
    if eq:
        methods |= {"__eq__": equals, "__hash__": hashed if frozen else None}
    if unsafe_hash:
        methods["__hash__"] = hashed
    for name, method in methods.items():
        if vars(kind).get(name) is None:
            setattr(kind, name, method)
    return kind


if TYPE_CHECKING:
    from dataclasses import dataclass
else:

    def dataclass(kind=None, /, **options):
        return _define(kind, **options) if kind else lambda kind: _define(kind, **options)
