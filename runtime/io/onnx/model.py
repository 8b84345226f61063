"""A whole program as an ONNX model."""

from collections.abc import Mapping, Sequence
from functools import partial

from onnx import ModelProto, helper, numpy_helper

from dy2st.runtime import ops
from dy2st.runtime.backends import simplified
from dy2st.runtime.io.errors import ExportError
from dy2st.runtime.io.files import FilePath, write_bytes
from dy2st.runtime.io.onnx import elementwise, indexing, linalg, reductions, shapes, sorting, windows  # noqa: F401
from dy2st.runtime.io.onnx.builder import Builder, NDArray, Wire, element_dtype, tensor_type, value_info
from dy2st.runtime.io.onnx.fusions import FUSIONS
from dy2st.runtime.io.onnx.rules import lower, lowers, require
from dy2st.runtime.io.program_json import CALLS_PYTHON
from dy2st.runtime.io.writes import written_inputs
from dy2st.runtime.ir import BOOL, ArrayType, Block, Op, Program, Value, verify

# Pinned, because the onnx package defaults to versions that onnxruntime does not read yet.
OPSET = 20
IR_VERSION = 9
# What one protocol buffer can hold, with room to spare for the graph.
MAX_WEIGHT_BYTES = 2_000_000_000


@lowers(ops.check)
def _check(builder: Builder, op: Op, holds: Wire, *, error: type[BaseException], message: str) -> list[Wire]:
    require(builder, op, holds, error, message)
    return []


@lowers(ops.host)
def _host(builder: Builder, op: Op, *operands: Wire, **attrs: object) -> list[Wire]:
    raise ExportError(f"{CALLS_PYTHON}, which ONNX cannot express")


class _Translator:
    def __init__(self, program: Program) -> None:
        everything = list(program.block.walk())
        blocks = [program.block, *(block for op in everything for block in op.blocks)]
        self.needed = {value for op in everything for value in op.operands}
        self.needed.update(value for block in blocks for value in block.yields)
        self.builder = Builder()
        self.wires: dict[Value, Wire] = {}

    def wire(self, value: Value) -> Wire:
        if value not in self.wires:
            self.wires[value] = self.builder.constant(value.constant)
        return self.wires[value]

    def block(self, block: Block, *arguments: Wire) -> list[Wire]:
        self.wires.update(zip(block.arguments, arguments, strict=True))
        for op in block.ops:
            try:
                self.wires.update(zip(op.results, self.op(op), strict=True))
            except ExportError as error:
                raise error.at(op.position) from None
            if op.results and self.needed.isdisjoint(op.results) and not op.blocks:
                self.builder.keep(self.wires[op.results[0]], op.results[0].type)  # It may raise.
        return [self.wire(value) for value in block.yields]

    def op(self, op: Op) -> Sequence[Wire]:
        operands, types = [self.wire(value) for value in op.operands], [result.type for result in op.results]
        for type in types:
            tensor_type(element_dtype(type))
        if op.primitive is ops.if_op:
            return self.builder.branch(operands[0], [partial(self.block, arm) for arm in op.blocks], types)
        if op.primitive is ops.while_op:
            return self.loop(op, *operands)
        if op.primitive in FUSIONS and (fused := FUSIONS[op.primitive](op, self.wire)):
            return [fused]
        return lower(self.builder, op, operands)

    def loop(self, op: Op, count: Wire, enter: Wire, *initial: Wire) -> list[Wire]:
        """The loop carries one more bool: a Loop needs a result, and later checks must wait for its own."""

        has_checks = False

        def body(trip: Wire, passed: Wire, *carried: Wire) -> list[Wire]:
            nonlocal has_checks
            again, *later = self.block(op.blocks[0], trip, *carried)
            has_checks = bool(self.builder.graphs[-1].passed)
            return [again, self.builder.after_checks(passed), *later]

        types = [BOOL, *(result.type for result in op.results)]
        passed, *final = self.builder.loop(count, [self.builder.constant(True), *initial], body, types, enter)
        if has_checks:
            self.builder.graphs[-1].passed.append(passed)
        return final


def _outputs(
    program: Program, weights: Mapping[Value, NDArray], names: Sequence[str]
) -> list[tuple[str, Value]]:
    outputs = list(zip(names, program.outputs, strict=True))
    written = written_inputs(program)
    for value, write in ((value, written[value]) for value in program.inputs if value in written):
        if value in weights or write.final is None:
            reason = (
                f"this line changes `{value.name}`, and an ONNX model keeps nothing from one run to the next"
            )
            raise ExportError(reason, write.first.position)
        outputs.append((f"{value.name or 'input'}_updated", write.final))
    if not outputs:
        raise ExportError("an ONNX model needs at least one array or number as a result")
    return outputs


def to_onnx(
    program: Program,
    weights: Mapping[Value, NDArray] | None = None,
    output_names: Sequence[str] | None = None,
) -> ModelProto:
    """The inputs in `weights` are stored in the model; the others become its inputs, under their names.

    An input that the program writes to comes back as one more output, `NAME_updated`.
    """
    verify(program)
    stored = [(weights or {}).get(value) for value in program.inputs]
    program = simplified(program)
    weights = {value: array for value, array in zip(program.inputs, stored, strict=True) if array is not None}
    count = len(program.outputs)
    default_names = ["output"] if count == 1 else [f"output_{k}" for k in range(count)]
    outputs = _outputs(program, weights, output_names or default_names)
    translator = _Translator(program)
    builder, graph = translator.builder, translator.builder.graphs[0]

    inputs = {}
    for place, value in enumerate(value for value in program.inputs if value not in weights):
        wire = inputs[value] = builder.input(value.type, value.name or f"input_{place}")
        if isinstance(value.type, ArrayType):
            sizes = [f"{wire.name}_{axis}" if size is None else size for axis, size in enumerate(value.shape)]
            graph.inputs[-1] = value_info(wire.name, value.type, sizes)
    names = [builder.fresh(name) for name, _ in outputs]
    inputs |= {value: builder.weight(array, value.name or "weight") for value, array in weights.items()}
    translator.block(program.block, *(inputs[value] for value in program.inputs))

    for name, (_, value) in zip(names, outputs, strict=True):
        wire = translator.wire(value)
        if graph.passed and isinstance(value.type, ArrayType):
            # A runtime may skip nodes that no output needs, and a check would be one.
            wire = wire.reshape(wire.shape() * builder.passed().cast("int64"))
        builder.output(wire, value.type, name)

    builder.used.update(wire.name for wire in graph.passed)
    main = builder.finish(graph, "main")
    arrays = {name: array for name, array in builder.initializers.items() if builder.used[name]}
    if sum(array.nbytes for array in arrays.values()) > MAX_WEIGHT_BYTES:
        raise ExportError(f"an ONNX file holds at most {MAX_WEIGHT_BYTES:,} bytes of weights")
    model = helper.make_model(
        main,
        opset_imports=[helper.make_opsetid("", OPSET)],
        ir_version=IR_VERSION,
        producer_name="dy2st",
    )
    model.graph.initializer.extend(numpy_helper.from_array(array, name) for name, array in arrays.items())
    return model


def write_onnx(model: ModelProto, path: FilePath) -> None:
    write_bytes(path, model.SerializeToString())
