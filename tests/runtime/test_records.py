import dataclasses
import itertools

import pytest

from dy2st.runtime import records


def behaviour(decorate):
    @decorate
    class Point:
        x: float
        y: tuple = ()
        note: str = dataclasses.field(default="", compare=False, repr=False)

    @decorate
    class Labelled(Point):
        pass

    points = [Point(1), Point(1, note="a"), Point(1, (2,)), Labelled(1)]
    pairs = list(itertools.product(points, repeat=2))
    hashes = Point.__hash__ and [hash(a) == hash(b) for a, b in pairs if type(a) is type(b)]
    shown = repr(dataclasses.replace(points[0], y=(3,))).partition(" at 0x")[0]
    return [a == b for a, b in pairs], hashes, shown


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"eq": False},
        {"frozen": True},
        {"frozen": True, "eq": False},
        {"unsafe_hash": True},
        {"repr": False},
    ],
)
def test_records_compare_hash_and_print_as_dataclasses_do(options):
    assert behaviour(records.dataclass(**options)) == behaviour(dataclasses.dataclass(**options))
