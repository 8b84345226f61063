"""Record a function of arrays as a Program, and run ONNX models."""

import numpy as np

from dy2st.runtime import ops
from dy2st.runtime.ir import ArrayType, constant
from dy2st.runtime.tracing import (
    LoopScope,
    Recording,
    Storage,
    TracedArray,
    TracedList,
    TracedNumber,
    current_scope,
    emit_if,
    value_of,
)


def record(function, *examples, dynamic=False, outside=False):
    recording = Recording()
    with recording.root.entered():
        traced = []
        for place, example in enumerate(map(np.asarray, examples)):
            shape = (None,) * example.ndim if dynamic else example.shape
            value = recording.program.block.add_argument(ArrayType(shape, example.dtype), f"x{place}")
            traced.append(TracedArray(Storage(value, recording.root, outside=outside)))
        results = function(*traced)
        results = results if isinstance(results, tuple | list) else [results]
        recording.program.block.yields = [value_of(result) for result in results]
    return recording.program


def onnx_runner(model):
    """`model` is a ModelProto or a path. Gives a function of the inputs, in order."""
    import onnx
    import onnxruntime

    onnx.checker.check_model(model, full_check=True)
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 4
    options.intra_op_num_threads = 1
    source = model.SerializeToString() if isinstance(model, onnx.ModelProto) else model
    session = onnxruntime.InferenceSession(source, options)
    names = [entry.name for entry in session.get_inputs()]

    def run(*inputs):
        arrays = [x if isinstance(x, list) else np.asarray(x) for x in inputs]
        return session.run(None, dict(zip(names, arrays, strict=True)))

    run.names = names
    run.updated = [
        name for name in names if f"{name}_updated" in [entry.name for entry in session.get_outputs()]
    ]
    return run


SAMPLE_INPUTS = [
    (np.array([1.0, -2.0, 4.0]), np.int64(3)),
    (np.array([-1.0, -2.0]), np.int64(2)),
    (np.array([5.0]), np.int64(0)),
]


def sample_eagerly(x, steps):
    total, rows = x.copy(), [x]
    for i in range(steps):
        for j in range(i + 1):
            total[-1:] += x[0] * j
        rows.append(total * 2)
    return (*((total, np.int64(1)) if x.sum() > 0 else (-x[::-1], steps)), np.stack(rows))


def sample_program():
    """`sample_eagerly` with a check: nested loops, a list, outer values and a branch with two results."""
    yes = constant(True)

    def function(x, steps):
        ops.check(ops.less(steps, 100), error=ValueError, message="too many steps")
        total, first = ops.copy(x), ops.list_new(x, item=x.type)
        outer = LoopScope(current_scope())
        rows = TracedList(outer.carry(first.value.type))
        with outer.entered():
            count, inner = TracedNumber(outer.trip) + 1, LoopScope(outer)
            with inner.entered():
                total[-1:] = ops.add(total[-1:], ops.multiply(x[0], TracedNumber(inner.trip)))
            inner.finish(count.value, yes, [], yes, [])
            longer = ops.list_append(rows, ops.multiply(total, 2))
        (rows,) = outer.finish(steps.value, yes, [first.value], yes, [longer.value])
        test = ops.greater(ops.reduce_sum(x, axes=(0,)), 0)
        then, otherwise = current_scope().child(), current_scope().child()
        with otherwise.entered():
            flipped = ops.negative(x[::-1]).value
        joined = emit_if(test.value, then, otherwise, [(total.value, flipped), (constant(1), steps.value)])
        return [*joined, ops.list_stack(TracedList(rows))]

    return record(function, *SAMPLE_INPUTS[0], dynamic=True)
