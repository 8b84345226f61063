"""Containers, objects, strings and builtins that hold or use traced values."""

import bisect
import collections
import contextlib
import copy
import dataclasses
import enum
import fractions
import functools
import heapq
import itertools
import math
import operator
import types
import typing

import numpy as np
import pytest

from tests.capture.oracle import assert_captured

NAMES, GAINS = ["a", "b", "c"], {1: 2.0, 9: 5.0}


class Sign(enum.Enum):
    PLUS, MINUS = 1, -1

    def doubled(self):
        return 2 * self.value


class Point:
    __slots__ = ("x", "y")

    def __init__(self, x, y):
        self.x, self.y = x, y

    def __add__(self, other):
        return Point(self.x + other.x, self.y + other.y)

    def __rmul__(self, factor):
        return Point(factor * self.x, factor * self.y)

    def __abs__(self):
        return math.hypot(self.x, self.y)

    def __iter__(self):
        yield from (self.x, self.y)


@dataclasses.dataclass(frozen=True)
class Settings:
    rate: float = 0.5
    steps: int = 10
    extras: list = dataclasses.field(default_factory=list)


class Sample(typing.NamedTuple):
    value: float
    weight: int = 3


class Base:
    gain = 2.0

    def __init__(self, offset):
        self.__offset = offset

    @classmethod
    def default(cls):
        return cls()

    @property
    def offset(self):
        return self.__offset


class Derived(Base):
    def __init__(self):
        super().__init__(1.5)

    @functools.cached_property
    def total(self):
        return self.gain + self.offset


class BadSample(Exception):
    def __init__(self, value):
        super().__init__(f"bad sample {value}")


@contextlib.contextmanager
def doubled(factor):
    yield 2 * factor


def histories(x):
    times, states = [0.0], [x]
    while times[-1] < x[3]:
        times.append(times[-1] + abs(x[0]))
        states.append(states[-1] * 0.9)
    return np.array(times), np.stack(states), sum(times), max(times), times[-2:], states[::-1]


def stack_of_tuples(x):
    pending, total = [(0, 4)], 0.0
    while pending:
        low, high = pending.pop()
        if high - low == 1:
            total += x[low]
        elif x[low] < 5:
            pending += [(low, (low + high) // 2), ((low + high) // 2, high)]
    return total


def records(x):
    return [{"place": k, "value": v} for k, v in enumerate(x) if v > 0]


def inserts_and_searches(x):
    seen = []
    for v in np.abs(x).astype(int) // 2:
        if v not in seen:
            seen.insert(0, v)
    return seen


def table_of_lists(x):
    best = [[0.0] * 5 for _ in range(5)]
    for i in range(1, 5):
        for j in range(1, 5):
            best[i][j] = max(best[i - 1][j], best[i][j - 1]) + (x[i - 1] if x[j - 1] > 0 else 0.0)
    return best[4][4]


def queues(x):
    recent, work, steps = collections.deque(maxlen=2), collections.deque([x[0]]), 0
    while work and steps < 7:
        value, steps = work.popleft(), steps + 1
        recent.append(value)
        if value > 0:
            work.append(value - 1)
    return list(recent), steps


def dict_keyed_by_a_choice(x):
    counts = {"up": 0, "down": 0}
    for value in x:
        counts["up" if value > 0 else "down"] += 1
    return counts, GAINS.get(int(x[0]), 0.0), NAMES[int(np.argmin(x[:3]))]


def enums(x):
    sign = Sign.PLUS if x[0] > 0 else Sign.MINUS
    return sign.doubled(), sign.name, sign is Sign.PLUS


def operators_of_a_class(x):
    point = Point(x[0], x[1])
    while abs(point) < 100:
        point = point + 0.5 * point
    return tuple(point)


def records_of_every_kind(x):
    sample = Sample(x[0])
    if x[1] > 0:
        sample = sample._replace(weight=4)
    return sample, dataclasses.replace(Settings(), rate=x[0]), Derived.default().total * x


def attribute_set_on_one_path(x):
    box = types.SimpleNamespace()
    if x[0] > 0:
        box.kept = x * 2
    return getattr(box, "kept", None), hasattr(box, "kept"), box


def custom_error(x):
    if x[0] < 0:
        raise BadSample(x[0])
    return x


def context_managers(x):
    with doubled(2) as factor, np.errstate(all="ignore"):
        return x * factor if x[0] > 0 else x


def strings(x):
    marks = ""
    for value in x:
        marks += "+" if value > 0 else "-"
    return marks, ",".join(f"{v:.1f}" for v in x), "%d %s" % (x[0], x), str(x)  # noqa: UP031


def folds(x):
    return (
        sorted(x, reverse=True),
        sorted(range(4), key=lambda k: x[k]),
        min(enumerate(x), key=operator.itemgetter(1)),
        next((k for k, v in enumerate(x) if v > 3), -1),
        list(itertools.accumulate(x)),
        all(v > 0 for v in x),
        x[x > 0].tolist(),
    )


def python_arithmetic(x):
    n, real = int(x[0] * 7), float(x[1])
    return (
        n // -3,
        n % 4,
        n**2,
        n << 3,
        n / 2,
        divmod(real, 0.75),
        round(real),
        n.bit_length(),
        math.gcd(n, 6),
    )


def python_errors(x):
    return math.sqrt(x[0]) + 1 / (int(x[0]) - 1)


def tuples_of_any_length(x):
    rows, firsts = [(0, x[0])], ()
    while x.max() > 1:
        x = x / 2
        rows.append((len(rows), x[0]))
        firsts = firsts + (x[0],)  # noqa: RUF005
    steps, values = zip(*rows)  # noqa: B905
    head, *rest = steps
    print(*rest)
    return firsts, np.array(values), head, rest


def selection_by_removal(x):
    left, order = [0, 1, 2, 3], []
    while left:
        _, best = max((x[k], k) for k in left)
        order.append(left.index(best))
        left.remove(best)
    return order, order.count(0), order.index(3)


def heaps_and_bisection(x):
    heap = []
    for value in x:
        heapq.heappush(heap, value)
    return heapq.heappop(heap), heap, bisect.bisect([0.0, 2.0, 5.0], x[0]), math.fsum(x)


def leaves_a_generator(x):
    taken = []

    def doubles():
        for value in x:
            taken.append(value)
            yield 2 * value

    for value in doubles():
        if value > 5:
            break
    return value, taken


def closure_made_on_one_path(x):
    def negated(v):
        return -v

    squash = negated
    if x[0] > 0:
        total = x.sum()

        def squash(v):
            return v / total

    return squash(x)


def dataclass_methods(x):
    return Settings(steps=int(x[0])) == Settings(steps=1), repr(Settings(x[1]))


def library_class(x):
    return x * float(fractions.Fraction(1, 3) + 1)


def deep_copy(x):
    original = {"x": x, "more": [x * 2]}
    twin = copy.deepcopy(original)
    twin["x"][0] = 5
    return original, twin


@pytest.mark.parametrize(
    "fn",
    [
        histories,
        stack_of_tuples,
        records,
        inserts_and_searches,
        table_of_lists,
        queues,
        dict_keyed_by_a_choice,
        enums,
        operators_of_a_class,
        records_of_every_kind,
        attribute_set_on_one_path,
        custom_error,
        context_managers,
        strings,
        folds,
        python_arithmetic,
        python_errors,
        tuples_of_any_length,
        selection_by_removal,
        heaps_and_bisection,
        leaves_a_generator,
        closure_made_on_one_path,
        dataclass_methods,
        library_class,
        deep_copy,
    ],
)
def test_matches_python(fn, backend):
    assert_captured(fn, backend)
