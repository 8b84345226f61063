"""Arrays and numbers from outside, as inputs of the program."""

import itertools
from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np
from numpy.lib.array_utils import byte_bounds
from numpy.lib.stride_tricks import as_strided

from dy2st.capture.errors import Restart
from dy2st.capture.guards import Source
from dy2st.capture.session import Capture, end, refuse
from dy2st.runtime import ops
from dy2st.runtime.ir import ArrayType, Shape, Value
from dy2st.runtime.records import dataclass
from dy2st.runtime.tracing import Storage, TracedArray, TracedNumber, TracedScalar
from dy2st.runtime.tracing.layout import layout_of
from dy2st.runtime.tracing.number import DTYPES

RealArray = np.ndarray[Any, Any]


@dataclass
class Input:
    expression: str  # what the program is given
    real: Any
    storage: Storage | None = None
    # The caller's array, when the program is given a C-ordered copy of it.
    copy_of: Source | None = None


def holds_numbers(dtype: np.dtype[Any]) -> bool:
    return dtype.kind in "biufc" and dtype.isnative and dtype.char not in "gG"


def overlap(a: RealArray, b: RealArray) -> bool:
    try:
        return bool(np.shares_memory(a, b, max_work=100_000))  # type: ignore[arg-type]
    except np.exceptions.TooHardError:
        return True


