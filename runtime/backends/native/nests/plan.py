"""Choose how a stage is vectorised, by estimating the cost of each way."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence

from dy2st.runtime.backends.native.arrays import FUNCTION_COST, Load, Node, Position, jump_of
from dy2st.runtime.backends.native.llvm import Target
from dy2st.runtime.backends.native.nests.statements import Stage, likely_size
from dy2st.runtime.backends.native.sizes import Size, interval, product
from dy2st.runtime.records import dataclass

# Elements that lie within this many times their count are loaded whole and shuffled.
WIDEST_SPAN = 4
# A trailing axis of up to this size can share a vector with the axis before it.
_SHORT_AXIS = 7
_TINY_POINTS = 64
_FOLD_LATENCY = 4
# The extent, across the vectors, of a block that is transposed; the points and the operands that suit that.
BLOCK_DEPTH, _FEWEST_TRANSPOSED, _MOST_TRANSPOSED = 32, 1 << 12, 4
# Wider vectors take longer to compile, which only many points repay.
_MANY_POINTS, _LONGEST_WIDENED = 1 << 14, 400


@dataclass(frozen=True)
class Plan:
    # The axes that a vector runs along, with its extent along each. None at all is scalar code.
    spread: tuple[tuple[int, int], ...] = ()
    cost: float = 0

    @property
    def axis(self) -> int | None:
        return self.spread[0][0] if self.spread else None

    @property
    def lanes(self) -> int:
        return math.prod(extent for _, extent in self.spread)


def lane_offsets(strides: Sequence[Size], spread: Sequence[tuple[int, int]]) -> list[int] | None:
    """How far each lane's element is from the first, if that is known."""
    offsets = [0]
    for axis, extent in spread:
        stride = strides[axis]
        if not isinstance(stride, int):
            return None
        offsets = [offset + step * stride for offset in offsets for step in range(extent)]
    return offsets


def is_dense(offsets: Sequence[int]) -> bool:
    return max(offsets) - min(offsets) < WIDEST_SPAN * len(offsets)


def is_tiny(stage: Stage) -> bool:
    points = product(stage.shape)
    return isinstance(points, int) and points <= _TINY_POINTS


def plan(stage: Stage, target: Target) -> Plan:
    if 0 in stage.shape:
        return Plan()
    plans = [Plan(spread, _cost(stage, spread, target)) for spread in _spreads(stage, target)]
    return _widened(min(plans, key=lambda candidate: candidate.cost), stage, target)


def _widened(chosen: Plan, stage: Stage, target: Target) -> Plan:
    """A maths function is one long chain of instructions, so several registers go through it side by side."""
    has_function = any(node.own_cost >= FUNCTION_COST for node in stage.nodes)
    if len(chosen.spread) != 1 or not has_function or is_tiny(stage) or stage.is_sequential:
        return chosen
    ((axis, extent),), points = chosen.spread, math.prod(map(likely_size, stage.shape))
    has_room = target.vector_registers == 32 and points >= _MANY_POINTS and len(stage.folds) <= 1
    registers = 4 if has_room else 2
    while registers > 1 and (
        likely_size(stage.shape[axis]) <= extent * registers * 3 // 4
        or stage.instructions * registers > _LONGEST_WIDENED
    ):
        registers //= 2
    return Plan(((axis, extent * registers),), chosen.cost)


def _width(node: Node) -> int:
    return node.dtype.itemsize // (2 if node.dtype.kind == "c" else 1)


def _register_lanes(stage: Stage, target: Target) -> int:
    data = [node for node in stage.nodes if not isinstance(node, Position)]
    floats = [node for node in data if node.dtype.kind in "fc"]
    stored = [s.target for s in stage.statements if s.position is None]
    return target.vector_bytes // max(map(_width, floats or data + stored), default=8)


