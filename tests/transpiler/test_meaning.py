"""The rewrite alone changes nothing: CPython is the oracle."""

import random

import pytest

from dy2st.transpiler import convert
from tests.transpiler import programs
from tests.transpiler.passthrough import PassThrough, using
from tests.transpiler.random_programs import random_function

CASES = [name for name in vars(programs) if name.startswith("case_")]


def outcome(fn, argument):
    log = []
    try:
        result = fn(argument, log)
    except Exception as error:
        result = (type(error), str(error), error.__cause__)
    return repr((result, log))


def assert_same_outcomes(fn, arguments, source=""):
    converted = convert(fn)
    for argument in arguments:
        expected = outcome(fn, argument)
        assert outcome(converted, argument) == expected, source
        with using(PassThrough()):
            assert outcome(converted, argument) == expected, source


@pytest.mark.parametrize("name", CASES)
def test_corner_of_the_language(name):
    assert_same_outcomes(getattr(programs, name), range(6))


@pytest.mark.filterwarnings("ignore:.* in a 'finally' block:SyntaxWarning")
@pytest.mark.parametrize("seed", range(5))
def test_random_control_flow(load, seed):
    rng = random.Random(seed)
    for _ in range(30):
        source = random_function(rng)
        assert_same_outcomes(load(source).f, range(8), source)


def test_super_and_private_names():
    class Base:
        def size(self, n, log):
            return n

    class Child(Base):
        __scale = 3

        def size(self, n, log):
            if n:
                __local = self.__scale
                self.__last = [super(Child, self).size(n, log) for _ in range(2)]
                self.__last += [super().size(n, log) * __local]
            return __local, vars(self)

    converted = convert(Child.size)
    for n in (0, 2):
        assert outcome(converted.__get__(Child()), n) == outcome(Child().size, n)


def test_cells_and_globals_are_the_users_own(load):
    module = load("""
        calls = 0
        def make():
            total = 0
            def add(n):
                global calls
                nonlocal total
                if n:
                    total += n
                    calls += 1
            return add, lambda: total
    """)
    add, read = module.make()
    before = set(vars(module))
    convert(add)(4)
    add(1)
    assert (read(), module.calls) == (5, 2)
    assert set(vars(module)) == before


def many(template, count):
    return "".join(template.format(k=k) for k in range(count))


@pytest.mark.parametrize(
    "body",
    [
        many("    if n == {k}: return {k}\n", 200),
        "    if n < 0: y = -1\n" + many("    elif n == {k}: y = {k}\n", 300) + "    return y\n",
        "    for i in range(3):\n" + many("        if n + i == {k}: continue\n        log.append({k})\n", 40),
        "    match n:\n" + many("        case {k}: return {k}\n", 100),
        "    return n" + many(" + {k}", 500),
        "    if n < 0" + many(" or n == {k}", 400) + ": return n",
    ],
    ids=["returns", "elif", "continues", "match", "sum", "or"],
)
def test_long_functions_stay_shallow(load, body):
    assert_same_outcomes(load("def f(n, log):\n" + body).f, (0, 7, 8, 13, 39, 99, 199, 299, 1000))
