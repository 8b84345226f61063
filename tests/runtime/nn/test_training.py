"""Converted training against the same code run eagerly."""

import copy

import numpy as np
import pytest

import dy2st
import dy2st.runtime as rt
from dy2st import to_static
from dy2st.runtime import nn, optimizer
from dy2st.runtime.nn import functional as F
from tests.runtime.nn.oracles import normal


@pytest.fixture(params=["numpy", "native"])
def convert(request):
    return to_static(backend=request.param, full_graph=True)


def mlp():
    return nn.Sequential(nn.Linear(5, 8), nn.BatchNorm1D(8), nn.GELU(), nn.Dropout(0.3), nn.Linear(8, 3))


def cnn():
    body = [nn.Conv2D(2, 4, 3, padding=1), nn.BatchNorm2D(4), nn.ReLU(), nn.MaxPool2D(2), nn.Dropout2D(0.2)]
    return nn.Sequential(*body, nn.Conv2D(4, 3, 1), nn.AvgPool2D(2, 1), nn.AdaptiveAvgPool2D(1), nn.Flatten())


class Reader(nn.Layer):
    def __init__(self):
        super().__init__()
        self.embed = nn.Embedding(2, 4)
        self.recur = nn.LSTM(4, 2, direction="bidirect")
        self.attend = nn.MultiHeadAttention(4, 2, dropout=0.1)
        self.norm = nn.LayerNorm(4)
        self.head = nn.Linear(4, 3)

    def forward(self, x):
        states, _ = self.recur(self.embed((x > 0).astype(np.int64)))
        return self.head(self.norm(states + self.attend(states, is_causal=True))[:, -1])


class Router(nn.Layer):
    """Which parameters get a gradient, and how deep the network is, depend on the batch."""

    def __init__(self):
        super().__init__()
        self.left, self.right = nn.Linear(5, 3), nn.Linear(5, 3)
        self.cell = nn.GRUCell(3, 3)

    def forward(self, x):
        drive = self.left(x) if x.mean() > 0 else self.right(x)
        state, effort = rt.tanh(drive), abs(x).max()
        while effort > 1:
            state, _ = self.cell(F.dropout(drive, 0.2), state)
            effort = effort - 0.5
        return state


MODELS = [(mlp, (6, 5)), (cnn, (6, 2, 6, 6)), (Reader, (6, 3)), (Router, (6, 5))]


def batches(shape, count=6):
    rng = np.random.default_rng(0)
    return [(rng.normal(size=shape), rng.integers(3, size=shape[0])) for _ in range(count)]


def state_of(*owners):
    return [np.asarray(array) for owner in owners for array in owner.state_dict().values()]


def assert_same_history(given, expected):
    for ours, theirs in zip(given, expected, strict=True):
        np.testing.assert_allclose(ours, theirs, rtol=1e-6, atol=1e-7, strict=True)


def seeded(build):
    rt.seed(0)
    return build().astype("float64")


@pytest.mark.parametrize(("build", "shape"), MODELS)
def test_a_whole_step_is_one_program_that_trains_as_eager_code_does(convert, build, shape):
    def history(wrap):
        model = seeded(build)
        opt = optimizer.AdamW(0.05, parameters=model.parameters(), grad_clip=nn.ClipGradByGlobalNorm(0.5))

        @wrap
        def step(x, labels):
            loss = F.cross_entropy(model(x), labels)
            loss.backward()
            opt.step()
            opt.clear_grad()
            return loss

        losses = []
        for batch in batches(shape):
            losses.append(step(*batch).numpy())
            opt.set_lr(opt.get_lr() * 0.9)
        return [*losses, *state_of(model, opt), rt.get_rng_state()], step

    given, step = history(convert)
    assert_same_history(given, history(lambda function: function)[0])
    assert len(step.program_cache) == 1


@pytest.mark.parametrize(("build", "shape"), MODELS)
def test_a_converted_layer_trains_and_evaluates_inside_eager_code(convert, build, shape):
    def history(wrap):
        model = wrap(seeded(build))
        opt = optimizer.SGD(0.1, model.parameters())
        seen = []
        for x, labels in batches(shape, 3):
            F.cross_entropy(model.train()(rt.to_tensor(x)), labels).backward()
            opt.step()
            opt.clear_grad()
            seen.append(model.eval()(rt.to_tensor(x)).numpy())
        return [*seen, *state_of(model)]

    assert_same_history(history(convert), history(lambda layer: layer))


