import copy
import pickle
import subprocess
import sys
from pathlib import Path

import pytest
from safetensors.numpy import load_file

import dy2st
import dy2st.runtime as rt
from dy2st import InputSpec
from dy2st.runtime import nn, optimizer
from dy2st.runtime.backends import BACKENDS
from tests.runtime.io.recorded import onnx_runner
from tests.saving.models import SPEC, assert_close, batch, make_net

SAMPLE = Path(__file__).parent / "samples" / "model-v1.safetensors"


def saved(path, net=None, backend="numpy"):
    dy2st.save(net or make_net(), path, SPEC)
    return dy2st.load(path, backend)


def assert_acts_like(loaded, net):
    for training, rows in [(True, 5), (False, 1), (False, 3), (True, 8), (False, 2)]:
        results = []
        for model in (loaded, net):
            rt.seed(rows)
            results.append(model.train(training)(batch(rows, rows)))
        assert type(results[0]) is rt.Tensor
        assert_close(*results)
    assert_same_state(loaded, net)


def assert_same_state(loaded, net):
    assert list(loaded.state_dict()) == list(net.state_dict())
    for name, tensor in net.state_dict().items():
        assert_close(loaded.state_dict()[name], tensor)


@pytest.mark.parametrize("backend", BACKENDS)
def test_a_loaded_layer_acts_as_the_original_in_both_modes(path, backend):
    net = make_net()
    assert_acts_like(saved(path, net, backend), net)


@pytest.mark.parametrize("backend", BACKENDS)
def test_a_file_of_version_1_still_opens(backend):
    assert_acts_like(dy2st.load(SAMPLE, backend), make_net())


@pytest.mark.parametrize("training", [True, False])
def test_saving_changes_nothing_and_the_mode_is_kept(path, training):
    net = make_net().train(training)
    net.head.bias.trainable = False
    with rt.no_grad():
        loaded = saved(path, net)
    assert {layer.training for layer in [loaded, *net.sublayers(include_self=True)]} == {training}
    assert_same_state(net, make_net())
    assert loaded.head.weight is loaded.twin.weight and not loaded.head.bias.trainable
    assert not loaded(batch(3)).stop_gradient


def test_a_sublayer_that_was_switched_to_eval_stays_so(path):
    net = make_net()
    net.body.eval()
    assert_close(saved(path, net)(batch(3)), net(batch(3)))


def train(model, convert):
    sgd = optimizer.SGD(0.05, parameters=model.parameters())

    def step(x):
        loss = (model(x) ** 2).mean()
        loss.backward()
        sgd.step()
        sgd.clear_grad()
        return loss

    step = dy2st.to_static(step, full_graph=True, backend="numpy") if convert else step
    rt.seed(0)
    return [step(batch(6, seed)).item() for seed in range(4)]


@pytest.mark.parametrize(("backend", "convert"), [("native", False), ("numpy", False), ("numpy", True)])
def test_fine_tuning_follows_the_original(path, backend, convert):
    net = make_net()
    loaded = saved(path, net, backend)
    assert_close(train(loaded, convert), train(net, False))
    assert_same_state(loaded, net)
    dy2st.save(loaded, path)
    assert_acts_like(dy2st.load(path, "numpy"), net)


def test_gradients_reach_the_input(path):
    net = make_net().eval()
    x = batch(3)
    x.stop_gradient = False
    assert_close(*(rt.grad(model(x).sum(), x)[0] for model in (saved(path, net), net)))


def test_a_loaded_layer_can_be_part_of_another_saved_one(path):
    outer, reference = (nn.Sequential(inner, nn.Tanh()) for inner in (saved(path), make_net()))
    assert_acts_like(saved(path, outer), reference)


def test_a_converted_function_switches_a_loaded_layer_to_inference(path):
    loaded = saved(path)
    static = dy2st.to_static(lambda x: loaded(x) * 2, full_graph=True, backend="numpy").eval()
    assert_close(static(batch(3)), make_net().eval()(batch(3)) * 2)


def test_hooks_are_saved_as_part_of_the_program(path):
    loaded = saved(path).eval()
    loaded.register_forward_post_hook(lambda layer, inputs, output: output + 1)
    dy2st.save(loaded, path)
    assert_close(dy2st.load(path, "numpy")(x=batch(3)), make_net().eval()(batch(3)) + 1)


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda layer: pickle.loads(pickle.dumps(layer))])
def test_copies_are_independent(path, duplicate):
    loaded = saved(path)
    loaded.eval()(batch(2))
    assert_acts_like(duplicate(loaded), make_net())
    assert_same_state(loaded, make_net())


def test_another_process_needs_no_source(path):
    net = make_net().eval()
    dy2st.save(net, path, SPEC)
    code = "import dy2st; print(dy2st.load('model.safetensors', 'numpy')([[1, 2, 3, 4]]).tolist()[0][1])"
    package = f"import sys; sys.path.append({str(Path(dy2st.__file__).parents[1])!r}); "
    printed = subprocess.check_output([sys.executable, "-c", package + code], cwd=path.parent)
    assert float(printed) == pytest.approx(net(rt.to_tensor([[1.0, 2, 3, 4]])).tolist()[0][1], 1e-5)


def test_state_dicts_are_plain_safetensors(path):
    net, fresh = make_net(), type(make_net())()
    dy2st.save_state_dict({**net.state_dict(), "flipped": net.head.weight.T}, path)
    assert_close(load_file(path)["flipped"], net.head.weight.T)
    with pytest.raises(dy2st.InvalidFile, match="load_state_dict"):
        dy2st.load(path)
    dy2st.save_state_dict(net.state_dict(), path)
    fresh.set_state_dict(dy2st.load_state_dict(path), strict=True)
    assert_same_state(fresh, net)


@pytest.mark.parametrize("source", ["layer", "converted", "loaded"])
def test_onnx_gives_inference(path, source):
    pytest.importorskip("onnxruntime")
    net, target = make_net(), path.with_suffix(".onnx")
    if source == "layer":
        dy2st.export_onnx(net, target, SPEC)
    else:
        dy2st.export_onnx(
            saved(path) if source == "loaded" else dy2st.to_static(net, input_spec=SPEC), target
        )
    assert net.training
    run = onnx_runner(target)
    assert run.names == ["features"]
    for rows in (1, 2, 7):
        assert_close(run(batch(rows, rows))[0], make_net().eval()(batch(rows, rows)))


def test_a_new_spec_narrows_a_loaded_layer(path):
    dy2st.save(saved(path), path, [InputSpec((2, 4))])
    with pytest.raises(ValueError, match=r"`x` has shape \(3, 4\)"):
        dy2st.load(path)(batch(3))
