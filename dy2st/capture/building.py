"""From a finished trace to the one generated function that serves later calls."""

import inspect
import time
from typing import Any

from dy2st.capture import effects, reruns
from dy2st.capture.bulk_guards import as_arguments, in_bulk
from dy2st.capture.cache import MISS, CacheEntry, PlainCall, Unfinished
from dy2st.capture.errors import Reason
from dy2st.capture.gradient_results import TensorResults
from dy2st.capture.guards import Guards, Line
from dy2st.capture.recipes import Recipe
from dy2st.capture.session import current, require_all_links
from dy2st.runtime import ops


def _indented(lines: list[str]) -> list[str]:
    return [f"    {line}" for line in lines]


def _checks(guards: Guards, lines: list[Line], body: list[str], backend: str) -> list[Line]:
    return in_bulk(guards, lines, body) if backend == "native" else lines


def _define(guards: Guards, guarding: list[Line], body: list[str]) -> tuple[Any, str]:
    """`enter(args, kwargs)`, which gives MISS if a guard fails, and otherwise runs `body`."""
    miss = f"return {guards.constant(MISS)}"
    checks = [f"if not ({line.code}): {miss}" if line.is_condition else line.code for line in guarding]
    lines = ["try:", *_indented(checks or ["pass"]), "except Exception:", f"    {miss}", *body]
    source = "\n".join(["def enter(args, kwargs):", *_indented(lines)])
    defined: dict[str, Any] = {}
    exec(compile(source, "<dy2st>", "exec"), guards.namespace, defined)
    return defined["enter"], source


def build_fallback(guards: Guards, reason: Reason, backend: str) -> CacheEntry:
    """An entry that remembers for which calls the capture fails."""
    enter, source = _define(guards, _checks(guards, guards.lines, [], backend), ["return None"])
    return CacheEntry(enter, source, guards, reason=reason)


def build_entry(result: Any, backend: str, args: tuple[Any, ...], kwargs: dict[str, Any]) -> CacheEntry:
    capture = current()
    guards, program, constant = capture.guards, capture.recording.program, capture.guards.constant
    recipe = Recipe()
    recipe.tensors = results = TensorResults(recipe)
    answer = recipe.expression(result)
    # Every value is made before the first write, since a value may be read from what is overwritten.
    writes = [
        f"{constant(place.apply)}({place.source.name}, {recipe.listed([*place.key, place.value])})"
        for place in capture.outside.written
    ]
    results.finish()
    statements = recipe.statements()
    require_all_links()
    program.block.yields = recipe.values
    effects.drop_needless_notes(program.block)
    capture.inputs.finish()
    capture.outside.finish()
    capture.inputs.watch_sizes()
    inputs = capture.inputs.inputs
    provision = reruns.provide()
    started, token = time.perf_counter(), ops.recorder.set(None)
    try:
        executable, run = results.compile(
            backend, as_arguments(guards, [given.expression for given in inputs])
        )
    finally:
        ops.recorder.reset(token)
    seconds = time.perf_counter() - started

    running = [run]
    if provision.arrays or any(op.primitive is ops.host for op in program.block.walk()):
        lists = (
            f"[{', '.join(names)}]"
            for names in (capture.runtime_objects, provision.arrays, provision.generators)
        )
        running = [
            f"with {constant(effects.Frame)}({', '.join(lists)}, {constant(provision)}):",
            *_indented(running),
        ]
    is_plain = running == [run] and inspect.isbuiltin(executable.run)
    rerun = f"{constant(capture.error_reason)}, {constant(provision)}"
    running = [
        "try:",
        *_indented(running),
        f"except {constant(provision.errors)} as error:",
        f"    raise {constant(Unfinished)}(error, {rerun}) from None",
    ]
    copies = [given for given in inputs if given.copy_of and given.storage and given.storage.was_written]
    if copies:
        running += ["finally:", *(f"    {c.copy_of.name}[...] = {c.expression}" for c in copies if c.copy_of)]
    running.append(f"if out is NotImplemented: return {constant(MISS)}")
    if recipe.values:
        running.append("".join(f"o{k}, " for k in range(len(recipe.values))) + "= out")
    body = [*running, *statements, *writes, f"return {answer}"]
    checks = _checks(guards, [line for line in guards.lines if not line.delegated], body, backend)
    enter, source = _define(guards, checks, body)
    entry = CacheEntry(enter, source, guards, program, executable, compile_seconds=seconds)
    if is_plain and not (copies or writes):
        outcome = capture.error_reason, provision
        entry.plain_call = PlainCall(
            len(args), bool(kwargs), [line.code for line in checks], run, statements, answer, *outcome
        )
    return entry
