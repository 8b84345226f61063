"""Walk a program's blocks, and hand each op to the rule that is registered for its primitive."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, TypeAlias

import numpy as np

from dy2st.runtime import ir, ops
from dy2st.runtime.backends.native import boundary
from dy2st.runtime.backends.native.arrays import Array, Position, Uniform
from dy2st.runtime.backends.native.frame import Frame, MakeError
from dy2st.runtime.backends.native.layouts import Layouts
from dy2st.runtime.backends.native.llvm import Condition
from dy2st.runtime.backends.native.nests.plan import WIDEST_SPAN
from dy2st.runtime.backends.native.nests.points import is_complex_size
from dy2st.runtime.backends.native.numpy_calls import NumpyCalls
from dy2st.runtime.backends.native.sizes import Size, interval
from dy2st.runtime.backends.native.usage import Usage
from dy2st.runtime.backends.native.workspace import Workspace

# Gives the op's results, or None to leave the op to its NumPy kernel.
Rule: TypeAlias = Callable[["Lowering", ir.Op], Array | Sequence[Array] | None]
RULES: dict[ops.Primitive, Rule] = {}

# An expression is stored once it grows past any of these.
_MOST_NODES, _MOST_LOADS, _MOST_BUFFERS_KEPT_ALIVE = 96, 16, 2
# An expression with several readers is evaluated again for each only if it is as cheap as this.
_RECOMPUTED_COST = 2
_FEW_ELEMENTS = 16


def lowers(*primitives: ops.Primitive) -> Callable[[Rule], Rule]:
    def register(rule: Rule) -> Rule:
        RULES.update(dict.fromkeys(primitives, rule))
        return rule

    return register


class _AlwaysFails(Exception):
    """The op raises whenever it is reached, so the rest of its rule does not apply."""


class Lowering(Workspace):
    """`default_rule` takes the ops whose primitive has no rule of its own."""

    def __init__(self, frame: Frame, program: ir.Program, layouts: Layouts, default_rule: Rule) -> None:
        super().__init__(frame)
        self.orders, self.repacked = layouts
        self.usage = Usage(program)
        self.numpy = NumpyCalls(self)
        # The caller's array for each input that the program writes.
        self.outside: dict[ir.Value, Array] = {}
        # What has turned out to change from trip to trip of a loop: see `lowerings.loops`.
        self.wrong_guesses: set[tuple[ir.Value, int | str]] = set()
        self._default_rule = default_rule
        self._depth = 0

    def pinned(self, value: ir.Value) -> Array | None:
        """The caller's array, if `value` is a state of it."""
        return self.outside[self.usage.pinned[value]] if value in self.usage.pinned else None

    @contextmanager
    def block(self, block: ir.Block, given: Mapping[ir.Value, Array]) -> Iterator[list[ir.Value]]:
        """Write a block that owns the `given` values. Yields names for its yields, which may be claimed."""
        outer = self.local, self.dying, self.position
        self.local, self.held = {}, set()
        self._depth += 1
        last_use = self.usage.liveness.last_use[block]
        deaths: dict[int, list[ir.Value]] = defaultdict(list)
        for value, number in last_use.items():
            deaths[number].append(value)
        self._define_all(list(given), list(given.values()), last_use)
        for number, op in enumerate(block.ops):
            self.dying = dict.fromkeys(value for value in deaths[number] if value in self.local)
            self._lower(op, last_use)
            if self._depth == 1:
                self.memory.release_large()
        holders = [self.holder(value) for value in block.yields]
        for value in block.yields:
            self.drop(value)
        self.dying, self.position = set(holders), outer[2]
        yield holders
        self.flush()
        for value in list(self.local):
            self.drop(value)
        self._depth -= 1
        self.local, self.dying, self.position = outer

    def _lower(self, op: ir.Op, last_use: Mapping[ir.Value, int]) -> None:
        self.position = op.position
        self.held = {buffer for value in op.operands for buffer in self.array(value).node.buffers_read}
        try:
            results = RULES.get(op.primitive, self._default_rule)(self, op)
        except _AlwaysFails:
            results = [self.zeros(result.type) for result in op.results]
        if results is None:
            results = self.numpy.call(op)
        for value in self.dying:
            self.drop(value)
        self._define_all(op.results, [results] if isinstance(results, Array) else results, last_use)

    def _define_all(
        self, values: list[ir.Value], arrays: Sequence[Array], used: Mapping[ir.Value, int]
    ) -> None:
        for value, array in zip(values, arrays, strict=True):
            if value in used:
                self.define(value, _with_stated_sizes(array, value.type))
        for value in values:
            if value in used:
                self._settle(value)
        self.held = set()

    def _settle(self, value: ir.Value) -> None:
        """Decide whether a new value stays an expression, to be fused into its readers."""
        array = self.array(value)
        node = array.node
        is_long = len(node.nodes) > _MOST_NODES or len(node.loads) > _MOST_LOADS
        if not array.shape:
            if is_complex_size(node) and self.usage.readers[value] == 1 and not node.loads:
                return  # a comparison may not need it
            if is_long or self.is_ready(array):  # waiting lets further reductions join the same pass
                self.evaluated(value)
            return
        if array.is_stored and self.usage.sweeps[value] > 1 and _is_scattered(array):
            self.bind(value, self.copy(array))
        if array.is_stored or not node.cost:
            return
        kept_alive = [
            buffer for buffer in node.buffers_read if buffer.slot is not None and len(buffer.users) == 1
        ]
        is_cheap = node.cost <= _RECOMPUTED_COST and len(node.loads) <= 1 and value not in self.usage.wanted
        is_shared = self.usage.readers[value] > 1 and not is_cheap
        if is_long or is_shared or len(kept_alive) > _MOST_BUFFERS_KEPT_ALIVE:
            self.stored(value)

    def for_repeated_use(self, value: ir.Value) -> Array:
        """The value in a form whose elements are cheap to read many times."""
        array = self.array(value)
        if not array.shape:
            return self.evaluated(value)
        is_plain = isinstance(array.node, Uniform | Position) or array.is_stored
        return array if is_plain else self.stored(value)

    def zeros(self, type: ir.Type) -> Array:
        """Zeros whose unknown sizes are 0, or an empty list."""
        stored = boundary.stored_type(type)
        shape = tuple(size or 0 for size in stored.shape)
        if isinstance(type, ir.ListType):
            shape = boundary.to_array([], type).shape
        return boundary.constant_scalar(self, np.zeros((), stored.dtype)).repeated(shape)

    def require(self, condition: Condition, make_error: MakeError, *details: Size) -> None:
        """Like `fail_unless`, but a rule goes no further if the condition can never hold."""
        self.fail_unless(condition, make_error, *details)
        if condition is False:
            raise _AlwaysFails

    def require_as_kernel(self, condition: Condition, op: ir.Op, first: Array | None = None) -> None:
        """Where sizes do not suit the op, raise what its kernel raises for arrays of those sizes.

        `first` stands in for the op's first operand.
        """
        if condition is True:
            return
        given = [self.array(v) if first is None or place else first for place, v in enumerate(op.operands)]
        numbers = [[a.node.offset] if isinstance(a.node, Position) and not a.shape else [] for a in given]
        layouts = [(array.dtype, array.ndim, len(own)) for array, own in zip(given, numbers, strict=True)]
        kernel, attributes, name = op.primitive.kernel, op.attrs, op.name

        def ask_kernel(*details: int) -> Exception:
            found, operands = iter(details), list[Any]()
            for dtype, rank, is_number in layouts:
                shape = [next(found) for _ in range(rank)]
                operands.append(np.int64(next(found)) if is_number else np.broadcast_to(dtype.type(0), shape))
            try:
                kernel(*operands, **attributes)
            except Exception as error:
                return error.with_traceback(None)
            return ValueError(f"the operands of `{name}` have sizes that it does not take")

        details = [size for array, own in zip(given, numbers, strict=True) for size in (*array.shape, *own)]
        self.require(condition, ask_kernel, *details)


def _is_scattered(array: Array) -> bool:
    """Whether a stored array is a column, or the like, which vectors must pick up an element at a time."""
    (_, most_elements), (least_step, _) = interval(array.size), interval(array.load.strides[0])
    return array.ndim == 1 and most_elements > _FEW_ELEMENTS and least_step > WIDEST_SPAN


def _with_stated_sizes(array: Array, type: ir.Type) -> Array:
    """A size that the type states has been checked by now, even where we only know it at run time."""
    stated = boundary.stored_type(type).shape
    shape = [known if size is None else size for size, known in zip(stated, array.shape, strict=True)]
    return array.arranged(shape, range(array.ndim))
