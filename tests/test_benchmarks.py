"""The benchmark's workloads are a test suite too, and its harness must not pass a wrong answer."""

import json

import numpy as np
import pytest

from benchmarks import __main__ as command
from benchmarks import groups, harness


def smallest_cases():
    cases = {}
    for group in ("loops", "kernels"):
        for case in groups.cases(group):
            cases.setdefault(case.name, case)
    return cases


CASES = smallest_cases()


@pytest.fixture(autouse=True)
def no_pauses(monkeypatch):
    monkeypatch.setattr(harness, "PAUSE_SECONDS", 0)


@pytest.mark.parametrize("name", CASES)
def test_workload_is_captured_whole_and_matches_numpy(name, backend):
    case = CASES[name]
    engines = ("dy2st" if backend == "native" else "dy2st-numpy", "numpy")
    answer, expected = (harness.first_call(case.engines[engine]())[1] for engine in engines)
    assert expected
    harness.check_answer(answer, expected, case.tolerance)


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
