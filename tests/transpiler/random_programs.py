"""Random nests of branches, loops, exits, handlers and `del` over a few small ints."""

NAMES = "abcd"
HEADER = """\
from contextlib import nullcontext, suppress

class Failing(nullcontext):
    def __exit__(self, *details):
        raise KeyError

def f(n, log):
    a = b = n
    if n % 3: c = 1
    if n < 0: d = 0
"""


def expression(rng, depth=0):
    if depth > 1 or rng.random() < 0.4:
        return rng.choice(["n", "a", "a", "b", "b", "c", "1", "2", "len(log)", rng.choice(NAMES)])
    template = rng.choice(
        [
            *("({} + {}) % 5", "({} and {})", "({} or {})", "({} < {} < 4)", "(not {})"),
            *("({} if {} else 3)", "(NAME := {})", "(6 // ({} + {}))", "(lambda: b + 1)()"),
        ]
    )
    parts = (expression(rng, depth + 1) for _ in range(2))
    return template.replace("NAME", rng.choice(NAMES)).format(*parts)


def block(rng, depth, in_loop):
    statements = [statement(rng, depth, in_loop) for _ in range(rng.randint(1, 3))]
    return ["    " + line for lines in statements for line in lines]


def statement(rng, depth, in_loop):
    name, value = rng.choice(NAMES), expression(rng)

    def clause(header, looping=in_loop, chance=1.0):
        return [header, *block(rng, depth + 1, looping)] if rng.random() < chance else []

    if depth > 2 or rng.random() < 0.45:
        plain = [f"{name} = {value}", f"log.append({value})"] * 5 + [f"{name} += 1", f"del {name}"]
        jumps = [f"return {value}", "raise KeyError", *["break", "continue"] * 2 * in_loop]
        return [rng.choice(plain + jumps * (depth > 0))]
    match rng.choice(["if", "if", "if", "for", "while", "try", "finally", "with"]):
        case "if":
            return clause(f"if {value}:") + clause("elif n > 3:", chance=0.2) + clause("else:", chance=0.4)
        case "for":
            return clause(f"for {name} in range({value}):", True) + clause("else:", chance=0.3)
        case "while":
            header = f"while not log.append('trip') and len(log) < 20 and {value}:"
            return clause(header, True) + clause("else:", chance=0.3)
        case "try":
            handler = rng.choice(["except Exception:", "except NameError:", "except KeyError as error:"])
            return clause("try:") + clause(handler) + clause("else:", chance=0.3)
        case "finally":
            return clause("try:") + clause("finally:")
    managers = ["suppress(Exception)", f"nullcontext(2) as {name}", "suppress(KeyError), Failing()"]
    return clause(f"with {rng.choice(managers)}:")


def random_function(rng):
    return HEADER + "\n".join(block(rng, 0, False) + block(rng, 0, False)) + "\n    return a, c\n"
