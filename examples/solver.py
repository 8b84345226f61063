"""Find the temperature of a heated plate with conjugate gradients.

How often the loop runs, and which `return` ends it, depend on the data. One program serves every case.

    python examples/solver.py
"""

import timeit

import numpy as np

import dy2st


def laplacian(u):
    """The five-point stencil, on a grid whose border is held at zero."""
    out = np.zeros_like(u)
    out[1:-1, 1:-1] = 4 * u[1:-1, 1:-1] - u[:-2, 1:-1] - u[2:, 1:-1] - u[1:-1, :-2] - u[1:-1, 2:]
    return out


@dy2st.to_static(full_graph=True)
def solve(heat, tolerance=1e-8, most_steps=1000):
    """The temperature `u` for which `laplacian(u) == heat`, and the number of steps that it took."""
    u = np.zeros_like(heat)
    residual = heat.copy()
    direction = heat.copy()
    error = np.sum(residual**2)
    for step in range(most_steps):
        if np.sqrt(error) < tolerance:
            return u, step
        response = laplacian(direction)
        length = error / np.sum(direction * response)
        u += length * direction
        residual -= length * response
        previous, error = error, np.sum(residual**2)
        direction = residual + (error / previous) * direction
    raise RuntimeError("the solver did not converge")


def heaters(size=32):
    """Ways to heat the plate, from the easiest to solve to the hardest."""
    arch = np.sin(np.linspace(0, np.pi, size))[1:-1]
    spot = np.zeros((size - 2, size - 2))
    spot[size // 4, size // 3] = 1
    inside = {"none": 0 * spot, "smooth": np.outer(arch, arch), "even": 1 + 0 * spot, "one spot": spot}
    return {name: np.pad(heat, 1) for name, heat in inside.items()}


def main():
    for name, heat in heaters().items():
        u, steps = solve(heat)
        misfit = np.abs(laplacian(u) - heat).max()
        print(f"{name:>8}: {steps:3} steps, hottest point {u.max():7.3f}, largest misfit {misfit:.0e}")
    print(f"programs compiled: {len(solve.program_cache)}")

    plain = min(timeit.repeat(lambda: solve.dygraph_function(heat), number=1, repeat=20))
    compiled = min(timeit.repeat(lambda: solve(heat), number=1, repeat=20))
    print(
        f"NumPy {plain * 1e3:.2f} ms, dy2st {compiled * 1e3:.2f} ms: {plain / compiled:.1f} times the speed"
    )


if __name__ == "__main__":
    main()
