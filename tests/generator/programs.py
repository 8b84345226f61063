"""Write the source of a random program: `program`, its helpers, and `calls`, which gives its arguments."""

import re
import textwrap

from hypothesis import strategies

from tests.generator import grammar, world

_HOLE = re.compile(r"<([a-z]+(?:!| name)?)>")
_PARAMETERS = ("x", "y", "m", "k", "n", "t", "q")
_LOCALS = (*grammar.STARTS, "u")
_HELPERS = {"vec_helper": "vec", "num_helper": "num"}
CALLS = 5
DEEPEST_BLOCK = 3
DEEPEST_EXPRESSION = 2


def _indented(text):
    return textwrap.indent(text, "    ")


def _mentioned(names, text):
    words = set(re.findall(r"(?<![\w.'])\w+(?![\w'])", text))
    return [name for name in names if name in words]


def _declaration(keyword, names, text):
    found = _mentioned(names, text)
    return [f"{keyword} {', '.join(found)}"] if found else []


def _definition(name, parameters, lines):
    return f"def {name}({', '.join(parameters)}):\n" + _indented("\n".join(lines))


class _Writer:
    """Writes one function, of about `budget` statements."""

    def __init__(self, random, features, budget, result="any"):
        self.random, self.features, self.budget, self.result = random, features, budget, result
        self.counters = 0
        # A few places of each kind, so that statements often touch the same ones.
        self.places = {kind: self._some_places(kind) for kind in grammar.PLACES}

    def pick(self, options):
        return options[self.random.randrange(len(options))]

    def chance(self, percent):
        return self.random.randrange(100) >= 100 - percent

    def forms(self, by_feature):
        return [form for feature in ("core", *self.features) for form in by_feature.get(feature, ())]

    def _some_places(self, kind):
        return [self.pick(self.forms(grammar.PLACES[kind])) for _ in range(3)]

    def expression(self, kind, depth=0):
        if kind.endswith("!"):
            return self.pick(self.places[kind[:-1]])
        if kind.endswith(" name"):
            return self.pick(grammar.PLACES[kind.split()[0]]["core"])
        if kind in grammar.EXPRESSIONS and depth < DEEPEST_EXPRESSION and self.chance(30 if depth else 65):
            form = self.pick(self.forms(grammar.EXPRESSIONS[kind]))
        else:
            leaves = grammar.LEAVES.get(kind, [])
            named = [f"<{kind}!>"] * (1 if kind == "bool" else len(leaves) or 1)
            form = self.pick(named + leaves if kind in grammar.PLACES else leaves)
        return _HOLE.sub(lambda hole: self.expression(hole[1], depth + 1), form)

    def statement(self, depth, in_loop):
        self.budget -= 1
        is_compound = depth < DEEPEST_BLOCK and self.budget > 0 and self.chance(35 if depth else 55)
        form = self.pick(
            self.forms(grammar.COMPOUND_STATEMENTS if is_compound else grammar.SIMPLE_STATEMENTS)
        )
        self.counters += "<trips>" in form
        counter = f"trips{self.counters}"

        def fill(hole):
            match hole[1]:
                case "trips":
                    return counter
                case "block" | "loop":
                    return self.block(depth + 1, in_loop or hole[1] == "loop", is_loop=hole[1] == "loop")
                case "else":
                    return f"\nelse:\n{self.block(depth + 1, in_loop)}" if self.chance(20) else ""
                case "simple":
                    return self.statement(DEEPEST_BLOCK, in_loop).replace("\n", "\n        ")
            return self.expression(hole[1])

        return _HOLE.sub(fill, form)

    def exit(self, in_loop):
        word = self.pick(["break", "continue", "break", "return"]) if in_loop else "return"
        return f"return {self.expression(self.result)}" if word == "return" else word

    def block(self, depth, in_loop, is_loop=False):
        lines = [self.statement(depth, in_loop)]
        while self.budget > 0 and self.chance(45):
            lines.append(self.statement(depth, in_loop))
        if is_loop and self.chance(40):
            guarded = f"if {self.expression('bool')}:\n    {self.exit(in_loop)}"
            lines.insert(self.random.randrange(len(lines) + 1), guarded)
        elif not is_loop and self.chance(20):
            lines.append(self.exit(in_loop))
        return _indented("\n".join(lines))

    def body(self):
        lines = []
        while self.budget > 0:
            lines.append(self.statement(0, in_loop=False))
        if self.result != "any":
            return "\n".join([*lines, self.exit(in_loop=False)])
        shown = [name for name in _mentioned(_LOCALS, "\n".join(lines)) if not self.chance(30)]
        shown = [f"{name}(1)" if name == "fn" else name for name in shown]
        return "\n".join([*lines, f"return ({''.join(f'{name}, ' for name in shown)})"])

    def without(self, feature, budget, result):
        return _Writer(self.random, [other for other in self.features if other != feature], budget, result)

    def closure(self):
        writer = self.without("closures", 2, "num")
        writer.places = {**self.places, "num": [*self.places["num"], "given"]}
        body = writer.body()
        declarations = _declaration("global", world.OUTSIDE, body) + _declaration("nonlocal", _LOCALS, body)
        return _definition("inner", ["given"], [*declarations, body])

    def function(self, name, given, *, takes_all):
        lines = [self.body()]
        if "inner(" in lines[0]:
            lines.insert(0, self.closure())
        if _mentioned(["u"], "\n".join(lines)):
            lines.insert(0, f"if x[{self.expression('position')}] > -2:\n    u = 1.0")
        for local, starts in reversed(grammar.STARTS.items()):
            if local not in given and _mentioned([local], "\n".join(lines)):
                lines.insert(0, f"{local} = {self.pick(starts)}")
        text = "\n".join(lines)
        parameters = given if takes_all else _mentioned(given, text)
        return _definition(name, parameters, [*_declaration("global", world.OUTSIDE, text), text])

    def calls(self, source):
        """Most calls differ only in their data, so that one program has to serve several paths."""
        changes = [
            change for change in grammar.CHANGES if _mentioned(_mentioned(world.OUTSIDE, change), source)
        ]
        variation = self.pick(["data"] * 5 + ["layout", "layout", "late layout", "numbers", "sizes"])
        layout, lines = self.pick(grammar.LAYOUTS), []
        for call in range(CALLS):
            arguments = str(self.random.randrange(1000))
            if variation == "layout" or (variation == "late layout" and call in (2, 3)):
                arguments += f", {layout!r}"
            elif variation == "numbers":
                arguments += f", n={call - 1}, t={1.5 - call}"
            elif variation == "sizes":
                lines.append(f"resize({3 + call % 4})")
            if call and changes and self.chance(40):
                lines.append(self.pick(changes))
            lines.append(f"yield inputs({arguments})")
        return _definition("calls", [], [*_declaration("global", world.OUTSIDE, "\n".join(lines)), *lines])


def write_program(random, most_statements=7, allowed=grammar.FEATURES):
    """`random` is a `random.Random`, or Hypothesis's stand-in for one."""
    features = [allowed[random.randrange(len(allowed))] for _ in range(3)]
    features += [common for common in ("writes", "views") if random.randrange(3) == 2]
    writer = _Writer(random, features, random.randrange(3, most_statements + 1))
    functions = [writer.function("program", _PARAMETERS, takes_all=False)]
    for name, result in _HELPERS.items():
        if name in functions[0]:
            helper = writer.without("helpers", 2, result)
            functions.append(helper.function(name, ("x", "t", "q"), takes_all=True))
    return "\n\n".join([*functions, writer.calls("\n".join(functions))]) + "\n"


# Hypothesis makes every choice, so it can shrink a program too.
programs = strategies.randoms(use_true_random=False).map(write_program)