def joint_memory(*arrays: RealArray) -> tuple[RealArray, Hashable]:
    """One flat array that covers overlapping ones, and where each of them lies in it."""
    bounds = [byte_bounds(array) for array in arrays]
    low, high = min(start for start, _ in bounds), max(stop for _, stop in bounds)
    first = arrays[[start for start, _ in bounds].index(low)]
    corner = np.flip(
        np.atleast_1d(first), tuple(axis for axis, stride in enumerate(first.strides) if stride < 0)
    )
    flat = as_strided(corner, [(high - low) // first.itemsize], [first.itemsize])
    layout = tuple(
        (start - low, a.shape, a.strides, a.dtype, a.flags.writeable)
        for a, (start, _) in zip(arrays, bounds, strict=True)
    )
    return flat, layout


class Inputs:
    def __init__(self, capture: Capture) -> None:
        self.capture, self.guards = capture, capture.guards
        self.inputs: list[Input] = []
        self.by_storage: dict[Storage, Input] = {}
        self._groups: dict[int, Input] = {}
        self._changing_sizes: dict[str, None] = {}

    def _add(self, type: ArrayType, source: Source, given: Input) -> Value:
        self.inputs.append(given)
        return self.capture.recording.program.block.add_argument(type, source.label)

    def _storage(self, type: ArrayType, source: Source, given: Input) -> Storage:
        given.storage = Storage(self._add(type, source, given), self.capture.recording.root, outside=True)
        self.by_storage[given.storage] = given
        return given.storage

    def number(self, real: Any, source: Source, *, is_argument: bool) -> Any:
        """A constant with a guard on its value, until it has changed often enough to become an input."""
        kind = type(real)
        fits = kind is not int or -(2**63) <= real < 2**63
        is_size, variation = kind is int and is_argument, self.capture.plan.variation
        if not fits or not variation.varies(source.label, repr(real), kind, is_size=is_size):
            self.guards.require_equal(source, real)
            return real
        if is_size:
            self._changing_sizes[source.name] = None
        self.guards.require_type(source, kind)
        return TracedNumber(self._add(ArrayType((), DTYPES[kind]), source, Input(source.name, real)))

    def scalar(self, real: np.generic, source: Source, *, is_argument: bool) -> Any:
        """An input, unless it is an integer of outside state that has to be known, such as an axis."""
        variation = self.capture.plan.variation
        if isinstance(real, np.integer) and not is_argument:
            if np.integer not in variation.allowed:
                self.guards.require_equal(source, real)
                return real
            variation.used.add(np.integer)
        self.guards.require_type(source, type(real))
        value = self._add(ArrayType((), real.dtype), source, Input(source.name, real))
        return TracedScalar(Storage(value, self.capture.recording.root))

    def _shape(self, real: RealArray, source: Source) -> Shape:
        variation = self.capture.plan.variation

        def is_open(axis: int, size: int) -> bool:
            key = source.label, axis
            if key in variation.open_axes:
                return True
            varies = variation.varies((key, real.ndim), size, tuple, is_size=True)
            if varies:
                self._changing_sizes[f"{source.name}.shape"] = None
            return varies

        return tuple(None if is_open(axis, size) else size for axis, size in enumerate(real.shape))

    def array(self, real: RealArray, source: Source) -> TracedArray:
        guards, name = self.guards, source.name
        plain = real.flags.c_contiguous and real.flags.aligned
        guards.require_type(source, np.ndarray, delegated=plain and real.ndim > 0)
        for group in self.capture.plan.overlaps:
            if any(member is real for member in group):
                return self._part_of(group, real, source)
        shape = self._shape(real, source)
        sizes = [f"{name}.shape[{axis}] == {size}" for axis, size in enumerate(shape) if size is not None]
        checks = [f"{name}.dtype == {guards.constant(real.dtype)}", f"{name}.ndim == {real.ndim}", *sizes]
        meaning = f"`{source.label}` is {ArrayType(shape, real.dtype)}"
        guards.require(" and ".join(checks), meaning, delegated=plain)
        layout = f"`{source.label}` has the same memory layout"
        order = tuple(sorted(range(real.ndim), key=lambda axis: -real.strides[axis]))
        path: ops.Path = ()
        if plain:
            guards.require(f"{name}.flags.c_contiguous", layout, delegated=True)
            given = Input(name, real)
        elif real.flags.aligned and real.transpose(order).flags.c_contiguous:
            given = Input(guards.read(f"{name}.transpose({order})", source.label).name, real)
            guards.require(f"{given.expression}.flags.c_contiguous", layout, delegated=True)
            shape = tuple(shape[axis] for axis in order)
            path = (ops.Step.of(ops.transpose, 0, axes=tuple(map(order.index, range(real.ndim)))),)
        else:
            guards.require(f"not ({name}.flags.c_contiguous and {name}.flags.aligned)", layout)
            given = Input(guards.read(f"{name}.copy()", source.label).name, real, copy_of=source)
        storage = self._storage(ArrayType(shape, real.dtype), source, given)
        if given.copy_of is not None and real.size > 1:
            storage.layout = layout_of(real)._replace(is_dense=False)
            if real.ndim > 1:
                same_order = f"{guards.constant(layout_of)}({name}).order == {storage.layout.order}"
                guards.require(same_order, layout)
        storage.writeable = real.flags.writeable
        if not storage.writeable:
            guards.require(f"not {name}.flags.writeable", f"`{source.label}` is read-only")
        return TracedArray(storage, path)

    def _part_of(self, group: list[RealArray], real: RealArray, source: Source) -> TracedArray:
        """Overlapping inputs are views of one input that covers them all."""
        flat, _ = joint_memory(*group)
        if id(group) not in self._groups:
            self._groups[id(group)] = Input(f"joint{len(self._groups)}", flat)
            self._storage(ArrayType(flat.shape, flat.dtype), source, self._groups[id(group)])
        low, high = ((bound - byte_bounds(flat)[0]) / flat.itemsize for bound in byte_bounds(real))
        step = 1 if real.flags.c_contiguous else real.strides[0] / flat.itemsize if real.ndim == 1 else 0
        alike = real.dtype == flat.dtype and real.flags.writeable and flat.flags.aligned
        if not alike or not step or step % 1 or low % 1:
            refuse(
                f"`{source.label}` overlaps another array, and one of them is written",
                "Pass a copy of one of them.",
                final=True,
            )
        storage = self._groups[id(group)].storage
        assert storage is not None
        keys = ops.Slice(int(low), int(high)), ops.Slice(None, None, int(step))
        steps = [ops.Step.of(ops.index, 0, key=(key,)) for key in keys]
        return TracedArray(storage, (*steps, ops.Step.of(ops.reshape_op, 0, shape=real.shape)))

    def watch_sizes(self) -> None:
        if self._changing_sizes:
            watch = self.guards.constant(self.capture.plan.variation.watch.keep_changing)
            self.guards.require(f"{watch}(({', '.join(self._changing_sizes)},))", "its sizes keep changing")

    def finish(self) -> None:
        """Add the guards on overlap, now that it is known which arrays are written."""
        guards, outside = self.guards, self.capture.outside
        arrays = [given for given in self.inputs if given.storage is not None]
        written = [given for given in arrays if given.storage and given.storage.was_written]
        self._regroup(arrays, written)
        for group in self.capture.plan.overlaps:
            if id(group) not in self._groups:
                continue
            members = ", ".join(outside.source_of(member).name for member in group)
            joint = guards.read(f"{guards.constant(joint_memory)}({members})", "overlapping arrays").name
            layout = guards.constant(joint_memory(*group)[1])
            guards.require(f"{joint}[1] == {layout}", "the arrays overlap in the same way")
            guards.read(f"{joint}[0]", "overlapping arrays", self._groups[id(group)].expression)
        # The program sees only a copy of an array with gaps, so it cannot check that one itself.
        for given in arrays:
            if given.copy_of is None:
                continue
            name, label = given.copy_of
            is_written = any(given is other for other in written)
            if is_written:
                if 0 in given.real.strides or given.real.nbytes > np.ptp(byte_bounds(given.real)):
                    refuse(f"`{label}` overlaps itself and is written", "Pass a copy of it.", final=True)
                strides = guards.constant(given.real.strides)
                condition = f"{name}.flags.writeable and {name}.strides == {strides}"
                guards.require(condition, f"`{label}` is writeable and has the same strides")
            for other in arrays if is_written else written:
                if other is not given:
                    theirs = other.copy_of.name if other.copy_of else other.expression
                    condition = f"not {guards.constant(overlap)}({name}, {theirs})"
                    guards.require(condition, f"`{label}` overlaps no other array")

    def _regroup(self, arrays: Sequence[Input], written: Sequence[Input]) -> None:
        if not written:
            return
        is_written = {id(given) for given in written}
        filled = sorted((a for a in arrays if a.real.size), key=lambda given: byte_bounds(given.real))
        clusters: list[list[Input]] = []
        reach = 0
        for given in filled:
            low, high = byte_bounds(given.real)
            if low >= reach:
                clusters.append([])
            clusters[-1].append(given)
            reach = max(reach, high)
        found = [
            [given.real for given in cluster]
            for cluster in clusters
            if any(
                (id(a) in is_written or id(b) in is_written) and overlap(a.real, b.real)
                for a, b in itertools.combinations(cluster, 2)
            )
        ]
        if found and self.capture.plan.overlaps:
            refuse("several written arrays overlap", "Pass copies of them.", final=True)
        if found:
            self.capture.plan.overlaps = found
            end(Restart())
