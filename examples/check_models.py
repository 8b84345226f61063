"""Check resnet50.py and distilgpt2.py, with public weights, against the `transformers` library.

Each model runs eagerly, converted, loaded in a new process, and in onnxruntime. Exits with 1 on a difference.
Needs torch, transformers and onnxruntime.
"""

import argparse
import subprocess
import sys
import tempfile
from pathlib import Path

import distilgpt2
import numpy as np
import onnxruntime
import resnet50

import dy2st
import dy2st.runtime as rt

LOGIT_TOLERANCE = 1e-3
NEW_TOKENS = 40
PROMPTS = [
    "The capital of France",
    "Once upon a time, there was a",
    "def fibonacci(n):",
    "A",
    "Thank you for reading, and please share this story with your friends on Facebook and Twitter.",
]


def ways_to_run(model, input_spec, folder):
    """Yield a name and a function of ndarrays. Each serves until the next is asked for."""

    def call(*inputs):
        with rt.no_grad():
            return model(*map(rt.to_tensor, inputs)).numpy()

    def call_in_new_process(*inputs):
        np.savez(folder / "in.npz", *inputs)
        command = ["run", folder / "model.safetensors", folder / "in.npz", "-o", folder / "out.npz"]
        subprocess.run([sys.executable, "-m", "dy2st", *command], check=True)
        with np.load(folder / "out.npz") as results:
            return results["output"]

    yield "eager", call
    dy2st.to_static(model, input_spec=input_spec, full_graph=True)
    yield "converted", call
    dy2st.save(model, folder / "model.safetensors")
    yield "loaded in a new process", call_in_new_process
    dy2st.export_onnx(dy2st.load(folder / "model.safetensors"), folder / "model.onnx")
    session = onnxruntime.InferenceSession(folder / "model.onnx")
    names = [spec.name for spec in input_spec]
    yield "onnxruntime", lambda *inputs: session.run(None, dict(zip(names, inputs, strict=True)))[0]


def check_resnet50(reference, source, folder):
    rng = np.random.default_rng(0)
    batches = [rng.standard_normal((count, 3, 224, 224), np.float32) for count in (1, 3)]
    expected = list(map(reference, batches))
    for name, run in ways_to_run(resnet50.load_pretrained(source), resnet50.INPUT_SPEC, folder):
        error = max(
            np.abs(run(batch) - logits).max() for batch, logits in zip(batches, expected, strict=True)
        )
        print(f"ResNet-50, {name}: logits differ by at most {error:.1e}", flush=True)
        yield error < LOGIT_TOLERANCE


def check_distilgpt2(reference, source, folder):
    tokenizer = distilgpt2.load_tokenizer(source)
    calls = [(np.array(tokenizer.encode(prompt).ids), np.array(NEW_TOKENS)) for prompt in PROMPTS]
    expected = [reference(*call) for call in calls]
    for name, run in ways_to_run(distilgpt2.load_pretrained(source), distilgpt2.INPUT_SPEC, folder):
        same = sum(np.array_equal(run(*call), tokens) for call, tokens in zip(calls, expected, strict=True))
        print(f"distilgpt2, {name}: the same tokens on {same} of {len(calls)} prompts", flush=True)
        yield same == len(calls)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--resnet50", default=resnet50.WEIGHTS, metavar="WEIGHTS", help="a folder or a name")
    parser.add_argument(
        "--distilgpt2", default=distilgpt2.WEIGHTS, metavar="WEIGHTS", help="a folder or a name"
    )
    options = parser.parse_args()
    import references

    with tempfile.TemporaryDirectory() as folder:
        passed = [
            *check_resnet50(references.resnet50(options.resnet50), options.resnet50, Path(folder)),
            *check_distilgpt2(references.distilgpt2(options.distilgpt2), options.distilgpt2, Path(folder)),
        ]
    return int(not all(passed))


if __name__ == "__main__":
    sys.exit(main())
