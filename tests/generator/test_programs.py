import random
from collections import Counter

import hypothesis
import pytest

from tests.generator.comparison import judge
from tests.generator.programs import programs, write_program
from tests.generator.shrinking import shrink


def test_generated_programs_do_what_they_do_undecorated():
    kinds = Counter()

    @hypothesis.seed(0)
    @hypothesis.settings(
        max_examples=100, deadline=None, database=None, suppress_health_check=list(hypothesis.HealthCheck)
    )
    @hypothesis.given(programs)
    def compare(source):
        verdict = judge(source)
        kinds[verdict.kind] += 1
        assert not verdict.is_failure, f"{verdict.details}\n{source}"

    compare()
    assert kinds["captured"] > 4 * kinds["refused"]


def test_a_seed_always_gives_the_same_program():
    first, again, other = (write_program(random.Random(seed)) for seed in (7, 7, 8))
    assert first == again != other


@pytest.mark.parametrize(
    "wrong",
    [lambda x: x.copy(), lambda x: x[:], lambda x: print() or x, lambda x: x.fill(0) or x, lambda x: x[9]],
)
def test_a_difference_is_noticed(monkeypatch, wrong):
    monkeypatch.setattr("dy2st.to_static", lambda function, backend: wrong)
    assert judge("def program(x):\n    return x\ndef calls():\n    yield inputs(0)\n").kind == "differs"


def test_shrinking_keeps_only_what_the_failure_needs():
    source = "def f(x):\n    y = 1\n    if x:\n        y = g(x + 2, y)\n    return y\n"
    assert shrink(source, lambda text: "def" in text and "2" in text) == "def f(x):\n    y = 2\n"
