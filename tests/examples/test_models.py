"""The two real networks, small and with random weights."""

import importlib
from pathlib import Path

import numpy as np
import pytest

import dy2st
import dy2st.runtime as rt
from tests.runtime.io.recorded import onnx_runner


@pytest.fixture
def example(monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[2] / "examples")
    rt.seed(0)
    return importlib.import_module


def shipped(model, spec, folder):
    """The model converted, loaded, and in onnxruntime."""
    pytest.importorskip("onnxruntime")
    dy2st.to_static(model, input_spec=spec, full_graph=True)
    dy2st.save(model, folder / "model")
    dy2st.export_onnx(model, folder / "onnx")
    run = onnx_runner(folder / "onnx")
    return model, dy2st.load(folder / "model", "numpy"), lambda *inputs: run(*inputs)[0]


def test_resnet_agrees_everywhere(example, tmp_path):
    model = example("resnet50").ResNet(depths=(2, 1), widths=(8, 16), stem=4, classes=5)
    batches = [rt.randn([count, 3, 32, 32]) for count in (1, 3)]
    with rt.no_grad():
        model(batches[1])  # Moves the running statistics away from their start.
        expected = [model.eval()(batch).numpy() for batch in batches]
        for run in shipped(model, [dy2st.InputSpec((None, 3, 32, 32))], tmp_path):
            for batch, logits in zip(batches, expected, strict=True):
                np.testing.assert_allclose(run(batch), logits, atol=1e-5, strict=True)
    assert len(model.forward.program_cache) == 1


def without_a_cache(model, tokens, count):
    while count and len(tokens) < model.context:
        logits, _ = model.predict(rt.to_tensor(tokens), 0, [None] * len(model.h))
        tokens, count = [*tokens, logits.argmax().item()], count - 1
        if tokens[-1] == model.end_token:
            break
    return tokens


def test_greedy_decoding_is_one_graph_everywhere(example, tmp_path):
    distilgpt2 = example("distilgpt2")
    model = distilgpt2.GPT2(vocabulary=40, context=12, width=16, heads=2, depth=2, end_token=-1).eval()
    for parameter in model.parameters():
        if parameter.ndim > 1:
            parameter.set_value(rt.randn(parameter.shape))
    model.end_token = list(dict.fromkeys(without_a_cache(model, [1], 8)))[3]
    calls = [([1], 9), ([5, 7, 2], 4), ([3, 3], 0), ([9], 1), (list(range(10)), 8)]
    expected = [without_a_cache(model, *call) for call in calls]
    assert 3 < len(expected[0]) < 10 and len(set(expected[0])) > 3

    def assert_decodes(run):
        assert [run(*map(rt.to_tensor, call)).tolist() for call in calls] == expected

    with rt.no_grad():
        assert_decodes(model)
        for run in shipped(model, distilgpt2.INPUT_SPEC, tmp_path):
            assert_decodes(run)
    assert len(model.forward.program_cache) == 1
