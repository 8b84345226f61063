"""Shorten the chain from one trip of a loop to the next, where integers may be compared in any order."""

from __future__ import annotations

from collections import Counter

from dy2st.runtime import ops
from dy2st.runtime.ir import INDEX, Block, Op, Value


def shorten_chains(body: Block, readers: Counter[Value]) -> None:
    """In `min(a, b, c)`, the term that waits for the last trip goes last."""
    waiting = _waiting_values(body)
    for op in list(body.ops):
        outer = _as_extreme(op)
        for place in (0, 1) if outer else ():
            assert outer is not None
            nested, last = outer[1][place], outer[1][1 - place]
            inner = _as_extreme(nested.op) if nested.op and nested.block is body else None
            if inner is None or inner[0] is not outer[0] or last in waiting or readers[nested] > 2:
                continue
            early, late = sorted(inner[1], key=waiting.__contains__)
            if late in waiting and early not in waiting:
                first = body.append(outer[0], [early, last], position=op.position)
                body.ops.insert(body.ops.index(op), body.ops.pop())
                op.primitive, op.operands = outer[0], [first.result, late]
                break


def _as_extreme(op: Op) -> tuple[ops.Primitive, list[Value]] | None:
    """Python's `min` and `max` are a comparison and a choice."""
    if op.primitive not in (ops.where, ops.minimum, ops.maximum) or op.result.type != INDEX:
        return None
    if op.primitive is not ops.where:
        return op.primitive, op.operands
    test, *choices = op.operands
    if test.op is None or test.op.operands != choices:
        return None
    extreme = {ops.less: ops.minimum, ops.greater: ops.maximum}.get(test.op.primitive)
    return (extreme, choices) if extreme else None


def _waiting_values(body: Block) -> set[Value]:
    """What depends on a carried scalar, or on an element of the row that the loop is filling."""
    waiting = {argument for argument in body.arguments[1:] if argument.type == INDEX}
    rows = {(op.operands[0], *op.operands[2:-1]) for op in body.ops if op.primitive is ops.update}
    for op in body.ops:
        reads_row = op.primitive is ops.index and tuple(op.operands[:-1]) in rows
        if reads_row or not waiting.isdisjoint(op.operands):
            waiting.update(op.results)
    return waiting
