import numpy as np
import pytest

import dy2st.runtime as rt
from dy2st.runtime import nn, optimizer
from dy2st.runtime.optimizer import lr

START = np.array([1.0, -2.0, 0.5])


def descend(opt, steps=4):
    """Minimise the sum of fourth powers."""
    for _ in range(steps):
        sum((parameter**4).sum() for parameter in opt.parameters).backward()
        opt.step()
        opt.clear_grad()
    return opt.parameters[0].numpy()


def momentum_by_hand(momentum, decay=0.0, nesterov=False):
    x, velocity = START, 0
    for _ in range(4):
        grad = 4 * x**3 + decay * x
        velocity = momentum * velocity + grad
        x = x - 0.01 * (grad + momentum * velocity if nesterov else velocity)
    return x


def adam_by_hand(penalty=0.0, shrink=0.0):
    x, m, v = START, 0, 0
    for t in range(1, 5):
        grad = 4 * x**3 + penalty * x
        m, v = 0.9 * m + 0.1 * grad, 0.999 * v + 0.001 * grad**2
        x = x - 0.01 * (shrink * x + m / (1 - 0.9**t) / (np.sqrt(v / (1 - 0.999**t)) + 1e-8))
    return x


@pytest.mark.parametrize(
    ("kind", "options", "expected"),
    [
        (optimizer.SGD, {"weight_decay": 0.3}, momentum_by_hand(0, 0.3)),
        (optimizer.Momentum, {}, momentum_by_hand(0.9)),
        (optimizer.Momentum, {"momentum": 0.5, "use_nesterov": True}, momentum_by_hand(0.5, nesterov=True)),
        (optimizer.Adam, {"weight_decay": 0.3}, adam_by_hand(penalty=0.3)),
        (optimizer.AdamW, {}, adam_by_hand(shrink=0.01)),
        (optimizer.AdamW, {"apply_decay_param_fun": lambda name: False}, adam_by_hand()),
    ],
)
def test_updates_follow_their_formulas(kind, options, expected):
    np.testing.assert_allclose(
        descend(kind(0.01, parameters=[nn.Parameter(START)], **options)), expected, 1e-12
    )


@pytest.mark.parametrize("kind", [optimizer.Momentum, optimizer.Adam])
def test_large_and_scalar_parameters_move_as_small_ones_do(kind):
    starts = START, np.tile(START, (30_001, 1)), START[0]
    small, large, scalar = (descend(kind(0.01, parameters=[nn.Parameter(start)])) for start in starts)
    np.testing.assert_allclose(large, np.broadcast_to(small, large.shape), 1e-12)
    np.testing.assert_allclose(scalar, small[0], 1e-12)


def test_a_parameter_with_no_gradient_is_left_alone_and_starts_afresh():
    busy, idle = nn.Parameter(START), nn.Parameter(START)
    opt = optimizer.AdamW(0.01, parameters=[idle, busy])
    busy.sum().backward()
    opt.step()
    np.testing.assert_allclose(descend(opt), adam_by_hand(shrink=0.01), 1e-12)


@pytest.mark.parametrize(
    ("clip", "expected"),
    [
        (nn.ClipGradByValue(3.5), [[3, -3.5], [3.5]]),
        (nn.ClipGradByNorm(10), [[3, -4], [10]]),
        (nn.ClipGradByGlobalNorm(6.5), [[1.5, -2], [6]]),
    ],
)
def test_clipping(clip, expected):
    parameters = [nn.Parameter(np.zeros(size)) for size in (2, 1, 1)]
    parameters[0].grad, parameters[1].grad = np.array([3.0, -4.0]), np.array([12.0])
    optimizer.SGD(1, parameters, grad_clip=clip).step()
    assert [(-parameter).tolist() for parameter in parameters] == [*expected, [0]]


def test_rates_multiply():
    slow = rt.create_parameter([1], attr=rt.ParamAttr(initializer=0, learning_rate=0.5))
    plain = rt.to_tensor([0.0], stop_gradient=False)
    opt = optimizer.SGD(1, [{"params": [slow], "learning_rate": 0.25}, {"params": [plain, plain]}])
    opt.set_lr(8)
    (slow + plain).backward()
    opt.step()
    assert (slow.item(), plain.item(), opt.get_lr()) == (-1, -8, 8)


def test_training_resumes_from_a_state_dict():
    def adam(start):
        return optimizer.Adam(lr.ExponentialDecay(0.1, 0.5), parameters=[nn.Parameter(start)])

    first = adam(START)
    first.scheduler.step()
    second = adam(descend(first))
    state = first.state_dict()
    expected = descend(first)
    second.set_state_dict(state)
    np.testing.assert_array_equal(descend(second), expected)
    assert second.scheduler.last_epoch == 1
    with pytest.raises(ValueError, match="another optimizer"):
        optimizer.SGD(0.1, second.parameters).set_state_dict(state)


@pytest.mark.parametrize(
    ("schedule", "expected"),
    [
        (lambda: lr.StepDecay(8, 2, 0.5), [8, 8, 4, 4, 2]),
        (lambda: lr.MultiStepDecay(8, [1, 4], 0.5), [8, 4, 4, 4, 2]),
        (lambda: lr.CosineAnnealingDecay(5, 3, 1), [5, 4, 2, 1, 2]),
        (lambda: lr.LambdaDecay(12, lambda epoch: 1 / (1 + epoch)), [12, 6, 4, 3, 2.4]),
        (lambda: lr.LinearWarmup(lr.ExponentialDecay(8, 0.5), 2, 0, 8), [0, 4, 8, 4, 2]),
    ],
)
def test_schedules(schedule, expected):
    opt = optimizer.SGD(schedule(), [nn.Parameter(START)])
    for rate in expected:
        assert opt.get_lr() == pytest.approx(rate)
        opt.scheduler.step()
    with pytest.raises(RuntimeError, match="scheduler"):
        opt.set_lr(1)


@pytest.mark.parametrize(
    ("options", "error"),
    [
        ({"learning_rate": -1}, ValueError),
        ({"beta2": 1}, ValueError),
        ({"parameters": []}, ValueError),
        ({"parameters": None}, TypeError),
        ({"parameters": [START]}, TypeError),
        ({"parameters": [{"params": [], "lr": 1}]}, ValueError),
        ({"grad_clip": 1.0}, TypeError),
    ],
)
def test_bad_options_are_refused(options, error):
    with pytest.raises(error):
        optimizer.Adam(**{"parameters": [nn.Parameter(START)], **options})
