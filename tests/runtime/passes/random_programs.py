"""Seeded random programs, dense in aliasing, flags, repeated ops and errors."""

import random

import numpy as np

from dy2st.runtime import ops
from dy2st.runtime.ir import BOOL, INDEX, ArrayType, Block, ListType, Program, constant

SIZE = 3
FLOAT = ArrayType((), np.dtype(np.float64))
VECTOR = ArrayType((SIZE,), FLOAT.dtype)
MATRIX = ArrayType((SIZE, SIZE), FLOAT.dtype)
RAGGED = ArrayType((None,), FLOAT.dtype)
VECTORS = ListType(VECTOR)
TYPES = [BOOL, INDEX, FLOAT, VECTOR, MATRIX, RAGGED, VECTORS]
# The program may write its first three inputs.
INPUT_TYPES = [MATRIX, VECTOR, FLOAT, BOOL, BOOL, INDEX, FLOAT, VECTOR, MATRIX, RAGGED]
WRITTEN = 3
FLOATS = [0.0, -0.0, 1.0, -1.0, 2.0, 0.5]
ANY, WHOLE = ops.OPERAND, ops.Slice()
# Views by the type they apply to: each is a key for `index`.
KEYS = {
    MATRIX: [(ANY, WHOLE), (WHOLE, ANY), (ANY, ANY), (1, WHOLE), (ops.Slice(step=-1), WHOLE), (WHOLE, WHOLE)],
    VECTOR: [(ANY,), (-1,), (ops.Slice(step=-1),), (ops.Slice(ANY),), (ops.Slice(ANY, ANY),)],
    RAGGED: [(0,), (ops.Slice(1),)],
    FLOAT: [()],
}


def random_inputs(seed):
    rng = np.random.default_rng(seed)

    def make(type):
        if type.dtype.kind != "f":
            return rng.integers(0, 2 if type == BOOL else SIZE + 1).astype(type.dtype)
        shape = [rng.choice([1, SIZE]) if size is None else size for size in type.shape]
        return np.array(rng.choice([*FLOATS, 3.0, -7.5, 0.25, np.inf, np.nan], shape))

    return [make(type) for type in INPUT_TYPES]


def random_program(seed, log):
    """`log` is called with a value at each of the program's host ops."""
    program = Program()
    inputs = [program.block.add_argument(type) for type in INPUT_TYPES]
    generator = Generator(random.Random(seed), log, program.block, list(inputs), inputs[:WRITTEN], depth=0)
    generator.fill(14)
    program.block.yields = [generator.pick(generator.rng.choice(TYPES)) for _ in range(5)]
    return program


def key_operands(key):
    return sum(entry.count(ANY) if isinstance(entry, ops.Slice) else entry == ANY for entry in key)


