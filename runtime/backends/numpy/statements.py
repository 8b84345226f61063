"""Blocks as Python statements. Temporaries nest into expressions, and arrays are freed after last use."""

import itertools
from collections import defaultdict
from collections.abc import Collection, Sequence
from typing import NamedTuple

from dy2st.runtime import ops
from dy2st.runtime.backends.numpy.expressions import Expressions, subscript
from dy2st.runtime.ir import ArrayType, Block, Op, Position, Program, Value
from dy2st.runtime.passes.liveness import Liveness, use_counts
from dy2st.runtime.passes.ranges import Ranges

# CPython compiles at most 20 nested loops, so deeper blocks go in functions of their own.
DEEPEST_BLOCK = 16
LONGEST_NESTED_EXPRESSION = 80


class Line(NamedTuple):
    text: str
    position: Position | None


class Pending(NamedTuple):
    """A value with one use, whose expression may yet become part of its user's."""

    value: Value
    text: str
    position: Position | None
    # The names that can be freed once the expression has run.
    dying: list[str]


class ModuleWriter:
    """Writes `def program(...)`, and the functions that it calls, into `lines`."""

    def __init__(self, program: Program, outside_states: Collection[Value]) -> None:
        self.expressions = Expressions(Ranges(program.block))
        self.liveness = Liveness(program.block)
        self.outside_states = outside_states
        self.names: dict[Value, str] = {}
        self.numbers = itertools.count()
        self.use_counts = use_counts(program.block)
        self.lines: list[Line] = []
        main = [Line(f"def program({', '.join(map(self.name, program.inputs))}):", None)]
        writer = BlockWriter(self, program.block, main, 1)
        for value in program.inputs:
            name = self.name(value)
            held = self.expressions.held(value, name)
            if held != name and self.use_counts[value] and value not in outside_states:
                writer.line(f"{name} = {held}")
        writer.write_ops()
        writer.line(f"return {_tuple(writer.take(program.outputs))}")
        self.lines += main

    def name(self, value: Value) -> str:
        if value not in self.names:
            self.names[value] = self.new_name("v")
        return self.names[value]

    def new_name(self, stem: str) -> str:
        return f"{stem}{next(self.numbers)}"

    def text(self, value: Value, *, in_place: bool = False) -> str:
        """`in_place` asks for the caller's own 0-d array, not the scalar in it."""
        if value.constant is not None:
            return self.expressions.constant(value)
        if value in self.outside_states and not in_place:
            return self.expressions.held(value, self.name(value))
        return self.name(value)


def _tuple(texts: Sequence[str]) -> str:
    return f"({texts[0]},)" if len(texts) == 1 else f"({', '.join(texts)})"


def _holds_memory(value: Value) -> bool:
    return not isinstance(value.type, ArrayType) or bool(value.type.shape)


def _is_always(value: Value) -> bool:
    return value.constant is not None and bool(value.constant)


