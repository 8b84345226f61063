"""How control can leave a statement."""

from enum import Flag, auto

import gast

from dy2st.transpiler.tree import LOOPS, TRIES, Node, has_yield, substatements


class Jump(Flag):
    NONE = 0
    RETURN = auto()
    BREAK = auto()
    CONTINUE = auto()
    YIELD = auto()


_JUMP_STATEMENTS = {gast.Return: Jump.RETURN, gast.Break: Jump.BREAK, gast.Continue: Jump.CONTINUE}


def until_test(loop: Node) -> Node | None:
    """The test of the `if flag: break` that ends the body of a `for` loop whose exits were lowered."""
    last = loop.body[-1]
    return last.test if hasattr(last, "ends_loop") else None


def is_true(test: Node) -> bool:
    return isinstance(test, gast.Constant) and bool(test.value)


class Jumps:
    """Answers for the statements of one function, as they were when first asked about."""

    def __init__(self, is_generator: bool) -> None:
        self._is_generator = is_generator
        self._jumps: dict[Node, Jump] = {}
        self._falls: dict[Node, bool] = {}

    def out_of(self, statements: list[Node]) -> Jump:
        jumps = Jump.NONE
        for statement in statements:
            if statement not in self._jumps:
                self._jumps[statement] = self._find_jumps(statement)
            if found := self._jumps[statement]:
                jumps |= found
        return jumps

    def _find_jumps(self, statement: Node) -> Jump:
        if hasattr(statement, "ends_loop"):
            return Jump.NONE
        if isinstance(statement, LOOPS):
            jumps = self.out_of(statement.body) & ~(Jump.BREAK | Jump.CONTINUE) | self.out_of(
                statement.orelse
            )
        else:
            jumps = _JUMP_STATEMENTS.get(type(statement)) or self.out_of(substatements(statement))
        if self._is_generator and Jump.YIELD not in jumps and has_yield(statement):
            jumps |= Jump.YIELD
        return jumps

    def falls_through(self, statements: list[Node]) -> bool:
        """Whether the statement after these can be reached."""
        for statement in statements:
            if statement not in self._falls:
                self._falls[statement] = self._find_fall(statement)
            if not self._falls[statement]:
                return False
        return True

    def _find_fall(self, statement: Node) -> bool:
        falls = self.falls_through
        if isinstance(statement, gast.If):
            return falls(statement.body) or falls(statement.orelse)
        if isinstance(statement, LOOPS):
            is_endless = isinstance(statement, gast.While) and is_true(statement.test)
            return Jump.BREAK in self.out_of(statement.body) or (not is_endless and falls(statement.orelse))
        if isinstance(statement, TRIES):
            routes = [statement.body + statement.orelse, *(handler.body for handler in statement.handlers)]
            return any(map(falls, routes)) and falls(statement.finalbody)
        # A `with` always may, since its manager can swallow an exception.
        return not isinstance(statement, (gast.Raise, *_JUMP_STATEMENTS))
