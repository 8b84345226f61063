"""The graph path of the `_jst` operators: each hook hands its work to the module that does that job."""

from collections.abc import Callable
from typing import Any

from dy2st.capture import (
    attributes,
    branches,
    calls,
    containers,
    iteration,
    loops,
    names,
    operators,
    statements,
    tables,
    texts,
    unpacking,
)
from dy2st.capture.failures import end_unless_theirs
from dy2st.capture.session import current, refuse
from dy2st.capture.values import ABSENT
from dy2st.jst import Each, Variables
from dy2st.jst.graph_path import CollectionKind, Thunk


def _hook(work: Callable[..., Any]) -> Any:
    def hook(*args: Any) -> Any:
        ending = current().ending
        if ending is not None:
            raise ending
        try:
            return work(*args)
        except Exception as error:
            end_unless_theirs(error)
            raise

    return staticmethod(hook)


def _require_staging_allowed(test: Any) -> Any:
    function = calls.unstaged.get()
    if function is not None and not isinstance(test := branches.truth(test), bool):
        refuse(
            f"`{function.__qualname__}` is marked `not_to_static`, and its control flow depends on the data",
            "Remove the mark.",
        )
    return test


def _if_else(test: Any, true_fn: Thunk, false_fn: Thunk, variables: Variables | None) -> Any:
    return branches.branch(_require_staging_allowed(test), true_fn, false_fn, variables)


def _while_loop(condition_fn: Thunk, body_fn: Thunk, variables: Variables) -> None:
    if calls.unstaged.get() is None:
        loops.while_loop(condition_fn, body_fn, variables)
        return
    while _require_staging_allowed(condition_fn()):
        loops.count_trip()
        body_fn()


def _call(function: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    if any(type(arg) is unpacking.Spread for arg in args):
        return unpacking.call_with_spread(function, args, kwargs)
    return calls.call(function, *args, **kwargs)


def _collect(kind: CollectionKind, each: Each) -> Any:
    if kind == "list":
        return tables.comprehension(each)
    generator = iteration.LazyGenerator(Each(iteration.iterate(each.iterable), each.body))
    if kind == "generator":
        return generator
    # Keys that can be constants are worth unrolling for.
    span = generator.each.iterable.remaining_span()
    is_fixed = generator.is_simple and (span is None or isinstance(span.length(), int))
    items = list(generator) if is_fixed else containers.list_of(generator)
    return calls.call(set if kind == "set" else dict, items)


class Tracer:
    if_else = _hook(_if_else)
    while_loop = _hook(_while_loop)
    for_loop = _hook(loops.for_loop)
    truth = _hook(branches.truth)
    decide = _hook(branches.decide)
    iterate = _hook(iteration.iterate)
    unpack = _hook(unpacking.unpack)
    mapping = _hook(containers.mapping)
    key = _hook(containers.key)
    call = _hook(_call)
    arguments = _hook(unpacking.arguments)
    get_attr = _hook(attributes.get)
    set_attr = _hook(attributes.set)
    del_attr = _hook(lambda value, name: attributes.set(value, name, ABSENT))
    get_item = _hook(operators.get_item)
    set_item = _hook(operators.set_item)
    del_item = _hook(lambda value, key: operators.set_item(value, key, ABSENT))
    load = _hook(names.load)
    store = _hook(names.store)
    delete = _hook(names.delete)
    bound = _hook(names.bound)
    operate = _hook(operators.operate)
    format = _hook(texts.format)
    join = _hook(texts.join)
    raising = _hook(statements.raising)
    imported = _hook(statements.imported)
    context = _hook(statements.context)
    handling = _hook(statements.Handling)
    finalizing = _hook(statements.Finalizing)
    collect = _hook(_collect)
    unsupported = _hook(lambda reason: refuse(f"{reason} cannot be captured", final=True))
