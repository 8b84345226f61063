"""The training steps under `jax.jit`, with their state donated so that it is updated in place."""

import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import lax

from benchmarks.groups.training.problems import DEEPEST, HEADS, MOMENTUM, RATE, TOLERANCE, Problem


def _dense(layer: Any, x: Any) -> Any:
    return x @ layer[0].T + layer[1]


def _mlp(layers: Any, x: Any) -> Any:
    return functools.reduce(lambda x, layer: jax.nn.relu(_dense(layer, x)), layers, x)


def _rnn(layers: Any, x: Any) -> Any:
    def advance(state: Any, inputs: Any) -> tuple[Any, None]:
        return jnp.tanh(_dense(layers[0], inputs) + _dense(layers[1], state)), None

    return lax.scan(advance, jnp.tanh(_dense(layers[0], x[:, 0])), x.swapaxes(0, 1)[1:])[0]


def _gru(layers: Any, x: Any) -> Any:
    def advance(state: Any, inputs: Any) -> tuple[Any, None]:
        given, kept = jnp.split(_dense(layers[0], inputs), 3, 1), jnp.split(_dense(layers[1], state), 3, 1)
        reset, update = jax.nn.sigmoid(given[0] + kept[0]), jax.nn.sigmoid(given[1] + kept[1])
        return (1 - update) * jnp.tanh(given[2] + reset * kept[2]) + update * state, None

    return lax.scan(advance, jnp.zeros((len(x), layers[1][0].shape[1]), x.dtype), x.swapaxes(0, 1))[0]


def _normalised(layer: Any, x: Any) -> Any:
    return jax.nn.standardize(x, epsilon=1e-5) * layer[0] + layer[1]


def _transformer(layers: Any, x: Any) -> Any:
    first_norm, project, mix, second_norm, widen, narrow = layers
    heads = _dense(project, _normalised(first_norm, x)).reshape(*x.shape[:2], 3, HEADS, -1)
    x = x + _dense(mix, jax.nn.dot_product_attention(*jnp.unstack(heads, axis=2)).reshape(x.shape))
    hidden = jax.nn.gelu(_dense(widen, _normalised(second_norm, x)), approximate=False)
    return (x + _dense(narrow, hidden)).mean(axis=1)


def _cnn(layers: Any, x: Any) -> Any:
    for weight, bias in layers:
        x = jax.nn.relu(lax.conv(x, weight, (1, 1), "SAME") + bias[:, None, None])
        x = lax.reduce_window(x, -jnp.inf, lax.max, (1, 1, 2, 2), (1, 1, 2, 2), "VALID")
    return x.reshape(len(x), -1)


def _equilibrium(layers: Any, x: Any) -> Any:
    """JAX cannot differentiate a `while` in reverse, so every trip is scanned and the late ones skip."""
    drive = _dense(layers[0], x)

    def repeat(state: Any) -> tuple[Any, Any]:
        new = jnp.tanh(drive + _dense(layers[1], state))
        return new, jnp.abs(new - state).max() < TOLERANCE

    def trip(carry: Any, _: None) -> tuple[Any, None]:
        state, settled = carry
        return lax.cond(settled, lambda state: (state, settled), repeat, state), None

    return lax.scan(trip, (jnp.tanh(drive), jnp.array(False)), length=DEEPEST)[0][0]


MODELS = {model.__name__[1:]: model for model in (_mlp, _rnn, _gru, _transformer, _cnn, _equilibrium)}


def _updated(optimizer: str, count: Any, value: Any, grad: Any, *state: Any) -> tuple[Any, ...]:
    if optimizer == "sgd":
        return (value - RATE * grad,)
    if optimizer == "momentum":
        velocity = MOMENTUM * state[0] + grad
        return value - RATE * velocity, velocity
    mean, square = 0.9 * state[0] + 0.1 * grad, 0.999 * state[1] + 0.001 * grad**2
    change = mean / (1 - 0.9**count) / (jnp.sqrt(square / (1 - 0.999**count)) + 1e-8)
    return value - RATE * change, mean, square


def training_step(problem: Problem) -> tuple[Callable[[], Any], Callable[[], Any]]:
    arrays, *batch = problem.arrays()
    x, labels = map(jnp.asarray, batch)
    features = MODELS[problem.model]
    extra = {"sgd": 0, "momentum": 1, "adam": 2}[problem.optimizer]

    def loss_of(parameters: Any, x: Any, labels: Any) -> Any:
        *layers, head = zip(parameters[::2], parameters[1::2], strict=True)
        logs = jax.nn.log_softmax(_dense(head, features(layers, x)))
        return -jnp.take_along_axis(logs, labels[:, None], 1).mean()

    @functools.partial(jax.jit, donate_argnums=(0, 1))
    def compiled(slots: Any, count: Any, x: Any, labels: Any) -> Any:
        loss, grads = jax.value_and_grad(loss_of)([slot[0] for slot in slots], x, labels)
        pairs = zip(slots, grads, strict=True)
        return loss, [_updated(problem.optimizer, count, s[0], g, *s[1:]) for s, g in pairs], count + 1

    slots = [(jnp.array(array), *(jnp.zeros_like(array) for _ in range(extra))) for array in arrays]
    count = jnp.float32(1)

    def step() -> Any:
        nonlocal slots, count
        loss, slots, count = compiled(slots, count, x, labels)
        return loss.block_until_ready()

    return step, lambda: [slot[0] for slot in slots]
