"""Seeded random programs over arrays of many shapes, to exercise fusion, vectors, tails and threads.

Arithmetic stays on small whole numbers, so sums are exact in any order and results can be compared exactly.
"""

import math
import random

import numpy as np

from dy2st.runtime import ops
from dy2st.runtime.ir import INDEX, ArrayType, Program, constant

SMALL_SIZES = [0, 1, 1, 2, 3, 3, 4, 5, 8, 13, 16, 33, 70]
LARGE_SIZES = [1, 2, 3, 64, 100, 257, 1000, 4099, 70001]
NARROW_SHAPES = [(33, 2), (70, 3), (100, 8), (41, 13), (9, 20, 3), (37, 2, 4), (3001, 5), (40000, 3)]
DTYPES = [np.dtype(code) for code in "ddffqqibB?D"]
MOST_ELEMENTS = 600_000
LIMIT = 3


class Generator:
    """Runs each op with NumPy as it goes, so that it knows the true shapes behind the unknown sizes."""

    def __init__(self, seed, *, large=False, narrow=False):
        self.rng, self.numbers = random.Random(seed), np.random.default_rng(seed)
        self.program, self.inputs, self.contents, self.pool = Program(), [], {}, []
        self.hides_sizes = self.rng.random() < 0.4
        self.dtype = self.rng.choice(DTYPES)
        shape = self.rng.choice(NARROW_SHAPES) if narrow else [MOST_ELEMENTS + 1]
        while not (20_000 if large else 0) <= math.prod(shape) <= MOST_ELEMENTS:
            shape = self.rng.choices(LARGE_SIZES if large else SMALL_SIZES, k=self.rng.randint(1, 3))
        self.pool += [self.input(self.data(shape)), self.input(self.data(shape))]
        makers = [self.arithmetic] * 4 + [self.reduce_and_use] * 2 + [self.store] * 3 + [self.view] * 2
        makers += [
            self.rearrange,
            self.gather,
            self.scatter,
            self.scan,
            self.extreme,
            self.join,
            self.roll,
            self.product,
        ]
        for _ in range(self.rng.randint(3, 9)):
            self.pool.append(self.rng.choice(makers)(self.pick()))
        self.program.block.yields = [self.pool[-1], *self.rng.sample(self.pool, 2)]

    @property
    def expected(self):
        return [self.contents[value] for value in self.program.outputs]

    def data(self, shape):
        return np.asarray(self.numbers.integers(-LIMIT, LIMIT + 1, shape)).astype(self.dtype)

    def input(self, array):
        shape = [None if self.hides_sizes and self.rng.random() < 0.6 else size for size in array.shape]
        value = self.program.block.add_argument(ArrayType(tuple(shape), array.dtype))
        self.inputs.append(array)
        self.contents[value] = array
        return value

    def emit(self, primitive, *operands, **attrs):
        result = self.program.block.append(primitive, operands, attrs).result
        given = [self.contents.get(operand, operand.constant) for operand in operands]
        self.contents[result] = np.asarray(primitive.kernel(*given, **attrs))
        return result

    def shape(self, value):
        return self.contents[value].shape

    def pick(self):
        return self.rng.choice(self.pool[-2:] if self.rng.random() < 0.7 else self.pool)

    def number(self, number):
        return (
            self.input(np.array(number, INDEX.dtype))
            if self.rng.random() < 0.5
            else constant(number, np.int64)
        )

    def small(self, value):
        """Bring a value back to the program's dtype, and to a size at which sums stay exact."""
        whole = self.emit(ops.cast, value, dtype=INDEX.dtype)
        return self.emit(ops.cast, self.emit(ops.bitwise_and, whole, constant(LIMIT)), dtype=self.dtype)

    def partner(self, shape):
        """A value that broadcasts to `shape`."""
        fitting = [value for value in self.pool if self.shape(value) == shape]
        if fitting and self.rng.random() < 0.6:
            return self.rng.choice(fitting)
        own = [1 if self.rng.random() < 0.3 else size for size in shape][self.rng.randint(0, 1) :]
        return self.input(self.data(own))

    def combine(self, x, y):
        if self.rng.random() < 0.2:
            return self.emit(ops.where, self.emit(ops.not_equal, x, y), y, x)
        if self.rng.random() < 0.2:
            return self.small(self.emit(ops.multiply, x, y))
        return self.emit(self.rng.choice([ops.add, ops.maximum]), x, y)

    def arithmetic(self, x):
        return self.combine(x, self.partner(self.shape(x)))

    def reduce_and_use(self, x):
        axes = tuple(axis for axis in range(x.ndim) if self.rng.random() < 0.5)
        can_compare = all(self.shape(x)[axis] for axis in axes) and self.rng.random() < 0.4
        primitive = self.rng.choice([ops.reduce_max, ops.reduce_min]) if can_compare else ops.reduce_sum
        total = self.small(self.emit(primitive, x, axes=axes))
        if self.rng.random() < 0.3:
            return total
        key = tuple(None if axis in axes else ops.Slice() for axis in range(x.ndim))
        return self.combine(x, self.emit(ops.index, total, key=key))

    def extreme(self, x):
        if not x.ndim or 0 in self.shape(x):
            return x
        return self.small(
            self.emit(self.rng.choice([ops.argmax, ops.argmin]), x, axis=self.rng.randrange(x.ndim))
        )

    def scan(self, x):
        return self.small(self.emit(ops.cumsum, x, axis=self.rng.randrange(x.ndim))) if x.ndim else x

    def key(self, shape):
        rng, key, operands = self.rng, [], []

        def part(number):
            if number is None or rng.random() < 0.7:
                return number
            operands.append(self.number(number))
            return ops.OPERAND

        for size in shape:
            if size and rng.random() < 0.2:
                key.append(part(rng.randrange(-size, size)))
            else:
                start, stop = (
                    rng.choice([None, None, 1, -1, rng.randint(-size - 2, size + 2)]) for _ in "ab"
                )
                key.append(ops.Slice(part(start), part(stop), part(rng.choice([*[None] * 6, -1, 2, -3, 9]))))
        return tuple(key), operands

    def view(self, x):
        key, operands = self.key(self.shape(x))
        return self.emit(ops.index, x, *operands, key=key)

    def rearrange(self, x):
        shape = list(self.shape(x))
        if self.rng.random() < 0.5:
            return self.emit(ops.transpose, x, axes=tuple(self.rng.sample(range(x.ndim), x.ndim)))
        self.rng.shuffle(shape)
        cut = self.rng.randint(0, len(shape))
        sizes = [self.number(math.prod(part)) for part in (shape[:cut], shape[cut:])]
        return self.emit(ops.reshape_op, x, *sizes, shape=(None, None))

    def store(self, x):
        """Often from a shifted, reversed or broadcast part of the same array."""
        key, operands = self.key(self.shape(x))
        part = self.emit(ops.index, x, *operands, key=key)
        shape, value = self.shape(part), None
        for _ in range(20):
            candidate = self.view(x)
            sizes = self.shape(candidate)
            if len(sizes) <= len(shape) and all(
                a in (1, z) for a, z in zip(sizes[::-1], shape[::-1], strict=False)
            ):
                value = candidate
                break
        value = value or self.partner(shape)
        if self.rng.random() < 0.5:
            value = self.combine(part, value)
        path = (ops.Step.of(ops.index, len(operands), key=key),)
        return self.emit(ops.update, x, value, *operands, path=path, mode=self.rng.choice(["set", "add"]))

    def positions(self, x):
        count, sizes = self.rng.choice([1, 3, 21]), self.shape(x)[: self.rng.randint(1, 2)]
        return [self.input(self.numbers.integers(-size, size, count)) for size in sizes]

    def gather(self, x):
        return self.emit(ops.gather, x, *self.positions(x)) if x.ndim and 0 not in self.shape(x) else x

    def scatter(self, x):
        if not x.ndim or 0 in self.shape(x):
            return x
        positions = self.positions(x)
        value = self.partner(self.shape(self.emit(ops.gather, x, *positions)))
        path = (ops.Step.of(ops.gather, len(positions)),)
        return self.small(
            self.emit(ops.update, x, value, *positions, path=path, mode=self.rng.choice(["set", "add"]))
        )

    def join(self, x):
        return (
            self.emit(ops.concatenate, x, self.arithmetic(x), axis=self.rng.randrange(x.ndim))
            if x.ndim
            else x
        )

    def roll(self, x):
        if not x.ndim:
            return x
        axis = self.rng.randrange(x.ndim)
        cut = self.rng.choice([1, -1, self.rng.randint(0, self.shape(x)[axis])])
        keys = [
            tuple(part if own == axis else ops.Slice() for own in range(x.ndim))
            for part in (ops.Slice(cut), ops.Slice(None, cut))
        ]
        pieces = [self.emit(ops.index, x, key=key) for key in keys]
        return self.emit(ops.add, self.emit(ops.concatenate, *pieces, axis=axis), x)

    def product(self, x):
        if not x.ndim:
            return x
        other = self.input(self.data([self.shape(x)[-1], 2][: self.rng.randint(1, 2)]))
        return self.small(self.emit(ops.matmul, x, other))
