"""The same algorithms with `lax` control flow."""

import jax.numpy as jnp
from jax import lax


def kepler_newton(mean_anomaly, eccentricity):
    def error_of(anomaly):
        return anomaly - eccentricity * jnp.sin(anomaly) - mean_anomaly

    def step(state):
        i, anomaly, error = state
        anomaly = anomaly - error / (1 - eccentricity * jnp.cos(anomaly))
        return i + 1, anomaly, error_of(anomaly)

    start = mean_anomaly + eccentricity * jnp.sin(mean_anomaly)
    return lax.while_loop(
        lambda s: (s[0] < 50) & (jnp.abs(s[2]).max() >= 1e-12), step, (0, start, error_of(start))
    )[1]


def simplex_bisection(v, total):
    def step(bracket):
        low, high = bracket
        middle = (low + high) / 2
        above = jnp.maximum(v - middle, 0.0).sum() > total
        return jnp.where(above, middle, low), jnp.where(above, high, middle)

    low, _ = lax.while_loop(lambda s: s[1] - s[0] > 1e-12, step, (v.min() - total, v.max()))
    return jnp.maximum(v - low, 0.0)


def conjugate_gradient(a, b):
    def step(state):
        x, r, p, rr = state
        ap = a @ p
        alpha = rr / (p @ ap)
        r = r - alpha * ap
        rr_new = r @ r
        return x + alpha * p, r, r + (rr_new / rr) * p, rr_new

    return lax.while_loop(lambda s: jnp.sqrt(s[3]) > 1e-10, step, (jnp.zeros_like(b), b, b, b @ b))[0]


def jacobi(a, b):
    diagonal = jnp.diag(a)
    return lax.while_loop(
        lambda x: jnp.linalg.norm(b - a @ x) > 1e-10, lambda x: x + (b - a @ x) / diagonal, jnp.zeros_like(b)
    )


def sinkhorn(cost, a, b):
    kernel = jnp.exp(-cost / 0.02)

    def step(state):
        v = b / (kernel.T @ state[0])
        u = a / (kernel @ v)
        return u, v, jnp.abs(v * (kernel.T @ u) - b).sum()

    u, v, _ = lax.while_loop(lambda s: s[2] > 1e-10, step, (jnp.ones_like(a), jnp.ones_like(b), 1.0))
    return u[:, None] * kernel * v


def heat_relaxation(u, tolerance):
    def step(state):
        u = state[0]
        new = u.at[1:-1, 1:-1].set(0.25 * (u[:-2, 1:-1] + u[2:, 1:-1] + u[1:-1, :-2] + u[1:-1, 2:]))
        return new, jnp.abs(new - u).max()

    return lax.while_loop(lambda s: s[1] > tolerance, step, (u, 1.0))[0]


def value_iteration(transitions, rewards):
    def step(state):
        improved = (rewards + 0.9 * (transitions @ state[0])).max(axis=0)
        return improved, jnp.abs(improved - state[0]).max()

    return lax.while_loop(lambda s: s[1] >= 1e-9, step, (jnp.zeros(rewards.shape[1]), 1.0))[0]


def page_rank(links, damping):
    n = len(links)
    transition = links / links.sum(axis=0)

    def step(state):
        i, rank, _ = state
        new_rank = damping * transition @ rank + (1 - damping) / n
        return i + 1, new_rank, jnp.abs(new_rank - rank).sum()

    return lax.while_loop(lambda s: (s[0] < 500) & (s[2] >= 1e-12), step, (0, jnp.ones(n) / n, 1.0))[1]


def newton_system(a, b):
    def step(state):
        x, iterations, residual = state
        x = x - jnp.linalg.solve(a + jnp.diag(jnp.cosh(x)), residual)
        return x, iterations + 1, a @ x + jnp.sinh(x) - b

    x = jnp.full_like(b, 3.0)
    start = x, 0, a @ x + jnp.sinh(x) - b
    return lax.while_loop(lambda s: (jnp.linalg.norm(s[2]) > 1e-10) & (s[1] < 50), step, start)[:2]


def lanczos(a, start, steps):
    """Shapes are fixed, so it projects on the whole basis, whose later rows are still zero."""

    def step(state):
        j, _, basis, alphas, betas = state
        w = a @ basis[j]
        alphas = alphas.at[j].set(w @ basis[j])
        w = w - (basis @ w) @ basis
        beta = jnp.linalg.norm(w)
        return j + 1, beta, basis.at[j + 1].set(w / beta), alphas, betas.at[j].set(beta)

    basis = jnp.zeros((steps + 1, len(start))).at[0].set(start / jnp.linalg.norm(start))
    state = 0, 1.0, basis, jnp.zeros(steps), jnp.zeros(steps)
    return lax.while_loop(lambda s: (s[0] < steps) & (s[1] >= 1e-10), step, state)[3:]


def newton_schulz(a):
    identity = jnp.eye(len(a))
    return lax.while_loop(
        lambda x: jnp.abs(identity - a @ x).max() > 1e-10,
        lambda x: x @ (2 * identity - a @ x),
        a.T / (a * a).sum(),
    )


def bellman_ford(weights, source):
    def step(state):
        i, distance, _ = state
        relaxed = jnp.minimum(distance, (distance[:, None] + weights).min(axis=0))
        return i + 1, relaxed, (relaxed != distance).any()

    start = 0, jnp.full(len(weights), jnp.inf).at[source].set(0), True
    return lax.while_loop(lambda s: (s[0] < len(weights) - 1) & s[2], step, start)[1]
