"""Python source that makes real values, with the user's types and sharing, from a program's outputs."""

from __future__ import annotations

import itertools
from collections.abc import Callable
from types import BuiltinFunctionType, FunctionType, MethodType
from typing import TYPE_CHECKING, Any

import numpy as np

from dy2st.capture import attributes, containers, gaps, hashed, tables, tensors
from dy2st.capture.session import current, keep_references, refuse
from dy2st.capture.slots import Rebuilder, identity_of
from dy2st.capture.state import fields_of, set_fields
from dy2st.capture.tensor_values import is_tensor
from dy2st.capture.values import (
    CONTAINERS,
    MAPPINGS,
    Choice,
    FlatRow,
    FlatTable,
    LongTuple,
    Run,
    Text,
    TracedRange,
    builtin_base,
    is_atom,
    put_all,
    python_type,
    run_of,
    settings_of,
)
from dy2st.jst import NO_VALUE
from dy2st.runtime import ops
from dy2st.runtime.ir import Value
from dy2st.runtime.tracing import Storage, TracedArray, TracedNumber, current_scope
from dy2st.runtime.tracing.layout import inverse, view_layout
from dy2st.runtime.tracing.storage import Layout
from dy2st.transpiler import is_converted

if TYPE_CHECKING:
    from dy2st.capture.gradient_results import TensorResults


def _view(base: Any, path: ops.Path, *operands: Any) -> Any:
    for primitive, own, attrs in ops.path_steps(path, operands):
        is_part = primitive in (ops.real, ops.imag)  # Their kernels copy.
        base = getattr(base, primitive.name) if is_part else primitive.kernel(base, *own, **attrs)
    return base


def _copy_in_order(array: Any, order: tuple[int, ...]) -> Any:
    return np.array(array.transpose(order), order="C").transpose(inverse(order))


def _shared(known: dict[int, Any], identity: Any, made: Any) -> Any:
    """Arrays and containers that were one object in Python come back as one."""
    return known.setdefault(int(identity), made)


def _blank(kind: type, *args: Any) -> Any:
    base = builtin_base(kind)
    instance = base.__new__(kind, *args)
    if args:
        base.__init__(instance, *args)  # type: ignore[misc]
    return instance


class _Later:
    """Makes an object when it is first needed. What an untaken alternative would be made of is junk."""

    __slots__ = ("made", "make", "steps")

    def __init__(self, make: Callable[[], Any]) -> None:
        self.make = make
        self.made: Any = None
        self.steps: tuple[Callable[[], Any], ...] = ()

    def __call__(self) -> Any:
        if self.made is None:
            self.made = self.make()
            for step in self.steps:
                step()
            self.steps = ()
        return self.made


