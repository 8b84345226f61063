import json
import os
from pathlib import Path

import numpy as np
import pytest

import dy2st.runtime as rt
from dy2st.runtime import nn, ops, static
from dy2st.runtime.backends import BACKENDS, compile_program
from dy2st.runtime.io import ExportError, InvalidFile, program_json
from dy2st.runtime.ir import BOOL, Block, Position, Program, constant
from dy2st.runtime.static import deserialize_program, serialize_program
from tests.runtime.io.recorded import SAMPLE_INPUTS, record, sample_eagerly, sample_program

SAMPLE = Path(__file__).parent / "samples" / "program-v1.json"


@pytest.fixture
def path(tmp_path):
    return tmp_path / "program.json"


def round_trip(program, path, **options):
    serialize_program(program, path, **options)
    return deserialize_program(path)


def assert_acts_as_sample(program, backend):
    run = compile_program(program, backend).run
    for inputs in SAMPLE_INPUTS:
        for found, expected in zip(run(*inputs), sample_eagerly(*inputs), strict=True):
            np.testing.assert_array_equal(found, expected, strict=True)
    with pytest.raises(ValueError, match="too many steps"):
        run(SAMPLE_INPUTS[0][0], np.int64(100))


@pytest.mark.parametrize("backend", BACKENDS)
def test_branches_nested_loops_and_outer_values_come_back(path, backend):
    program = sample_program()
    loaded = round_trip(program, path)
    assert str(loaded) == str(program)
    assert_acts_as_sample(loaded, backend)


@pytest.mark.parametrize("backend", BACKENDS)
def test_a_file_of_version_1_still_opens(backend):
    assert_acts_as_sample(deserialize_program(SAMPLE), backend)


@pytest.mark.parametrize(
    "array",
    [
        np.array([np.nan, np.inf, -np.inf, -0.0, 5e-324]),
        np.array(-0.0, np.float32),
        np.array([0x7FC12345], np.uint32).view(np.float32),
        np.array([0.1, 1 / 3, 1e-45], np.float32),
        np.array([0.1, 65504], np.float16),
        np.array([2**64 - 1, 2**53 + 1], np.uint64),
        np.array(-(2**63)),
        np.array([[True], [False]]),
        np.array([1 - 0j, complex(np.nan, -0.0)]),
        np.zeros((2, 0, 3), np.int8),
        np.arange(600.0).reshape(20, 30).T,
    ],
    ids=lambda array: f"{array.dtype}{array.shape}",
)
def test_constants_keep_every_bit(path, array):
    (loaded,) = round_trip(record(lambda: array), path).outputs
    assert (loaded.dtype, loaded.shape, loaded.constant.tobytes()) == (
        array.dtype,
        array.shape,
        array.tobytes(),
    )
    json.loads(path.read_text(), parse_constant=pytest.fail)


def test_a_program_built_by_hand_keeps_its_parameters_and_draws(path):
    layer, program = nn.Linear(3, 2), static.Program()
    with static.program_guard(program):
        y = layer(static.data("x", [None, 3]))
        static.cond(y.sum() > 0, lambda: (y * rt.rand([2]), y), lambda: (-y, y + 1))
    loaded = round_trip(program, path)
    assert [op.name for op in loaded.block.walk()] == [op.name for op in program.block.walk()]
    for sign in (100, -100):
        results = []
        for each in (program, loaded):
            rt.seed(1)
            fetched = next(op for op in each.global_block().ops if op.name == "if").results
            results.append(static.Executor("numpy").run(each, {"x": np.full((1, 3), sign)}, fetched))
        np.testing.assert_equal(*results)


def test_readable_changes_only_the_layout(path):
    serialize_program(sample_program(), path)
    compact = path.read_text()
    serialize_program(sample_program(), path, readable=True)
    assert "\n" not in compact and "\n  " in path.read_text()
    assert json.loads(compact) == json.loads(path.read_text())


@pytest.mark.parametrize("trainable", [True, False])
def test_trainable(path, trainable):
    program = record(ops.exp, np.ones(2))
    program.inputs[0].stop_gradient = program.outputs[0].stop_gradient = False
    loaded = round_trip(program, path, trainable=trainable)
    assert [value.stop_gradient for value in loaded.block.values()] == [not trainable] * 2


def test_overwrite_false_keeps_the_file(path):
    path.write_text("mine")
    with pytest.raises(FileExistsError):
        serialize_program(sample_program(), path, overwrite=False)
    assert path.read_text() == "mine"


def test_a_link_and_permissions_outlast_a_write(path, tmp_path):
    path.touch(mode=0o640)
    link = tmp_path / "link.json"
    link.symlink_to(path)
    serialize_program(sample_program(), link)
    assert link.is_symlink() and path.stat().st_mode & 0o777 == 0o640 and path.stat().st_size
    assert len(list(tmp_path.iterdir())) == 2


