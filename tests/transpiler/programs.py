"""Functions that a rewrite could get wrong. Each `case_` takes a small int and a log to append to."""

# Dubious style is the point of these programs.
# ruff: noqa: B006, B012, B905, I001, B018, B023, E401, E731, F821, F841, RUF021

import contextlib
import sys
from collections import defaultdict, namedtuple

counter = 0
Point = namedtuple("Point", "x y")


class Noisy:
    """Logs each time its truth is taken or it is compared."""

    def __init__(self, value, log):
        self.value, self.log = value, log

    def __bool__(self):
        self.log.append(("bool", self.value))
        return bool(self.value)

    def __lt__(self, other):
        self.log.append(("lt", self.value, other.value))
        return Noisy(self.value < other.value, self.log)

    def __repr__(self):
        return f"Noisy({self.value})"


def noted(log, value):
    log.append(value)
    return value


def counting(log, count):
    for index in range(count):
        yield noted(log, index)


@contextlib.contextmanager
def failing_exit():
    yield
    raise KeyError("on exit")


def case_break_neither_tests_nor_advances(n, log):
    for index in counting(log, 3):
        if index == n:
            break
    else:
        log.append("exhausted")
    while noted(log, index) < 4:
        index += 1
        if index == n + 1:
            break
    return index


def case_break_in_else_belongs_to_the_outer_loop(n, log):
    for outer in range(3):
        for inner in range(2):
            if inner + outer == n:
                break
        else:
            if outer:
                break
            continue
        log.append((outer, inner))
    else:
        return "all"
    return outer


def case_truth_is_taken_once(n, log):
    a, b, c = (Noisy(n >> shift & 1, log) for shift in range(3))
    if a and b or not c:
        log.append("taken")
    while not (a or b) and c:
        break
    if a < b < c:
        log.append("ordered")
    return a and b and c, a or b or c, a < b < c, not a, b if a else c


def case_order_of_evaluation(n, log):
    table = {0: [1, 2, 3]}
    noted(log, table)[noted(log, 0)][noted(log, 1) : noted(log, 2)] += noted(log, [n])
    noted(log, table)["a"], (table["b"], *table["c"]) = whole = noted(log, (n, "xyz"))
    return table, whole, noted(log, n) not in noted(log, [1]), {noted(log, "k"): noted(log, "v"), **table}


def case_unpacking_errors(n, log):
    first, (second, *rest), last = [5, (1, 2), (1, (), 3), (1, "ab", 3), (1, 2, 3), range(9)][n]
    return first, second, rest, last


def case_unbound_local(n, log):
    if n > 1:
        value = n
    if n % 2:
        value += 1
    return value


def case_unbound_free_variable(n, log):
    def read():
        return value

    if n > 2:
        value = n
    if n == 4:
        del value
    return read() if n % 2 == 0 else [value for _ in range(1)]


def case_del_in_a_loop(n, log):
    value = other = 0
    for index in range(n):
        log.append(value)
        if index == 2:
            del (value, [other])
    return value


def case_del_by_a_closure(n, log):
    value = 1

    def drop():
        nonlocal value
        del value

    for _ in range(n % 3):
        drop()
    return value


def case_bare_annotation_makes_a_local(n, log):
    counter: int
    noted(log, log).missing: int
    if n:
        other: int = n
        return other
    return counter


def case_except_name_is_deleted(n, log):
    error = "before"
    try:
        if n % 2:
            raise ValueError(n)
    except ValueError as error:
        if n == 3:
            return error
    return error


def case_bare_raise_and_exc_info(n, log):
    try:
        1 / 0
    except ZeroDivisionError as error:
        if n == 1:
            raise
        for _ in range(n):
            log.append(sys.exc_info()[0])
        if n == 2:
            raise KeyError(n) from error


def case_finally_overrides(n, log):
    for index in range(3):
        try:
            if index == n:
                return "body"
            raise ValueError
        finally:
            if n == 0:
                continue
            if n < 3:
                break
    return index


def case_cleanup_that_raises_cancels_the_exit(n, log):
    for index in range(2):
        with contextlib.suppress(KeyError), failing_exit():
            if n == 0:
                return "cancelled"
            if n == 1:
                break
        try:
            try:
                if n == 2:
                    continue
                if n == 3:
                    return "cancelled too"
            finally:
                raise KeyError
        except KeyError:
            log.append("caught")
        log.append(index)