class Recipe:
    """For the results of a call. `values` are the outputs that it needs, named o0, o1 and so on."""

    def __init__(self) -> None:
        self.capture = current()
        self.constant = self.capture.guards.constant
        self.values: list[Value] = []
        self.lines: list[str] = []
        self._names: dict[Value, str] = {}
        self._made: dict[int, tuple[str, Any]] = {}
        self._tables: dict[int, str] = {}
        self._storages: dict[Storage, str] = {}
        self._holders: list[Storage] = []
        self._compares_identities = False
        self._counter = itertools.count()
        self._open_choices = 0
        # Puts Tensors on the caller's tape. Copies for use within the call need none.
        self.tensors: TensorResults | None = None

    def output(self, value: Value) -> str:
        if value not in self._names:
            if value.constant is not None and not value.ndim:
                return self.constant(value.constant[()])
            self._names[value] = f"o{len(self.values)}"
            self.values.append(current_scope().require_visible(value))
        return self._names[value]

    def own_output(self, value: Value) -> str:
        """An output that is a new array even if the same value is an output already."""
        if value.block is not None and value.block not in current_scope().visible:
            return self._names[value]
        self.values.append(value)
        return f"o{len(self.values) - 1}"

    def reference(self, expression: str) -> str:
        """How to reach one of the guards' variables."""
        return expression

    def statements(self) -> list[str]:
        return self._storage_lines() + self.lines

    def listed(self, values: Any) -> str:
        return "".join(f"{self.expression(value)}, " for value in values)

    def expression(self, value: Any) -> str:
        outside, kind = self.capture.outside, type(value)
        if value is NO_VALUE:
            return "None"
        if is_atom(value):
            return self.constant(value)
        if id(value) in self._made:
            return self._made[id(value)][0]
        if is_tensor(value):
            return tensors.expression(self, value)
        if isinstance(value, TracedArray):
            return self.output(value.value) if value.is_scalar else self._array(value)
        if outside.owns(value):
            return self._outside_object(value)
        if isinstance(value, TracedNumber):
            return f"{value.python_type.__name__}({self.output(value.value)})"
        if kind is Choice:
            *others, last = self.capture.facts.possible(value)
            tag = self.output(value.tag)
            self._open_choices += 1
            cases = "".join(f"{self.expression(value.alternatives[k])} if {tag} == {k} else " for k in others)
            cases += self.expression(value.alternatives[last])
            self._open_choices -= 1
            return f"({cases})"
        if kind is tuple:
            return f"({self.listed(value)})"
        if isinstance(value, tuple):
            return f"tuple.__new__({self.constant(kind)}, ({self.listed(value)}))"
        if kind is LongTuple:
            return self.remember(value, f"tuple({self._run(value.run)})")
        if kind is FlatRow:
            return f"{self.expression(value.table)}[{self.expression(value.number)}]"
        if kind is FlatTable:
            return self._table(value)
        if kind is Text:
            return f"{self.constant(value.function)}({self.listed(value.arguments)})"
        if kind is slice or kind is TracedRange:
            return f"{python_type(value).__name__}({self.listed((value.start, value.stop, value.step))})"
        if kind is MethodType:
            return f"{self.constant(MethodType)}({self.listed((value.__func__, value.__self__))})"
        if kind in CONTAINERS or id(value) in self.capture.instances or isinstance(value, BaseException):
            made = self._holder(value, value)
            if id(value) in self.capture.identities:
                made = self._sharing(self.capture.identities[id(value)][0], made)
                self._made[id(value)] = made, value
            return made
        is_plain_function = (
            kind is FunctionType and not is_converted(value.__code__) and not value.__closure__
        )
        if is_plain_function or isinstance(value, type | np.ufunc | np.finfo | np.iinfo):
            return self.constant(value)
        if kind is BuiltinFunctionType and is_atom(value.__self__):
            return self.constant(value)
        refuse(
            f"a {python_type(value).__name__} that was made inside the function would outlive the call",
            "Return or store arrays, numbers, strings, and containers or objects that hold them.",
        )

    def _table(self, table: FlatTable) -> str:
        if table.is_copy or id(table.cells) in self.capture.frozen:
            refuse("a row that the data has picked from a long list of lists would outlive the call")
        # Several objects may stand for one table. Their cells tell which.
        if id(table.cells) not in self._tables:
            parts = self.listed((table.cells, table.starts, table.length, table.width))
            self._tables[id(table.cells)] = self.remember(table, f"{self.constant(tables.rows_of)}({parts})")
        return self._tables[id(table.cells)]

    def _outside_object(self, value: Any) -> str:
        return self.reference(self.capture.outside.source_of(value).name)

    def remember(self, value: Any, expression: str) -> str:
        name = self._new_name()
        self._made[id(value)] = name, value
        self.lines.append(self._definition(name, expression))
        return name

    def _new_name(self) -> str:
        """Inside a Choice, it is a call of a `_Later`."""
        return f"t{next(self._counter)}{'()' if self._open_choices else ''}"

    def _definition(self, name: str, expression: str) -> str:
        if name.endswith("()"):
            return f"{name[:-2]} = {self.constant(_Later)}(lambda: {expression})"
        return f"{name} = {expression}"

    def _complete(self, name: str, step: str) -> None:
        self.lines.append(f"{name[:-2]}.steps += (lambda: {step},)" if name.endswith("()") else step)

    def _holder(self, value: Any, contents: Any) -> str:
        """Made empty and then filled, so that it may contain itself."""
        kind = type(value)
        if kind not in CONTAINERS:
            args = self.listed(value.args) if isinstance(value, BaseException) else ""
            name = self.remember(value, f"{self.constant(_blank)}({self.constant(kind)}, {args})")
            self._complete(name, f"{self.constant(set_fields)}({name}, {self._pairs(fields_of(value))})")
            if isinstance(value, BaseException) and value.__suppress_context__:
                self._complete(name, f"setattr({name}, '__cause__', {self.expression(value.__cause__)})")
            return name
        name = self.remember(value, f"{self.constant(kind)}({self.listed(settings_of(value))})")
        if table := hashed.table_of(contents):
            parts = self.listed((table.keys, table.values, table.is_live))
            self._complete(
                name, f"{self.constant(put_all)}({name}, {self.constant(hashed.live_entries)}({parts}))"
            )
        elif kind in MAPPINGS:
            pairs = self._pairs(contents)
            pairs = f"{self.constant(gaps.without_absent)}({pairs})" if self.capture.has_gaps else pairs
            self._complete(name, f"{self.constant(put_all)}({name}, {pairs})")
        else:
            run = run_of(contents)
            items = self._run(run) if run else f"({self.listed(contents)})"
            self._complete(name, f"{name}.{'update' if kind is set else 'extend'}({items})")
        return name

    def _pairs(self, mapping: Any) -> str:
        return (
            "{" + ", ".join(f"{self.expression(k)}: {self.expression(v)}" for k, v in mapping.items()) + "}"
        )

    def _run(self, run: Run) -> str:
        run.holder.note_read()
        self._holders.append(run.holder)
        lists = [self.own_output(items) for items in run.lists]
        maker, outer_lines = f"item{next(self._counter)}", self.lines
        scope = current_scope().child()
        holes = [scope.block.add_argument(type) for type in run.item.types]
        parameters = [f"a{next(self._counter)}" for _ in holes]
        self._names.update(zip(holes, parameters, strict=True))
        with scope.entered():
            item = Rebuilder(holes).next(run.item)
        self.lines = []
        result = self.expression(item)
        body, self.lines = [*self.lines, f"return {result}"], outer_lines
        self.lines += [f"def {maker}({', '.join(parameters)}):", *(f"    {line}" for line in body)]
        if lists:
            return f"map({maker}, {', '.join(lists)})"
        return f"[{maker}() for _ in range({self.expression(run.length)})]"

    def _array(self, array: TracedArray) -> str:
        if source := self.capture.outside.stood_for.get(id(array)):
            return self.reference(source.name)
        base = self._base(array.storage)
        if not array.path:
            return base
        return self._sharing(identity_of(array), self._view_of(base, array))

    def _view_of(self, base: str, array: TracedArray) -> str:
        operands = "".join(f", {self.output(operand)}" for operand in array.operands)
        return f"{self.constant(_view)}({base}, {self.constant(array.path)}{operands})"

    def _base(self, storage: Storage) -> str:
        if given := self.capture.inputs.by_storage.get(storage):
            return self.reference(given.copy_of.name if given.copy_of else given.expression)
        if storage.scope.block not in current_scope().visible:
            assert storage.identity is not None
            return self._sharing(storage.identity, self._as_array(self._names[storage.initial], storage))
        storage.note_read()
        return self._storages.setdefault(storage, self._new_name())

    def _as_array(self, name: str, storage: Storage) -> str:
        is_ready = storage.initial.ndim and not storage.layout.order
        return name if is_ready else self._copy(name, storage.layout)

    def _copy(self, name: str, layout: Layout) -> str:
        if layout.order:
            return f"{self.constant(_copy_in_order)}({name}, {layout.order})"
        return f"{self.constant(np.array)}({name})"

    def _new_array(self, storage: Storage) -> str:
        """The program gives C-ordered arrays, so one in another order is the transpose of its output."""
        scope, order = current_scope(), storage.layout.order
        if not order:
            return self._as_array(self.own_output(scope.read(storage)), storage)
        turned = scope.emit(ops.transpose, [scope.read(storage)], {"axes": order}).result
        return f"{self.own_output(turned)}.transpose({inverse(order)})"

    def _sharing(self, identity: Value, made: str) -> str:
        self._compares_identities = True
        return f"{self.constant(_shared)}(shared, {self.output(identity)}, {made})"

    def _storage_lines(self) -> list[str]:
        """The arrays that the call made. Those that may be one array, or an outside one, are compared."""
        leaving = {*self._storages, *self._holders}
        self.capture.recording.sharing_questions += len(leaving)
        self.capture.recording.links_mattered |= sum(storage.was_linked for storage in leaving) > 1
        outside: dict[Storage, None] = {}
        compared = set()
        for holder in self._holders:
            if overlap := holder.links.get(self.capture.overlapping):
                keep_references(overlap)
        for storage in [*self._storages, *self._holders]:
            for other, link in storage.links.items():
                if other.outside or other in leaving:
                    if not link.whole:
                        keep_references(link)
                    compared.add(storage)
                    outside.update({other: None} if other.outside else {})
        known = [f"{self.output(identity_of(s))}: {self._base(s)}" for s in outside]
        # An outside array with an odd layout is a view too.
        known += [
            f"{self.output(given.identity)}: {self._array(given)}"
            for given in self.capture.outside.stand_ins.values()
            if isinstance(given, TracedArray) and given.identity is not None
        ]
        lines = [f"shared = {{{', '.join(known)}}}"] if compared or self._compares_identities else []
        for storage, name in self._storages.items():
            array = self._new_array(storage)
            array = self._sharing(identity_of(storage), array) if storage in compared else array
            lines.append(self._definition(name, array))
        return lines


