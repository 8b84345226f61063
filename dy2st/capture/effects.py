"""Ops that act on the Python world in order: prints, raises, and notes of writes to outside state.

Writes to outside state are applied once the program has finished. If it raises first, the writes
made until then must stand. A `raise` statement hands them all over. For the errors of other ops, such as
a bad index, each write leaves a note of its value, or Python runs the call again (see `reruns`).
"""

from __future__ import annotations

import sys
import warnings
from collections.abc import Callable, Container, Hashable, Sequence
from contextvars import ContextVar
from types import TracebackType
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from dy2st.capture import recipes, replays
from dy2st.capture.errors import FallbackWarning
from dy2st.capture.session import active, current, is_users
from dy2st.capture.slots import trip_of
from dy2st.capture.state import is_mutable
from dy2st.capture.tensor_values import is_tensor
from dy2st.runtime import ops
from dy2st.runtime.autograd.building import blocks_in
from dy2st.runtime.ir import INDEX, Block, Op, Position, Type, constant
from dy2st.runtime.tracing import Scope, Storage, TracedArray, TracedNumber, current_scope, wrap

if TYPE_CHECKING:
    from dy2st.capture.outside import Place
    from dy2st.capture.reruns import Provision


class Frame:
    """What the ops of one running call share."""

    # Made when there is something to put in it.
    _journal: replays.Journal | None = None

    def __init__(
        self, objects: list[Any], arrays: Sequence[Any], generators: Sequence[Any], provision: Provision
    ) -> None:
        self.objects, self.provision = objects, provision
        self.notes: dict[Any, tuple[Any, ...]] = {}
        self.backups = [(array, array.copy()) for array in arrays] if arrays else ()
        self.rewinders = list(map(replays.rewinder, generators)) if generators else ()

    @property
    def journal(self) -> replays.Journal:
        if self._journal is None:
            self._journal = replays.Journal()
        return self._journal

    def __enter__(self) -> None:
        self.token = running.set(self)

    def __exit__(
        self, kind: type | None, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        running.reset(self.token)
        if error is None:
            return
        if isinstance(error, self.provision.errors):
            for array, backup in self.backups:
                array[...] = backup
            for rewind in self.rewinders:
                rewind()
            vars(error)["dy2st_journal"] = self._journal
        else:
            for apply, *arguments in self.notes.values():
                apply(*arguments)
            if self.notes and not self.provision.notes_are_exact:
                warnings.warn(_STALE_COPIES.format(type(error).__name__), FallbackWarning, stacklevel=4)


_STALE_COPIES = (
    "A compiled function stopped with {}, after it had stored arrays or containers outside itself.\n"
    "What it stored are copies, without any changes that it made to them later."
)


running: ContextVar[Frame] = ContextVar("dy2st_frame")


class _Reference:
    """In the arguments of `call_python`: the real object behind one of the guards' variables."""

    def __init__(self, expression: str) -> None:
        self.expression = expression


def call_python(
    function: Callable[..., Any],
    args: Sequence[Any],
    *,
    types: Sequence[Type] = (),
    errors: Sequence[type[BaseException]] = (),
    is_pure: bool = False,
    for_display: bool = False,
) -> list[Any]:
    """Have the program call `function` here, with real values. It gives one array for each of `types`."""
    recipe = recipes.Snapshot(for_display=for_display)
    op = _emit_call(function, args, recipe, types=tuple(types), errors=tuple(errors), pure=is_pure)
    return [wrap(result) for result in op.results]


def _emit_call(function: Callable[..., Any], args: Sequence[Any], recipe: recipes.Recipe, **attrs: Any) -> Op:
    listed = [
        recipe.reference(arg.expression) if type(arg) is _Reference else recipe.expression(arg)
        for arg in args
    ]
    lines = [*recipe.statements(), f"return {recipe.constant(function)}({', '.join(listed)}) or ()"]
    if any("objects[" in line for line in lines):
        lines.insert(0, f"objects = {recipe.constant(running)}.get().objects")
    parameters = ", ".join(f"o{k}" for k in range(len(recipe.values)))
    source = "\n    ".join([f"def call({parameters}):", *lines])
    generated: dict[str, Any] = {}
    exec(compile(source, "<dy2st>", "exec"), recipe.capture.guards.namespace, generated)
    generated["call"].__name__ = function.__name__.strip("_")
    return current_scope().emit(ops.host, recipe.values, {"function": generated["call"], **attrs})


def runtime_object(value: Any) -> Callable[[], Any]:
    """A function that gives `value` now, and its counterpart in each later call. It keeps neither alive."""
    capture = current()
    name = capture.outside.source_of(value).name
    if name in capture.guards.namespace:
        return lambda: value
    position = capture.runtime_objects.setdefault(name, len(capture.runtime_objects))
    identity = id(value)

    def find() -> Any:
        capturing = active.get(None)
        return capturing.outside.object_with_id(identity) if capturing else running.get().objects[position]

    return find


def create_at_runtime(stand_in: Any, function: Callable[..., Any], args: Sequence[Any]) -> None:
    """Make the real object behind `stand_in` afresh in each call, with `function(*args)`."""
    capture = current()
    # No guard reaches it, so its name is an expression that only reserves its place.
    name = f"({len(capture.runtime_objects)} and None)"
    position = capture.runtime_objects[name] = len(capture.runtime_objects)
    capture.outside.declare(stand_in, name)

    def create(*real: Any) -> None:
        running.get().objects[position] = function(*real)

    call_python(create, args, errors=(TypeError, ValueError))


def _print(items: Sequence[Any], options: dict[str, Any], file: Any) -> None:
    print(*items, **options, file=file)
    if (stream := sys.stdout if file is None else file) is not None:
        # It writes each item, and what comes after each.
        running.get().journal.note_output(stream, max(2 * len(items), 1))


def print_all(items: Sequence[Any], /, *, file: Any = None, **options: Any) -> None:
    target = file if file is None else _Reference(current().outside.source_of(file).name)
    call_python(_print, (items, options, target), for_display=True)


def write_text(stream: Any, name: str, args: tuple[Any, ...]) -> Any:
    """`write` or `flush` on an outside text stream."""

    def write(real: Any, *own: Any) -> Any:
        result = getattr(real, name)(*own)
        if name == "write":
            running.get().journal.note_output(real)
        return None if result is None else (np.int64(result),)

    target = _Reference(current().outside.source_of(stream).name)
    types = [INDEX] if name == "write" else []
    results = call_python(write, (target, *args), types=types, errors=(OSError, ValueError, TypeError))
    return TracedNumber.of(*results) if results else None


class Note(NamedTuple):
    key: Hashable  # the place that it overwrites; None if it appends
    restores: bool  # It puts back what the place held before the call.
    copied: list[Any]
    scope: Scope


def _note(key: Any, *write: Any) -> None:
    notes = running.get().notes
    notes[len(notes) if key is None else key] = write


def note_write(place: Place, appended: Sequence[Any] | None = None) -> None:
    """Note the place's whole value, or just some items that were appended to it."""
    key, value = (f"place {id(place)}", place.value) if appended is None else (None, list(appended))
    args = key, place.apply, _Reference(place.source.name), *place.key, value
    recipe = recipes.Snapshot(for_display=False)
    note = _emit_call(_note, args, recipe, types=())
    # The contents of an outside container are put into that container, so they need no identity.
    copied = [part for part in recipe.copied if place.key or part is not value]
    if place.key == ("_grad",):  # A gradient is replaced, and never changed in place.
        copied = []
    restores = key is not None and value is place.initial()
    current().write_notes[note] = Note(key, restores, copied, current_scope())


def are_exact(block: Block) -> bool:
    """Whether nobody could tell the copies that the notes and commits make from the real things."""
    capture = current()
    seen_in: dict[Storage, Hashable] = {}
    if any(is_tensor(part) for op in block.walk() for part in capture.commits.get(op, ())):
        return False
    for op in filter(capture.write_notes.__contains__, block.walk()):
        key, _, copied, scope = capture.write_notes[op]
        for part in copied:
            if isinstance(part, TracedArray) and not part.is_scalar:
                storage = part.storage
                is_shared = part.path or storage.outside or storage.was_linked or storage.was_written
                is_older = key is None and trip_of(storage.scope) is not trip_of(scope)
                if is_shared or is_older or seen_in.setdefault(storage, key or op) != (key or op):
                    return False
            elif is_tensor(part) or is_mutable(part):
                return False
    return True


def _commit(plan: Sequence[tuple[Any, ...]], *owners_and_values: Any) -> None:
    running.get().notes.clear()
    owners, values = owners_and_values[::2], owners_and_values[1::2]
    for (apply, *key), owner, value in zip(plan, owners, values, strict=True):
        apply(owner, *key, value)


def _commit_writes() -> None:
    """Have the program apply the writes so far, as the end of a call does, since it is about to raise."""
    capture = current()
    places = list(capture.outside.written)
    if places:
        plan = _Reference(capture.guards.constant([(place.apply, *place.key) for place in places]))
        pairs = [part for place in places for part in (_Reference(place.source.name), place.value)]
        recipe = recipes.Handover()
        commit = _emit_call(_commit, [plan, *pairs], recipe, types=())
        gradients = {id(place.value) for place in places if place.key == ("_grad",)}
        capture.commits[commit] = [part for part in recipe.copied if id(part) not in gradients]


def may_raise(op: Op) -> set[type[BaseException]]:
    return op.raises() - {ops.NumberRangeError}


def _drop_unseen_notes(block: Block, raises_later: bool, overwritten: set[Hashable]) -> None:
    """No error sees a note if nothing raises after it, or only after the next note of its place."""
    notes, kept = current().write_notes, []
    for op in reversed(block.ops):
        raises = any(not part.blocks and not is_raise(part) and may_raise(part) for part in op.walk())
        repeats = raises and op.primitive is ops.while_op
        for nested in op.blocks:
            _drop_unseen_notes(nested, raises_later or repeats, set() if repeats else set(overwritten))
        if op not in notes or (raises_later and notes[op].key not in overwritten):
            kept.append(op)
        if op in notes and notes[op].key is not None:
            overwritten.add(notes[op].key)
        if raises:
            raises_later, overwritten = True, set()
    block.ops = kept[::-1]


def drop_needless_notes(block: Block) -> None:
    _drop_unseen_notes(block, False, set())
    notes = current().write_notes
    changed = {notes[op].key for op in block.walk() if op in notes and not notes[op].restores}
    drop_ops(block, {op for op, note in notes.items() if note.key not in changed})


def drop_ops(block: Block, unwanted: Container[Op]) -> None:
    for each in blocks_in(block):
        each.ops = [op for op in each.ops if op not in unwanted]


def _raise(error: BaseException) -> None:
    raise error


def is_raise(op: Op) -> bool:
    return op in current().raises


def emit_raise(error: Exception) -> None:
    """Make the program raise `error` when it gets here."""
    position, kind = _origin(error) or current().position(), type(error)
    _commit_writes()
    is_plain = kind.__module__ in ("builtins", "numpy.linalg") and not vars(error)
    if is_plain and not error.__suppress_context__ and [type(arg) for arg in error.args] == [str]:
        op = current_scope().emit(ops.check, [constant(False)], {"error": kind, "message": error.args[0]})
    else:
        op = _emit_call(_raise, (error,), recipes.Snapshot(for_display=False), types=(), errors=(kind,))
    op.position = position
    current().raises.add(op)


def _origin(error: BaseException) -> Position | None:
    found, entry = None, error.__traceback__
    while entry is not None:
        code = entry.tb_frame.f_code
        if is_users(entry.tb_frame):
            found = Position(code.co_filename, entry.tb_lineno, code.co_name)
        entry = entry.tb_next
    return found