class Generator:
    def __init__(self, rng, log, block, visible, states, depth):
        self.rng, self.log, self.block, self.depth = rng, log, block, depth
        self.visible = visible
        # The current contents of the caller's arrays.
        self.states = states

    def emit(self, primitive, *operands, blocks=(), **attrs):
        results = self.block.append(primitive, operands, attrs, blocks).results
        self.visible += results
        return results[0] if len(results) == 1 and not blocks else results

    def constant(self, type):
        if type == BOOL:
            return constant(self.rng.random() < 0.5)
        if type == INDEX:
            return constant(self.rng.choice([0, 0, 1, 1, 2, -1]), np.int64)
        if type == VECTORS:
            return self.emit(ops.list_new, self.pick(VECTOR), item=VECTOR)
        shape = tuple(size or SIZE for size in type.shape)
        if self.rng.random() < 0.5:
            return constant(np.reshape(self.rng.choices(FLOATS, k=np.prod(shape, dtype=int)), shape))
        filling = constant(self.rng.choice([0.0, *FLOATS]))
        return self.emit(ops.copy, self.emit(ops.broadcast_op, filling, shape=shape))

    def pick(self, type):
        fitting = [value for value in self.visible if value.type == type]
        if not fitting or self.rng.random() < (0.3 if type in (BOOL, INDEX) else 0.12):
            return self.constant(type)
        return self.rng.choice(fitting[-3:] if self.rng.random() < 0.7 else fitting)

    def fill(self, count):
        makers = [self.arithmetic, self.integer, self.flag, self.view, self.write, self.write]
        makers += [self.rearrange, self.use_list, self.observe, self.use_mask]
        if self.depth < 3:
            makers += [self.branch, self.branch, self.loop]
        for _ in range(count):
            self.rng.choice(makers)()

    def arithmetic(self):
        type = self.rng.choice([FLOAT, FLOAT, VECTOR, MATRIX, RAGGED])
        primitive = self.rng.choice(
            [ops.add, ops.subtract, ops.multiply, ops.divide, ops.negative, ops.where]
        )
        operands = [self.pick(type), self.pick(self.rng.choice([type, FLOAT]))]
        self.rng.shuffle(operands)
        if primitive is ops.where:
            operands.insert(0, self.pick(BOOL))
        self.emit(primitive, *(operands[:1] if primitive is ops.negative else operands))

    def integer(self):
        choices = [ops.exact_add, ops.exact_add, ops.exact_subtract, ops.add, ops.subtract, ops.remainder]
        primitive = self.rng.choice([*choices, ops.minimum, ops.floor_divide, ops.bitwise_and])
        result = self.emit(primitive, self.pick(INDEX), self.pick(INDEX))
        if self.rng.random() < 0.2:
            self.emit(ops.cast, result, dtype=FLOAT.dtype)

    def flag(self):
        logic = [ops.logical_and, ops.logical_or, ops.bitwise_and, ops.equal]
        type = self.rng.choice([BOOL, INDEX, INDEX, FLOAT])
        primitive = self.rng.choice(logic if type == BOOL else [ops.less, ops.equal, ops.greater_equal])
        result = self.emit(primitive, self.pick(type), self.pick(type))
        if self.rng.random() < 0.3:
            self.emit(ops.logical_not, result)

    def view(self):
        type = self.rng.choice(list(KEYS))
        key = self.rng.choice(KEYS[type])
        self.emit(ops.index, self.pick(type), *(self.pick(INDEX) for _ in range(key_operands(key))), key=key)

    def rearrange(self):
        matrix, vector = self.pick(MATRIX), self.pick(VECTOR)
        options = [
            lambda: self.emit(ops.transpose, matrix, axes=(1, 0)),
            lambda: self.emit(ops.copy, self.rng.choice([matrix, vector, self.pick(FLOAT)])),
            lambda: self.emit(ops.broadcast_op, vector, shape=MATRIX.shape),
            lambda: self.emit(ops.reshape_op, self.emit(ops.reshape_op, matrix, shape=(9,)), shape=(3, 3)),
            lambda: self.emit(ops.reduce_max, self.emit(ops.absolute, vector), axes=(0,)),
            lambda: self.emit(ops.dim, self.pick(RAGGED), axis=0),
            lambda: self.emit(ops.power, vector, constant(self.rng.choice([1.0, 2.0, -1.0]))),
        ]
        self.rng.choice(options)()

    def store(self, base, **attrs):
        key = self.rng.choice(KEYS[base.type])
        operands = [self.pick(INDEX) for _ in range(key_operands(key))]
        path = (ops.Step.of(ops.index, len(operands), key=key),)
        if self.rng.random() < 0.2:
            path, operands = (), []
        target = ops.path_ops(base, path, operands)[-1].result if path else base
        value = self.pick(self.rng.choice([target.type, FLOAT]))
        mode = self.rng.choice(["set", "set", "add"])
        return self.emit(ops.update, base, value, *operands, path=path, mode=mode, **attrs)

    def write(self):
        if self.rng.random() < 0.4:
            place = self.rng.randrange(WRITTEN)
            self.states[place] = self.store(self.states[place], outside=True)
        else:
            self.store(self.pick(self.rng.choice([MATRIX, VECTOR, VECTOR, FLOAT])))

    def use_mask(self):
        positions = self.emit(ops.flatnonzero, self.emit(ops.less, self.pick(VECTOR), self.pick(FLOAT)))
        picked = [self.emit(ops.gather, self.pick(VECTOR), positions) for _ in range(2)]
        value = self.emit(ops.multiply, picked[0], self.rng.choice([picked[1], self.pick(FLOAT)]))
        self.emit(ops.update, self.pick(VECTOR), value, positions, path=(ops.Step.of(ops.gather, 1),))
        self.emit(ops.dim, value, axis=0)

    def use_list(self):
        items = self.pick(VECTORS)
        options = [
            lambda: self.emit(ops.list_append, items, self.pick(VECTOR)),
            lambda: self.emit(ops.list_append, items, self.pick(VECTOR)),
            lambda: self.emit(ops.list_set, items, constant(0), self.pick(VECTOR)),
            lambda: self.emit(ops.list_get, items, constant(-1)),
        ]
        self.rng.choice(options)()

    def observe(self):
        if self.rng.random() < 0.2:
            holds = self.emit(ops.logical_or, self.pick(BOOL), self.pick(BOOL))
            self.emit(ops.check, holds, error=KeyError, message=str(self.rng.random()))
        else:
            self.emit(
                ops.host, self.pick(self.rng.choice([FLOAT, VECTOR, MATRIX])), function=self.log, types=()
            )

    def child(self, seed=None):
        rng = self.rng if seed is None else random.Random(seed)
        return Generator(rng, self.log, Block(), list(self.visible), list(self.states), self.depth + 1)

    def edge(self, type):
        return self.pick(VECTOR if type == RAGGED and self.rng.random() < 0.5 else type)

    def branch(self):
        test = self.pick(BOOL)
        scalar = self.rng.random() < 0.4
        types = self.rng.choices(TYPES[:3] if scalar else TYPES, k=self.rng.randint(1, 3))
        shared = self.rng.random()
        arms = [self.child(shared), self.child(shared)]
        for arm in arms:
            arm.fill(int(shared * 2.5))
            arm.rng = self.rng
            arm.fill(self.rng.randint(0, 1 if scalar else 3))
            arm.block.yields = [arm.edge(type) for type in types]
        changed = [k for k in range(WRITTEN) if any(arm.states[k] is not self.states[k] for arm in arms)]
        for arm in arms:
            arm.block.yields += [arm.states[k] for k in changed]
        results = self.emit(ops.if_op, test, blocks=[arm.block for arm in arms])
        for place, result in zip(changed, results[len(types) :], strict=True):
            self.states[place] = result

    def loop(self):
        types = self.rng.choices(TYPES, k=self.rng.randint(1, 4))
        initial = [self.edge(type) for type in types] + self.states
        count = constant(self.rng.randint(0, SIZE))
        if self.rng.random() < 0.3:
            count = self.emit(ops.minimum, self.pick(INDEX), constant(SIZE))
        enter = self.pick(BOOL) if self.rng.random() < 0.4 else constant(True)
        body = self.child()
        types += [state.type for state in self.states]
        arguments = [body.block.add_argument(type) for type in [INDEX, *types]]
        body.visible += arguments
        body.states = arguments[-WRITTEN:]
        body.fill(self.rng.randint(1, 6))
        again = body.pick(BOOL) if self.rng.random() < 0.4 else constant(True)
        body.block.yields = [again, *map(body.edge, types[:-WRITTEN]), *body.states]
        self.states[:] = self.emit(ops.while_op, count, enter, *initial, blocks=[body.block])[-WRITTEN:]
