"""The same algorithms with `lax` control flow."""

import jax
import jax.numpy as jnp
from jax import lax

from benchmarks.groups.loops.stepping.workloads import accelerations, log_density


def van_der_pol(y):
    x, v = jnp.split(y, 2)
    return jnp.concatenate((v, 2.0 * (1 - x * x) * v - x))


def adaptive_runge_kutta(y, end):
    def step(state):
        t, h, y, k1 = state
        h = jnp.minimum(h, end - t)
        k2 = van_der_pol(y + 0.5 * h * k1)
        k3 = van_der_pol(y + 0.75 * h * k2)
        trial = y + h * (2 * k1 + 3 * k2 + 4 * k3) / 9
        k4 = van_der_pol(trial)
        error = jnp.abs(h * (-5 * k1 + 6 * k2 + 8 * k3 - 9 * k4) / 72).max() / 1e-5
        ok = error <= 1.0
        scale = jnp.clip(0.9 * (error + 1e-12) ** (-1 / 3), 0.2, 4.0)
        return jnp.where(ok, t + h, t), h * scale, jnp.where(ok, trial, y), jnp.where(ok, k4, k1)

    return lax.while_loop(lambda s: s[0] < end, step, (0.0, 0.01, y, van_der_pol(y)))[2]


def kalman_filter(f, h, q, r, observations):
    def step(state, observation):
        x, p = f @ state[0], f @ state[1] @ f.T + q
        gain = p @ h.T @ jnp.linalg.inv(h @ p @ h.T + r)
        x = x + gain @ (observation - h @ x)
        return (x, p - gain @ h @ p), x

    return lax.scan(step, (jnp.zeros(len(f)), jnp.eye(len(f))), observations)[1]


def adaptive_filter(signal, desired, taps):
    def step(weights, t):
        window = lax.dynamic_slice(signal, (t - taps,), (taps,))
        error = desired[t - 1] - weights @ window
        return weights + 0.5 * error * window / (window @ window + 1e-6), error

    weights, errors = lax.scan(step, jnp.zeros(taps), jnp.arange(taps, len(signal)))
    return weights, jnp.pad(errors, (taps, 0))


def viterbi(transition, emission):
    def forward(score, emitted):
        candidates = score[:, None] + transition
        return candidates.max(axis=0) + emitted, candidates.argmax(axis=0)

    score, came_from = lax.scan(forward, emission[0], emission[1:])
    first, rest = lax.scan(lambda state, back: (back[state], state), score.argmax(), came_from, reverse=True)
    return jnp.concatenate((first[None], rest))


def metropolis(steps, thresholds):
    def step(state, drawn):
        x, current, accepted = state
        proposal = x + drawn[0]
        proposed = log_density(proposal)
        accept = drawn[1] < proposed - current
        x = jnp.where(accept, proposal, x)
        return (x, jnp.where(accept, proposed, current), accepted + accept), x

    x = jnp.zeros(steps.shape[1])
    (_, _, accepted), samples = lax.scan(step, (x, log_density(x), 0), (steps, thresholds))
    return samples, accepted


def greedy_decode(embedding, recurrent, output, limit):
    def step(carried):
        t, token, state, tokens = carried
        state = jnp.tanh(embedding[token] + state @ recurrent)
        token = jnp.argmax(state @ output)
        return t + 1, token, state, tokens.at[t].set(token)

    start = 0, 1, jnp.zeros(len(recurrent), jnp.float32), jnp.zeros(limit, jnp.int64)
    return lax.while_loop(lambda s: (s[0] < limit) & (s[1] != 0), step, start)[3]


def leapfrog(positions, velocities, masses, end):
    def step(state):
        t, positions, velocities, pull = state
        dt = 0.01 / jnp.sqrt(jnp.abs(pull).max())
        velocities = velocities + 0.5 * dt * pull
        positions = positions + dt * velocities
        pull = accelerations(positions, masses)
        return t + dt, positions, velocities + 0.5 * dt * pull, pull

    start = 0.0, positions, velocities, accelerations(positions, masses)
    return lax.while_loop(lambda s: s[0] < end, step, start)[1:3]


def forward_algorithm(transition, emission, observations):
    def step(alpha, symbol):
        return jax.nn.logsumexp(alpha[:, None] + transition, axis=0) + emission[:, symbol], None

    start = emission[:, observations[0]] - jnp.log(len(transition))
    return jax.nn.logsumexp(lax.scan(step, start, observations[1:])[0])


def lstm(inputs, w, u, bias):
    def step(state, x):
        i, f, g, o = jnp.split(w @ x + u @ state[0] + bias, 4)
        c = jax.nn.sigmoid(f) * state[1] + jax.nn.sigmoid(i) * jnp.tanh(g)
        h = jax.nn.sigmoid(o) * jnp.tanh(c)
        return (h, c), h

    return lax.scan(step, (jnp.zeros_like(u[0]), jnp.zeros_like(u[0])), inputs)[1]


def mandelbrot(c, limit):
    def step(state):
        i, z, counts = state
        active = jnp.abs(z) <= 2
        return i + 1, jnp.where(active, z**2 + c, z), counts + active

    start = 0, jnp.zeros_like(c), jnp.zeros(c.shape, jnp.int64)
    return lax.while_loop(lambda s: (s[0] < limit) & (jnp.abs(s[1]) <= 2).any(), step, start)[2]
