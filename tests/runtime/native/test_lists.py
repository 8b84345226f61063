"""Lists in native code, against Python's own."""

import random

import numpy as np
import pytest

from dy2st.runtime import ops
from dy2st.runtime.backends.native import compile_native
from dy2st.runtime.backends.numpy import compile_numpy
from dy2st.runtime.ir import INDEX, ArrayType, ListType, Program, constant, verify

ITEMS = [
    ArrayType((), np.dtype(np.float16)),
    ArrayType((2, 3), np.dtype(np.float32)),
    ArrayType((None,), np.dtype(np.uint8)),
    ArrayType((None, 2), np.dtype(np.complex128)),
]


def some_item(rng, item):
    shape = [rng.randrange(40) if size is None else size for size in item.shape]
    return np.random.default_rng(rng.randrange(99)).integers(99, size=shape).astype(item.dtype)


def shuffling_program(rng, item):
    """Changes a list in many ways, and returns some of its earlier states and items too."""
    program = Program()
    items, position = program.block.add_argument(ListType(item)), program.block.add_argument(INDEX)
    kept = []

    def emit(primitive, *operands, **attrs):
        return program.block.append(primitive, operands, attrs).result

    for _ in range(14):
        place = rng.choice([position, constant(0), constant(-1)])
        value = rng.choice([constant(some_item(rng, item)), emit(ops.list_get, items, place)])
        change = rng.choice([ops.list_append, ops.list_append, ops.list_set, ops.list_delete])
        operands = {ops.list_append: [value], ops.list_set: [place, value], ops.list_delete: [place]}[change]
        kept += rng.choice([[], [], [items], [value]])
        items = emit(change, items, *operands)
    if item.shape:
        kept += [emit(ops.list_concatenate, items, axis=0 if None in item.shape else 1)]
        kept += [emit(ops.list_widen, items, item=ArrayType((None,) * item.ndim, item.dtype))]
    program.block.yields = [items, emit(ops.list_length, items), *kept]
    verify(program)
    return program


def outcome(executable, *inputs):
    try:
        return executable.run(*inputs)
    except IndexError as error:
        return str(error)


@pytest.mark.parametrize("item", ITEMS, ids=str)
@pytest.mark.parametrize("seed", range(2))
def test_changes_to_a_list(item, seed):
    rng = random.Random(seed)
    program = shuffling_program(rng, item)
    native, reference = compile_native(program.clone()), compile_numpy(program.clone())
    for length, position in [(9, 2), (9, -3), (30, 20), (3, 3), (0, 0)]:
        given = [some_item(rng, item) for _ in range(length)]
        expected = outcome(reference, list(given), position)
        np.testing.assert_equal(outcome(native, given, position), expected)
