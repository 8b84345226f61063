"""Follow a comet once around its sun, with an integrator that chooses its own step size.

Steps are rejected and retried near the sun, and the path is a list whose length only the run can tell.

    python examples/orbit.py
"""

import numpy as np

import dy2st


def motion(state):
    position, velocity = state[:2], state[2:]
    return np.concatenate((velocity, -position / np.linalg.norm(position) ** 3))


@dy2st.to_static(full_graph=True)
def integrate(state, end, tolerance=1e-8):
    """The Bogacki-Shampine method. Gives every accepted state, and the number of rejected steps."""
    path, rejected = [state], 0
    time, step = 0.0, 0.1
    k1 = motion(state)
    while time < end:
        step = min(step, end - time)
        k2 = motion(state + step / 2 * k1)
        k3 = motion(state + step * 3 / 4 * k2)
        trial = state + step * (2 * k1 + 3 * k2 + 4 * k3) / 9
        k4 = motion(trial)
        error = np.abs(step * (-5 * k1 + 6 * k2 + 8 * k3 - 9 * k4) / 72).max()
        if error <= tolerance:
            time, state, k1 = time + step, trial, k4
            path.append(state)
        else:
            rejected += 1
        step *= np.clip(0.9 * np.cbrt(tolerance / error), 0.2, 5.0)
    return np.stack(path), rejected


def nearest_point(eccentricity):
    """Position and velocity on an orbit that takes the time 2 pi."""
    return np.array([1 - eccentricity, 0, 0, np.sqrt((1 + eccentricity) / (1 - eccentricity))])


def main():
    for eccentricity in (0.0, 0.5, 0.9, 0.97):
        path, rejected = integrate(nearest_point(eccentricity), 2 * np.pi)
        gap = np.linalg.norm(path[-1, :2] - path[0, :2])
        steps = f"{len(path) - 1:4} steps and {rejected} rejected"
        print(f"eccentricity {eccentricity:.2f}: {steps}, ends {gap:.0e} from its start")
    print(f"programs compiled: {len(integrate.program_cache)}")


if __name__ == "__main__":
    main()
