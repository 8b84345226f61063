import random
from collections import Counter

import pytest

from tests.generator.programs import write_program
from tests.generator.shipping import judge_shipped


def test_generated_programs_act_alike_when_loaded_and_in_onnxruntime(tmp_path):
    pytest.importorskip("onnxruntime")
    kinds = Counter()
    for seed in range(40):
        source = write_program(random.Random(seed))
        verdict = judge_shipped(source, tmp_path, dynamic=seed % 2)
        assert not verdict.is_failure, f"{verdict}\n{source}"
        kinds[verdict.kind] += 1
    assert kinds["exported"] >= 10
