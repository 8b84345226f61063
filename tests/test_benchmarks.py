"""The benchmark's workloads are a test suite too, and its harness must not pass a wrong answer."""

import functools
import json

import numpy as np
import pytest

from benchmarks import __main__ as command
from benchmarks import groups, harness
from benchmarks.suite import Suite


def smallest_cases():
    cases = {}
    for group in ("loops", "kernels", "dense"):
        for case in groups.cases(group):
            cases.setdefault(case.name, case)
    return cases


CASES = smallest_cases()


@pytest.fixture(autouse=True)
def no_pauses(monkeypatch):
    monkeypatch.setattr(harness, "MOST_NAPS", 0)


def assert_matches_numpy(case, engine):
    answer, expected = (harness.first_call(case.engines[name]())[1] for name in (engine, "numpy"))
    assert expected
    harness.check_answer(answer, expected, case.tolerance)


@pytest.mark.parametrize("name", CASES)
def test_workload_is_captured_whole_and_matches_numpy(name, backend):
    assert_matches_numpy(CASES[name], "dy2st" if backend == "native" else "dy2st-numpy")


@pytest.mark.parametrize("name", [name for name, case in CASES.items() if "torch" in case.engines])
def test_torch_version_matches_numpy(name):
    pytest.importorskip("torch")
    assert_matches_numpy(CASES[name], "torch")


def test_a_workload_can_do_without_a_peer():
    suite = Suite("benchmarks.groups.dense")
    suite.add(lambda rng, n: [np.ones(n)], 3, without=["numba"])(np.sum)
    (case,) = suite.cases()
    assert "numba" not in case.engines and "jax" in case.engines


def test_engines_take_turns():
    calls = []
    names = ["numpy", "dy2st"]
    engines = {
        name: functools.partial(harness.Runner, functools.partial(calls.append, name)) for name in names
    }
    harness.measure(harness.Case("case", "", engines), names, seconds=0)
    assert calls == names * (1 + harness.ROUNDS)


def test_the_fastest_round_counts_and_a_late_failure_loses_one_engine():
    engines = {
        "numpy": lambda: harness.Runner([3.0, 1.0, 2.0, 0.5].pop, times_itself=True),
        "dy2st": lambda: harness.Runner([1.0, 1.0].pop, times_itself=True),
    }
    timings = harness.measure(harness.Case("case", "", engines), engines, seconds=0)
    assert timings["numpy"].steady == 1.0
    assert timings["dy2st"].steady is None and "IndexError" in timings["dy2st"].error


@pytest.mark.parametrize("wrong", [np.array([1.0, 2.1]), np.array([1.0, np.nan]), np.ones(3), None])
def test_a_wrong_answer_gets_no_time(wrong):
    engines = {
        "numpy": lambda: harness.Runner(lambda: np.array([1.0, 2.0])),
        "dy2st": lambda: harness.Runner(lambda: wrong),
    }
    (timing,) = harness.measure(harness.Case("case", "", engines), ["dy2st"], seconds=0).values()
    assert timing.steady is None and "WrongAnswer" in timing.error


def test_command_writes_a_table_and_reuses_saved_peers(tmp_path):
    saved, table = tmp_path / "peers.json", tmp_path / "table.md"
    chosen = ["loops", "-k", "jacobi 16", "--seconds", "0"]
    table.write_text("# Page\n\n## Results\nstale", "utf-8")
    assert command.main([*chosen, "--engines", "numpy", "--save", str(saved)]) == 0
    assert list(json.loads(saved.read_text("utf-8"))[0]["timings"]) == ["numpy"]
    assert command.main([*chosen, "--engines", "dy2st", "--peers", str(saved), "--markdown", str(table)]) == 0
    page = table.read_text("utf-8")
    assert page.startswith("# Page") and "over 1 of 1 cases" in page and "stale" not in page


@pytest.mark.parametrize(
    "arguments", [["lopos"], ["loops", "--engines", "nmupy"], ["loops", "-k", "nothing"]]
)
def test_command_refuses_unknown_names(arguments):
    with pytest.raises(SystemExit, match="2"):
        command.main(arguments)
