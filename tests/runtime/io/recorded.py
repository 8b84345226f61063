"""Record a function of arrays as a Program, and run ONNX models."""

import numpy as np

from dy2st.runtime.ir import ArrayType
from dy2st.runtime.tracing import Recording, Storage, TracedArray, value_of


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

    return run
