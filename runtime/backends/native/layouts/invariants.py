"""Before a loop, copy the matrices that it reads again and again into the layout that suits those reads."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Container

from dy2st.runtime import ops
from dy2st.runtime.backends.native.arrays import Order
from dy2st.runtime.backends.native.kernels.matvec import CACHED_BYTES
from dy2st.runtime.backends.native.layouts.copies import Nesting, Read, add_copies, transposed_base
from dy2st.runtime.ir import ArrayType, Op, Program, Value

_BY_ROWS, _BY_COLUMNS = (0, 1), (1, 0)
_FEWEST_ELEMENTS, _FEWEST_TRIPS, _SHORTEST_LINE = 65, 8, 8
# Sizes in bytes. Dot products lose time only at their ends, so long ones gain too little.
_LARGEST_MULTIPLIED, _LONGEST_SLOW_DOT, _LARGEST_INDEXED = 400 << 10, 800, 4 << 20


def repack_invariants(program: Program, turned: Container[Value]) -> dict[Value, Order]:
    """Gives the copies that it has added."""
    nesting = Nesting(program)
    wishes: dict[Value, list[tuple[Read, Order]]] = defaultdict(list)
    for op, block in nesting.placed_ops:
        if not nesting.depths[block] or not (wish := _wish(op)):
            continue
        matrix, order = wish
        read = nesting.read(matrix, op, block)
        loops = nesting.depths[block] - nesting.depths[read.block]
        is_repeated = loops > 1 or (loops == 1 and op.primitive is ops.matmul and _may_be_long(read.before))
        if op.primitive is ops.index and nesting.depths[read.block]:
            # The copy is made again and again, so it must cost no more than the columns that are read.
            is_repeated &= read.repeats >= (matrix.shape[1] or 0)
        if is_repeated and matrix not in turned and transposed_base(matrix) not in turned:
            wishes[transposed_base(matrix)].append((read, order))
    repacked: dict[Value, Order] = {}
    for base, own in wishes.items():
        # Two copies would push each other out of the cache, and both products may share a pass.
        directions = {order if read.value is base else order[::-1] for read, order in own}
        if len(directions) > 1 and 2 * _bytes(base) > CACHED_BYTES:
            continue
        for order in (_BY_ROWS, _BY_COLUMNS):
            copies = add_copies(read for read, wanted in own if wanted == order and _gains(read, order))
            repacked.update(dict.fromkeys(copies.values(), order))
    return repacked


def _may_be_long(loop: Op) -> bool:
    count = loop.operands[0].constant
    return count is None or int(count) >= _FEWEST_TRIPS


def _bytes(value: Value) -> int:
    """0 unless it is a real matrix of a known size, too large for registers."""
    type = value.type
    if not isinstance(type, ArrayType) or type.ndim != 2 or type.dtype.char not in "fd":
        return 0
    return type.size * type.dtype.itemsize if type.size and type.size >= _FEWEST_ELEMENTS else 0


def _wish(op: Op) -> tuple[Value, Order] | None:
    """A product is quickest when the axis that it keeps of the matrix is the contiguous one."""
    if op.primitive is ops.index and tuple(op.attrs["key"][1:]) == (ops.OPERAND,) and op.result.ndim:
        matrix = op.operands[0]
        return (matrix, _BY_COLUMNS) if 0 < _bytes(matrix) <= _LARGEST_INDEXED else None
    if op.primitive is not ops.matmul or op.operands[0] is op.operands[1]:
        return None
    left, right = op.operands
    matrix, order = (left, _BY_COLUMNS) if right.shape[1:] in ((), (1,)) else (right, _BY_ROWS)
    return (matrix, order) if 0 < _bytes(matrix) <= _LARGEST_MULTIPLIED else None


def _gains(read: Read, order: Order) -> bool:
    size, kept = _bytes(read.value), read.value.shape[order[1]] or 1
    is_dot = read.reader.primitive is ops.matmul and read.reader.result.ndim == 1
    return kept >= _SHORTEST_LINE and not (
        is_dot and size > CACHED_BYTES and size // kept > _LONGEST_SLOW_DOT
    )
