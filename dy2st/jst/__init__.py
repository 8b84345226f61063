"""What rewritten code calls, under the name `_jst`.

Each operator has a Python path, which is exactly Python. While a `GraphPath` is `active`, it delegates.
"""

from dy2st.jst.comprehensions import DictComp, GeneratorExp, ListComp, SetComp, spread
from dy2st.jst.conditions import And, Assert, Compare, Or, truth
from dy2st.jst.control_flow import IfElse, decide, for_loop, while_loop
from dy2st.jst.graph_path import Each, Element, GraphPath, Variables, When, active
from dy2st.jst.names import NO_VALUE, Outer, UndefinedVar, bound, load, rebind, store, unbind, unbound_error
from dy2st.jst.operations import (
    Binary,
    Call,
    Not,
    Unary,
    arguments,
    format,
    iterate,
    join,
    key,
    keys,
    mapping,
    unpack,
)
from dy2st.jst.patterns import attributes, has_keys, is_mapping, is_sequence, length, matched, other_items
from dy2st.jst.references import Ref, Updating
from dy2st.jst.statements import (
    ANY_ERROR,
    Cancelling,
    context,
    finalizing,
    handling,
    imported,
    raising,
    unsupported,
)

__all__ = [
    "ANY_ERROR",
    "NO_VALUE",
    "And",
    "Assert",
    "Binary",
    "Call",
    "Cancelling",
    "Compare",
    "DictComp",
    "Each",
    "Element",
    "GeneratorExp",
    "GraphPath",
    "IfElse",
    "ListComp",
    "Not",
    "Or",
    "Outer",
    "Ref",
    "SetComp",
    "Unary",
    "UndefinedVar",
    "Updating",
    "Variables",
    "When",
    "active",
    "arguments",
    "attributes",
    "bound",
    "context",
    "decide",
    "finalizing",
    "for_loop",
    "format",
    "handling",
    "has_keys",
    "imported",
    "is_mapping",
    "is_sequence",
    "iterate",
    "join",
    "key",
    "keys",
    "length",
    "load",
    "mapping",
    "matched",
    "other_items",
    "raising",
    "rebind",
    "spread",
    "store",
    "truth",
    "unbind",
    "unbound_error",
    "unpack",
    "unsupported",
    "while_loop",
]
