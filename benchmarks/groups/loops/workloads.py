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


def oscillators(rng, n):
    return rng.uniform(-2, 2, 2 * n), 5.0


def van_der_pol(y):
    n = len(y) // 2
    x, v = y[:n], y[n:]
    return np.concatenate((v, 2.0 * (1 - x * x) * v - x))


@suite.add(oscillators, 2, 256, tolerance=1e-5)
def adaptive_runge_kutta(y, end):
    t, h = 0.0, 0.01
    k1 = van_der_pol(y)
    while t < end:
        h = min(h, end - t)
        k2 = van_der_pol(y + 0.5 * h * k1)
        k3 = van_der_pol(y + 0.75 * h * k2)
        trial = y + h * (2 * k1 + 3 * k2 + 4 * k3) / 9
        k4 = van_der_pol(trial)
        error = np.max(np.abs(h * (-5 * k1 + 6 * k2 + 8 * k3 - 9 * k4) / 72)) / 1e-5
        if error <= 1.0:
            t, y, k1 = t + h, trial, k4
        h = h * min(4.0, max(0.2, 0.9 * (error + 1e-12) ** (-1 / 3)))
    return y


def track(rng, shape):
    states, observed = shape
    transition = np.eye(states) + 0.1 * np.eye(states, k=observed)
    noises = 0.01 * np.eye(states), 0.5 * np.eye(observed)
    return transition, np.eye(observed, states), *noises, rng.normal(size=(200, observed)).cumsum(axis=0)


@suite.add(track, (4, 2), (24, 12))
def kalman_filter(f, h, q, r, observations):
    x = np.zeros(len(f))
    p = np.eye(len(f))
    estimates = np.empty((len(observations), len(f)))
    for t in range(len(observations)):
        x = f @ x
        p = f @ p @ f.T + q
        gain = p @ h.T @ np.linalg.inv(h @ p @ h.T + r)
        x = x + gain @ (observations[t] - h @ x)
        p = p - gain @ h @ p
        estimates[t] = x
    return estimates


def echo(rng, taps):
    signal = rng.normal(size=1000 + taps)
    return signal, np.convolve(signal, rng.normal(size=taps))[: len(signal)], taps


@suite.add(echo, 8, 256)
def adaptive_filter(signal, desired, taps):
    weights = np.zeros(taps)
    errors = np.zeros(len(signal))
    for t in range(taps, len(signal)):
        window = signal[t - taps : t]
        errors[t] = desired[t - 1] - weights @ window
        weights += 0.5 * errors[t] * window / (window @ window + 1e-6)
    return weights, errors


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


def hidden_markov(rng, n):
    return np.log(rng.dirichlet(np.ones(n), n)), np.log(rng.uniform(size=(300, n)))


@suite.add(hidden_markov, 6, 64)
def viterbi(transition, emission):
    steps, states = emission.shape
    came_from = np.zeros((steps, states), np.int64)
    score = emission[0]
    for t in range(1, steps):
        candidates = score[:, None] + transition
        came_from[t] = candidates.argmax(axis=0)
        score = candidates.max(axis=0) + emission[t]
    path = np.zeros(steps, np.int64)
    path[-1] = score.argmax()
    for t in range(steps - 1, 0, -1):
        path[t - 1] = came_from[t, path[t]]
    return path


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


def proposals(rng, n):
    return rng.normal(size=(2000, n)) / np.sqrt(n), np.log(rng.uniform(size=2000))


def log_density(x):
    return -0.5 * np.sum(x**2) - 0.1 * np.sum((x[1:] - x[:-1] ** 2) ** 2)


@suite.add(proposals, 4, 128)
def metropolis(steps, thresholds):
    x = np.zeros(steps.shape[1])
    current = log_density(x)
    samples = np.empty_like(steps)
    accepted = 0
    for i in range(len(steps)):
        proposal = x + steps[i]
        proposed = log_density(proposal)
        if thresholds[i] < proposed - current:
            x, current = proposal, proposed
            accepted += 1
        samples[i] = x
    return samples, accepted


def recurrent_model(rng, shape):
    width, vocabulary = shape
    shapes = (vocabulary, width), (width, width), (width, vocabulary)
    embedding, recurrent, output = (rng.normal(size=shape).astype(np.float32) for shape in shapes)
    return embedding, recurrent * (0.7 / width**0.5), output, 100


@suite.add(recurrent_model, (16, 64), (128, 1000))
def greedy_decode(embedding, recurrent, output, limit):
    state = np.zeros(len(recurrent), np.float32)
    tokens = np.zeros(limit, np.int64)
    token = 1
    for t in range(limit):
        state = np.tanh(embedding[token] + state @ recurrent)
        token = np.argmax(state @ output)
        if token == 0:
            break
        tokens[t] = token
    return tokens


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
