"""Dicts whose keys depend on the data. A key that only some paths set holds a Choice that may be ABSENT."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from dy2st.capture import branches
from dy2st.capture.session import current, refuse
from dy2st.capture.state import DICT_VIEWS
from dy2st.capture.values import ABSENT, MAPPINGS, Choice

SAME_KEYS = "Use the same keys on every path, or keep the values in an array."


def is_gap(value: Any) -> bool:
    return type(value) is Choice and any(item is ABSENT for item in value.alternatives)


def _uncertain_keys(container: Any) -> list[Any]:
    if not current().has_gaps:
        return []
    mapping: Mapping[Any, Any] = container if type(container) in MAPPINGS else {}
    if type(container) in DICT_VIEWS:
        mapping = container.mapping
    return [key for key, value in mapping.items() if is_gap(value)]


def require_none(container: Any) -> None:
    if _uncertain_keys(container):
        refuse("this needs every key of a dict whose keys depend on the data", SAME_KEYS)


def resolve(container: Any, use: Callable[[], Any], only: Sequence[Any] | None = None) -> Any:
    """`use()`, in one branch for each way that the keys, or just those in `only`, can turn out."""
    keys = tuple(key for key in _uncertain_keys(container) if only is None or key in only)
    if not keys:
        return use()

    def settle(value: Any) -> Any:
        container[keys[0]] = value
        if value is ABSENT:
            del container[keys[0]]
        return resolve(container, use, only)

    return branches.choose(container[keys[0]], settle)


def without_absent(pairs: dict[Any, Any]) -> dict[Any, Any]:
    return {key: value for key, value in pairs.items() if value is not ABSENT}
