"""The same algorithms in torch, each as a trip that `loop` repeats."""

import torch
from torch.nn import functional


def k_means(loop, points, centres):
    def trip(centres):
        labels = ((points[:, None] - centres) ** 2).sum(2).argmin(1)
        members = functional.one_hot(labels, len(centres)).double()
        moved = members.T @ points / members.sum(0).clamp(min=1)[:, None]
        return (moved - centres).abs().max() < 1e-9, moved

    return loop.until(trip, centres, limit=30)[0]


def gaussian_mixture(loop, x, means):
    def trip(previous, *model):
        means, variances, weights = model
        density = weights * (-0.5 * (x[:, None] - means) ** 2 / variances).exp() / variances.sqrt()
        total = density.sum(1)
        likelihood = total.log().mean()
        done = likelihood - previous < 1e-7
        share = density / total[:, None]
        counts = share.sum(0)
        means = x @ share / counts
        fitted = means, (share * (x[:, None] - means) ** 2).sum(0) / counts, counts / len(x)
        return done, likelihood, *(old.where(done, new) for old, new in zip(model, fitted, strict=True))

    ones = torch.ones_like(means)
    return loop.until(trip, x.new_tensor(-torch.inf), means, ones, ones / len(means), limit=40)[1:]


def logistic_descent(loop, x, y):
    def trip(w):
        gradient = ((x @ w).sigmoid() - y) @ x / len(y) + 0.01 * w
        done = gradient.norm() < 1e-6
        return done, w.where(done, w - gradient)

    return loop.until(trip, torch.zeros_like(x[0]), limit=200)[0]


def rosenbrock(x):
    return (10 * (x[1:] - x[:-1].square()).square() + (1 - x[:-1]).square()).sum()


def backtracking_descent(loop, x):
    def linearise(x):
        gap = x[1:] - x[:-1].square()
        gradient = functional.pad(-40 * x[:-1] * gap - 2 * (1 - x[:-1]), (0, 1)) + functional.pad(
            20 * gap, (1, 0)
        )
        return rosenbrock(x), gradient, gradient @ gradient

    def attempt(rate, x, value, gradient, slope):
        accepted = rosenbrock(x - rate * gradient) <= value - 0.3 * rate * slope
        return accepted, rate.where(accepted, rate / 2), x, value, gradient, slope

    for _ in range(100):
        value, gradient, slope = loop.run(linearise, x)
        if slope < 1e-10:
            break
        x = x - loop.until(attempt, x.new_ones(()), x, value, gradient, slope)[0] * gradient
    return x


def lasso_fista(loop, a, b, penalty):
    def trip(previous, z, t):
        x = functional.softshrink(z - 0.25 * ((a @ z - b) @ a), 0.25 * penalty)
        t_next = (1 + (1 + 4 * t**2).sqrt()) / 2
        return (x - previous).norm() < 1e-8, x, x + (t - 1) / t_next * (x - previous), t_next

    return loop.until(trip, *a.new_zeros(2, a.shape[1]), a.new_ones(()), limit=300)[0]


def lasso_by_coordinate(loop, a, b, penalty):
    def update(residual, column, square, old):
        new = functional.softshrink(column @ residual + square * old, penalty) / square
        return residual - column * (new - old), new

    columns, squares = a.T.contiguous(), a.square().sum(0)
    w, residual = torch.zeros_like(squares), b
    for _ in range(100):
        previous = w
        residual, w = loop.scan(update, residual, columns, squares, w)
        if (w - previous).abs().max() < 1e-8:
            break
    return w


def nonnegative_factors(loop, v, w, h):
    def trip(previous, w, h):
        h = h * (w.T @ v) / (w.T @ w @ h + 1e-9)
        w = w * (v @ h.T) / (w @ h @ h.T + 1e-9)
        error = (v - w @ h).norm()
        return previous - error < 1e-3 * error, error, w, h

    return loop.until(trip, v.new_tensor(torch.inf), w, h, limit=200)[1:]


def geometric_median(loop, points):
    def trip(median):
        weights = 1 / (points - median).norm(dim=1).clamp(min=1e-12)
        moved = weights @ points / weights.sum()
        return (moved - median).norm() < 1e-10, moved

    return loop.until(trip, points.mean(0))[0]


def rastrigin(x):
    return (x**2 - 10 * (2 * torch.pi * x).cos() + 10).sum(1)


def particle_swarm(loop, x, noise):
    def trip(own, social, x, velocity, best, best_cost):
        leader = best[best_cost.argmin(0, keepdim=True)]
        velocity = 0.7 * velocity + 1.5 * own * (best - x) + 1.5 * social * (leader - x)
        x = (x + velocity).clamp(-5, 5)
        cost = rastrigin(x)
        best, best_cost = x.where((cost < best_cost)[:, None], best), cost.minimum(best_cost)
        return best_cost.min() < 1e-6, x, velocity, best, best_cost

    state = x, torch.zeros_like(x), x.clone(), rastrigin(x)
    for own, social in noise:
        done, *state = loop.run(trip, own, social, *state)
        if done:
            break
    *_, best, best_cost = state
    return best[best_cost.argmin()], best_cost.min()
