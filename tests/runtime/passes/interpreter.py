"""The meaning of a program, as plainly as it can be written: every value is a private copy."""

import numpy as np

from dy2st.runtime import ops
from dy2st.runtime.ir import ListType


def interpret(program, inputs):
    """Outside updates change `inputs`. Each state of a caller's array remembers which array that is."""
    values = {}
    homes = {}

    def bind(target, content, home=None):
        if not isinstance(target.type, ListType):
            content = np.array(content)
            assert content.dtype == target.dtype
            assert all(want in (None, size) for want, size in zip(target.shape, content.shape, strict=True))
        values[target], homes[target] = content, home

    def read(value):
        return values[value] if value.constant is None else value.constant

    def hand_over(targets, sources):
        given = [(read(source), homes.get(source)) for source in sources]
        for target, (content, home) in zip(targets, given, strict=True):
            bind(target, content, home)

    def run_loop(op):
        (body,) = op.blocks
        go = read(op.operands[1])
        hand_over(body.arguments[1:], op.operands[2:])
        for trip in range(read(op.operands[0])):
            if not go:
                break
            bind(body.arguments[0], np.int64(trip))
            run(body)
            go = read(body.yields[0])
            hand_over(body.arguments[1:], body.yields[1:])
        hand_over(op.results, body.arguments[1:])

    def run(block):
        for op in block.ops:
            if op.primitive is ops.if_op:
                arm = op.blocks[0 if read(op.operands[0]) else 1]
                run(arm)
                hand_over(op.results, arm.yields)
            elif op.primitive is ops.while_op:
                run_loop(op)
            else:
                results = op.primitive.kernel(*map(read, op.operands), **op.attrs)
                home = homes[op.operands[0]] if op.attrs.get("outside") else None
                if op.attrs.get("outside"):
                    home[...] = results
                results = results if op.primitive.multiple_results else [results]
                for result, content in zip(op.results, results, strict=True):
                    bind(result, content, home)

    for argument, given in zip(program.inputs, inputs, strict=True):
        bind(argument, given, given)
    with np.errstate(all="ignore"):
        run(program.block)
    return [read(output) for output in program.outputs]
