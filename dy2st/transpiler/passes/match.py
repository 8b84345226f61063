"""`match` becomes an `if` chain.

Parts of the subject are kept in temporaries, so that each is fetched once and the user's names are bound
only when a whole pattern has matched.
"""

import gast

from dy2st.transpiler.passes.base import StatementPass
from dy2st.transpiler.scopes import Variable
from dy2st.transpiler.templates import STORE, assign, constant, located, name, quote_expression
from dy2st.transpiler.tree import Node

Captures = dict[Variable, Variable]  # the user's name -> the temporary that holds its value


def _joined(operator: Node, tests: list[Node], at: Node) -> Node:
    if len(tests) > 1:
        return located(gast.BoolOp(operator, tests), at)
    return tests[0] if tests else constant(True, at)


class LowerMatch(StatementPass):
    title = "match"
    needs = (gast.Match,)

    def visit_Match(self, node: Node) -> list[Node]:
        self.generic_visit(node)
        subject = self._temporary("__subject")
        statements = tail = [assign(name(subject, node.subject, STORE), node.subject, node.subject)]
        for case in node.cases:
            at = case.pattern
            captures: Captures = {}
            tests = self._tests(at, subject, captures)
            if case.guard is None:
                bindings = [
                    assign(name(user, at, STORE), name(held, at), at) for user, held in captures.items()
                ]
                case.body[:0] = bindings
            else:
                tests += [*self._copy(captures, at), case.guard]
            if not tests:
                tail += case.body
                break
            branch = located(gast.If(_joined(gast.And(), tests, at), case.body, []), at)
            tail.append(branch)
            tail = branch.orelse
        return statements

    def _temporary(self, stem: str = "__part") -> Variable:
        return self.context.fresh_variable(stem, self.function.scope)

    def _hold(self, target: Variable, value: Node, at: Node) -> Node:
        """A test that binds `target` and succeeds."""
        return self.call(
            "matched", quote_expression("(TARGET := VALUE)", at, TARGET=target, VALUE=value), at=at
        )

    def _copy(self, captures: Captures, at: Node) -> list[Node]:
        return [self._hold(target, name(source, at), at) for target, source in captures.items()]

    def _part(self, pattern: Node, value: Node, captures: Captures) -> list[Node]:
        if isinstance(pattern, gast.MatchAs) and pattern.pattern is None and pattern.name is None:
            return []
        part = self._temporary()
        return [self._hold(part, value, pattern), *self._tests(pattern, part, captures)]

    def _tests(self, pattern: Node, subject: Variable, captures: Captures) -> list[Node]:
        """Tests that all hold if `subject` matches."""
        match pattern:
            case gast.MatchValue():
                return [quote_expression("SUBJECT == VALUE", pattern, SUBJECT=subject, VALUE=pattern.value)]
            case gast.MatchSingleton():
                value = constant(pattern.value, pattern)
                return [quote_expression("SUBJECT is VALUE", pattern, SUBJECT=subject, VALUE=value)]
            case gast.MatchAs():
                tests = self._tests(pattern.pattern, subject, captures) if pattern.pattern else []
                if pattern.name:
                    captures[pattern.variable] = subject
                return tests
            case gast.MatchOr():
                return [self._alternatives(pattern, subject, captures)]
            case gast.MatchSequence():
                return self._sequence(pattern, subject, captures)
            case gast.MatchMapping():
                return self._mapping(pattern, subject, captures)
        return self._instance(pattern, subject, captures)

    def _alternatives(self, pattern: Node, subject: Variable, captures: Captures) -> Node:
        shared: Captures = {}
        alternatives = []
        for alternative in pattern.patterns:
            own: Captures = {}
            tests = self._tests(alternative, subject, own)
            shared = shared or {user: self._temporary() for user in own}
            tests += self._copy({shared[user]: held for user, held in own.items()}, alternative)
            alternatives.append(_joined(gast.And(), tests, alternative))
        captures.update(shared)
        return _joined(gast.Or(), alternatives, pattern)

    def _sequence(self, pattern: Node, subject: Variable, captures: Captures) -> list[Node]:
        at, count = pattern, len(pattern.patterns)
        star = next((i for i, item in enumerate(pattern.patterns) if isinstance(item, gast.MatchStar)), None)

        def with_length(template: str, number: int) -> Node:
            length = self.call("length", name(subject, at), at=at)
            return quote_expression(template, at, SUBJECT=subject, LENGTH=length, N=constant(number, at))

        tests = [self.call("is_sequence", name(subject, at), at=at)]
        if star is None:
            tests.append(with_length("LENGTH == N", count))
        elif count > 1:
            tests.append(with_length("LENGTH >= N", count - 1))
        for index, item in enumerate(pattern.patterns):
            if star is None or index < star:
                tests += self._part(item, with_length("SUBJECT[N]", index), captures)
            elif index > star:
                tests += self._part(item, with_length("SUBJECT[LENGTH - N]", count - index), captures)
            elif item.name:
                rest = captures[item.variable] = self._temporary()
                items = self.call("unpack", name(subject, at), star, count - star - 1, at=at)
                starred = quote_expression("ITEMS[N]", at, ITEMS=items, N=constant(star, at))
                tests.append(self._hold(rest, starred, at))
        return tests

    def _mapping(self, pattern: Node, subject: Variable, captures: Captures) -> list[Node]:
        at = pattern
        tests = [self.call("is_mapping", name(subject, at), at=at)]
        keys = [self._temporary("__key") for _ in pattern.keys]
        if keys:
            held = [
                quote_expression("(KEY := SOURCE)", at, KEY=key, SOURCE=source)
                for key, source in zip(keys, pattern.keys, strict=True)
            ]
            tests.append(self.call("has_keys", name(subject, at), *held, at=at))
        for key, item in zip(keys, pattern.patterns, strict=True):
            tests += self._part(
                item, quote_expression("SUBJECT[KEY]", at, SUBJECT=subject, KEY=key), captures
            )
        if pattern.rest:
            rest = captures[pattern.variable] = self._temporary()
            others = self.call("other_items", name(subject, at), *(name(key, at) for key in keys), at=at)
            tests.append(self._hold(rest, others, at))
        return tests

    def _instance(self, pattern: Node, subject: Variable, captures: Captures) -> list[Node]:
        at, values = pattern, self._temporary("__attributes")
        shape = (pattern.cls, len(pattern.patterns), *pattern.kwd_attrs)
        found = self.call("attributes", name(subject, at), *shape, at=at)
        tests = [quote_expression("(VALUES := FOUND) is not None", at, VALUES=values, FOUND=found)]
        for index, item in enumerate([*pattern.patterns, *pattern.kwd_patterns]):
            value = quote_expression("VALUES[N]", at, VALUES=values, N=constant(index, at))
            tests += self._part(item, value, captures)
        return tests
