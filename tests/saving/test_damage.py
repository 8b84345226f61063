import json
import signal
import subprocess
import sys
import time
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
from safetensors.numpy import save_file

import dy2st
from dy2st.runtime.io.tensor_files import read_tensors
from tests.saving.mutations import try_mutation, write_originals

SAMPLE = Path(__file__).parent / "samples" / "model-v1.safetensors"


def test_mutated_files_are_refused_or_usable(tmp_path, path):
    originals = write_originals(tmp_path)
    backends = ["native"] * 40 + ["numpy"] * 260
    outcomes = Counter(try_mutation(originals, path, *case) for case in enumerate(backends))
    assert outcomes["damaged: refused"] > 100 and outcomes["edited: refused"] > 50
    assert outcomes["edited: loads and runs"] > 5


@pytest.mark.parametrize("length", [0, 5, 100, -1])
def test_a_file_that_was_cut_short(path, length):
    path.write_bytes(SAMPLE.read_bytes()[:length])
    with pytest.raises(dy2st.InvalidFile, match="cut short"):
        dy2st.load(path)


@pytest.mark.parametrize(
    ("fields", "arrays", "message"),
    [
        ({"version": 2, "more": 1}, {}, "version 2 is newer.*upgrade"),
        ({"format": "other"}, {}, "not a dy2st.model file"),
        ({"training": False}, {}, "checksum"),
        ({}, {"head.bias": np.ones(1, np.float32)}, r"'head.bias' is float32\[1\], not float32\[2\]"),
        ({}, {"flag": np.uint8([2]).view(bool)}, "neither 0 nor 1"),
    ],
)
def test_an_edited_file(path, fields, arrays, message):
    tensors, metadata = read_tensors(SAMPLE)
    save_file(tensors | arrays, path, {"dy2st": json.dumps(json.loads(metadata["dy2st"]) | fields)})
    with pytest.raises(dy2st.InvalidFile, match=message):
        dy2st.load(path)


SAVER = """
import sys, dy2st
from dy2st.runtime import nn
layer = nn.Linear(3000, 3000, weight_attr="zeros")
while True:
    dy2st.save(layer, sys.argv[1], [dy2st.InputSpec((None, 3000))])
"""


def test_a_process_killed_while_it_saves_leaves_a_whole_file(path):
    path.write_bytes(SAMPLE.read_bytes())
    with subprocess.Popen([sys.executable, "-c", SAVER, path], cwd=Path(dy2st.__file__).parents[1]) as saver:
        while len(list(path.parent.iterdir())) == 1 and saver.poll() is None:
            time.sleep(0.001)
        saver.kill()
    assert saver.returncode == -signal.SIGKILL
    # On a busy machine the first save may have finished.
    assert path.read_bytes() == SAMPLE.read_bytes() or dy2st.load(path).weight.shape == (3000, 3000)
