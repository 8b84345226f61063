"""A graph path that does what Python does, while holding the rewrite to its promises."""

import builtins
from contextlib import contextmanager, nullcontext

from dy2st import jst
from dy2st.jst.operations import unpacker


class Dead:
    """Replaces the value of a variable that liveness says is never read again."""

    def __init__(self, name):
        self.name = name


class BrokenPromise(BaseException):
    pass


def checked(*values):
    for value in values:
        if type(value) in (Dead, jst.UndefinedVar):
            raise BrokenPromise(f"read {type(value).__name__} {value.name}")
    return values[0] if values else None


def poison(variables):
    if variables is not None:
        pairs = zip(variables.names, variables.get(), strict=True)
        variables.set(tuple(Dead(name) if name in variables.dead else value for name, value in pairs))


@contextmanager
def using(path):
    token = jst.active.set(path)
    try:
        yield path
    finally:
        jst.active.reset(token)


class PassThrough:
    def __init__(self):
        self.refusals = []

    def if_else(self, test, true_fn, false_fn, variables):
        if variables is not None:
            variables.set(variables.get())
        result = true_fn() if checked(test) else false_fn()
        poison(variables)
        return result

    def while_loop(self, condition_fn, body_fn, variables):
        poison(variables)
        while checked(condition_fn()):
            poison(variables)
            body_fn()
            poison(variables)

    def for_loop(self, iterable, body_fn, variables, until):
        poison(variables)
        for item in checked(iterable):
            body_fn(item)
            poison(variables)
            if until is not None and checked(until()):
                break

    def truth(self, value):
        return bool(checked(value))

    decide = truth

    def iterate(self, value):
        return checked(value)

    arguments = mapping = key = raising = context = iterate

    def unpack(self, value, before, after):
        return unpacker(before, after)(checked(value))

    def call(self, fn, args, kwargs):
        return checked(fn, *args, *kwargs.values())(*args, **kwargs)

    def get_attr(self, obj, name):
        return getattr(checked(obj), name)

    def set_attr(self, obj, name, value):
        setattr(checked(obj, value), name, value)

    def del_attr(self, obj, name):
        delattr(checked(obj), name)

    def get_item(self, obj, key):
        return checked(obj, key)[key]

    def set_item(self, obj, key, value):
        checked(obj, key, value)[key] = value

    def del_item(self, obj, key):
        del checked(obj, key)[key]

    def load(self, name_fn):
        return name_fn()

    def store(self, name_fn, value):
        jst.rebind(name_fn, checked(value))

    def delete(self, name_fn):
        jst.unbind(name_fn)

    def operate(self, op, *operands):
        checked(*operands)
        return op(*operands)

    def format(self, value, conversion, spec):
        convert = {"r": repr, "s": str, "a": ascii, None: checked}[conversion]
        return builtins.format(convert(checked(value)), spec)

    def join(self, parts):
        return "".join(parts)

    def bound(self, value, name, free):
        if type(value) is jst.UndefinedVar:
            raise jst.unbound_error(name, free)
        return checked(value)

    def imported(self, value, module, attribute):
        return value

    def handling(self, types_fn):
        return nullcontext()

    def finalizing(self):
        return nullcontext(self)

    def begin(self, may_exit=False):
        pass

    def collect(self, kind, each):
        if kind == "generator":
            return (value for item in each.iterable for value in self.elements(each.body(item)))
        values = []
        self.append_elements(each, values)
        return {"list": list, "set": set, "dict": dict}[kind](values)

    def elements(self, clause):
        if isinstance(clause, jst.Element):
            yield checked(clause.value)
        elif isinstance(clause, jst.Each):
            for item in clause.iterable:
                yield from self.elements(clause.body(item))
        elif clause.test:
            yield from self.elements(clause.body())

    def append_elements(self, clause, values):
        if isinstance(clause, jst.Element):
            values.append(checked(clause.value))
        elif isinstance(clause, jst.When):
            if clause.test:
                self.append_elements(clause.body(), values)
        else:
            for item in clause.iterable:
                self.append_elements(clause.body(item), values)

    def unsupported(self, reason):
        self.refusals.append(reason)
