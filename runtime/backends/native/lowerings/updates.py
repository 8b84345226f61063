"""`update` stores in place, in time proportional to the part that it writes."""

from __future__ import annotations

import math

from dy2st.runtime import ir, ops
from dy2st.runtime.backends.native.arrays import Array, Load, Restrider, Strided
from dy2st.runtime.backends.native.facts import Facts
from dy2st.runtime.backends.native.kernels.elementwise import is_supported
from dy2st.runtime.backends.native.lowering import Lowering, lowers
from dy2st.runtime.backends.native.lowerings.broadcasting import can_stretch, operand_for, stretched
from dy2st.runtime.backends.native.lowerings.elementwise import apply
from dy2st.runtime.backends.native.lowerings.indexing import extent, gathered, indexed
from dy2st.runtime.backends.native.lowerings.shapes import reshaped, transposed
from dy2st.runtime.backends.native.sizes import Polynomial, Size, atoms_of, terms_of

_SMALLEST_REBUILT = 2048
_STEPS = {ops.index: indexed, ops.transpose: transposed, ops.reshape_op: reshaped, ops.gather: gathered}


@lowers(ops.update)
def lower_update(cx: Lowering, op: ir.Op) -> Array | None:
    x, value, *operands = op.operands
    steps = ops.path_ops(x, op.attrs["path"], operands)
    is_sum = op.attrs.get("mode") == "add"
    outside = cx.pinned(op.result) if op.attrs.get("outside") else None
    if outside is None and not is_sum and all(map(_is_whole, steps)):
        shape = cx.array(x).shape
        cx.require_as_kernel(can_stretch(cx, cx.array(value).shape, shape), op)
        return operand_for(cx, value, shape)

    if outside is None and not is_sum and (result := _rebuilt_around(cx, op, steps)):
        return result

    spared = [name for name in (x, value) if name in cx.dying and name not in operands]
    if outside is None:
        base = cx.claim(x, sparing=spared) if x not in operands else cx.copy(cx.array(x))
    else:
        base = outside
        cx.evacuate(base.load.buffers[0], sparing=spared)

    def require_fit(shape: tuple[Size, ...]) -> None:
        cx.require_as_kernel(can_stretch(cx, cx.array(value).shape, shape), op)

    target: Array | None = base
    for step in steps:
        if target and step.primitive is ops.gather and value.ndim and not is_sum:
            target = gathered(cx, step, target, require_fit)  # NumPy reports a bad shape first.
        else:
            target = target and _STEPS[step.primitive](cx, step, target)
    if target is None or (is_sum and not is_supported(x.dtype)):
        (whole,) = cx.numpy.call(op)
        cx.require_as_kernel(can_stretch(cx, whole.shape, base.shape), op)
        cx.assign(base, stretched(cx, whole, base.shape))
        return base

    require_fit(target.shape)
    is_scatter = bool(steps) and steps[-1].primitive is ops.gather
    source = _detached(cx, operand_for(cx, value, target.shape), target, is_scatter)
    if is_sum:
        source = Array(target.shape, apply(ops.add, x.dtype, target.node, source.node))
    if source.node != target.node:
        cx.assign(target, source, is_ordered=is_scatter)
    return base


def _is_whole(step: ir.Op) -> bool:
    return step.primitive is ops.index and all(entry == ops.Slice() for entry in step.attrs["key"])


def _rebuilt_around(cx: Lowering, op: ir.Op, steps: list[ir.Op]) -> Array | None:
    """For stencils: where most of an array is replaced while it is still read, copy only the border."""
    x, value, *operands = op.operands
    old = cx.array(x)
    key = steps[0].attrs.get("key", ()) if len(steps) == 1 and not operands else ()
    sizes = [size for size in old.shape if isinstance(size, int)]
    is_box = all(isinstance(entry, ops.Slice) and entry.step in (None, 1) for entry in key)
    if not is_box or not len(key) == len(sizes) == old.ndim or math.prod(sizes) < _SMALLEST_REBUILT:
        return None
    spans = [range(size)[entry.start : entry.stop] for size, entry in zip(sizes, key, strict=True)]
    if not old.is_stored or math.prod(map(len, spans)) * 4 < math.prod(sizes) * 3:
        return None
    part = indexed(cx, steps[0], old)
    if cx.array(value).shape != part.shape:
        return None
    if (
        x in cx.dying
        and old.own_buffer is not None
        and not _at_risk(cx, cx.array(value), part, is_scatter=False)
    ):
        return None
    result = new = cx.allocate(old.shape, old.dtype)
    for axis, span in enumerate(spans):
        for start, stop in ((0, span.start), (span.stop, sizes[axis])):
            if start < stop:
                cx.assign(new.section(axis, start, stop - start), old.section(axis, start, stop - start))
        new, old = (array.section(axis, span.start, len(span)) for array in (new, old))
    cx.assign(new, cx.array(value))
    return result


def _at_risk(cx: Lowering, source: Array, target: Array, *, is_scatter: bool) -> list[Load]:
    """The loads whose elements a store to `target` might change before they are read."""
    shared = [load for load in source.node.loads if target.load.buffers[0] in load.buffers]
    return [load for load in shared if is_scatter or not _is_safe(cx.facts, load, target)]


def _detached(cx: Lowering, source: Array, target: Array, is_scatter: bool) -> Array:
    """`source` in a form that storing to `target` leaves alone until each element has been read."""
    if all(size == 1 for size in target.shape):
        return source
    at_risk = _at_risk(cx, source, target, is_scatter=is_scatter)
    if not at_risk:
        return source
    if any(load.gathered is not None or 0 not in _strides_that_matter(load, source) for load in at_risk):
        return cx.copy(source)

    # All that is at risk is broadcast, as are the row and the column of an outer product: copy just that.
    def replace(leaf: Strided) -> Strided:
        if leaf not in at_risk:
            return leaf
        shape = tuple(
            1 if stride == 0 else size for size, stride in zip(source.shape, leaf.strides, strict=True)
        )
        return cx.copy(Array(shape, leaf)).load

    return Array(source.shape, Restrider(replace)(source.node))


def _strides_that_matter(load: Load, array: Array) -> list[Size]:
    return [stride for size, stride in zip(array.shape, load.strides, strict=True) if size != 1]


def _is_safe(facts: Facts, load: Load, target: Array) -> bool:
    """Whether the store either never touches what `load` reads, or touches it at the same index."""
    stored = target.load
    if load.gathered is not None or load.pointer is not stored.pointer:
        return False
    if load == stored:
        return True
    read, written = extent(Array(target.shape, load)), extent(target)
    if read is None or written is None:
        return False
    if facts.proves(read[0] - written[1] - 1) or facts.proves(written[0] - read[1] - 1):
        return True
    if load.strides != stored.strides:
        return False
    shift, span = load.offset - stored.offset, written[1] - written[0]
    # Two rows: the shift is a multiple of something longer than they are.
    if any(facts.proves(factor - 1 - span) for factor in _factors(shift)):
        return True
    # Two columns: the shift is less than the step from one of their elements to the next.
    strides = _strides_that_matter(load, target)
    step = strides[0] if len(strides) == 1 else math.gcd(*(f for s in strides for f in terms_of(s).values()))
    return facts.proves(step - 1 - shift) and facts.proves(step - 1 + shift)


def _factors(size: Size) -> list[Size]:
    terms = terms_of(size)
    common = [atom for atom in atoms_of(size) if all(atom in monomial for monomial in terms)]
    return [math.gcd(*terms.values()), *(Polynomial({(atom,): 1}) for atom in common)]
