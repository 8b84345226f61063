"""Backward passes and updates inside a static function, against the undecorated function."""

import numpy as np
import pytest

import dy2st.runtime as rt
from dy2st import ConversionError, to_static
from dy2st.runtime import optimizer
from tests.capture.test_gradients import W, X, assert_close
from tests.runtime.autograd.differences import leaves


class Model:
    def __init__(self):
        self.w, self.v = leaves(W, W.T)
        self.optimizer = optimizer.Adam(0.05, parameters=[self.w, self.v], weight_decay=0.1)
        self.log = []

    def loss(self, x, n):
        h = np.tanh(x @ self.w)
        for _ in range(n):
            h = np.tanh(h @ self.v)
        return (h * h).mean()

    def update(self):
        self.optimizer.step()
        self.optimizer.clear_grad()

    def whole_step(self, x, n):
        loss = self.loss(x, n)
        loss.backward()
        self.update()
        return loss

    def keeps_gradients(self, x, n):
        self.loss(x, n).backward()
        return self.v.grad is None

    def steps_in_a_loop(self, x, n):
        losses = []
        for t in range(n):
            losses.append(self.whole_step(x[t], t).item())
        return losses

    def accumulates_in_a_loop(self, x, n):
        for t in range(n):
            self.loss(x[t], 1).backward()
        self.update()

    def steps_in_a_branch(self, x, n):
        loss = self.loss(x, n)
        if n % 2:
            loss.backward()
            self.update()
        else:
            (2 * loss).backward()
        return loss.detach()

    def truncates_its_history(self, x, n):
        h = x
        for _ in range(n):
            h = np.tanh(h.detach() @ self.w)
            h.sum().backward()
            self.update()
        return h.detach()

    def updates_by_hand(self, x, n):
        for _ in range(2):
            grads = rt.grad(self.loss(x, n), [self.w, self.v])
            with rt.no_grad():
                self.w -= 0.1 * grads[0]
                self.v[0] -= grads[1][0]
        return rt.grad(self.loss(x, n), self.v, allow_unused=True)

    def moves_its_input(self, x, n):
        for _ in range(n):
            x = x.detach()
            x.stop_gradient = False
            self.loss(x, 1).backward()
            x = (x + x.grad).detach()
        return x

    def has_its_own_leaf(self, x, n):
        z = rt.to_tensor(x, stop_gradient=False)
        for t in range(n):
            (z[t] * self.w).sum().backward()
        return z, z.grad

    def hooks_its_values(self, x, n):
        h = x @ self.w
        h.register_hook(lambda grad: self.log.append(grad.sum()))
        for _ in range(n):
            h = np.tanh(h @ self.v)
            h.register_hook(lambda grad: grad.clip(-0.1, 0.1))
        h.sum().backward()

    def freezes_a_parameter(self, x, n):
        self.v.stop_gradient = True
        self.whole_step(x, n)
        self.v.stop_gradient = False


STEPS = [name for name in vars(Model) if not name.startswith("_") and name not in ("loss", "update")]


def history(name, convert, prepare=lambda model: None):
    model = Model()
    prepare(model)
    step = convert(getattr(model, name))
    seen = []
    for n in (0, 2, 3, 0, 1):
        result = step(rt.to_tensor(X), np.int64(n))
        seen.append([result, model.w.clone(), model.v.clone(), model.w.grad, model.v.grad, list(model.log)])
    return seen


@pytest.fixture(params=["numpy", "native"])
def static(request):
    return lambda function: to_static(function, backend=request.param, full_graph=True)


@pytest.mark.parametrize("name", STEPS)
def test_steps_agree_with_eager(name, static):
    assert_close(history(name, static), history(name, lambda step: step))


def test_hooks_on_parameters_fire_as_they_do_eagerly(static):
    def add_hooks(model):
        model.w.register_hook(lambda grad: model.log.append("w") or grad * 2)
        model.v.register_post_accumulate_hook(lambda leaf: model.log.append(leaf.grad.sum()))

    assert_close(
        history("whole_step", static, add_hooks), history("whole_step", lambda step: step, add_hooks)
    )


@pytest.mark.parametrize("name", ["whole_step", "steps_in_a_loop"])
def test_a_step_is_one_program_that_never_calls_python(name, static):
    model = Model()
    step = static(getattr(model, name))
    for n in range(3):
        model.optimizer.set_lr(0.1 / (n + 1))
        step(rt.to_tensor(X), np.int64(n))
    assert len(step.program_cache) == 1
    assert "host" not in {op.name for op in step.program_cache.last().program.block.walk()}


def test_a_hook_added_later_is_seen(static):
    model, x = Model(), rt.to_tensor(X)
    step = static(model.keeps_gradients)
    step(x, 0)
    model.w.clear_grad()
    model.w.register_hook(lambda grad: grad * 0)
    step(x, 0)
    assert not model.w.grad.any()


def test_a_step_releases_its_graph_and_spoils_older_ones(static):
    model, x = Model(), rt.to_tensor(X)
    earlier = (model.w * model.w).sum()
    loss = static(model.whole_step)(x, 1)
    with pytest.raises(rt.GradientError, match="released"):
        loss.backward()
    with pytest.raises(rt.GradientError, match="changed in place"):
        earlier.backward()


def twice(w):
    loss = (w * w).sum()
    loss.backward()
    loss.backward()


def writes_a_leaf(w):
    w += 1


@pytest.mark.parametrize(
    "function, text",
    [(twice, "released"), (writes_a_leaf, "leaf"), (lambda w: w.detach().sum().backward(), "needs no")],
)
def test_errors_are_those_of_eager_code(function, text, static):
    for each in (function, static(function)):
        with pytest.raises(rt.GradientError, match=text):
            each(*leaves(W))


def test_a_backward_pass_cannot_leave_the_program(static):
    with pytest.raises(ConversionError, match="computed before the call"):
        static(lambda h: h.sum().backward())(leaves(W)[0] * 2)


def test_a_backward_pass_cannot_reach_an_earlier_trip(static):
    def function(w, n):
        h = w * 1
        for _ in range(n):
            h = h * w
            h.sum().backward(retain_graph=True)

    with pytest.raises(ConversionError, match="before this trip"):
        static(function)(*leaves(W), np.int64(2))
