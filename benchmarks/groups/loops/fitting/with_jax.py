"""The same algorithms with `lax` control flow."""

import jax
import jax.numpy as jnp
from jax import lax

from benchmarks.groups.loops.fitting.workloads import rosenbrock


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


def logistic_descent(x, y):
    def step(state):
        i, _, w = state
        gradient = x.T @ (1 / (1 + jnp.exp(-(x @ w))) - y) / len(y) + 0.01 * w
        done = jnp.linalg.norm(gradient) < 1e-6
        return i + 1, done, jnp.where(done, w, w - gradient)

    return lax.while_loop(lambda s: (s[0] < 200) & ~s[1], step, (0, False, jnp.zeros(x.shape[1])))[2]


def backtracking_descent(x):
    def step(state):
        i, _, x = state
        value, gradient = jax.value_and_grad(rosenbrock)(x)
        slope = gradient @ gradient
        rate = lax.while_loop(
            lambda rate: rosenbrock(x - rate * gradient) > value - 0.3 * rate * slope, lambda r: r / 2, 1.0
        )
        return i + 1, slope, jnp.where(slope < 1e-10, x, x - rate * gradient)

    return lax.while_loop(lambda s: (s[0] < 100) & (s[1] >= 1e-10), step, (0, 1.0, x))[2]


def soft_threshold(x, threshold):
    return x - jnp.clip(x, -threshold, threshold)


def lasso_fista(a, b, penalty):
    def step(state):
        i, _, previous, z, t = state
        x = soft_threshold(z - 0.25 * ((a @ z - b) @ a), 0.25 * penalty)
        t_next = (1 + jnp.sqrt(1 + 4 * t**2)) / 2
        return i + 1, jnp.linalg.norm(x - previous), x, x + (t - 1) / t_next * (x - previous), t_next

    x = jnp.zeros(a.shape[1])
    return lax.while_loop(lambda s: (s[0] < 300) & (s[1] >= 1e-8), step, (0, 1.0, x, x, 1.0))[2]


def lasso_by_coordinate(a, b, penalty):
    columns, squares = a.T, (a**2).sum(axis=0)

    def update(residual, coordinate):
        column, square, old = coordinate
        new = soft_threshold(column @ residual + square * old, penalty) / square
        return residual - column * (new - old), new

    def sweep(state):
        i, _, w, residual = state
        residual, new = lax.scan(update, residual, (columns, squares, w))
        return i + 1, jnp.abs(new - w).max(), new, residual

    return lax.while_loop(
        lambda s: (s[0] < 100) & (s[1] >= 1e-8), sweep, (0, 1.0, jnp.zeros_like(squares), b)
    )[2]


def nonnegative_factors(v, w, h):
    def step(state):
        i, _, previous, w, h = state
        h = h * (w.T @ v) / (w.T @ w @ h + 1e-9)
        w = w * (v @ h.T) / (w @ h @ h.T + 1e-9)
        error = jnp.linalg.norm(v - w @ h)
        return i + 1, previous - error < 1e-3 * error, error, w, h

    return lax.while_loop(lambda s: (s[0] < 200) & ~s[1], step, (0, False, jnp.inf, w, h))[3:]


def geometric_median(points):
    def step(state):
        weights = 1 / jnp.maximum(jnp.linalg.norm(points - state[0], axis=1), 1e-12)
        moved = weights @ points / weights.sum()
        return moved, jnp.linalg.norm(moved - state[0])

    return lax.while_loop(lambda s: s[1] >= 1e-10, step, (points.mean(axis=0), 1.0))[0]


def rastrigin(x):
    return (x**2 - 10 * jnp.cos(2 * jnp.pi * x) + 10).sum(axis=1)


def particle_swarm(x, noise):
    def step(state):
        i, x, velocity, best, best_cost = state
        own, social = noise[i]
        velocity = 0.7 * velocity + 1.5 * own * (best - x) + 1.5 * social * (best[best_cost.argmin()] - x)
        x = jnp.clip(x + velocity, -5, 5)
        cost = rastrigin(x)
        return (
            i + 1,
            x,
            velocity,
            jnp.where((cost < best_cost)[:, None], x, best),
            jnp.minimum(cost, best_cost),
        )

    start = 0, x, jnp.zeros_like(x), x, rastrigin(x)
    *_, best, best_cost = lax.while_loop(lambda s: (s[0] < len(noise)) & (s[4].min() >= 1e-6), step, start)
    return best[best_cost.argmin()], best_cost.min()
