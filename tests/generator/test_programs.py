import random
from collections import Counter

import hypothesis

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
    assert kinds["captured"] > 3 * kinds["refused"]


def test_a_seed_always_gives_the_same_program():
    assert (
        write_program(random.Random(7)) == write_program(random.Random(7)) != write_program(random.Random(8))
    )


def test_shrinking_keeps_only_what_the_failure_needs():
    source = "def f(x):\n    y = 1\n    if x:\n        y = g(x + 2, y)\n    return y\n"
    assert shrink(source, lambda text: "def" in text and "2" in text) == "def f():\n    y = 2\n"
