import numpy as np

from benchmarks.suite import Suite

suite = Suite(__package__)


def blobs(rng, shape):
    n, k = shape
    points = 2 * rng.normal(size=(k, 4))[rng.integers(k, size=n)] + rng.normal(size=(n, 4))
    return points, points[:k].copy()


@suite.add(blobs, (200, 3), (4000, 8))
def k_means(points, centres):
    for _ in range(30):
        distances = ((points[:, None, :] - centres[None, :, :]) ** 2).sum(axis=2)
        members = (np.argmin(distances, axis=1)[:, None] == np.arange(len(centres))).astype(np.float64)
        moved = members.T @ points / np.maximum(members.sum(axis=0), 1.0)[:, None]
        shift = np.abs(moved - centres).max()
        centres = moved
        if shift < 1e-9:
            break
    return centres


def two_peaks(rng, n):
    return rng.normal(size=n) + 3 * rng.integers(2, size=n), np.array([-1.0, 1.0, 4.0])


@suite.add(two_peaks, 100, 5000)
def gaussian_mixture(x, means):
    variances = np.ones_like(means)
    weights = np.ones_like(means) / len(means)
    previous = -np.inf
    for _ in range(40):
        density = weights * np.exp(-0.5 * (x[:, None] - means) ** 2 / variances) / np.sqrt(variances)
        total = density.sum(axis=1)
        likelihood = np.log(total).mean()
        if likelihood - previous < 1e-7:
            break
        previous = likelihood
        share = density / total[:, None]
        counts = share.sum(axis=0)
        means = x @ share / counts
        variances = (share * (x[:, None] - means) ** 2).sum(axis=0) / counts
        weights = counts / len(x)
    return means, variances, weights


def labelled(rng, shape):
    x = rng.normal(size=shape)
    return x, (x @ rng.normal(size=shape[1]) + rng.normal(size=shape[0]) > 0).astype(np.float64)


@suite.add(labelled, (64, 4), (2000, 32))
def logistic_descent(x, y):
    w = np.zeros(x.shape[1])
    for _ in range(200):
        p = 1 / (1 + np.exp(-(x @ w)))
        gradient = x.T @ (p - y) / len(y) + 0.01 * w
        if np.linalg.norm(gradient) < 1e-6:
            break
        w -= gradient
    return w


def rosenbrock(x):
    return np.sum(10 * (x[1:] - x[:-1] ** 2) ** 2 + (1 - x[:-1]) ** 2)


def rosenbrock_gradient(x):
    gradient = np.zeros_like(x)
    gradient[:-1] = -40 * x[:-1] * (x[1:] - x[:-1] ** 2) - 2 * (1 - x[:-1])
    gradient[1:] += 20 * (x[1:] - x[:-1] ** 2)
    return gradient


@suite.add(lambda rng, n: [rng.uniform(0, 1.5, n)], 6, 1500)
def backtracking_descent(x):
    for _ in range(100):
        value, gradient = rosenbrock(x), rosenbrock_gradient(x)
        slope = np.dot(gradient, gradient)
        if slope < 1e-10:
            break
        rate = 1.0
        while rosenbrock(x - rate * gradient) > value - 0.3 * rate * slope:
            rate *= 0.5
        x = x - rate * gradient
    return x


def sparse_regression(rng, shape):
    a = rng.normal(size=shape) / shape[0] ** 0.5
    truth = rng.normal(size=shape[1]) * (rng.uniform(size=shape[1]) < 0.3)
    return a, a @ truth + 0.01 * rng.normal(size=shape[0]), 0.05


def soft_threshold(x, threshold):
    return np.sign(x) * np.maximum(np.abs(x) - threshold, 0.0)


@suite.add(sparse_regression, (30, 12), (300, 150))
def lasso_fista(a, b, penalty):
    rate = 0.25
    x = np.zeros(a.shape[1])
    z, t = x.copy(), 1.0
    for _ in range(300):
        previous = x
        x = soft_threshold(z - rate * (a.T @ (a @ z - b)), rate * penalty)
        t_next = (1 + np.sqrt(1 + 4 * t**2)) / 2
        z = x + (t - 1) / t_next * (x - previous)
        t = t_next
        if np.linalg.norm(x - previous) < 1e-8:
            break
    return x


@suite.add(sparse_regression, (30, 12), (500, 60))
def lasso_by_coordinate(a, b, penalty):
    w = np.zeros(a.shape[1])
    residual = b.copy()
    squares = (a**2).sum(axis=0)
    for _ in range(100):
        largest = 0.0
        for j in range(a.shape[1]):
            new = soft_threshold(a[:, j] @ residual + squares[j] * w[j], penalty) / squares[j]
            residual -= a[:, j] * (new - w[j])
            largest = max(largest, abs(new - w[j]))
            w[j] = new
        if largest < 1e-8:
            break
    return w


def ratings(rng, shape):
    rows, columns, rank = shape
    w, w_start = rng.uniform(size=(2, rows, rank))
    h, h_start = rng.uniform(size=(2, rank, columns))
    return w**3 @ h**3 + 0.1 * rng.uniform(size=(rows, columns)), w_start, h_start


@suite.add(ratings, (12, 9, 3), (150, 110, 10))
def nonnegative_factors(v, w, h):
    previous = np.inf
    for _ in range(200):
        h = h * (w.T @ v) / (w.T @ w @ h + 1e-9)
        w = w * (v @ h.T) / (w @ h @ h.T + 1e-9)
        error = np.linalg.norm(v - w @ h)
        if previous - error < 1e-3 * error:
            break
        previous = error
    return w, h


@suite.add(lambda rng, shape: [rng.exponential(size=shape)], (25, 2), (3000, 5))
def geometric_median(points):
    median = points.mean(axis=0)
    while True:
        weights = 1 / np.maximum(np.linalg.norm(points - median, axis=1), 1e-12)
        moved = (points * weights[:, None]).sum(axis=0) / weights.sum()
        if np.linalg.norm(moved - median) < 1e-10:
            return moved
        median = moved


def swarm(rng, shape):
    return rng.uniform(-5, 5, shape), rng.uniform(size=(60, 2, *shape))


def rastrigin(x):
    return np.sum(x**2 - 10 * np.cos(2 * np.pi * x) + 10, axis=1)


@suite.add(swarm, (15, 3), (200, 20))
def particle_swarm(x, noise):
    velocity = np.zeros_like(x)
    best, best_cost = x.copy(), rastrigin(x)
    for own, social in noise:
        leader = best[np.argmin(best_cost)]
        velocity = 0.7 * velocity + 1.5 * own * (best - x) + 1.5 * social * (leader - x)
        x = np.clip(x + velocity, -5, 5)
        cost = rastrigin(x)
        improved = cost < best_cost
        best[improved] = x[improved]
        best_cost[improved] = cost[improved]
        if best_cost.min() < 1e-6:
            break
    return best[np.argmin(best_cost)], best_cost.min()
