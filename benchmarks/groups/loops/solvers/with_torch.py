"""The same algorithms in torch, each as a trip that `loop` repeats."""

import torch


def kepler_newton(loop, mean_anomaly, eccentricity):
    def trip(anomaly, error):
        anomaly = anomaly - error / (1 - eccentricity * anomaly.cos())
        error = anomaly - eccentricity * anomaly.sin() - mean_anomaly
        return error.abs().max() < 1e-12, anomaly, error

    start = mean_anomaly + eccentricity * mean_anomaly.sin()
    return loop.until(trip, start, start - eccentricity * start.sin() - mean_anomaly, limit=50)[0]


def simplex_bisection(loop, v, total):
    def trip(low, high):
        middle = (low + high) / 2
        above = (v - middle).relu().sum() > total
        low, high = middle.where(above, low), high.where(above, middle)
        return high - low <= 1e-12, low, high

    return (v - loop.until(trip, v.min() - total, v.max())[0]).relu()


def conjugate_gradient(loop, a, b):
    def trip(x, r, p, rr):
        ap = a @ p
        alpha = rr / (p @ ap)
        r = r - alpha * ap
        rr_new = r @ r
        return rr_new.sqrt() <= 1e-10, x + alpha * p, r, r + (rr_new / rr) * p, rr_new

    return loop.until(trip, torch.zeros_like(b), b.clone(), b.clone(), b @ b)[0]


def jacobi(loop, a, b):
    diagonal = a.diag()

    def trip(x, residual):
        x = x + residual / diagonal
        residual = b - a @ x
        return residual.norm() <= 1e-10, x, residual

    return loop.until(trip, torch.zeros_like(b), b.clone())[0]


def sinkhorn(loop, cost, a, b):
    kernel = (-cost / 0.02).exp()

    def trip(u, _):
        v = b / (u @ kernel)
        u = a / (kernel @ v)
        return (v * (u @ kernel) - b).abs().sum() <= 1e-10, u, v

    u, v = loop.until(trip, torch.ones_like(a), torch.ones_like(b))
    return u[:, None] * kernel * v


def heat_relaxation(loop, u, tolerance):
    def trip(u):
        new = u.clone()
        new[1:-1, 1:-1] = 0.25 * (u[:-2, 1:-1] + u[2:, 1:-1] + u[1:-1, :-2] + u[1:-1, 2:])
        return (new - u).abs().max() <= tolerance, new

    return loop.until(trip, u)[0]


def value_iteration(loop, transitions, rewards):
    def trip(value):
        improved = (rewards + 0.9 * (transitions @ value)).amax(0)
        return (improved - value).abs().max() < 1e-9, improved

    return loop.until(trip, torch.zeros_like(rewards[0]))[0]


def page_rank(loop, links, damping):
    n = len(links)
    transition = damping * links / links.sum(0)

    def trip(rank):
        new_rank = transition @ rank + (1 - damping) / n
        return (new_rank - rank).norm(1) < 1e-12, new_rank

    return loop.until(trip, links.new_full((n,), 1 / n), limit=500)[0]


def newton_system(loop, a, b):
    def trip(x, iterations, residual):
        x = x - torch.linalg.solve(a + x.cosh().diag(), residual)
        residual = a @ x + x.sinh() - b
        return residual.norm() <= 1e-10, x, iterations + 1, residual

    x = torch.full_like(b, 3.0)
    return loop.until(trip, x, torch.tensor(0), a @ x + x.sinh() - b, limit=50)[:2]


def lanczos(loop, a, start, steps):
    """Shapes are fixed, so it projects on the whole basis, whose later rows are still zero."""

    def trip(basis, q):
        w = a @ q
        alpha = w @ q
        w = w - (basis @ w) @ basis
        return alpha, w.norm(), w / w.norm()

    basis, alphas, betas = a.new_zeros(steps, len(a)), a.new_zeros(steps), a.new_zeros(steps)
    q = start / start.norm()
    for j in range(steps):
        basis[j] = q
        alphas[j], betas[j], q = loop.run(trip, basis, q)
        if betas[j] < 1e-10:
            break
    return alphas, betas


def newton_schulz(loop, a):
    identity = torch.eye(len(a), dtype=a.dtype)

    def trip(x, product):
        x = x @ (2 * identity - product)
        product = a @ x
        return (identity - product).abs().max() <= 1e-10, x, product

    x = a.T.contiguous() / (a * a).sum()
    return loop.until(trip, x, a @ x)[0]


def bellman_ford(loop, weights, source):
    def trip(distance):
        relaxed = distance.minimum((distance[:, None] + weights).amin(0))
        return (relaxed == distance).all(), relaxed

    distance = torch.full_like(weights[0], torch.inf)
    distance[source] = 0
    return loop.until(trip, distance, limit=len(weights) - 1)[0]
