"""Dense and sparse linear algebra."""

import numpy as np

from benchmarks.groups.kernels.registry import suite


def square(rng, n):
    return (rng.normal(size=(n, n)),)


def positive_definite(rng, n):
    factor = rng.normal(size=(n, n))
    return (factor @ factor.T + n * np.eye(n),)


@suite.add(positive_definite, 120, in_place=True)
def cholesky_by_rows(a):
    for i in range(len(a)):
        for j in range(i):
            a[i, j] = (a[i, j] - np.dot(a[i, :j], a[j, :j])) / a[j, j]
        a[i, i] = np.sqrt(a[i, i] - np.dot(a[i, :i], a[i, :i]))


@suite.add(square, 200, in_place=True)
def lu_with_pivoting(a):
    n = len(a)
    order = np.arange(n)
    for k in range(n - 1):
        pivot = k + np.argmax(np.abs(a[k:, k]))
        if pivot != k:
            row = a[k].copy()
            a[k] = a[pivot]
            a[pivot] = row
            order[k], order[pivot] = order[pivot], order[k]
        a[k + 1 :, k] /= a[k, k]
        a[k + 1 :, k + 1 :] -= np.outer(a[k + 1 :, k], a[k, k + 1 :])
    return order


@suite.add(square, 100)
def gram_schmidt(a):
    q = a.T.copy()
    r = np.zeros_like(a)
    for k in range(len(q)):
        r[k, k] = np.linalg.norm(q[k])
        q[k] /= r[k, k]
        for j in range(k + 1, len(q)):
            r[k, j] = q[k] @ q[j]
            q[j] -= r[k, j] * q[k]
    return q.T, r


def tridiagonal(rng, n):
    return rng.uniform(size=n), 3 + rng.uniform(size=n), rng.uniform(size=n), rng.normal(size=n)


@suite.add(tridiagonal, 20000, in_place=True)
def thomas_solver(lower, diagonal, upper, right):
    n = len(right)
    for i in range(1, n):
        factor = lower[i] / diagonal[i - 1]
        diagonal[i] -= factor * upper[i - 1]
        right[i] -= factor * right[i - 1]
    right[-1] /= diagonal[-1]
    for i in range(n - 2, -1, -1):
        right[i] = (right[i] - upper[i] * right[i + 1]) / diagonal[i]


def sparse_rows(rng, n):
    starts = np.concatenate(([0], rng.integers(1, 30, n).cumsum()))
    return starts, rng.integers(n, size=starts[-1]), rng.normal(size=starts[-1]), rng.normal(size=n)


@suite.add(sparse_rows, 10000)
def sparse_product(starts, columns, entries, x):
    y = np.empty(len(starts) - 1)
    for i in range(len(y)):
        start, stop = starts[i], starts[i + 1]
        y[i] = entries[start:stop] @ x[columns[start:stop]]
    return y


def road_map(rng, n):
    return (rng.integers(1, 1000, (n, n)).astype(np.int32),)


@suite.add(road_map, 200, in_place=True)
def floyd_warshall(distance):
    for k in range(len(distance)):
        distance[:] = np.minimum(distance, distance[:, k : k + 1] + distance[k])


def samples(rng, shape):
    return (rng.normal(size=shape),)


@suite.add(samples, (400, 200))
def correlation_matrix(data):
    rows, columns = data.shape
    centred = data - data.sum(axis=0) / rows
    centred /= np.sqrt((centred**2).sum(axis=0))
    result = np.eye(columns)
    for i in range(columns - 1):
        result[i, i + 1 :] = centred[:, i] @ centred[:, i + 1 :]
        result[i + 1 :, i] = result[i, i + 1 :]
    return result


def covariance(rng, n):
    samples = rng.normal(size=(n, 2 * n))
    return (samples @ samples.T / n,)


@suite.add(covariance, 8)
def qr_iteration(a):
    for _ in range(30):
        q, r = np.linalg.qr(a)
        a = r @ q
        if np.abs(np.tril(a, -1)).max() < 1e-9:
            break
    return np.diag(a).copy()
