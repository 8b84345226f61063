"""Which locals are surely bound, and which are live, at each statement of a function.

Both analyses follow the structure of the code, with no fixpoint, so their cost is its size times its depth.
Sets of variables are ints, made of `Variable.bit`.
"""

import gast

from dy2st.runtime.records import dataclass, field
from dy2st.transpiler.jumps import until_test
from dy2st.transpiler.scopes import Kind, Scope, Variable, variable_of
from dy2st.transpiler.tree import LOOPS, TRIES, Node, children, parameters, substatements

_UNREACHABLE = -1  # every variable, so that such a path adds nothing where paths meet
_MAY_SKIP_PARTS = (
    *(gast.BoolOp, gast.IfExp, gast.Compare, gast.Assert, gast.ExceptHandler),
    *(gast.ListComp, gast.SetComp, gast.DictComp, gast.GeneratorExp),
)
Assigned = dict[Variable, None]  # a set in source order


@dataclass
class Access:
    """What one simple statement, or the header of a compound one, does with variables."""

    reads: list[Node] = field(default_factory=list)
    read_bits: int = 0
    assigned: Assigned = field(default_factory=dict)
    bound_bits: int = 0  # assigned on every path
    deleted_bits: int = 0
    needs_cell: list[Variable] = field(default_factory=list)  # assigned from inside another function


@dataclass
class BlockState:
    """The variables of an `if` or a loop; set as its `state`."""

    body: Assigned
    orelse: Assigned
    assigned: Assigned
    live_bits: int = 0

    def is_dead(self, variable: Variable) -> bool:
        return not (variable.captured or variable.bit & self.live_bits)


def _header(statement: Node) -> list[Node]:
    match statement:
        case gast.If() | gast.While():
            return [statement.test]
        case gast.For():
            return [statement.iter]
        case gast.With():
            return list(statement.items)
        case gast.Try() | gast.TryStar():
            return []
        case gast.ExceptHandler():
            return [statement.type] if statement.type else []
    return [statement]


class Accesses:
    """The `Access` of each statement of one function."""

    def __init__(self, scope: Scope) -> None:
        self._scope = scope
        self._known: dict[Node, Access] = {}

    def of(self, node: Node) -> Access:
        if node not in self._known:
            access = self._known[node] = Access()
            # A later manager's error may be swallowed by an earlier one, so only the first surely binds.
            for index, part in enumerate(_header(node)):
                self._collect(part, access, index == 0, False)
        return self._known[node]

    def _collect(self, node: Node, access: Access, surely: bool, nested: bool) -> None:
        if (variable := variable_of(node)) is not None:
            self._note(node, variable, access, surely, nested)
        if isinstance(node, gast.Name):
            return
        if isinstance(node, gast.AugAssign) and isinstance(node.target, gast.Name):
            self._read(node.target, access)
        elif isinstance(node, gast.NamedExpr) and (variable := variable_of(node.target)):
            access.needs_cell.append(variable)
        surely = surely and not isinstance(node, _MAY_SKIP_PARTS)
        has_body = isinstance(node, gast.FunctionDef | gast.Lambda | gast.ClassDef)
        body = set(node.body if isinstance(node.body, list) else [node.body]) if has_body else ()
        for child in children(node):
            self._collect(child, access, surely, nested or child in body)

    def _read(self, node: Node, access: Access) -> None:
        variable = variable_of(node)
        if variable is not None and variable.scope is self._scope:
            access.reads.append(node)
            access.read_bits |= variable.bit

    def _note(self, node: Node, variable: Variable, access: Access, surely: bool, nested: bool) -> None:
        context = getattr(node, "ctx", None)
        if isinstance(context, gast.Load | gast.Del):
            self._read(node, access)
        if isinstance(context, gast.Load | gast.Param):
            return
        if nested:
            access.needs_cell.append(variable)
        elif variable.scope is None or variable.scope.kind is Kind.FUNCTION:
            access.assigned[variable] = None
            if isinstance(context, gast.Del):
                access.deleted_bits |= variable.bit
            elif surely:
                access.bound_bits |= variable.bit

    def assigned_in(self, statements: list[Node]) -> Assigned:
        """Also gives each `if` and loop among the statements its `state`."""
        assigned: Assigned = {}
        for statement in statements:
            assigned |= self.of(statement).assigned
            if not isinstance(statement, (gast.If, *LOOPS)):
                assigned |= self.assigned_in(substatements(statement))
                continue
            body, orelse = self.assigned_in(statement.body), self.assigned_in(statement.orelse)
            if isinstance(statement, gast.For):
                body = self.of(statement.target).assigned | body
            others = self.of(statement).assigned if isinstance(statement, gast.While) else {}
            statement.state = BlockState(
                body, orelse, body | (orelse if isinstance(statement, gast.If) else others)
            )
            assigned |= body | orelse
        return assigned


