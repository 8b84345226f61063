"""From one program, make a forward program that also gives residuals, and a backward one that takes them."""

from collections.abc import Collection, Mapping, Sequence

from dy2st.runtime import ops
from dy2st.runtime.autograd import cotangents, errors
from dy2st.runtime.autograd.activity import active_values
from dy2st.runtime.autograd.building import (
    FALSE,
    TRUE,
    blocks_in,
    choose,
    compute,
    emit,
    index,
    is_list,
    item_type,
    open_scope,
)
from dy2st.runtime.autograd.cotangents import Cotangent
from dy2st.runtime.autograd.errors import GradientError
from dy2st.runtime.autograd.identity import Identities
from dy2st.runtime.autograd.linearity import is_linear
from dy2st.runtime.autograd.markers import erase_markers
from dy2st.runtime.autograd.needs import Needs
from dy2st.runtime.autograd.residuals import measure_early, plan, restore
from dy2st.runtime.autograd.reverse import Reverse, Watcher
from dy2st.runtime.ir import BOOL, ArrayType, Block, Program, Value, substitute
from dy2st.runtime.passes import outside_states, simplify
from dy2st.runtime.records import dataclass, field


@dataclass
class Problem:
    """A program, and what of it to differentiate. Inputs and outputs are given by their positions."""

    program: Program
    inputs: Sequence[int]
    outputs: Sequence[int]
    watchers: Mapping[Value, Watcher] = field(default_factory=dict)
    # Values that a backward pass within the program has been through.
    released: Collection[Value] = ()
    # Leaves that the program makes. What depends on one needs a gradient, though no input may get any.
    leaves: Collection[Value] = ()

    def clone(self) -> "Problem":
        twins: dict[Value, Value] = {}
        program = Program(self.program.block.clone(twins))
        watchers = {twins[value]: watcher for value, watcher in self.watchers.items() if value in twins}
        released = {twins[value] for value in self.released if value in twins}
        leaves = [twins[value] for value in self.leaves if value in twins]
        return Problem(program, self.inputs, self.outputs, watchers, released, leaves)

    @property
    def sources(self) -> list[Value]:
        return [self.program.inputs[position] for position in self.inputs]


def written_inputs(program: Program) -> list[int]:
    program = program.clone()
    erase_markers(program)
    states = outside_states(program)
    return [position for position, value in enumerate(program.inputs) if value in states]


def read_in_part(program: Program) -> set[int]:
    """The inputs that are only ever subscripted, so that a copy could cost far more than the program."""
    whole = {value for block in blocks_in(program.block) for value in block.yields}
    for op in program.block.walk():
        whole.update(op.operands[1:] if op.primitive in (ops.index, ops.gather, ops.dim) else op.operands)
    return {position for position, value in enumerate(program.inputs) if value not in whole}


def _feeding_others(problem: Problem) -> list[int]:
    """The array outputs that other outputs are computed from, in the order of their computation."""
    block = problem.program.block
    order = {value: place for place, value in enumerate(block.values())}
    values = {k: block.yields[k] for k in problem.outputs if block.yields[k] not in problem.released}
    feeding = []
    for position, value in values.items() if len(values) > 1 else ():
        if value.op is not None and not is_list(value):
            later = active_values(block.ops, [value]) - {value}
            if not later.isdisjoint(values.values()):
                feeding.append(position)
    return sorted(feeding, key=lambda position: order[values[position]])


class Backward:
    """The gradient of a problem, recorded in `block`.

    It adds these inputs: a gradient and its flag for each output, then a flag for each inner output that
    says whether that gradient is the whole of it. The outputs are a gradient and its flag for each source
    in `reached`, then for each inner output.
    """

    def __init__(
        self, problem: Problem, block: Block, inner: Sequence[int], create_graph: bool = False
    ) -> None:
        outputs, seeds = problem.program.outputs, {}
        for position in problem.outputs:
            types = cotangents.carried_types(outputs[position], sure=False)
            grad, flag = map(block.add_argument, types)
            is_only = len(problem.outputs) == 1 and not is_list(grad)
            seeds[position] = Cotangent(grad, TRUE if is_only else flag)
        watchers, totals = dict(problem.watchers), {}

        def tapped(position: int, is_whole: Value, then: Watcher | None) -> Watcher:
            def watch(total: Cotangent) -> Cotangent:
                totals[position] = total
                pairs = zip(seeds[position], total, strict=True)
                grad = Cotangent(*(compute(ops.where, is_whole, given, own) for given, own in pairs))
                return then(grad) if then else grad

            return watch

        for position in inner:
            value = outputs[position]
            watchers[value] = tapped(position, block.add_argument(BOOL), watchers.get(value))
        sweep = Reverse(
            problem.program.block.ops, problem.sources, block, watchers, problem.released, create_graph
        )
        found = sweep.run((outputs[position], seed) for position, seed in seeds.items())
        self.reached = [k for k, source in enumerate(problem.sources) if source in found]
        grads = [found[source] for source in problem.sources if source in found]
        grads += [totals.get(position, Cotangent(FALSE, FALSE)) for position in inner]
        block.yields = [value for grad in grads for value in grad]


