"""The same algorithms in torch, each as a trip that `loop` repeats."""

import math

import torch


def van_der_pol(y):
    x, v = y.chunk(2)
    return torch.cat((v, 2.0 * (1 - x * x) * v - x))


def adaptive_runge_kutta(loop, y, end):
    def trip(y, k1, t, h):
        h = h.minimum(end - t)
        k2 = van_der_pol(y + 0.5 * h * k1)
        k3 = van_der_pol(y + 0.75 * h * k2)
        trial = y + h * (2 * k1 + 3 * k2 + 4 * k3) / 9
        k4 = van_der_pol(trial)
        error = (h * (-5 * k1 + 6 * k2 + 8 * k3 - 9 * k4) / 72).abs().max() / 1e-5
        ok, scale = error <= 1.0, (0.9 * (error + 1e-12) ** (-1 / 3)).clamp(0.2, 4.0)
        t = (t + h).where(ok, t)
        return t >= end, trial.where(ok, y), k4.where(ok, k1), t, h * scale

    return loop.until(trip, y, van_der_pol(y), y.new_zeros(()), y.new_tensor(0.01))[0]


def kalman_filter(loop, f, h, q, r, observations):
    def trip(state, observation):
        x, p = f @ state[0], f @ state[1] @ f.T + q
        gain = p @ h.T @ (h @ p @ h.T + r).inverse()
        x = x + gain @ (observation - h @ x)
        return (x, p - gain @ h @ p), x

    return loop.scan(trip, (f.new_zeros(len(f)), torch.eye(len(f), dtype=f.dtype)), observations)[1]


def adaptive_filter(loop, signal, desired, taps):
    def trip(weights, window, wanted):
        error = wanted - weights @ window
        return weights + 0.5 * error * window / (window @ window + 1e-6), error

    windows = signal[:-1].unfold(0, taps, 1)
    weights, errors = loop.scan(trip, signal.new_zeros(taps), windows, desired[taps - 1 : -1])
    return weights, torch.cat((errors.new_zeros(taps), errors))


def viterbi(loop, transition, emission):
    def trip(score, emitted):
        best, came_from = (score[:, None] + transition).max(0)
        return best + emitted, came_from

    score, came_from = loop.scan(trip, emission[0], emission[1:])
    path = [int(score.argmax())]
    for row in came_from.numpy()[::-1]:
        path.append(row[path[-1]])
    return torch.tensor(path[::-1])


def log_density(x):
    return -0.5 * x.square().sum() - 0.1 * (x[1:] - x[:-1].square()).square().sum()


def metropolis(loop, steps, thresholds):
    def trip(state, step, threshold):
        x, current, accepted = state
        proposal = x + step
        proposed = log_density(proposal)
        accept = threshold < proposed - current
        x = proposal.where(accept, x)
        return (x, proposed.where(accept, current), accepted + accept), x

    x = torch.zeros_like(steps[0])
    (_, _, accepted), samples = loop.scan(trip, (x, log_density(x), torch.tensor(0)), steps, thresholds)
    return samples, accepted


def greedy_decode(loop, embedding, recurrent, output, limit):
    def trip(embedded, state):
        state = (embedded + state @ recurrent).tanh()
        return (state @ output).argmax(), state

    token, state = 1, torch.zeros(len(recurrent))
    tokens = torch.zeros(limit, dtype=torch.int64)
    for t in range(limit):
        token, state = loop.run(trip, embedding[token], state)
        if token == 0:
            break
        tokens[t] = token
    return tokens


def accelerations(positions, masses):
    offsets = positions - positions[:, None]
    return (offsets * (masses * (offsets.square().sum(2) + 0.01).rsqrt() ** 3)[..., None]).sum(1)


def leapfrog(loop, positions, velocities, masses, end):
    def trip(positions, velocities, pull, t):
        dt = 0.01 / pull.abs().max().sqrt()
        velocities = velocities + 0.5 * dt * pull
        positions = positions + dt * velocities
        pull = accelerations(positions, masses)
        return t + dt >= end, positions, velocities + 0.5 * dt * pull, pull, t + dt

    return loop.until(trip, positions, velocities, accelerations(positions, masses), masses.new_zeros(()))[:2]


def forward_algorithm(loop, transition, emission, observations):
    def trip(alpha, emitted):
        return (alpha[:, None] + transition).logsumexp(0) + emitted

    first, *rest = emission.T[observations]
    alpha = first - math.log(len(transition))
    for emitted in rest:
        alpha = loop.run(trip, alpha, emitted)
    return alpha.logsumexp(0)


def lstm(inputs, w, u, bias):
    """The fused operator behind `nn.LSTM`, which runs the whole loop."""
    start = [inputs.new_zeros(1, 1, u.shape[1])] * 2
    options = {"num_layers": 1, "dropout": 0.0, "train": False, "bidirectional": False, "batch_first": False}
    return torch.lstm(inputs[:, None], start, [w, u, bias, torch.zeros_like(bias)], True, **options)[0][:, 0]


def mandelbrot(loop, c, limit):
    """Inductor generates no code for complex numbers, so the parts are kept apart."""
    real, imaginary = c.real.contiguous(), c.imag.contiguous()

    def trip(x, y, counts):
        active = x * x + y * y <= 4
        x, y = (x * x - y * y + real).where(active, x), (2 * x * y + imaginary).where(active, y)
        return ~active.any(), x, y, counts + active

    return loop.until(
        trip, *real.new_zeros(2, *c.shape), torch.zeros(c.shape, dtype=torch.int64), limit=limit
    )[2]
