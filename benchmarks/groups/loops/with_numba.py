"""Numba has no `max` along an axis and no stacked `@`, so these spell out the loops."""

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


def value_iteration(transitions, rewards):
    value = np.zeros(rewards.shape[1])
    while True:
        improved = rewards[0] + 0.9 * (transitions[0] @ value)
        for action in range(1, len(rewards)):
            improved = np.maximum(improved, rewards[action] + 0.9 * (transitions[action] @ value))
        if np.abs(improved - value).max() < 1e-9:
            return improved
        value = improved
