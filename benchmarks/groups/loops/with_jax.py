"""The same algorithms with `lax` control flow."""

import jax.numpy as jnp
from jax import lax

from benchmarks.groups.loops.workloads import log_density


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


def k_means(points, centres):
    def step(state):
        i, centres, _ = state
        labels = ((points[:, None, :] - centres[None, :, :]) ** 2).sum(axis=2).argmin(axis=1)
        members = (labels[:, None] == jnp.arange(len(centres))).astype(points.dtype)
        moved = members.T @ points / jnp.maximum(members.sum(axis=0), 1.0)[:, None]
        return i + 1, moved, jnp.abs(moved - centres).max()

    return lax.while_loop(lambda s: (s[0] < 30) & (s[2] >= 1e-9), step, (0, centres, 1.0))[1]


def gaussian_mixture(x, means):
    def step(state):
        i, _, previous, model = state
        means, variances, weights = model
        density = weights * jnp.exp(-0.5 * (x[:, None] - means) ** 2 / variances) / jnp.sqrt(variances)
        total = density.sum(axis=1)
        likelihood = jnp.log(total).mean()
        done = likelihood - previous < 1e-7
        share = density / total[:, None]
        counts = share.sum(axis=0)
        means = x @ share / counts
        fitted = means, (share * (x[:, None] - means) ** 2).sum(axis=0) / counts, counts / len(x)
        return (
            i + 1,
            done,
            likelihood,
            tuple(jnp.where(done, *pair) for pair in zip(model, fitted, strict=True)),
        )

    model = means, jnp.ones_like(means), jnp.ones_like(means) / len(means)
    return lax.while_loop(lambda s: (s[0] < 40) & ~s[1], step, (0, False, -jnp.inf, model))[3]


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


def viterbi(transition, emission):
    def forward(score, emitted):
        candidates = score[:, None] + transition
        return candidates.max(axis=0) + emitted, candidates.argmax(axis=0)

    score, came_from = lax.scan(forward, emission[0], emission[1:])
    first, rest = lax.scan(lambda state, back: (back[state], state), score.argmax(), came_from, reverse=True)
    return jnp.concatenate((first[None], rest))


def value_iteration(transitions, rewards):
    def step(state):
        improved = (rewards + 0.9 * (transitions @ state[0])).max(axis=0)
        return improved, jnp.abs(improved - state[0]).max()

    return lax.while_loop(lambda s: s[1] >= 1e-9, step, (jnp.zeros(rewards.shape[1]), 1.0))[0]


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


def logistic_descent(x, y):
    def step(state):
        i, _, w = state
        gradient = x.T @ (1 / (1 + jnp.exp(-(x @ w))) - y) / len(y) + 0.01 * w
        done = jnp.linalg.norm(gradient) < 1e-6
        return i + 1, done, jnp.where(done, w, w - gradient)

    return lax.while_loop(lambda s: (s[0] < 200) & ~s[1], step, (0, False, jnp.zeros(x.shape[1])))[2]
