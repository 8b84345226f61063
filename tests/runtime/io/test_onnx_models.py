import numpy as np
import pytest

from dy2st.runtime import ops
from dy2st.runtime.io import ExportError
from dy2st.runtime.ir import Position, constant
from dy2st.runtime.tracing import LoopScope, current_scope, emit_if, wrap
from tests.runtime.io.recorded import SAMPLE_INPUTS, onnx_runner, record, sample_eagerly, sample_program

pytest.importorskip("onnxruntime")
from dy2st.runtime.io.onnx import to_onnx


def test_loops_branches_and_lists_with_dynamic_axes():
    model = to_onnx(sample_program())
    assert (model.ir_version, model.opset_import[0].version) == (9, 20)
    run = onnx_runner(model)
    for inputs in SAMPLE_INPUTS:
        for found, expected in zip(run(*inputs), sample_eagerly(*inputs), strict=True):
            np.testing.assert_array_equal(found, np.asarray(expected), strict=True)


def test_a_raise_in_a_branch_fails_only_there_and_before_a_later_loop():
    def double_until_large(x):
        scope = current_scope()
        test, then = ops.less_equal(x, 0), scope.child()
        then.emit(ops.check, [constant(False)], {"error": ValueError, "message": "not positive"})
        emit_if(test.value, then, scope.child(), [])
        body = LoopScope(scope)
        with body.entered():
            doubled = ops.multiply(wrap(body.carry(x.type)), 2)
            again = ops.less(doubled, 100)
        return body.finish(None, constant(True), [x.value], again.value, [doubled.value])

    run = onnx_runner(to_onnx(record(double_until_large, 1.0)))
    assert run(3.0) == [192.0]
    with pytest.raises(Exception, match="ValueError: not positive"):
        run(0.0)


def write_first(x):
    x[0] = 7
    return ops.reduce_sum(x, axes=(0,))


def test_a_written_input_becomes_an_output():
    model = to_onnx(record(write_first, np.ones(3), outside=True))
    assert [output.name for output in model.graph.output] == ["output", "x0_updated"]
    total, updated = onnx_runner(model)(np.ones(3))
    assert (total, updated.tolist()) == (9, [7, 1, 1])


def test_a_written_weight_is_refused_with_its_line():
    program = record(write_first, np.ones(3), outside=True)
    program.block.ops[0].position = Position("model.py", 7, "f")
    with pytest.raises(ExportError, match=r"model\.py:7.*changes `x0`"):
        to_onnx(program, {program.inputs[0]: np.ones(3)})
