"""A saved graph as formats and tools without nests see it: named arrays in, named arrays out."""

import functools
from typing import Any

from dy2st.runtime import ops
from dy2st.runtime.io.errors import ExportError
from dy2st.runtime.io.model_files import Graph
from dy2st.runtime.io.nests import Either, Nest, Slot, children, dotted, leaves, map_leaves, slots
from dy2st.runtime.ir import ArrayType, Program, Value
from dy2st.runtime.tracing import Recording, TracedNumber, current_scope, emit_if, value_of, wrap

_NUMBERS = (bool, int, float, complex)


def output_name(keys: tuple[Any, ...]) -> str:
    """`output` alone, `output_0` in a tuple or list, and the key itself in a dict or named tuple."""
    if not keys:
        return "output"
    return dotted((f"output_{keys[0]}" if type(keys[0]) is int else keys[0], *keys[1:]))


def _operand(leaf: Any, outputs: list[Value]) -> Any:
    if not isinstance(leaf, Slot):
        return leaf
    return TracedNumber(outputs[leaf.index]) if leaf.kind == "number" else wrap(outputs[leaf.index])


def _merged(tag: Value, alternatives: list[Nest], outputs: list[Value]) -> Nest:
    """One nest for all the alternatives. Arrays of one rank get the dtype that holds them all."""
    first, parts = alternatives[0], [children(nest) for nest in alternatives]
    if all(own is not None and [k for k, _ in own] == [k for k, _ in parts[0] or ()] for own in parts):
        merged = {
            key: _merged(tag, [nest[key] for nest in alternatives], outputs) for key, _ in parts[0] or ()
        }
        return merged if isinstance(first, dict) else list(merged.values())
    if all(repr(nest) == repr(first) for nest in alternatives):
        return first
    is_array = [
        type(x) in _NUMBERS or (isinstance(x, Slot) and isinstance(outputs[x.index].type, ArrayType))
        for x in alternatives
    ]
    operands = [_operand(nest, outputs) for nest in alternatives] if all(is_array) else []
    if len({len(ops.static_shape(operand)) for operand in operands}) != 1:
        raise ExportError(
            "the data decides what kind of thing a result is", tag.op.position if tag.op else None
        )
    scope, dtype = current_scope(), ops.result_type(*operands)

    def select(other: Value, numbered: tuple[int, Value]) -> Value:
        test = value_of(ops.equal(wrap(tag), numbered[0]))
        return emit_if(test, scope.child(), scope.child(), [(numbered[1], other)])[0]

    *values, last = (value_of(ops.convert(operand, dtype)) for operand in operands)
    outputs.append(functools.reduce(select, enumerate(values), last))
    return Slot(len(outputs) - 1, "array")


def flattened(graph: Graph) -> tuple[Program, list[str]]:
    """A copy of the program with one output for each array or number of the results, and their names.

    Its inputs are the arguments in order, and then the state in order.
    """
    program = graph.program.clone()
    outputs = list(program.outputs)

    def resolved(leaf: Any) -> Nest:
        if not isinstance(leaf, Either):
            return leaf
        return _merged(outputs[leaf.tag], [map_leaves(resolved, nest) for nest in leaf.alternatives], outputs)

    with Recording(program).root.entered():
        found = leaves(map_leaves(resolved, graph.results))
        named = [
            (output_name(keys), outputs[leaf.index] if isinstance(leaf, Slot) else value_of(leaf))
            for keys, leaf in found
            if isinstance(leaf, (Slot, *_NUMBERS))
        ]
    program.block.yields = [value for _, value in named]
    order = [*(slot.index for _, slot in slots(graph.arguments)), *graph.state]
    program.block.arguments = [program.inputs[place] for place in order]
    return program, [name for name, _ in named]
