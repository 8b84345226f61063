import numpy as np

from benchmarks.suite import Suite

suite = Suite(__package__)


def orbits(rng, n):
    return rng.uniform(0, 2 * np.pi, n), rng.uniform(0, 0.8, n)


@suite.add(orbits, 32, 8192)
def kepler_newton(mean_anomaly, eccentricity):
    anomaly = mean_anomaly + eccentricity * np.sin(mean_anomaly)
    for _ in range(50):
        error = anomaly - eccentricity * np.sin(anomaly) - mean_anomaly
        if np.max(np.abs(error)) < 1e-12:
            break
        anomaly = anomaly - error / (1 - eccentricity * np.cos(anomaly))
    return anomaly


def scores(rng, n):
    return rng.normal(size=n), 1.0


@suite.add(scores, 64, 16384)
def simplex_bisection(v, total):
    low, high = v.min() - total, v.max()
    while high - low > 1e-12:
        middle = (low + high) / 2
        if np.maximum(v - middle, 0.0).sum() > total:
            low = middle
        else:
            high = middle
    return np.maximum(v - low, 0.0)


def positive_system(rng, n):
    factor = rng.normal(size=(n, n))
    return factor @ factor.T / n + 0.05 * np.eye(n), rng.normal(size=n)


@suite.add(positive_system, 24, 256)
def conjugate_gradient(a, b):
    x = np.zeros_like(b)
    r = b.copy()
    p = r.copy()
    rr = r @ r
    while np.sqrt(rr) > 1e-10:
        ap = a @ p
        alpha = rr / (p @ ap)
        x += alpha * p
        r -= alpha * ap
        rr_new = r @ r
        p = r + (rr_new / rr) * p
        rr = rr_new
    return x


def dominant_system(rng, n):
    a = rng.uniform(0, 1, (n, n))
    return a + np.diag(1.1 * a.sum(axis=1)), rng.normal(size=n)


@suite.add(dominant_system, 16, 200)
def jacobi(a, b):
    diagonal = np.diag(a)
    x = np.zeros_like(b)
    while np.linalg.norm(b - a @ x) > 1e-10:
        x = x + (b - a @ x) / diagonal
    return x


def transport(rng, n):
    source, target = rng.uniform(size=(2, n, 2))
    return ((source[:, None] - target) ** 2).sum(axis=2), np.full(n, 1 / n), rng.dirichlet(np.full(n, 5.0))


@suite.add(transport, 16, 256)
def sinkhorn(cost, a, b):
    kernel = np.exp(-cost / 0.02)
    u, v = np.ones_like(a), np.ones_like(b)
    error = 1.0
    while error > 1e-10:
        v = b / (kernel.T @ u)
        u = a / (kernel @ v)
        error = np.abs(v * (kernel.T @ u) - b).sum()
    return u[:, None] * kernel * v


def plate(rng, n):
    u = np.zeros((n, n))
    u[0] = rng.uniform(0.5, 1, n)
    return u, 1e-3


@suite.add(plate, 16, 128)
def heat_relaxation(u, tolerance):
    change = 1.0
    while change > tolerance:
        new = u.copy()
        new[1:-1, 1:-1] = 0.25 * (u[:-2, 1:-1] + u[2:, 1:-1] + u[1:-1, :-2] + u[1:-1, 2:])
        change = np.abs(new - u).max()
        u = new
    return u


def decision_process(rng, n):
    return rng.dirichlet(np.ones(n), (4, n)), rng.uniform(size=(4, n))


@suite.add(decision_process, 12, 128)
def value_iteration(transitions, rewards):
    value = np.zeros(rewards.shape[1])
    while True:
        improved = (rewards + 0.9 * (transitions @ value)).max(axis=0)
        if np.abs(improved - value).max() < 1e-9:
            return improved
        value = improved


def web(rng, n):
    links = (rng.uniform(size=(n, n)) < 3 / n) + np.roll(np.eye(n), 1, axis=0)
    return links, 0.85


@suite.add(web, 20, 300)
def page_rank(links, damping):
    n = links.shape[0]
    transition = links / links.sum(axis=0)
    rank = np.ones(n) / n
    for _ in range(500):
        new_rank = damping * transition @ rank + (1 - damping) / n
        if np.linalg.norm(new_rank - rank, 1) < 1e-12:
            return new_rank
        rank = new_rank
    return rank


@suite.add(positive_system, 5, 50)
def newton_system(a, b):
    x = np.full(len(b), 3.0)
    iterations = 0
    residual = a @ x + np.sinh(x) - b
    while np.linalg.norm(residual) > 1e-10 and iterations < 50:
        jacobian = a + np.diag(np.cosh(x))
        x = x - np.linalg.solve(jacobian, residual)
        residual = a @ x + np.sinh(x) - b
        iterations += 1
    return x, iterations


@suite.add(lambda rng, n: (*positive_system(rng, n), 20), 40, 350)
def lanczos(a, start, steps):
    basis = np.zeros((len(start), steps + 1))
    alphas, betas = np.zeros(steps), np.zeros(steps)
    basis[:, 0] = start / np.linalg.norm(start)
    for j in range(steps):
        w = a @ basis[:, j]
        alphas[j] = np.dot(w, basis[:, j])
        w -= basis[:, : j + 1] @ (basis[:, : j + 1].T @ w)
        betas[j] = np.linalg.norm(w)
        if betas[j] < 1e-10:
            break
        basis[:, j + 1] = w / betas[j]
    return alphas, betas


@suite.add(lambda rng, n: positive_system(rng, n)[:1], 6, 70)
def newton_schulz(a):
    identity = np.eye(a.shape[0])
    x = a.T / np.sum(a * a)
    while np.max(np.abs(identity - a @ x)) > 1e-10:
        x = x @ (2 * identity - a @ x)
    return x


def roads(rng, n):
    gaps = np.abs(np.arange(n)[:, None] - np.arange(n))
    return np.where(gaps <= 1 + n // 30, gaps * rng.uniform(1, 2, (n, n)), np.inf), 0


@suite.add(roads, 18, 250)
def bellman_ford(weights, source):
    distance = np.full(len(weights), np.inf)
    distance[source] = 0
    for _ in range(len(weights) - 1):
        relaxed = np.minimum(distance, np.min(distance[:, None] + weights, axis=0))
        if np.array_equal(relaxed, distance):
            break
        distance = relaxed
    return distance