def test_a_step_may_take_its_model_and_optimizer_as_arguments(convert):
    def step(model, opt, loss_of, x, labels):
        opt.clear_grad()
        loss = loss_of(model(x), labels) + 0.01 * sum((p * p).sum() for p in model.parameters())
        loss.backward()
        opt.step()
        opt.scheduler.step()
        return loss.item(), opt.get_lr()

    def history(step):
        seen = []
        for momentum in (0.9, 0.5):
            model = seeded(mlp)
            schedule = optimizer.lr.LinearWarmup(optimizer.lr.StepDecay(0.1, 2), 2, 0.01, 0.1)
            opt = optimizer.Momentum(schedule, momentum, model.parameters(), weight_decay=0.1)
            seen += [step(model, opt, nn.CrossEntropyLoss(), *batch) for batch in batches((6, 5))]
            seen += state_of(model)
        return seen

    assert_same_history(history(convert(step)), history(step))


def test_eval_on_a_function_reaches_every_layer_inside(convert):
    model, x = seeded(mlp), normal(6, 5)
    function = convert(lambda x: F.dropout(model(x)))
    assert not np.array_equal(function(x).numpy(), function(x).numpy())
    before = state_of(model)
    function.eval()
    given = function(x).numpy()
    assert model.training and not function.program_cache.last().training
    assert_same_history([given, *state_of(model)], [model.eval()(x).numpy(), *before])


def test_the_mode_may_be_switched_inside_a_function(convert):
    def both(model, x):
        trained = model.train()(x)
        with rt.no_grad():
            return trained, model.eval()(x)

    def history(function):
        model = seeded(mlp)
        outputs = [out.numpy() for x, _ in batches((6, 5), 3) for out in function(model, x)]
        return [*outputs, *state_of(model), model[1].training]

    assert_same_history(history(convert(both)), history(both))


def test_a_converted_layer_sees_new_members_hooks_and_weights(convert):
    eager, x = seeded(mlp).eval(), normal(6, 5)
    converted = convert(copy.deepcopy(eager))
    for change in [
        lambda model: None,
        lambda model: model[0].register_forward_post_hook(lambda layer, inputs, output: output * 2),
        lambda model: model[4].weight.set_value(1.5),
        lambda model: setattr(model[0], "bias", nn.Parameter(np.ones(8))),
        lambda model: model.append(nn.Softmax()),
    ]:
        change(eager)
        change(converted)
        np.testing.assert_allclose(converted(x).numpy(), eager(x).numpy())
    twin = copy.deepcopy(converted)
    twin[4].weight.set_value(0)
    twin[4].bias.set_value(np.log([1, 1, 2]))
    np.testing.assert_allclose(twin(x).numpy()[0], [0.25, 0.25, 0.5])
    np.testing.assert_allclose(converted(x).numpy(), eager(x).numpy())


def test_a_recurrent_layer_takes_any_length_in_one_program():
    layer = seeded(lambda: nn.GRU(3, 4, direction="bidirect"))
    spec = [dy2st.InputSpec([None, None, 3], "float64")]
    function = to_static(lambda x: layer(x)[0], input_spec=spec, full_graph=True)
    for shape in [(2, 1, 3), (1, 7, 3)]:
        outputs = [run(rt.to_tensor(normal(*shape))) for run in (function, lambda x: layer(x)[0])]
        given, expected = ([out, *rt.grad(out.sum(), layer.parameters())] for out in outputs)
        assert_same_history([x.numpy() for x in given], [x.numpy() for x in expected])
    assert len(function.program_cache) == 1


def test_only_layers_without_parameters_may_be_created_inside(convert):
    plain = convert(lambda x: nn.Sequential(nn.ReLU(), nn.MaxPool1D(2))(x))
    assert plain(np.float32([[[-1, -2, 3, 4]]])).tolist() == [[[0, 4]]]
    with pytest.raises(dy2st.ConversionError) as caught:
        convert(lambda x: nn.Linear(2, 2)(x))(np.ones(2))
    assert isinstance(caught.value, ValueError)


def test_a_lazy_layer_is_refused_until_it_is_initialized(convert):
    with rt.LazyGuard():
        layer = convert(nn.Linear(2, 1, "ones"))
    with pytest.raises(RuntimeError, match="initialize"):
        layer(np.ones(2))
    rt.static.Executor().run(layer.startup_program())
    assert layer(np.ones(2)).tolist() == [2]


def test_layer_made_inside_runs_eagerly_without_full_graph():
    def total(x):
        return nn.Linear(2, 1, weight_attr="ones")(x)

    with pytest.warns(dy2st.FallbackWarning, match="parameter"):
        assert dy2st.to_static(total)(rt.ones((1, 2))).tolist() == [[2.0]]
