"""The contract of `compile_program`, on programs built by hand."""

import sys

import numpy as np
import pytest

from dy2st.runtime import backends, ops
from dy2st.runtime.backends import compile_program
from dy2st.runtime.ir import BOOL, INDEX, ArrayType, Block, Position, Program, constant

VECTOR = ArrayType((3,), np.dtype(np.float64))
WHERE = Position("user.py", 7, "f")


def store_then_read():
    """`x[0] = y[0]; return x[i]`"""
    program = Program()
    block = program.block
    x, y, i = (block.add_argument(type) for type in (VECTOR, VECTOR, INDEX))
    first = block.append(ops.index, [y], {"key": (0,)}).result
    attrs = {"path": (ops.Step.of(ops.index, 0, key=(0,)),), "outside": True}
    x = block.append(ops.update, [x, first], attrs).result
    block.yields = [block.append(ops.index, [x, i], {"key": (ops.OPERAND,)}, position=WHERE).result]
    return program


def test_inputs_that_break_the_contract_are_declined_before_any_effect(backend):
    run = compile_program(store_then_read(), backend).run
    x, y, frozen = np.zeros(3), np.ones(3), np.zeros(3)
    frozen.flags.writeable = False
    others = [np.ones(4), np.ones(3, np.float32), np.ones(3, ">f8"), np.ones(6)[::2], [1.0] * 3, x]
    declined = [(x, other, 0) for other in others] + [(frozen, y, 0)]
    declined += [(x, y, position) for position in (2**63, 0.0, True, np.int32(0))]
    assert all(run(*inputs) is NotImplemented for inputs in declined)
    assert not x.any()
    for position in (0, np.int64(0), np.array(0)):
        (result,) = run(x, y, position)
        assert type(result) is np.float64 and result == 1


def test_an_error_has_its_position_and_follows_earlier_writes(backend):
    program = store_then_read()
    text, x = str(program), np.zeros(3)
    with pytest.raises(IndexError, match="index 3 is out of bounds for axis 0 with size 3") as caught:
        compile_program(program, backend).run(x, np.ones(3), 3)
    assert caught.value.dy2st_position == WHERE and x[0] == 1
    assert str(program) == text


def test_long_chains_of_branches(backend):
    program = Program()
    chosen = program.block.add_argument(INDEX)
    x = program.block.add_argument(VECTOR)
    rest = Block()
    rest.yields = [x]
    for number in range(120):
        block, arm = program.block if number == 119 else Block(), Block()
        arm.yields = [arm.append(ops.add, [x, constant(float(number))]).result]
        test = block.append(ops.equal, [chosen, constant(number)]).result
        block.yields = block.append(ops.if_op, [test], blocks=[arm, rest]).results[:]
        rest = block
    run = compile_program(program, backend).run
    assert [run(number, np.zeros(3))[0][0] for number in (1, 60, 119, 500)] == [1, 60, 119, 0]


def test_loops_nested_deeper_than_python_allows():
    program = Program()
    go = program.block.add_argument(BOOL)
    count = program.block.add_argument(INDEX)

    def nest(block, total, depth):
        total = block.append(ops.add, [total, constant(1)]).result
        if not depth:
            return total
        body = Block()
        body.add_argument(INDEX)
        body.yields = [go, nest(body, body.add_argument(INDEX), depth - 1)]
        return block.append(ops.while_op, [count, constant(True), total], blocks=[body]).result

    program.block.yields = [nest(program.block, constant(0), 40)]
    assert compile_program(program, "numpy").run(False, 5) == (41,)


def test_an_unknown_back_end_is_an_error():
    with pytest.raises(ValueError, match="unknown backend 'gpu'"):
        compile_program(Program(), "gpu")


def test_numpy_takes_over_from_native_code_and_says_so_once(monkeypatch, tmp_path):
    monkeypatch.setenv("DY2ST_CACHE_DIR", str(tmp_path))
    monkeypatch.setitem(sys.modules, "dy2st.runtime.backends.native.support.preloading", None)
    backends._announce_fallback.cache_clear()
    with pytest.warns(RuntimeWarning, match="NumPy back end takes over") as caught:
        executables = [compile_program(store_then_read(), "native") for _ in range(2)]
    assert len(caught) == 1
    assert executables[1].run(np.zeros(3), np.ones(3), 0) == (1.0,)