def case_try_else_is_skipped_by_a_return(n, log):
    try:
        if n == 1:
            return "early"
        seen = "partly"
        if n == 2:
            seen = "in the arm"
            raise ValueError
        seen = "all"
    except ValueError:
        log.append(seen)
    else:
        log.append("else")
    finally:
        log.append("finally")


def case_walrus(n, log):
    if n and (half := n / 2) > 1:
        log.append(half)
    totals = [(last := index * n) for index in range(n)]
    pick = lambda v: (v and (seen := v + 1), seen)
    while (n := n - 1) > 2:
        log.append(n)
    return totals, pick(n), last


def case_globals(n, log):
    global counter, made
    counter = 0
    for counter in range(n):
        counter += 10
    if n > 2:
        made, _ = (counter := n), 0
        log.append(made)
    if n > 1:
        del made
    return counter


def case_comprehensions(n, log):
    x = "outer"
    late = [f() for f in [lambda: x for x in range(n)]]
    lazy = [list(g) for g in [(x for _ in "a") for x in range(n)]]
    pairs = {a: (b, rest) for a, (b, *rest) in zip(range(n), ["ab", "cde"]) if a or b}
    repeated = [x for x in [[1, n]] for x in x], [1 for _, _ in ["ab"] for _ in range(n)]
    native = [lambda: (a, b) for a, (b, _) in [(n, "xy")] if a], {*range(n), n}
    return x, late, lazy, pairs, repeated, [f() for f in native[0]], native[1], {v % 2 for v in range(n)}


def case_generator_expression_is_lazy(n, log):
    scale = 1
    values = (noted(log, v * scale) for v in (range(n) if n < 5 else None))
    log.append("made")
    if n:
        scale = 10
    return list(values)


def case_stop_iteration(n, log):
    items = iter(range(n))
    if n == 0:
        return list(next(items) for _ in range(3))
    for _ in range(2):
        next(items)
    return [next(items) for _ in range(2)]


def case_generator_function(n, log):
    def generate():
        for index in range(5):
            total = 0
            for step in range(index):
                if step == n:
                    break
                total += step
            if index == 1:
                continue
            sent = (yield total) if index else None
            if index == n or (sent and (yield "echo")):
                return "stopped"
        yield from "ab"

    return list(generate())


def case_match(n, log):
    subjects = [0, (1, 2, 3), {"k": [n], "z": 0}, Point(n, 2), "text", None, 2.5, defaultdict(int), [n, "x"]]
    for subject in subjects:
        first = rest = "unset"
        match subject:
            case 0 | None:
                kind = "nothing"
            case Point(first, y=2) if first > 2:
                kind = "point"
            case [first, "never"] | [_, first, 3]:
                kind = "sequence"
            case [1, *rest, _]:
                continue
            case {"k": [0 | 1 as first], **rest}:
                kind = "mapping"
            case float(first) | str(first):
                kind = "builtin"
            case other:
                kind = other
        log.append((kind, first, rest))


def case_match_errors(n, log):
    match Point(n, n):
        case Point(0, _):
            return "zero"
        case Point(1, x=1) if n == 1:
            return "twice"


def case_assert(n, log):
    assert n != 1
    assert n < 4 or not n % 2, noted(log, f"{n=} {n!r:>{n}} {'é'!a}")
    return n


def case_names_that_collide(n, log):
    _jst, true_fn_0, values, item, __return_0, __item_0 = range(6)
    for item, (values, _) in [(n, "ab")]:
        if n:
            return _jst, true_fn_0, values, item, __return_0, __item_0


def case_definitions(n, log):
    if n:

        @lambda f: noted(log, f.__qualname__) and f
        def inner(a: int, b=n + 1, *, c=[v for v in range(n)]) -> int:
            """Doc."""
            return a + b if a else c

        class Local:
            size = n

            def method(self):
                return later

        import os.path as paths, os.path

        if n > 2:
            later = os.path is paths
        return inner(0), inner(1), inner.__doc__, Local.__qualname__, Local.size, Local().method()


def case_dead_code(n, log):
    if n:
        return hidden
        hidden = 1
    raise ValueError
    for index in range(n):
        unseen = index


def case_exception_group(n, log):
    try:
        raise ExceptionGroup("all", [ValueError(), KeyError()][: n % 2 + 1])
    except* ValueError:
        if n:
            log.append("value")


def case_with_targets(n, log):
    with contextlib.nullcontext((n, 2)) as (a, b), contextlib.suppress(ZeroDivisionError):
        ratio = b / a
    return ratio
