"""Grids, fluids, particles and fractals."""

import numpy as np

from benchmarks.groups.kernels.registry import suite


def two_planes(rng, n):
    return rng.normal(size=(n, n)), rng.normal(size=(n, n)), 40


@suite.add(two_planes, 300, in_place=True)
def wave_2d(u, previous, steps):
    for _ in range(steps):
        laplacian = u[2:, 1:-1] + u[:-2, 1:-1] + u[1:-1, 2:] + u[1:-1, :-2] - 4 * u[1:-1, 1:-1]
        previous[1:-1, 1:-1] = 2 * u[1:-1, 1:-1] - previous[1:-1, 1:-1] + 0.2 * laplacian
        u, previous = previous, u


def cube(rng, n):
    return rng.normal(size=(n, n, n)), 20


@suite.add(cube, 48, in_place=True)
def diffusion_3d(u, steps):
    for _ in range(steps):
        u[1:-1, 1:-1, 1:-1] += 0.1 * (
            u[2:, 1:-1, 1:-1]
            + u[:-2, 1:-1, 1:-1]
            + u[1:-1, 2:, 1:-1]
            + u[1:-1, :-2, 1:-1]
            + u[1:-1, 1:-1, 2:]
            + u[1:-1, 1:-1, :-2]
            - 6 * u[1:-1, 1:-1, 1:-1]
        )


@suite.add(two_planes, 40, in_place=True)
def over_relaxation(u, source, sweeps):
    for _ in range(sweeps):
        for i in range(1, u.shape[0] - 1):
            for j in range(1, u.shape[1] - 1):
                average = 0.25 * (u[i - 1, j] + u[i + 1, j] + u[i, j - 1] + u[i, j + 1] - source[i, j])
                u[i, j] += 1.5 * (average - u[i, j])


def still_fluid(rng, n):
    return np.zeros((n, n)), np.zeros((n, n)), 30


@suite.add(still_fluid, 64, in_place=True)
def driven_cavity(stream, vorticity, steps):
    h = 1 / (len(stream) - 1)
    for _ in range(steps):
        for _ in range(20):
            around = stream[2:, 1:-1] + stream[:-2, 1:-1] + stream[1:-1, 2:] + stream[1:-1, :-2]
            stream[1:-1, 1:-1] = 0.25 * (around + h * h * vorticity[1:-1, 1:-1])
        vorticity[0, :] = -2 * stream[1, :] / h**2
        vorticity[-1, :] = -2 * stream[-2, :] / h**2 - 2 / h
        vorticity[:, 0] = -2 * stream[:, 1] / h**2
        vorticity[:, -1] = -2 * stream[:, -2] / h**2
        w = vorticity.copy()
        u = (stream[2:, 1:-1] - stream[:-2, 1:-1]) / (2 * h)
        v = (stream[1:-1, :-2] - stream[1:-1, 2:]) / (2 * h)
        carried = (u * (w[1:-1, 2:] - w[1:-1, :-2]) + v * (w[2:, 1:-1] - w[:-2, 1:-1])) / (2 * h)
        spread = (w[2:, 1:-1] + w[:-2, 1:-1] + w[1:-1, 2:] + w[1:-1, :-2] - 4 * w[1:-1, 1:-1]) / h**2
        vorticity[1:-1, 1:-1] += 0.002 * (0.01 * spread - carried)


def dam(rng, n):
    return np.where(np.arange(n) < n // 2, 2.0, 1.0), np.zeros(n), 300


@suite.add(dam, 2000)
def shallow_water(height, momentum, steps):
    for _ in range(steps):
        ratio = 0.45 / np.max(np.abs(momentum / height) + np.sqrt(9.81 * height))
        flux = momentum**2 / height + 0.5 * 9.81 * height**2
        height, momentum = (
            0.5
            * (
                np.roll(height, 1)
                + np.roll(height, -1)
                - ratio * (np.roll(momentum, -1) - np.roll(momentum, 1))
            ),
            0.5
            * (np.roll(momentum, 1) + np.roll(momentum, -1) - ratio * (np.roll(flux, -1) - np.roll(flux, 1))),
        )
    return height, momentum


def cluster(rng, n):
    return rng.normal(size=(n, 3)), rng.normal(size=(n, 3)), rng.uniform(size=n) / n, 10


@suite.add(cluster, 200, in_place=True)
def n_body(position, velocity, mass, steps):
    for _ in range(steps):
        offset = position[None, :, :] - position[:, None, :]
        weight = mass / ((offset**2).sum(axis=2) + 0.01) ** 1.5
        velocity += 0.01 * (offset * weight[:, :, None]).sum(axis=1)
        position += 0.01 * velocity


def atoms(rng, n):
    return rng.uniform(0, 10, (n, 3)), 10.0


@suite.add(atoms, 150)
def pair_histogram(position, box):
    counts = np.zeros(50, np.int64)
    for i in range(len(position)):
        for j in range(i):
            squared = 0.0
            for axis in range(3):
                gap = abs(position[i, axis] - position[j, axis])
                gap = min(gap, box - gap)
                squared += gap * gap
            shell = int(np.sqrt(squared) * 10)
            if shell < len(counts):
                counts[shell] += 2
    return counts


def complex_plane(rng, n):
    return np.linspace(-2, 0.6, n) + 1j * np.linspace(-1.2, 1.2, n)[:, None], 40


@suite.add(complex_plane, 100)
def mandelbrot_by_point(plane, limit):
    escape = np.zeros(plane.shape, np.int64)
    for i in range(plane.shape[0]):
        for j in range(plane.shape[1]):
            z, n = 0j, 0
            while n < limit and z.real**2 + z.imag**2 <= 4:
                z = z * z + plane[i, j]
                n += 1
            escape[i, j] = n
    return escape


@suite.add(complex_plane, 300)
def julia_by_mask(plane, limit):
    z = plane.ravel().copy()
    escape = np.zeros(len(z), np.int64)
    for n in range(limit):
        inside = np.abs(z) < 2
        escape[inside] = n
        z[inside] = z[inside] ** 2 + (-0.4 + 0.6j)
    return escape.reshape(plane.shape)


def colony(rng, n):
    return rng.integers(2, size=(n, n)).astype(np.uint8), 50


@suite.add(colony, 300, in_place=True)
def game_of_life(cells, generations):
    for _ in range(generations):
        columns = cells[:-2] + cells[1:-1] + cells[2:]
        block = columns[:, :-2] + columns[:, 1:-1] + columns[:, 2:]
        cells[1:-1, 1:-1] = (block == 3) | ((block == 4) & (cells[1:-1, 1:-1] == 1))
