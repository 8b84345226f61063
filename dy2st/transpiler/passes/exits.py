"""`return`, `break` and `continue` become flags, so that blocks can move into functions.

A jump stays as it is where a flag could not stand for it: in a loop that yields, a `return` of a generator,
and throughout a function that jumps out of a `finally` block, which discards the exception in flight.
"""

import gast

from dy2st.runtime.records import dataclass, replace
from dy2st.transpiler.jumps import Jump, Jumps, is_true
from dy2st.transpiler.passes.base import Context, StatementPass
from dy2st.transpiler.scopes import Scope, Variable
from dy2st.transpiler.templates import constant, located, name, quote, quote_expression, thunk
from dy2st.transpiler.tree import LOOPS, TRIES, Node, prepend, substatements, walk

MAX_DEPTH = 8  # exits in a row that nest the statements after them; more continue flat
_STEMS = {Jump.RETURN: "__return", Jump.BREAK: "__break", Jump.CONTINUE: "__continue"}


@dataclass(frozen=True)
class _Place:
    """Where a statement stands."""

    lowered: Jump  # the jumps that become flags here
    flags: dict[Jump, Variable]  # of the innermost loop, made on first use; the return flag is the function's
    observed: Jump = Jump.NONE  # the flags that something tests later; the others need not be set
    depth: int = 0
    errors_may_be_caught: bool = False

    def observing(self, jumps: Jump) -> "_Place":
        return replace(self, observed=self.observed | jumps)


class LowerExits(StatementPass):
    title = "exits"
    needs = (gast.If, gast.Match, *LOOPS)

    def rewrite_function(self, node: Node) -> Node:
        self.generic_visit(node)
        _FunctionLowering(self.context, node.scope).lower(node)
        return node


