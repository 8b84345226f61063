"""Seeded source of differentiable functions with branches, loops, lists and writes."""

import random

VECTORS = ("a", "b", "c")
HEAD = """\
import numpy as np
import dy2st.runtime as rt


def function(x, w, n):
    a, b, c = x[0] * 1, w[1] * 1, rt.ones((3,), "float64")
    table, items = rt.zeros((4, 3), "float64"), [a * 1]
"""


class Writer:
    def __init__(self, seed):
        self.random = random.Random(seed)
        self.counters = []
        self.loops = 0

    def row(self):
        return self.random.choice([*(f"{name} % 4" for name in self.counters), "1", "n % 4"])

    def vector(self, depth=2):
        pick = self.random.choice
        if depth == 0:
            return pick([*VECTORS, *VECTORS, f"x[{self.row()}]", f"(table[{self.row()}] + 0.1)", "items[-1]"])
        u, v = self.vector(depth - 1), self.vector(self.random.randrange(depth))
        return pick(
            [
                f"np.tanh({u} @ w)",
                f"np.sin({u} * {v})",
                f"({u} - 0.7 * {v})",
                f"({u} * {v}.mean())",
                f"np.maximum({u} * 1.1, {v}[::-1] - 0.013)",
                f"({u}.detach() + {v})",
                f"({u}[[2, 0, 0]] / (2 + {v} ** 2))",
            ]
        )

    def test(self):
        return self.random.choice([f"{self.vector(0)}.sum() > 0.731", "n > 1", f"{self.row()} == 1"])

    def block(self, depth, in_loop):
        lines = [line for _ in range(self.random.randint(1, 3)) for line in self.statement(depth, in_loop)]
        return [f"    {line}" for line in lines]

    def loop(self, depth):
        self.loops += 1
        name = f"i{self.loops}"
        if self.random.random() < 0.5:
            head = [f"for {name} in range({self.random.choice(['n', '3', 'n - 1'])}):"]
        else:
            head = [f"{name} = 0", f"while {name} < 3 and {self.test()}:", f"    {name} += 1"]
        self.counters.append(name)
        body = self.block(depth - 1, in_loop=True)
        self.counters.pop()
        return head + body

    def statement(self, depth, in_loop):
        kinds = ["assign", "assign", "store", "append", "pop", *["if", "loop", "loop", "leave"] * bool(depth)]
        match self.random.choice(kinds):
            case "assign":
                return [f"{self.random.choice(VECTORS)} = {self.vector()}"]
            case "store":
                return [f"table[{self.row()}] {self.random.choice(['=', '+='])} {self.vector()}"]
            case "append":
                return [f"items.append({self.vector(1)})"]
            case "pop":
                return ["if len(items) > 1:", f"    {self.random.choice(VECTORS)} = items.pop() * 1"]
            case "if":
                return [
                    f"if {self.test()}:",
                    *self.block(depth - 1, in_loop),
                    "else:",
                    *self.block(0, in_loop),
                ]
            case "leave":
                jumps = [f"return {self.vector(1)}", *["break", "continue"] * in_loop]
                return [f"if {self.test()}:", f"    {self.random.choice(jumps)}"]
        return self.loop(depth)


def source(seed):
    writer = Writer(seed)
    body = [*(f"    {line}" for line in writer.loop(3)), *writer.block(2, in_loop=False)]
    result = writer.random.choice(["a * c", "b + rt.stack(items).sum(0)", "table.sum(0) + items[-1] * c"])
    return HEAD + "\n".join([*body, f"    return {result}\n"])