class Split:
    """`forward` gives the program's outputs, then a flag for each of `doubtful`, then the residuals.

    `backward` takes the inputs at `kept` and the residuals, then the inputs that `Backward` describes.
    Keeping a `costly` input takes a copy, so the parts that are read from it are saved instead.
    """

    def __init__(self, problem: Problem, costly: Collection[int] = ()) -> None:
        problem = problem.clone()
        self.written = written_inputs(problem.program)
        self.forward, self.backward = problem.program, Program()
        forward, backward = self.forward.block, self.backward.block
        needs = Needs(forward.ops, [*problem.sources, *problem.leaves])
        self.outputs = problem.outputs = [k for k in problem.outputs if forward.yields[k] in needs.active]
        self.inner = _feeding_others(problem)
        # The outputs that other outputs use under another name.
        identities, ends = Identities(forward), [forward.yields[k] for k in self.outputs]
        self.bypassed = {
            k for k in self.outputs if identities.is_bypassed(forward.yields[k], ends, forward.ops)
        }
        # The outputs that need a gradient on some paths only.
        self.doubtful = [k for k in self.outputs if needs.known(forward.yields[k]) is None]
        if self.doubtful:
            needs.add_flags(forward)
        self.reached = Backward(problem, backward, self.inner).reached
        forward.yields += [needs.flag(forward.yields[position]) for position in self.doubtful]

        measure_early(forward, backward)
        read = set(backward.outer_values())
        # The outputs that the gradient may be computed from.
        self.read_again = {k for k in self.outputs if k in self.inner or _may_be_in(forward.yields[k], read)}
        unchanged = {value for k, value in enumerate(forward.arguments) if k not in self.written}
        fixed = unchanged.difference(forward.arguments[k] for k in costly)
        saved, again = plan(forward, backward, unchanged, fixed.__contains__)
        used = {*backward.outer_values(), *(operand for op in again for operand in op.operands)}
        self.kept = [k for k, value in enumerate(forward.arguments) if value in unchanged and value in used]
        arguments = {
            value: Value(value.type, backward) for value in [forward.arguments[k] for k in self.kept] + saved
        }
        restore(backward, dict(arguments), again, lambda: None)
        backward.arguments[:0] = arguments.values()
        forward.yields += [_stacked(value, arguments[value], backward) for value in saved]


def _may_be_in(output: Value, values: Collection[Value]) -> bool:
    """What comes out of a branch, loop or list has other names there."""
    op = output.op
    return (
        output in values
        or is_list(output)
        or (op is not None and bool(op.blocks or any(map(is_list, op.operands))))
    )


def _stacked(value: Value, argument: Value, backward: Block) -> Value:
    """A list crosses from one program to the other faster as one array."""
    if not is_list(value) or None in item_type(value).shape:
        return value
    users = [op for op in backward.walk() if argument in op.operands]
    if any(op.primitive is not ops.list_get for op in users) or any(
        argument in b.yields for b in blocks_in(backward)
    ):
        return value
    item = item_type(value)
    argument.type = type = ArrayType((None, *item.shape), item.dtype)
    for op in users:
        op.primitive, op.attrs = ops.index, {"key": (ops.OPERAND, *[ops.Slice()] * item.ndim)}
    assert value.block is not None
    with open_scope(value.block).entered():
        has_items = emit(ops.greater, emit(ops.list_length, value), index(0))
        return choose(has_items, lambda: emit(ops.list_stack, value), lambda: emit(ops.undefined, type=type))


def specialized(backward: Program, flags: Mapping[int, bool], outputs: slice) -> Program:
    """A copy with some flag inputs fixed and only some outputs, from which dead work can be dropped."""
    program = backward.clone()
    substitute(program.block, {program.inputs[k]: TRUE if flag else FALSE for k, flag in flags.items()})
    program.block.yields = program.outputs[outputs]
    return program


def drop_effects(program: Program) -> None:
    """For a look at part of a backward pass that will run in full afterwards."""
    for op in program.block.walk():
        if op.primitive is ops.host and op.has_effect():
            op.attrs.update(pure=True, errors=(), is_hook=True)
    erase_markers(program)
    simplify(program)
    if any(op.attrs.get("is_hook") for op in program.block.walk()):
        raise GradientError(
            "the gradient of a static function's result is asked for, and it passes through a hook that "
            "was registered inside the function. Register that hook outside."
        )


def replay(problem: Problem, inner: Sequence[int]) -> Program:
    """The forward and backward passes as one program without effects, which can be differentiated again.

    The next pass then goes through the forward ops twice, here and in the first call, each time with part
    of the gradient. So all that sees a gradient there has to be linear.
    """
    problem = problem.clone()
    block = problem.program.block
    if problem.watchers:
        raise GradientError(errors.SECOND_ORDER_HOOK)
    active = active_values(block.ops, problem.sources)
    for op in block.walk():
        is_custom = op.primitive is ops.custom_gradient_op and not active.isdisjoint(op.results)
        if is_custom and not is_linear(op.blocks[0]):
            raise GradientError(errors.SECOND_ORDER_RULE)
    for each in blocks_in(block):
        each.ops = [op for op in each.ops if op.results or not op.primitive.has_effect(op)]
        for op in each.ops:
            op.attrs.pop("outside", None)
            if op.primitive.has_effect(op):
                raise GradientError(f"a program that runs `{op.name}` has no second-order gradient")
    Backward(problem, block, inner, create_graph=True)
    return problem.program
