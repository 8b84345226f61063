"""Every pass, and the NumPy back end, against a naive interpreter."""

import itertools

import numpy as np
import pytest

from dy2st.runtime.backends.numpy import compile_numpy
from dy2st.runtime.ir import verify
from dy2st.runtime.passes import pipeline, simplify
from tests.runtime.passes.interpreter import interpret
from tests.runtime.passes.random_programs import random_inputs, random_program

INPUT_SETS = 3


def exactly(content):
    """Text that tells 0.0 from -0.0, and takes all NaNs for one."""
    return repr([exactly(item) for item in content] if isinstance(content, list) else content.tolist())


class Case:
    def __init__(self, seed):
        self.seed = seed
        self.events = []
        self.program = random_program(seed, self.log)

    def log(self, value):
        self.events.append(exactly(value))
        return ()

    def observe(self, run, number):
        self.events, inputs = [], random_inputs(number)
        try:
            outcome = [exactly(output) for output in run(inputs)]
        except (IndexError, ValueError) as error:
            outcome = type(error)
        except KeyError as error:
            outcome = error.args
        return outcome, self.events, [exactly(given) for given in inputs]

    def check(self, run):
        for number in range(self.seed, self.seed + INPUT_SETS):
            expected = self.observe(lambda inputs: interpret(self.program, inputs), number)
            assert self.observe(run, number) == expected, f"seed {self.seed}, inputs {number}"


def check_passes(seed, passes):
    case = Case(seed)
    changed = case.program.clone()
    for run_pass in passes:
        run_pass(changed)
    verify(changed)
    case.check(lambda inputs: interpret(changed, inputs))


def check_compiled(seed, simplified, compile=compile_numpy):
    case = Case(seed)
    program = case.program.clone()
    if simplified:
        simplify(program)
    executable = compile(program)
    verify(executable.program)

    def run(inputs):
        outputs = executable.run(*inputs)
        flat = [item for output in outputs for item in (output if isinstance(output, list) else [output])]
        arrays = [item for item in flat if item.ndim]
        assert all(array.flags.c_contiguous and array.flags.writeable for array in arrays)
        pairs = [*itertools.combinations(arrays, 2), *itertools.product(arrays, inputs)]
        assert not any(np.shares_memory(*pair) for pair in pairs)
        return outputs

    case.check(run)


@pytest.mark.parametrize("run_pass", pipeline.CLEANUP + pipeline.RESTRUCTURING, ids=lambda f: f.__name__)
def test_pass_keeps_the_meaning(run_pass):
    for seed in range(40):
        check_passes(seed, [*pipeline.CLEANUP, run_pass, *pipeline.CLEANUP])


@pytest.mark.parametrize("simplified", [False, True])
def test_writing_in_place_keeps_the_meaning(simplified):
    for seed in range(100, 300):
        check_compiled(seed, simplified)