def _spreads(stage: Stage, target: Target) -> Iterator[tuple[tuple[int, int], ...]]:
    yield ()
    lanes, last = min(_register_lanes(stage, target), 32), len(stage.shape) - 1
    for axis in reversed(range(len(stage.shape))):
        if not _may_vectorize(stage, axis):
            continue
        size, extent = stage.shape[axis], lanes
        while extent > 2 and interval(size)[1] <= extent // 2:
            extent //= 2
        if _is_rounded_scan(stage) and axis != last:
            yield ((axis, 2),)  # a few rows side by side hide each other's waits
        # A tiny array may live in registers, which masks would prevent.
        is_exact = isinstance(size, int) and is_tiny(stage) and size <= 2 * lanes
        yield ((axis, size if is_exact and isinstance(size, int) else extent),)
        short = stage.shape[last]
        is_plain = not stage.folds and not stage.is_sequential and not is_tiny(stage)
        if axis == last - 1 and is_plain and isinstance(short, int) and short <= _SHORT_AXIS:
            yield ((axis, max(extent // (short & -short), 1)), (last, short))


def _is_rounded_scan(stage: Stage) -> bool:
    return any(statement.is_scan and statement.value.dtype.kind == "f" for statement in stage.statements)


def _may_vectorize(stage: Stage, axis: int) -> bool:
    for statement in stage.statements:
        target = statement.target
        if statement.is_scan and axis in stage.folded:
            return False
        is_scattered = target.gathered is not None and target.gathered.varies_along(axis)
        is_last = axis == len(stage.shape) - 1
        if statement.is_ordered and (is_scattered or target.strides[axis] == 0 or not is_last):
            return False
    return True


def crossing_loads(stage: Stage, spread: Sequence[tuple[int, int]], target: Target) -> tuple[int, list[Load]]:
    """An axis across the vectors, and the operands along it that are worth transposing in blocks."""
    sizes = list(map(likely_size, stage.shape))
    if len(spread) != 1 or len(sizes) < 2 or math.prod(sizes) < _FEWEST_TRANSPOSED or stage.is_sequential:
        return 0, []
    ((along, _),) = spread
    if along in stage.folded or sizes[along] < 16:
        return 0, []
    for across, size in enumerate(stage.shape):
        is_whole = not stage.folded or (stage.folded == (across,) and interval(size)[1] <= BLOCK_DEPTH)
        loads = [
            load
            for load in (stage.accesses if is_whole and across != along else ())
            if load.strides[across] == 1
            and likely_size(load.strides[along]) > WIDEST_SPAN
            and load.dtype.itemsize in (4, 8)
            and 2 * sizes[across] * load.dtype.itemsize > target.vector_bytes
            and load.gathered is None
            and stage.written.isdisjoint(load.buffers)
        ]
        if loads:
            return across, loads[:_MOST_TRANSPOSED]
    return 0, []


def _access_cost(load: Load, spread: Sequence[tuple[int, int]], registers: float, *, is_store: bool) -> float:
    lanes = math.prod(extent for _, extent in spread)
    if load.gathered is not None and any(load.gathered.varies_along(axis) for axis, _ in spread):
        is_two_runs = jump_of(load) and lane_offsets(load.strides, spread) == list(range(lanes))
        return 3 * registers if is_two_runs else 2 * lanes
    offsets = lane_offsets(load.strides, spread)
    if offsets is None:
        return 1.5 * lanes
    if not any(offsets):
        return 0.5
    if offsets == list(range(lanes)):
        return registers
    if is_dense(offsets) and not is_store:
        return registers * (1 + 1.5 * (max(offsets) - min(offsets)) / lanes)
    return (2 if is_store else 1.5) * lanes


def _cost(stage: Stage, spread: Sequence[tuple[int, int]], target: Target) -> float:
    sizes = [likely_size(size) for size in stage.shape]
    results = math.prod(size for axis, size in enumerate(sizes) if axis not in stage.folded)
    for axis, extent in spread:
        sizes[axis] = -(-sizes[axis] // extent)
    lanes = math.prod(extent for _, extent in spread)
    registers = -(-lanes // _register_lanes(stage, target))
    step: float = sum(node.own_cost for node in stage.nodes) * registers
    across, crossing = crossing_loads(stage, spread, target)
    for node in stage.nodes:
        if node in crossing:
            step += (3 + math.log2(lanes)) * registers * max(lanes / sizes[across], 1)
        elif isinstance(node, Load) and node not in stage.targets:
            step += _access_cost(node, spread, registers, is_store=False)
    finish = 0.0
    step += _FOLD_LATENCY * (not spread and _is_rounded_scan(stage) and not is_tiny(stage))
    for statement in stage.statements:
        store = _access_cost(statement.target, spread, registers, is_store=True)
        if statement.fold and not statement.is_scan:
            weight = 1 if statement.position is None else 3
            step += weight * (registers if spread else min(_FOLD_LATENCY, 1 + math.prod(sizes) / results / 8))
            is_across = bool(spread) and spread[0][0] in stage.folded
            finish += 3 * weight * math.log2(lanes) if is_across else store / lanes
        else:
            step += store
    if _is_rounded_scan(stage) and lanes > 2:
        step *= 1.1  # of equal plans the narrowest, whose lanes are the cheapest to fill
    # Setting up vectors does not pay for two or three cheap elements.
    return math.prod(sizes) * step + results * finish + (3 * len(stage.accesses) if spread else 0)
