"""Numba has no `max` along an axis, and widens float32 beside a Python number."""

import numpy as np


def viterbi(transition, emission):
    steps, states = emission.shape
    came_from = np.zeros((steps, states), np.int64)
    score = emission[0].copy()
    for t in range(1, steps):
        best = score[0] + transition[0]
        for i in range(1, states):
            for j in range(states):
                candidate = score[i] + transition[i, j]
                if candidate > best[j]:
                    best[j] = candidate
                    came_from[t, j] = i
        score = best + emission[t]
    path = np.zeros(steps, np.int64)
    path[-1] = score.argmax()
    for t in range(steps - 1, 0, -1):
        path[t - 1] = came_from[t, path[t]]
    return path


def forward_algorithm(transition, emission, observations):
    states = len(transition)
    alpha = emission[:, observations[0]] - np.log(states)
    for symbol in observations[1:]:
        previous = alpha.copy()
        for j in range(states):
            peak, total = -np.inf, 0.0
            for i in range(states):
                peak = max(peak, previous[i] + transition[i, j])
            for i in range(states):
                total += np.exp(previous[i] + transition[i, j] - peak)
            alpha[j] = peak + np.log(total) + emission[j, symbol]
    return alpha.max() + np.log(np.exp(alpha - alpha.max()).sum())


def lstm(inputs, w, u, bias):
    n, one = u.shape[1], np.float32(1)
    h, c = np.zeros(n, np.float32), np.zeros(n, np.float32)
    outputs = np.empty((len(inputs), n), np.float32)
    for t in range(len(inputs)):
        i, f, g, o = (w @ inputs[t] + u @ h + bias).reshape(4, n)
        c = c / (one + np.exp(-f)) + np.tanh(g) / (one + np.exp(-i))
        h = np.tanh(c) / (one + np.exp(-o))
        outputs[t] = h
    return outputs
