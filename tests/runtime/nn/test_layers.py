import copy
import pickle
import tracemalloc

import numpy as np
import pytest
from scipy.special import expit, softmax

import dy2st.runtime as rt
from dy2st.runtime import nn, static
from dy2st.runtime.nn import initializer as I
from tests.runtime.nn.oracles import normal


class Net(nn.Layer):
    def __init__(self):
        super().__init__()
        self.body = nn.Sequential(nn.Linear(3, 4), nn.BatchNorm1D(4), nn.ReLU(), nn.Dropout())
        self.heads = nn.LayerList([nn.Linear(4, 4, bias_attr=False) for _ in range(2)])
        self.heads[1].weight = self.heads[0].weight
        self.scale = self.create_parameter([4], default_initializer=2.0)
        self.register_buffer("offset", np.ones(4, np.float32), persistable=False)

    def forward(self, x):
        x = self.body(x)
        for head in self.heads:
            x = head(x)
        return x * self.scale + self.offset


def values(layer):
    return {name: tensor.tolist() for name, tensor in layer.state_dict().items()}


def test_members_are_found_by_dotted_name():
    net = Net()
    net.heads[0].owner = net
    body = ["body.0.weight", "body.0.bias", "body.1.weight", "body.1.bias"]
    statistics = ["body.1.running_mean", "body.1.running_var"]
    assert [name for name, _ in net.named_parameters()] == ["scale", *body, "heads.0.weight"]
    assert [name for name, _ in net.named_buffers()] == ["offset", *statistics]
    assert list(net.state_dict()) == ["scale", *body, *statistics, "heads.0.weight", "heads.1.weight"]
    assert len(net.sublayers()) == 8 and net.children() == [net.body, net.heads]
    assert "    (0): Linear(weight=(4, 3), bias=(4,)" in repr(net)


@pytest.mark.parametrize("clone", [copy.deepcopy, lambda layer: pickle.loads(pickle.dumps(layer))])
def test_a_copy_is_equal_separate_and_still_tied(clone):
    net = Net()
    twin = clone(net)
    assert values(twin) == values(net) and twin.heads[0].weight is twin.heads[1].weight
    twin(normal(5, 3)).sum().backward()
    assert twin.scale.grad is not None and net.scale.grad is None and values(twin) != values(net)


def test_loading_checks_everything_before_it_changes_anything():
    net, state = Net(), Net().state_dict()
    before = values(net)
    with pytest.raises(ValueError, match=r"heads\.1\.weight"):
        net.set_state_dict({**state, "heads.1.weight": np.zeros(4)})
    with pytest.raises(ValueError, match="extra"):
        net.set_state_dict({**state, "extra": 0}, strict=True)
    assert values(net) == before
    del state["scale"]
    with pytest.warns(UserWarning, match="scale"):
        assert net.set_state_dict(state) == (["scale"], [])
    assert net.body[0].weight.tolist() == state["body.0.weight"].tolist()


def test_forward_hooks_replace_inputs_and_outputs_until_removed():
    layer = nn.Identity()
    before = layer.register_forward_pre_hook(lambda layer, inputs: inputs[0] + 1)
    layer.register_forward_post_hook(lambda layer, inputs, output: output * 10)
    assert layer(1) == 20
    before.remove()
    assert (layer(1), nn.Identity()(1)) == (10, 1)


def test_batch_norm_tracks_statistics_only_while_training():
    layer, x = nn.BatchNorm2D(3, momentum=0.8), normal(4, 3, 2, 2)
    layer(x)
    mean, variance = 0.2 * x.mean((0, 2, 3)), 0.8 + 0.2 * x.var((0, 2, 3), ddof=1)
    expected = (x - mean[:, None, None]) / np.sqrt(variance[:, None, None] + 1e-5)
    np.testing.assert_allclose(layer.eval()(x).numpy(), expected, atol=1e-6)
    np.testing.assert_allclose(
        [layer.running_mean.numpy(), layer.running_var.numpy()], [mean, variance], 1e-6
    )


def gate_sums(cell, x, hidden):
    state = {name: tensor.numpy() for name, tensor in cell.state_dict().items()}
    return x @ state["weight_ih"].T + state["bias_ih"], hidden @ state["weight_hh"].T + state["bias_hh"]


def test_gru_cell():
    cell, x, hidden = nn.GRUCell(3, 4), normal(2, 3), normal(2, 4)
    (r, z, n), (rh, zh, nh) = (np.split(sums, 3, 1) for sums in gate_sums(cell, x, hidden))
    expected = (1 - expit(z + zh)) * np.tanh(n + expit(r + rh) * nh) + expit(z + zh) * hidden
    np.testing.assert_allclose(cell(x, hidden)[0].numpy(), expected)


def lstm_outputs(cell, sequence):
    hidden, memory, outputs = np.zeros(4), np.zeros(4), []
    for x in sequence:
        i, f, g, o = np.split(sum(gate_sums(cell, x, hidden)), 4)
        memory = expit(f) * memory + expit(i) * np.tanh(g)
        hidden = expit(o) * np.tanh(memory)
        outputs.append(hidden)
    return np.array(outputs)