class _Boundness:
    """Marks reads that may find no value (`may_fail`), and variables that start as `UndefinedVar`."""

    def __init__(self, function: Node, accesses: Accesses) -> None:
        self._scope: Scope = function.scope
        self._accesses = accesses
        self._deletable = sum(variable.bit for variable in self._scope.variables.values() if variable.deleted)

    def _require_cell(self, variable: Variable, bound: int) -> None:
        if variable.scope is self._scope and not bound & variable.bit:
            variable.may_be_undefined = True

    def _apply(self, node: Node, bound: int) -> int:
        access = self._accesses.of(node)
        for read in access.reads:
            variable = read.variable
            may_lose_value = variable.deleted_by_closure or (variable.deleted and variable.captured)
            if may_lose_value or not bound & ~access.deleted_bits & variable.bit:
                read.may_fail = variable.may_be_undefined = True
        for variable in access.needs_cell:
            self._require_cell(variable, bound)
        return (bound | access.bound_bits) & ~access.deleted_bits

    def block(self, statements: list[Node], bound: int) -> int:
        for statement in statements:
            # Unreachable code still has to compile, and `nonlocal` compiles only where there is a binding.
            bound = self._statement(statement, max(bound, 0))
        return bound

    def _statement(self, statement: Node, bound: int) -> int:
        if isinstance(statement, gast.FunctionDef) and not statement.decorator_list:
            bound |= self._own_name(statement)
        entry = bound & ~self._deletable if isinstance(statement, gast.While) else bound
        after_header = self._apply(statement, entry)
        if isinstance(statement, (gast.If, *LOOPS)):
            for variable in statement.state.assigned:
                self._require_cell(variable, entry if isinstance(statement, gast.While) else after_header)
        at_any_point = after_header & ~self._deletable
        match statement:
            case gast.If():
                return self.block(statement.body, after_header) & self.block(statement.orelse, after_header)
            case gast.While() | gast.For():
                is_for = isinstance(statement, gast.For)
                self.block(
                    statement.body, self._apply(statement.target, at_any_point) if is_for else after_header
                )
                self.block(statement.orelse, at_any_point)
                return at_any_point
            case gast.With():
                self.block(statement.body, after_header)
                return at_any_point
            case gast.Try() | gast.TryStar():
                after = self.block(statement.orelse, self.block(statement.body, bound))
                for handler in statement.handlers:
                    after &= self.block(handler.body, self._apply(handler, at_any_point))
                if not statement.finalbody:
                    return after
                return after & ~self._deletable | self.block(statement.finalbody, at_any_point)
            case gast.Return() | gast.Raise() | gast.Break() | gast.Continue():
                return _UNREACHABLE
        return after_header

    @staticmethod
    def _own_name(function: Node) -> int:
        """A function's body runs only once its name is bound; its defaults run before."""
        has_defaults = function.args.defaults or any(function.args.kw_defaults)
        return 0 if has_defaults else int(function.variable.bit)


@dataclass(frozen=True)
class _Exits:
    """What is live where control goes when it does not reach the next statement."""

    on_error: int = 0
    on_jump: int = 0
    record: bool = True


class _Liveness:
    """Sets `state.live_bits`: what is read after an `if`, or at the head of a loop or after it."""

    def __init__(self, accesses: Accesses) -> None:
        self._accesses = accesses

    def block(self, statements: list[Node], live: int, exits: _Exits) -> int:
        for statement in reversed(statements):
            live = self._before(statement, self._after_header(statement, live | exits.on_error, exits))
        return live | exits.on_error

    def _before(self, node: Node, live: int) -> int:
        access = self._accesses.of(node)
        return live & ~access.bound_bits | access.read_bits

    def _after_header(self, statement: Node, live: int, exits: _Exits) -> int:
        if isinstance(statement, gast.If):
            if exits.record:
                statement.state.live_bits = live
            return self.block(statement.body, live, exits) | self.block(statement.orelse, live, exits)
        if isinstance(statement, LOOPS):
            return self._loop(statement, live, exits)
        if isinstance(statement, TRIES):
            return self._try(statement, live, exits)
        if isinstance(statement, gast.With):
            return self.block(statement.body, live, _Exits(live, exits.on_jump, exits.record))
        if isinstance(statement, gast.Break | gast.Continue):
            return exits.on_jump
        return 0 if isinstance(statement, gast.Return | gast.Raise) else live

    def _loop(self, loop: Node, live: int, exits: _Exits) -> int:
        # A second trip reads nothing that the first did not, so one look at the body is enough.
        trip = self.block(loop.body, 0, _Exits(record=False))
        head = live | self.block(loop.orelse, live, exits)
        if isinstance(loop, gast.While):
            head |= trip | self._accesses.of(loop).read_bits
        else:
            head |= self._before(loop.target, trip)
            if (until := until_test(loop)) is not None:
                head |= self._accesses.of(until).read_bits
        if exits.record:
            loop.state.live_bits = head
            self.block(loop.body, head, _Exits(exits.on_error, head))
        return head

    def _try(self, statement: Node, live: int, exits: _Exits) -> int:
        if statement.finalbody:
            live = self.block(statement.finalbody, live | exits.on_jump, exits)
            exits = _Exits(exits.on_error | live, exits.on_jump, exits.record)
        caught = exits.on_error
        for handler in statement.handlers:
            caught |= self._before(handler, self.block(handler.body, live, exits))
        live = self.block(statement.orelse, live, exits)
        return self.block(statement.body, live, _Exits(caught, exits.on_jump, exits.record))


def analyse(function: Node) -> None:
    accesses = Accesses(function.scope)
    accesses.assigned_in(function.body)
    given = sum(parameter.variable.bit for parameter in parameters(function.args))
    _Boundness(function, accesses).block(function.body, given)
    _Liveness(accesses).block(function.body, 0, _Exits())
