"""Dynamic programming, bits and signals."""

import numpy as np

from benchmarks.groups.kernels.registry import suite


def two_words(rng, n):
    return rng.integers(4, size=n), rng.integers(4, size=n)


@suite.add(two_words, 200)
def edit_distance(a, b):
    table = np.zeros((len(a) + 1, len(b) + 1), np.int64)
    table[:, 0] = np.arange(len(a) + 1)
    table[0, :] = np.arange(len(b) + 1)
    for i in range(1, len(a) + 1):
        for j in range(1, len(b) + 1):
            cost = 0 if a[i - 1] == b[j - 1] else 1
            table[i, j] = min(table[i - 1, j] + 1, table[i, j - 1] + 1, table[i - 1, j - 1] + cost)
    return table[-1, -1]


def goods(rng, n):
    return rng.integers(1, 200, n), rng.uniform(size=n), 10000


@suite.add(goods, 500)
def knapsack(weights, values, capacity):
    best = np.zeros(capacity + 1)
    for i in range(len(weights)):
        w = weights[i]
        best[w:] = np.maximum(best[w:], best[:-w] + values[i])
    return best


def message(rng, n):
    return (rng.integers(256, size=n).astype(np.uint8),)


@suite.add(message, 10000)
def crc32(data):
    crc = 0xFFFFFFFF
    for byte in data:
        crc ^= int(byte)
        for _ in range(8):
            crc = (crc >> 1) ^ 0xEDB88320 if crc & 1 else crc >> 1
    return crc ^ 0xFFFFFFFF


@suite.add(lambda rng, n: (n,), 1000000)
def prime_sieve(limit):
    is_prime = np.ones(limit, np.bool_)
    is_prime[:2] = False
    p = 2
    while p * p < limit:
        if is_prime[p]:
            is_prime[p * p :: p] = False
        p += 1
    return np.nonzero(is_prime)[0]


def noise(rng, n):
    return (rng.normal(size=n),)


@suite.add(noise, 500, in_place=True)
def insertion_sort(a):
    for i in range(1, len(a)):
        item = a[i]
        j = i - 1
        while j >= 0 and a[j] > item:
            a[j + 1] = a[j]
            j -= 1
        a[j + 1] = item


def filtered_noise(rng, n):
    return rng.normal(size=n), np.array([0.2, 0.4, 0.2]), np.array([1.0, -0.4, 0.2])


@suite.add(filtered_noise, 30000)
def biquad_filter(x, b, a):
    y = np.empty_like(x)
    first = second = 0.0
    for n in range(len(x)):
        y[n] = b[0] * x[n] + first
        first = b[1] * x[n] - a[1] * y[n] + second
        second = b[2] * x[n] - a[2] * y[n]
    return y


@suite.add(noise, 4096)
def radix_2_fft(x):
    n = len(x)
    spectrum = x.astype(np.complex128).reshape(1, n)
    while spectrum.shape[0] < n:
        rows, half = spectrum.shape[0], spectrum.shape[1] // 2
        twiddle = np.exp(-1j * np.pi * np.arange(rows) / rows)
        even, odd = spectrum[:, :half], twiddle[:, None] * spectrum[:, half:]
        spectrum = np.vstack((even + odd, even - odd))
    return spectrum.ravel()


def picture(rng, n):
    return rng.uniform(size=(n, n)).astype(np.float32), rng.uniform(size=(5, 5)).astype(np.float32)


@suite.add(picture, 100, tolerance=1e-5)
def image_filter(image, weights):
    size = len(weights)
    result = np.empty((image.shape[0] - size + 1, image.shape[1] - size + 1), np.float32)
    for i in range(result.shape[0]):
        for j in range(result.shape[1]):
            result[i, j] = np.sum(image[i : i + size, j : j + size] * weights)
    return result


@suite.add(noise, 200)
def median_clipping(x):
    for _ in range(20):
        centre = np.median(x)
        spread = np.median(np.abs(x - centre))
        clipped = 0.99 * np.clip(x, centre - 2 * spread, centre + 2 * spread)
        if np.abs(clipped - x).max() < 1e-9:
            break
        x = clipped
    return x


@suite.add(noise, 300)
def histogram_flattening(x):
    for _ in range(10):
        counts, edges = np.histogram(x, 16)
        shares = np.cumsum(counts) / len(x)
        x = x + 0.1 * shares[np.clip(np.digitize(x, edges) - 1, 0, 15)]
    return x
