import numpy as np

from benchmarks.suite import Suite

suite = Suite(__package__)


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


def cluster(rng, n):
    return rng.normal(size=(n, 3)), 0.3 * rng.normal(size=(n, 3)), rng.uniform(0.5, 1.5, n) / n, 1.0


def accelerations(positions, masses):
    offsets = positions[np.newaxis, :, :] - positions[:, np.newaxis, :]
    inverse_cubes = (np.sum(offsets**2, axis=2) + 0.01) ** -1.5
    return np.sum(offsets * (masses * inverse_cubes)[:, :, np.newaxis], axis=1)


@suite.add(cluster, 5, 60)
def leapfrog(positions, velocities, masses, end):
    t = 0.0
    pull = accelerations(positions, masses)
    while t < end:
        dt = 0.01 / np.sqrt(np.abs(pull).max())
        velocities = velocities + 0.5 * dt * pull
        positions = positions + dt * velocities
        pull = accelerations(positions, masses)
        velocities = velocities + 0.5 * dt * pull
        t += dt
    return positions, velocities


def symbols(rng, n):
    transition, emission = rng.dirichlet(np.ones(n), n), rng.dirichlet(np.ones(10), n)
    return np.log(transition), np.log(emission), rng.integers(10, size=200)


@suite.add(symbols, 5, 50)
def forward_algorithm(transition, emission, observations):
    alpha = emission[:, observations[0]] - np.log(len(transition))
    for symbol in observations[1:]:
        scores = alpha[:, None] + transition
        peak = scores.max(axis=0)
        alpha = peak + np.log(np.exp(scores - peak).sum(axis=0)) + emission[:, symbol]
    return np.logaddexp.reduce(alpha)


def gated_model(rng, width):
    shapes = (100, 10), (4 * width, 10), (4 * width, width), 4 * width
    inputs, *weights = (rng.normal(size=shape).astype(np.float32) for shape in shapes)
    return inputs, *(weight / width**0.5 for weight in weights)


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


@suite.add(gated_model, 12, 100, tolerance=1e-4, without=["torch-compiled"])
def lstm(inputs, w, u, bias):
    h = np.zeros(u.shape[1], dtype=inputs.dtype)
    c = np.zeros_like(h)
    outputs = []
    for x in inputs:
        i, f, g, o = np.split(w @ x + u @ h + bias, 4)
        c = sigmoid(f) * c + sigmoid(i) * np.tanh(g)
        h = sigmoid(o) * np.tanh(c)
        outputs.append(h)
    return np.stack(outputs)


def complex_plane(rng, n):
    return np.linspace(-2, 0.6, n) + 1j * np.linspace(-1.2, 1.2, n)[:, None], 50


@suite.add(complex_plane, 10, 120)
def mandelbrot(c, limit):
    z = np.zeros_like(c)
    counts = np.zeros(c.shape, dtype=np.int64)
    for _ in range(limit):
        active = np.abs(z) <= 2
        if not active.any():
            break
        z = np.where(active, z**2 + c, z)
        counts += active
    return counts
