"""Damage and edit saved files at random, and use whatever still loads."""

import json
import random
import warnings

import numpy as np
from safetensors.numpy import save

import dy2st
from dy2st import InputSpec
from dy2st.runtime import ops
from dy2st.runtime.backends import compile_program
from dy2st.runtime.io.model_files import METADATA_KEY, read_model
from dy2st.runtime.io.nests import Slot, map_leaves
from dy2st.runtime.io.tensor_files import read_tensors
from dy2st.runtime.ir import constant
from dy2st.runtime.nn import functional as F
from dy2st.saving import LoadedLayer
from tests.saving.models import SPEC, make_net

NUMBERS = [-1, 0, 1, 2, 3, 5, 64, 1000, -1000, 2**40, 2**62, 2**63 - 1, -(2**63), 2**64, 0.5, True]
ODDITIES = [
    None,
    "",
    "?",
    [],
    {},
    [[]],
    "float64[]",
    "bool",
    "int64",
    "list<int64>",
    "float32[?,?]",
    "\ud800",
]
MOST_TRIPS = 20


def indexes(x, positions):
    rows, total = [x[0]], 0.0
    for i in range(len(x)):
        x[i, 1:] += x[i - 1, :2] * x[positions].sum()
        total += x[i, i % 3]
        if total > 0:
            rows.append(x[i, ::-1].copy())
    table = np.zeros((4, 3))
    np.add.at(table, positions, x[x[:, 0] < 9][0])
    table.T[1, ::2] = np.sort(x, axis=1).cumsum(axis=0)[-1, :2]
    return {
        "rows": np.stack(rows),
        "rest": (total, np.concatenate([table, x]).reshape(-1).argmax(), np.i0(x)),
    }


def convolves(x, weight):
    pooled = F.max_pool2d(F.conv2d(x, weight, stride=(1, 2), padding=1), 2)
    return np.linalg.inv(pooled[0, 0] @ pooled[0, 1].T + np.eye(3))


def write_originals(folder):
    targets = [
        (make_net(), SPEC),
        (indexes, [InputSpec((None, 3), "float64"), InputSpec((2,), "int64")]),
        (convolves, [InputSpec((None, 2, 6, 6)), InputSpec((2, 2, 3, 3))]),
    ]
    paths = [folder / f"original-{place}" for place in range(len(targets))]
    for path, (target, spec) in zip(paths, targets, strict=True):
        dy2st.save(target, path, spec)
    return paths


def damaged(path, rng):
    data = bytearray(path.read_bytes())
    for _ in range(rng.choice([1, 1, 2, 10])):
        # The length of the header, the tensors at the end, or anywhere.
        place = rng.choice(
            [rng.randrange(8), len(data) - 1 - rng.randrange(1500), *[rng.randrange(len(data))] * 4]
        )
        match rng.randrange(8):
            case 0:
                return bytes(data[:place])
            case 1:
                data[place : place + rng.randrange(8)] = rng.randbytes(rng.randrange(8))
            case 2 | 3:
                data[place] = rng.choice(b"0123456789")
            case _:
                data[place] ^= 1 << rng.randrange(8)
    return bytes(data)


def _places(part, key=None):
    """Each (holder, subscript, the nearest key above it)."""
    for own, inner in part.items() if isinstance(part, dict) else enumerate(part):
        name = own if isinstance(own, str) else key
        yield part, own, name
        if isinstance(inner, dict | list):
            yield from _places(inner, name)


def _edit(document, rng):
    by_key = {}
    for holder, own, key in _places(document):
        by_key.setdefault(key, []).append((holder, own))
    alike = by_key[rng.choice([*by_key, *["operands", "op", "type", "values"] * 3])]
    (holder, own), (other, theirs) = rng.choice(alike), rng.choice(alike)
    old = holder[own]
    match rng.randrange(8):
        case 0:
            del holder[own]
        case 1:
            holder[own] = rng.choice(ODDITIES)
        case 2 | 3 | 4 if type(old) in (int, float):
            holder[own] = rng.choice([*NUMBERS, *[old + 1, old - 1] * 5])
        case 2 | 3 if isinstance(old, str):
            holder[own] = (
                rng.choice([*ops.PRIMITIVES]) if own == "op" else old.replace(*rng.sample("?12346", 2), 1)
            )
        case _:
            holder[own] = json.loads(json.dumps(other[theirs]))


def edited(path, rng):
    """With no checksum, so that the verifier alone stands between the edit and the compiler."""
    tensors, metadata = read_tensors(path)
    document = json.loads(metadata[METADATA_KEY])
    del document["checksum"]
    _edit(document, rng)
    return save(tensors, {METADATA_KEY: json.dumps(document)})


def _limit_loops(block):
    """A valid program may loop for ever."""
    listed, block.ops = block.ops, []
    for op in listed:
        if op.primitive is ops.while_op:
            op.operands[0] = block.append(ops.minimum, [op.operands[0], constant(MOST_TRIPS)]).result
        for nested in op.blocks:
            _limit_loops(nested)
        block.ops.append(op)


def _call(model, training, backend):
    graph = model.train if training else model.eval
    rng = np.random.default_rng(0)

    def example(leaf):
        if not isinstance(leaf, Slot):
            return leaf
        value = graph.program.inputs[leaf.index]
        return rng.uniform(0, 3, [3 if size is None else size for size in value.shape]).astype(value.dtype)

    _limit_loops(graph.program.block)
    layer = LoadedLayer(model, backend).train(training)
    try:
        with warnings.catch_warnings(action="ignore"), dy2st.runtime.no_grad():
            layer(*map_leaves(example, graph.arguments))
    except (ValueError, IndexError, ArithmeticError, MemoryError, TypeError):
        compile_program(graph.program, backend)  # The error must not be the compiler's own.
        return "loads, and raises when called"
    return "loads and runs"


def try_mutation(originals, path, seed, backend):
    """What came of it. Anything but a refusal or a usable model is raised."""
    rng = random.Random(seed)
    mutate = (damaged, edited)[seed % 2]
    path.write_bytes(mutate(rng.choice(originals), rng))
    try:
        model = read_model(path)
    except dy2st.InvalidFile as error:
        assert str(path) in str(error) and len(str(error)) < 2000
        return f"{mutate.__name__}: refused"
    return f"{mutate.__name__}: {_call(model, rng.random() < 0.5, backend)}"