def test_a_deep_bidirectional_lstm_stops_at_each_length():
    lstm, x, lengths = nn.LSTM(3, 4, num_layers=2, direction="bidirect"), normal(2, 5, 3), [5, 3]
    out, (hidden, memory) = lstm(x, sequence_length=lengths)
    assert hidden.shape == memory.shape == (4, 2, 4)
    for row, length in enumerate(lengths):
        steps = x[row, :length]
        for ahead, back in (lstm.cells[:2], lstm.cells[2:]):
            steps = np.hstack([lstm_outputs(ahead, steps), lstm_outputs(back, steps[::-1])[::-1]])
        np.testing.assert_allclose(out[row].numpy(), np.pad(steps, [(0, 5 - length), (0, 0)]))
        np.testing.assert_allclose(hidden[2:, row].numpy(), [steps[-1, :4], steps[0, 4:]])


def test_multi_head_attention():
    layer, query, key = nn.MultiHeadAttention(6, 2, kdim=5, vdim=5), normal(2, 3, 6), normal(2, 4, 5)
    q, k, v = layer.q_proj(query).numpy(), layer.k_proj(key).numpy(), layer.v_proj(key).numpy()
    heads = [softmax(q[..., h] @ k[..., h].mT / np.sqrt(3), -1) @ v[..., h] for h in (slice(3), slice(3, 6))]
    np.testing.assert_allclose(layer(query, key).numpy(), layer.out_proj(np.dstack(heads)).numpy())


@pytest.mark.parametrize(
    "build",
    [
        lambda: nn.Linear(-1, 2),
        lambda: nn.Linear(2, 2, weight_attr=np.ones((3, 2))),
        lambda: nn.Conv2D(3, 4, -1),
        lambda: nn.Conv2D(3, 4, (3, 3, 3)),
        lambda: nn.Conv2D(3, 4, 3, groups=2),
        lambda: nn.Conv1D(3, 4, 3, stride=0),
        lambda: nn.Conv1D(3, 4, 3, padding="full"),
        lambda: nn.MaxPool2D(2, padding=2),
        lambda: nn.AvgPool1D(1.5),
        lambda: nn.AdaptiveAvgPool2D(0),
        lambda: nn.BatchNorm2D(0),
        lambda: nn.LayerNorm([2, -2]),
        lambda: nn.Embedding(4, 2, padding_idx=4),
        lambda: nn.Dropout(-0.1),
        lambda: nn.LSTM(2, 2, num_layers=0),
        lambda: nn.MultiHeadAttention(6, 4),
        lambda: nn.MSELoss("average"),
    ],
)
def test_a_bad_size_is_refused_at_construction(build):
    with pytest.raises(ValueError):
        build()


def test_param_attr():
    attr = rt.ParamAttr(name="w", initializer="ones", trainable=False)
    layer = nn.Linear(2, 1, weight_attr=attr, bias_attr=np.array([5]))
    out = layer(rt.to_tensor([1.0, 2.0]))
    out.backward()
    assert (out.item(), layer.weight.name, layer.weight.grad, layer.bias.grad.item()) == (8, "w", None, 1)


def test_a_lazy_layer_runs_once_it_is_initialized_or_loaded():
    with rt.LazyGuard():
        first = Net()
    second = copy.deepcopy(first)
    assert (first.scale.shape, first.scale.dtype, first.scale.stop_gradient) == ((4,), np.float32, False)
    with pytest.raises(RuntimeError, match="initialize"):
        first(normal(2, 3))
    for parameter in first.parameters():
        parameter.initialize()
    assert all(parameter.is_lazy for parameter in pickle.loads(pickle.dumps(second)).parameters())
    second.set_state_dict(first.state_dict())
    second.eval()(normal(2, 3)).sum().backward()
    assert values(second) == values(first) and second.scale.grad is not None


def test_the_startup_program_gives_what_eager_construction_would():
    def build():
        rt.seed(2)
        last = nn.Linear(2, 2, rt.ParamAttr("named", I.TruncatedNormal()), "normal")
        return nn.Sequential(nn.Linear(2, 2), last, nn.Linear(2, 2, "orthogonal", False))

    with rt.LazyGuard():
        lazy = build()
    program = lazy.startup_program()
    names = ["truncated_gaussian_random", "gaussian_random", "uniform_random", "fill_constant", "host"]
    assert [op.name for op in program.global_block().ops] == names
    assert program.global_block().var("named").shape == (2, 2)
    assert program.global_block().var(lazy[0].bias.name).shape == (2,)
    static.Executor().run(program)
    assert values(lazy) == values(build()) and not lazy.startup_program().global_block().ops


def test_a_lazy_resnet_and_its_copy_take_little_memory(example):
    resnet50 = example("resnet50")
    tracemalloc.start()
    try:
        with rt.LazyGuard():
            model = resnet50.ResNet()
        twin = copy.deepcopy(model)
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert sum(parameter.size for parameter in twin.parameters()) == 25_557_032
    assert peak < 5e6


def test_layers_can_be_built_in_a_hand_made_program():
    with static.program_guard(static.Program()) as program:
        net = Net().eval()
        out = net(static.data("x", [None, 3]))
    x = normal(5, 3).astype(np.float32)
    np.testing.assert_allclose(static.Executor().run(program, {"x": x}, [out])[0], net(x).numpy(), atol=1e-5)