class BlockWriter:
    def __init__(self, module: ModuleWriter, block: Block, lines: list[Line], depth: int) -> None:
        self.module = module
        self.block = block
        self.lines = lines
        self.depth = depth
        self.position: Position | None = None
        self.pending: list[Pending] = []
        # What the statement being written uses for the last time.
        self.dying: list[str] = []

    def line(self, text: str, extra_depth: int = 0) -> None:
        self.lines.append(Line("    " * (self.depth + extra_depth) + text, self.position))

    def free(self, keep: Collection[str] = ()) -> None:
        names = [name for name in dict.fromkeys(self.dying) if name not in keep]
        self.dying = []
        if names:
            self.line(f"del {', '.join(names)}")

    def flush(self) -> None:
        """Give each pending value a statement of its own."""
        position, dying = self.position, self.dying
        for entry in self.pending:
            self.position, self.dying = entry.position, entry.dying
            self.line(f"{self.module.name(entry.value)} = {entry.text}")
            self.free()
        self.position, self.dying, self.pending = position, dying, []

    def take(self, values: Sequence[Value], *, flush: bool = True) -> list[str]:
        """Expressions for values that will be evaluated in this order, nested where order is kept."""
        nested: dict[Value, str] = {}
        for value in reversed(values):
            if self.pending and self.pending[-1].value is value and self._can_nest(self.pending[-1]):
                entry = self.pending.pop()
                nested[value] = entry.text
                self.dying += entry.dying
        if flush or any(entry.value in values for entry in self.pending):
            self.flush()
        return [nested.get(value) or self.module.text(value) for value in values]

    def _can_nest(self, entry: Pending) -> bool:
        return entry.position == self.position and len(entry.text) <= LONGEST_NESTED_EXPRESSION

    def write_ops(self) -> None:
        last_use = self.module.liveness.last_use[self.block]
        dying_at: dict[int, list[Value]] = defaultdict(list)
        for value, number in last_use.items():
            if value.block is self.block and _holds_memory(value):
                dying_at[number].append(value)
        for number, op in enumerate(self.block.ops):
            self.position = op.position
            self._write_op(op, dying_at[number])

    def _note_dying(self, values: Sequence[Value]) -> None:
        """Values that were nested into an expression never got a name."""
        self.dying += [self.module.names[value] for value in values if value in self.module.names]

    def _write_op(self, op: Op, dying: list[Value]) -> None:
        primitive, module = op.primitive, self.module
        if op.blocks and self.depth >= DEEPEST_BLOCK:
            self._outline(op)
        elif primitive is ops.while_op:
            self._write_loop(op, dying)
        elif primitive is ops.if_op:
            self._write_if(op)
        elif primitive is ops.check:
            (holds,) = self.take(op.operands)
            self.line(f"if not ({holds}): {module.expressions.call(op, ['False'], as_given=1)}")
        elif primitive.multiple_results:
            self._write_call(op)
        elif primitive.overwriting_kernel and _overwrites(op):
            self._write_in_place(op, dying)
        else:
            text = module.expressions.expression(op, self.take(op.operands, flush=False))
            self._note_dying(dying)
            self.pending.append(Pending(op.result, text, op.position, self.dying))
            self.dying = []
            if module.use_counts[op.result] != 1:
                self.flush()
            return
        self._note_dying(dying)
        self.free()

    def _write_call(self, op: Op) -> None:
        module = self.module
        overwrite = op.primitive.overwriting_kernel is not None and _overwrites(op)
        call = module.expressions.call(op, self.take(op.operands), overwrite=overwrite)
        names = [module.name(result) for result in op.results]
        self.line(f"{_tuple(names)} = {call}" if names else call)
        for result, name in zip(op.results, names, strict=True):
            if not _holds_memory(result):
                self.line(f"{name} = {module.expressions.held(result, name)}")

    def _write_in_place(self, op: Op, dying: list[Value]) -> None:
        module, (base, *rest) = self.module, op.operands
        texts = self.take(rest)
        target = module.text(base, in_place=True)
        place = _subscripts(op, texts[1:]) if op.primitive is ops.update else None
        if base in dying:
            dying.remove(base)
            module.names[op.result] = target
        result = module.name(op.result)
        if place is None:
            call = module.expressions.call(op, [target, *texts], overwrite=True, as_given=1)
            self.line(f"{result} = {call}")
        else:
            self.line(f"{target}{place} {'+=' if op.attrs.get('mode') == 'add' else '='} {texts[0]}")
            if result != target:
                self.line(f"{result} = {target}")
        if not _holds_memory(op.result) and op.result not in module.outside_states:
            self.line(f"{result} = {module.expressions.held(op.result, result)}")

    def assign(self, names: Sequence[str], values: Sequence[Value], targets: Sequence[Value | None]) -> None:
        """One simultaneous assignment along the edges of an `if` or a loop."""
        texts = self.take(values)
        for place, target in enumerate(targets):
            if target in self.module.outside_states and not _holds_memory(values[place]):
                texts[place] = self.module.text(values[place], in_place=True)
        pairs = [(name, text) for name, text in zip(names, texts, strict=True) if name != text]
        if pairs:
            self.line(" = ".join(map(", ".join, zip(*pairs, strict=True))))

    def _write_nested(
        self, block: Block, names: Sequence[str], values: Sequence[Value], targets: Sequence[Value | None]
    ) -> None:
        writer = BlockWriter(self.module, block, self.lines, self.depth + 1)
        start = len(self.lines)
        writer.write_ops()
        writer.assign(names, values, targets)
        writer._note_dying([v for v in values if v.block is block and _holds_memory(v)])
        writer.free(keep=names)
        if len(self.lines) == start:
            writer.line("pass")

    def _write_if(self, op: Op) -> None:
        (test,) = self.take(op.operands)
        names = [self.module.name(result) for result in op.results]
        for header, arm in zip((f"if {test}:", "else:"), op.blocks, strict=True):
            if header != "else:" or arm.ops or names:
                self.line(header)
                self._write_nested(arm, names, arm.yields, op.results)

    def _write_loop(self, op: Op, dying: list[Value]) -> None:
        module, (body,) = self.module, op.blocks
        count, enter, *initial = op.operands
        trip, *carried = body.arguments
        names = [module.name(argument) for argument in carried]
        module.names.update(zip(op.results, names, strict=True))
        updated = body.yields[1:]
        targets: list[Value | None] = list(carried)
        go = None if _is_always(enter) and _is_always(body.yields[0]) else module.new_name("go")
        if go:
            names, initial, updated, targets = [go, *names], [enter, *initial], body.yields, [None, *targets]
        self.assign(names, initial, targets)
        # The loop holds its initial values by other names, which it rebinds.
        handed_over = [value for value in dying if value not in module.liveness.outer[body]]
        dying[:] = [value for value in dying if value not in handed_over]
        self._note_dying(handed_over)
        self.free()
        if count.constant == ops.UNBOUNDED and not module.use_counts[trip]:
            self.line(f"while {go or True}:")
        else:
            self.line(f"for {module.name(trip)} in range({module.text(count)}):")
            if go:
                self.line(f"if not {go}: break", extra_depth=1)
        self._write_nested(body, names, updated, targets)

    def _outline(self, op: Op) -> None:
        module = self.module
        self.flush()
        used = [value for value in dict.fromkeys(module.liveness.uses(op)) if value.constant is None]
        call = f"{module.new_name('nested')}({', '.join(map(module.name, used))})"
        lines = [Line(f"def {call}:", op.position)]
        writer = BlockWriter(module, self.block, lines, 1)
        writer.position = op.position
        writer._write_op(op, [])
        results = _tuple([module.name(result) for result in op.results])
        writer.line(f"return {results}")
        module.lines += lines
        self.line(f"{results} = {call}")


def _overwrites(op: Op) -> bool:
    """Scalars are held by value, so only the caller's own can be written in place."""
    return _holds_memory(op.operands[0]) or bool(op.attrs.get("outside"))


def _subscripts(update: Op, texts: Sequence[str]) -> str | None:
    """The update's path as plain subscripts, if it is made of nothing else."""
    parts: list[str] = []
    for primitive, own, attrs in ops.path_steps(update.attrs["path"], texts):
        if primitive is not ops.index or (parts and _ends_in_scalar(update, len(parts))):
            return None
        parts.append(subscript(attrs["key"], own))
    return "".join(parts) or "[...]"


def _ends_in_scalar(update: Op, steps: int) -> bool:
    base, _, *operands = update.operands
    return not ops.path_ops(base, update.attrs["path"], operands)[steps - 1].result.ndim
