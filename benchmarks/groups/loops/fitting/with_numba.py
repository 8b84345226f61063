"""Numba has no `mean` or `norm` along an axis."""

import numpy as np


def geometric_median(points):
    median = points.sum(axis=0) / len(points)
    while True:
        moved, total = np.zeros_like(median), 0.0
        for point in points:
            square = 0.0
            for k in range(len(median)):
                square += (point[k] - median[k]) ** 2
            weight = 1 / max(np.sqrt(square), 1e-12)
            total += weight
            for k in range(len(median)):
                moved[k] += weight * point[k]
        moved /= total
        if np.linalg.norm(moved - median) < 1e-10:
            return moved
        median = moved
