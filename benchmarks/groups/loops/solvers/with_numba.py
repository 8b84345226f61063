"""Numba has no `min` or `max` along an axis and no stacked `@`, so these spell out the loops."""

import numpy as np


def value_iteration(transitions, rewards):
    value = np.zeros(rewards.shape[1])
    while True:
        improved = rewards[0] + 0.9 * (transitions[0] @ value)
        for action in range(1, len(rewards)):
            improved = np.maximum(improved, rewards[action] + 0.9 * (transitions[action] @ value))
        if np.abs(improved - value).max() < 1e-9:
            return improved
        value = improved


def bellman_ford(weights, source):
    n = len(weights)
    distance = np.full(n, np.inf)
    distance[source] = 0
    for _ in range(n - 1):
        relaxed = distance.copy()
        for i in range(n):
            for j in range(n):
                relaxed[j] = min(relaxed[j], distance[i] + weights[i, j])
        if np.array_equal(relaxed, distance):
            break
        distance = relaxed
    return distance
