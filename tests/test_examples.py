"""The examples that need only NumPy: each solves its problem, as one program, on each back end."""

import runpy
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

from dy2st import to_static

EXAMPLES = Path(__file__).parent.parent / "examples"


def load(name):
    return SimpleNamespace(**runpy.run_path(str(EXAMPLES / f"{name}.py")))


def both_forms(decorated, backend):
    plain = decorated.dygraph_function
    return plain, to_static(plain, backend=backend, full_graph=True)


def test_solver(backend):
    solver = load("solver")
    plain, static = both_forms(solver.solve, backend)
    counts = set()
    for heat in solver.heaters(12).values():
        (u, steps), (expected, expected_steps) = static(heat), plain(heat)
        np.testing.assert_allclose(u, expected, atol=1e-9, strict=True)
        np.testing.assert_allclose(solver.laplacian(u), heat, atol=1e-8)
        assert type(steps) is int and steps == expected_steps
        counts.add(steps)
    with pytest.raises(RuntimeError, match="did not converge"):
        static(np.full((12, 12), np.nan))
    assert len(counts) == 4 and len(static.program_cache) == 1


def test_orbit(backend):
    orbit = load("orbit")
    plain, static = both_forms(orbit.integrate, backend)
    for eccentricity in (0.0, 0.8):
        arguments = orbit.nearest_point(eccentricity), 2 * np.pi, 1e-6
        (path, rejected), (expected, expected_rejected) = static(*arguments), plain(*arguments)
        np.testing.assert_allclose(path, expected, atol=1e-7, strict=True)
        np.testing.assert_allclose(path[-1], path[0], atol=0.02)
        assert rejected == expected_rejected > 0
    assert len(static.program_cache) == 1


def test_decoder(backend):
    decoder = load("decoder")
    plain, static = both_forms(decoder.decode, backend)
    rng = np.random.default_rng(0)
    checks, word = decoder.make_code(rng), np.ones(240, bool)
    for noise, expected in ((0.2, word), (0.65, word), (1.5, None)):
        evidence = decoder.transmit(rng, word, noise)
        np.testing.assert_equal(static(evidence, checks), plain(evidence, checks))
        np.testing.assert_equal(static(evidence, checks)[0], expected)
    assert len(static.program_cache) == 1


@pytest.mark.parametrize("name", ["solver", "orbit", "decoder"])
def test_runs_as_a_script(name, capsys):
    load(name).main()
    assert "programs compiled: 1\n" in capsys.readouterr().out