def test_only_regular_files_are_replaced(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    for target in (tmp_path, tmp_path / "pipe", tmp_path / "missing" / "file"):
        with pytest.raises(OSError) as caught:
            serialize_program(sample_program(), target)
        assert caught.value.filename == str(target)


def test_positions_keep_no_folder(path):
    program = record(ops.exp, np.ones(2))
    program.block.ops[0].position = Position("/home/someone/model.py", 7, "f")
    assert round_trip(program, path).block.ops[0].position == ("model.py", 7, "f")


@pytest.mark.parametrize(
    "apply",
    [
        lambda x: ops.host(x, function=print, types=()),
        lambda x: ops.check(x, error=type("ValueError", (Exception,), {}), message=""),
    ],
)
def test_python_objects_are_refused_with_their_line(path, apply):
    program = record(apply, np.True_)
    program.block.ops[0].position = Position("model.py", 7, "f")
    with pytest.raises(ExportError, match=r"model\.py:7"):
        serialize_program(program, path)
    assert not any(path.parent.iterdir())


def nested_ifs(depth):
    block = Block()
    for _ in range(depth):
        inner, block = block, Block()
        block.append(ops.if_op, [constant(True)], blocks=[inner, Block()])
    block.add_argument(BOOL)
    return Program(block)


def test_limits_hold_on_both_sides(path, monkeypatch):
    assert len(list(round_trip(nested_ifs(100), path, readable=True).block.walk())) == 100
    with pytest.raises(ExportError, match="limit of 100"):
        serialize_program(nested_ifs(101), path)
    monkeypatch.setattr(program_json, "MAX_OPS", 99)
    with pytest.raises(InvalidFile, match="limit"):
        deserialize_program(path)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (b"", "not a dy2st.program file"),
        (b"\x80\x04\xff", "not a dy2st.program file"),
        (b"[1]", "not a dy2st.program file"),
        (b"[" * 1_000_000, "nests too deeply"),
        (SAMPLE.read_bytes()[:500], "cut short"),
        (b'{"format": "dy2st.program", "version": 2, "new": 1}', "version 2 is newer"),
    ],
    ids=lambda value: value[:20],
)
def test_other_files_get_one_clear_message(path, text, message):
    path.write_bytes(text)
    with pytest.raises(InvalidFile, match=message) as caught:
        deserialize_program(path)
    assert str(path) in str(caught.value) and "\n" not in str(caught.value)


def write_to_index(x):
    x[3] = 1.0
    ops.check(x[0] > 0, error=ValueError, message="")
    return ops.transpose(ops.reshape(x, [2, 2]), axes=(1, 0))


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"key":[3]', '"key":[4]', "out of bounds"),
        ('"key":[0]', '"key":[false]', "cannot be"),
        ('"shape":[2,2]', '"shape":[2,3]', "cannot reshape"),
        ('"axes":[1,0]', '"axes":[true,0]', "cannot be"),
        ("float64[2,2]", "float64[2,200]", "gives"),
        ("float64[4]", "float64[999999999999]", "limit"),
        ("float64[4]", "object[4]", "unknown dtype"),
        ("ValueError", "SystemExit", "unknown exception"),
        ('"op":"check"', '"op":"host"', "may not call Python"),
        ('"op":"check"', '"op":"eval"', "unknown op"),
        ('"values":[1.0]', '"values":[1.0,2.0]', "does not hold"),
        ('"operands":[0,', '"operands":[77,', "before it is defined"),
    ],
)
def test_an_edited_file_is_refused(path, old, new, message):
    serialize_program(record(write_to_index, np.ones(4), outside=True), path)
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new))
    with pytest.raises(InvalidFile, match=message):
        deserialize_program(path)


def test_a_window_is_bounded_though_no_array_is_that_large(path):
    attrs = {"window": (7,), "stride": (7,), "padding": ((6, 0),)}
    serialize_program(record(lambda x: ops.max_pool(x, **attrs), np.ones((1, 1, 3))), path)
    path.write_text(path.read_text().replace("[7]", f"[{2**40}]").replace("[6,0]", f"[{2**40 - 1},0]"))
    with pytest.raises(InvalidFile, match="'window' cannot be"):
        deserialize_program(path)


def test_a_write_to_the_callers_memory_must_aim_at_an_input(path):
    serialize_program(record(lambda x: ops.with_item(np.ones(4), 0, x), np.float64(1)), path)
    path.write_text(path.read_text().replace('"mode":"set"', '"outside":true'))
    with pytest.raises(InvalidFile, match="input"):
        deserialize_program(path)
