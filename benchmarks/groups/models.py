"""ResNet-50 and distilgpt2 with their public weights, which are fetched on first use.

torch runs the models of `transformers`. onnxruntime runs what `export_onnx` makes of ours.
"""

import atexit
import functools
import importlib
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.harness import Case, Runner

EXAMPLES = Path(__file__).resolve().parents[2] / "examples"
NEW_TOKENS = 32
PROMPT = [464, 3139, 286, 4881, 318, 257, 1748, 326]  # "The capital of France is a city that"


def _example(name: str) -> Any:
    if str(EXAMPLES) not in sys.path:
        sys.path.append(str(EXAMPLES))
    return importlib.import_module(name)


def _dy2st(backend: str | None, name: str, inputs: list[np.ndarray]) -> Runner:
    import dy2st
    import dy2st.runtime as rt

    example = _example(name)
    model, tensors = example.load_pretrained(), list(map(rt.to_tensor, inputs))
    if backend:
        dy2st.to_static(model, input_spec=example.INPUT_SPEC, full_graph=True, backend=backend)

    def call() -> Any:
        with rt.no_grad():
            return model(*tensors)

    return Runner(call)


@functools.cache
def _exported(name: str) -> str:
    """By another process, whose memory is then not counted as onnxruntime's."""
    folder = tempfile.TemporaryDirectory()
    atexit.register(folder.cleanup)
    path = str(Path(folder.name, "model.onnx"))
    subprocess.run([sys.executable, EXAMPLES / f"{name}.py", "--onnx", path], check=True)
    return path


def _onnxruntime(name: str, inputs: list[np.ndarray]) -> Runner:
    import onnxruntime

    # Making the session is its compilation, so the first call pays for it.
    session = functools.cache(functools.partial(onnxruntime.InferenceSession, _exported(name)))
    names = functools.cache(lambda: [entry.name for entry in session().get_inputs()])
    return Runner(lambda: session().run(None, dict(zip(names(), inputs, strict=True))))


def _torch(name: str, inputs: list[np.ndarray]) -> Runner:
    return Runner(functools.partial(getattr(_example("references"), name)(), *inputs))


def _torch_compiled(name: str, inputs: list[np.ndarray]) -> Runner:
    """Freezing makes the weights constants, so that batch norms are folded in and the weights are packed."""
    import torch
    from torch._inductor import config

    from benchmarks import torch_peer

    model = torch_peer.compiled(getattr(_example("references"), name)())

    def call() -> Any:
        with torch.no_grad(), config.patch(freezing=True):
            return model(*inputs)

    return Runner(call)


ENGINES: dict[str, Callable[[str, list[np.ndarray]], Runner]] = {
    "torch": _torch,
    "torch-compiled": _torch_compiled,
    "onnxruntime": _onnxruntime,
    "dy2st": functools.partial(_dy2st, "native"),
    "dy2st-numpy": functools.partial(_dy2st, "numpy"),
    "dy2st-eager": functools.partial(_dy2st, None),
}


def cases() -> Iterator[Case]:
    images = np.random.default_rng(0).standard_normal((8, 3, 224, 224), np.float32)
    for name, size, inputs in [
        ("resnet50", "1 image", [images[:1]]),
        ("resnet50", "8 images", [images]),
        ("distilgpt2", f"{len(PROMPT)}+{NEW_TOKENS} tokens", [np.array(PROMPT), np.array(NEW_TOKENS)]),
    ]:
        engines = {engine: functools.partial(make, name, inputs) for engine, make in ENGINES.items()}
        if name == "distilgpt2":
            # `generate` cannot be compiled whole.
            del engines["torch-compiled"]
        yield Case(name, size, engines, tolerance=1e-4)