class Handover(Recipe):
    """For the arguments of an op that calls Python. The op only lends its arrays, so they are copied."""

    def __init__(self) -> None:
        super().__init__()
        # Everything but constants and outside objects that it has been asked for.
        self.copied: list[Any] = []

    def expression(self, value: Any) -> str:
        outside = self.capture.outside
        if not (is_atom(value) or outside.owns(value) or id(value) in outside.stood_for):
            self.copied.append(value)
        return super().expression(value)

    def _as_array(self, name: str, storage: Storage) -> str:
        return self._copy(name, storage.layout)

    def _new_array(self, storage: Storage) -> str:
        return self._copy(self.own_output(current_scope().read(storage)), storage.layout)

    def reference(self, expression: str) -> str:
        if expression in self.capture.guards.namespace:
            return expression
        objects = self.capture.runtime_objects
        return f"objects[{objects.setdefault(expression, len(objects))}]"


class Snapshot(Handover):
    """Values as they are at this point, without regard to which arrays share memory."""

    def __init__(self, *, for_display: bool) -> None:
        super().__init__()
        self.for_display = for_display

    def statements(self) -> list[str]:
        return self.lines

    def _sharing(self, identity: Value, made: str) -> str:
        return made

    def _outside_object(self, value: Any) -> str:
        if self.for_display and type(value) in CONTAINERS:
            return self._holder(value, containers.contents(value))
        if self.for_display and attributes.is_user_object(value) and self.capture.outside.written:
            refuse(
                "an object is shown after the function has changed outside state", "Show its fields instead."
            )
        return super()._outside_object(value)

    def _array(self, array: TracedArray) -> str:
        source = self.capture.outside.stood_for.get(id(array))
        if source and not self.for_display:
            return self.reference(source.name)
        storage = array.storage
        if storage.scope.block not in current_scope().visible:
            return self._as_array(self._names[storage.initial], storage)
        if not array.operands or (not self._open_choices and all(map(current_scope().sees, array.operands))):
            return self._copy(self.output(array.value), view_layout(array))
        # Such a view may be taken only where its Choice, or its item of a Run, is.
        return self._copy(self._view_of(self.output(TracedArray(storage).value), array), view_layout(array))
