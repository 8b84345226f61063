"""What generated programs find around them. Each run executes this file afresh, so it has its own state."""

import math  # noqa: F401
import random
from collections import deque, namedtuple  # noqa: F401

import numpy as np


class Box:
    def __init__(self, v, s):
        self.v = v
        self.s = s

    def bump(self, by):
        if by > 0:
            self.s = self.s + by
        return self.s

    @property
    def head(self):
        return self.v[0]


Pair = namedtuple("Pair", "v s")


class Counting:
    def __init__(self, box):
        self.box = box

    def __enter__(self):
        self.box.s += 1

    def __exit__(self, *details):
        self.box.s -= 0.5


def halves(v):
    yield v[0] / 2
    yield v[1] / 2


def resize(size):
    """Give the outside arrays, and later arguments, this many items."""
    global SIZE, TABLE
    SIZE = size
    TABLE = np.arange(size) - 1.5
    STATE.v = np.ones(size)


COUNT = 0
SCALE = 0.5
FLAG = True
LOG = []
CONF = {"s": 1.5}
STATE = Box(None, 2.0)
STATE.items = [1.0, -2.0]
STATE.best = None
RNG = np.random.default_rng(0)
DICE = random.Random(0)
resize(4)

OUTSIDE = ("COUNT", "SCALE", "FLAG", "LOG", "CONF", "STATE", "TABLE")


def inputs(seed, layout="plain", n=2, t=0.5):
    """Arguments by name. `layout` says how the arrays lie in memory, or what is odd about them."""
    rng = np.random.default_rng(seed)
    x, y, m, wide = (rng.integers(-6, 7, shape) / 2 for shape in (SIZE, SIZE, (SIZE, SIZE), 2 * SIZE))
    locked = y.copy()
    locked.flags.writeable = False
    x, y, m = {
        "plain": (x, y, m),
        "single": (x.astype(np.float32), y, m),
        "same": (x, x, m),
        "row": (m[1], y, m),
        "shifted": (wide[:SIZE], wide[1 : SIZE + 1], m),
        "strided": (wide[::2], y[::-1], m.T),
        "outside": (TABLE, y, m),
        "locked": (x, locked, m),
        "integers": (x.astype(np.int64), y, m),
        "special": (np.where(x > 1, np.nan, x), np.where(y > 1, np.inf, -y), m),
        "short": (x, y[: seed % 3], m),
    }[layout]
    return {"x": x, "y": y, "m": m, "k": rng.integers(-2, 5, SIZE), "n": n, "t": t, "q": [0.5, 2.0]}