class _FunctionLowering(StatementPass):
    def __init__(self, context: Context, scope: Scope) -> None:
        super().__init__(context)
        self._scope = scope
        self._jumps = Jumps(scope.is_generator)
        self._function_flags: dict[Jump, Variable] = {}
        self._result: Variable | None = None

    def lower(self, function: Node) -> None:
        parts = [part for statement in function.body for part in walk(statement, substatements)]
        if any(self._jumps.out_of(part.finalbody) & ~Jump.YIELD for part in parts if isinstance(part, TRIES)):
            return
        branching = [part for part in parts if isinstance(part, (gast.If, *LOOPS))]
        if self._scope.is_generator or Jump.RETURN not in self._jumps.out_of(branching):
            function.body = self._block(function.body, _Place(Jump.NONE, {}))
            return
        first, last = function.body[0], function.body[-1]
        self._result = self.context.fresh_variable("__return_value", self._scope)
        if self._jumps.falls_through(function.body):
            function.body += quote("return None", last)
        function.body = self._block(function.body, _Place(Jump.RETURN, {}))
        function.body += quote("return RESULT", last, RESULT=self._result)
        start = quote("RESULT = NOTHING", first, RESULT=self._result, NOTHING=self.runtime("NO_VALUE", first))
        prepend(function, _lower_flag(self._function_flags.get(Jump.RETURN), first) + start)

    def _flag(self, jump: Jump, place: _Place) -> Variable:
        flags = self._function_flags if jump is Jump.RETURN else place.flags
        if jump not in flags:
            flags[jump] = self.context.fresh_variable(_STEMS[jump], self._scope)
        return flags[jump]

    def _any_flag(self, jumps: Jump, place: _Place, at: Node) -> Node:
        flags = [name(self._flag(jump, place), at) for jump in jumps]
        return flags[0] if len(flags) == 1 else located(gast.BoolOp(gast.Or(), flags), at)

    def _unless(self, jumps: Jump, place: _Place, statements: list[Node]) -> list[Node]:
        if not jumps or not statements:
            return statements
        at = statements[0]
        return quote("if not TAKEN: BODY", at, TAKEN=self._any_flag(jumps, place, at), BODY=statements)

    def _exits(self, statements: list[Node], place: _Place) -> Jump:
        return self._jumps.out_of(statements) & place.lowered

    def _block(self, statements: list[Node], place: _Place) -> list[Node]:
        """Lower runs of a few exits each, and chain the runs flat."""
        runs: list[list[Node]] = [[]]
        exits_in_run = 0
        for statement in statements:
            if exits_in_run >= max(1, MAX_DEPTH - place.depth):
                runs.append([])
                exits_in_run = 0
            runs[-1].append(statement)
            if self._exits([statement], place):
                exits_in_run += 1
                if not self._jumps.falls_through([statement]):
                    break
        lowered = []
        earlier = Jump.NONE
        for run in runs:
            exits = self._exits(run, place)
            lowered += self._unless(
                earlier, place, self._run(run, place if run is runs[-1] else place.observing(exits))
            )
            earlier |= exits
        return lowered

    def _run(self, statements: list[Node], place: _Place) -> list[Node]:
        lowered = []
        for index, statement in enumerate(statements):
            exits = self._exits([statement], place)
            if not exits or index == len(statements) - 1:
                lowered += self._statement(statement, place)
                continue
            rest = statements[index + 1 :]
            if isinstance(statement, gast.If):
                for arm, other in ((statement.body, statement.orelse), (statement.orelse, statement.body)):
                    if not self._jumps.falls_through(arm):
                        other += rest
                        return lowered + self._statement(statement, place)
            lowered += self._statement(statement, place.observing(exits))
            return lowered + self._unless(
                exits, place, self._block(rest, replace(place, depth=place.depth + 1))
            )
        return lowered

    def _body(self, statements: list[Node], place: _Place) -> list[Node]:
        """A block that the grammar does not allow to be empty."""
        return self._block(statements, place) or quote("pass", statements[0])

    def _statement(self, node: Node, place: _Place) -> list[Node]:
        match node:
            case gast.Return() | gast.Break() | gast.Continue():
                return self._jump(node, place)
            case gast.If():
                inner = replace(place, depth=place.depth + 1)
                node.body, node.orelse = self._body(node.body, inner), self._block(node.orelse, inner)
            case gast.For() | gast.While():
                return self._loop(node, place)
            case gast.With():
                return self._with(node, place)
            case gast.Try() | gast.TryStar():
                return self._try(node, place)
        return [node]

    def _jump(self, node: Node, place: _Place) -> list[Node]:
        jump = self._exits([node], place)
        if not jump:
            return [node]
        statements = []
        if jump is Jump.RETURN:
            statements += quote(
                "RESULT = VALUE", node, RESULT=self._result, VALUE=node.value or constant(None, node)
            )
        if jump in place.observed:
            statements += quote("FLAG = True", node, FLAG=self._flag(jump, place))
        return statements

    def _loop(self, node: Node, place: _Place) -> list[Node]:
        jumps = self._jumps.out_of(node.body)
        native = self._jumps.out_of([node]) & Jump.YIELD | jumps & Jump.RETURN & ~place.lowered
        if native:
            node.body = self._body(node.body, replace(place, lowered=Jump.NONE))
            node.orelse = self._block(node.orelse, place)
            return [node]
        stops = jumps & (Jump.BREAK | Jump.RETURN)
        inner = _Place(jumps, {}, stops, 0, place.errors_may_be_caught)
        at = node.test if isinstance(node, gast.While) else node.iter
        body = self._body(node.body, inner)
        node.body = _lower_flag(inner.flags.get(Jump.CONTINUE), at) + body
        if stops:
            _stop_when(node, self._any_flag(stops, inner, at))
        orelse, node.orelse = self._unless(stops, inner, self._block(node.orelse, place)), []
        return [*_lower_flag(inner.flags.get(Jump.BREAK), at), node, *orelse]

    def _cancelling(self, jumps: Jump, place: _Place, at: Node) -> list[Node]:
        """A `with` item that withdraws the jumps when clean-up code raises."""
        flags = [thunk(name(self._flag(jump, place).name, at)) for jump in jumps & place.observed]
        return [gast.withitem(self.call("Cancelling", *flags, at=at), None)] if flags else []

    def _with(self, node: Node, place: _Place) -> list[Node]:
        exits = self._exits([node], place)
        items: list[Node] = []
        for item in node.items:
            if items or place.errors_may_be_caught:
                items += self._cancelling(exits, place, item.context_expr)
            items.append(item)
        node.items = items
        node.body = self._body(node.body, replace(place, errors_may_be_caught=True))
        return [node]

    def _try(self, node: Node, place: _Place) -> list[Node]:
        exits, body_exits = self._exits([node], place), self._exits(node.body, place)
        inner = replace(place, errors_may_be_caught=place.errors_may_be_caught or bool(node.handlers))
        node.body = self._body(node.body, inner.observing(body_exits) if node.orelse else inner)
        for handler in node.handlers:
            handler.body = self._body(handler.body, place)
        node.orelse = self._unless(body_exits, place, self._block(node.orelse, place))
        node.finalbody = self._block(node.finalbody, place)
        if node.finalbody and place.errors_may_be_caught and (items := self._cancelling(exits, place, node)):
            return [located(gast.With(items, [node], None), node)]
        return [node]


def _lower_flag(flag: Variable | None, at: Node) -> list[Node]:
    return quote("FLAG = False", at, FLAG=flag) if flag else []


def _stop_when(loop: Node, stopped: Node) -> None:
    """After a `break`, a `while` must not evaluate its test, nor a `for` advance its iterator."""
    if isinstance(loop, gast.For):
        loop.body += quote("if STOPPED: break", stopped, STOPPED=stopped)
        loop.body[-1].ends_loop = True
    else:
        template = "not STOPPED" if is_true(loop.test) else "not STOPPED and TEST"
        loop.test = quote_expression(template, loop.test, STOPPED=stopped, TEST=loop.test)
