"""Fourier transforms whose length is a power of two, in doubles, with real and imaginary parts apart."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from dy2st.runtime.backends.native.kernels.lanes import (
    Complex,
    Lanes,
    from_parts,
    load_lanes,
    part_type,
    parts,
    store_lanes,
)
from dy2st.runtime.backends.native.kernels.lanes import cast as cast_lanes
from dy2st.runtime.backends.native.kernels.matrix import Matrix, vector_steps
from dy2st.runtime.backends.native.kernels.shared import shared_function
from dy2st.runtime.backends.native.llvm import BOOL, F64, I64, PTR, Builder, Index, Value

LONGEST = 4096
_COMPLEX = np.dtype(np.complex128)
# Between the parts of a line, so that equal places in them do not compete for one set of the cache.
_GAP = 40


class Line(NamedTuple):
    row: Matrix
    dtype: np.dtype[Any]
    length: int

    def _parts(self, b: Builder) -> list[Matrix]:
        count = 2 if self.dtype.kind == "c" else 1
        pointers = [b.offset(self.row.pointer, part_type(self.dtype), part) for part in range(count)]
        return [Matrix(pointer, 0, self.row.column_stride * count) for pointer in pointers]

    def load(self, b: Builder, lanes: int, start: Index, mask: Value | None) -> Lanes:
        if self.row.column_stride == 1:
            return load_lanes(b, self.dtype, lanes, self.row.pointer, start, mask)
        return from_parts(
            *(part.load(b, part_type(self.dtype, lanes), 0, start, mask) for part in self._parts(b))
        )

    def store(self, b: Builder, x: Lanes, start: Index, mask: Value | None) -> None:
        if self.row.column_stride == 1:
            store_lanes(b, x, self.row.pointer, start, mask)
            return
        for part, value in zip(self._parts(b), parts(x), strict=True):
            part.store(b, value, 0, start, mask)


def scratch_size(n: int) -> int:
    return 4 * (n + _GAP)


def transform(
    b: Builder, n: int, source: Line, target: Line, scale: float, scratch: Value, *, inverse: bool
) -> Value:
    """Transform n points, and say if all results are finite. The lines may be the same.

    The source is cut or padded with zeros. If the target is real, the source is half of a spectrum.
    """
    lanes, apart = min(b.lanes(F64), n // 2), n + _GAP
    vector = F64.vector(lanes)
    # Exchanging the two parts, before and after, reverses the direction.
    real, imag = (apart, 0) if inverse else (0, apart)

    is_half = target.dtype.kind != "c"
    taken = min(source.length, n // 2 + 1 if is_half else n)
    if taken < n:
        b.zero_bytes(scratch, 2 * apart * F64.size)
    for start, mask in vector_steps(b, taken, lanes):
        x = cast_lanes(b, source.load(b, lanes, start, mask), _COMPLEX)
        assert isinstance(x, Complex)
        if is_half:  # each inner term also stands for its mirror image, which has the same real part
            is_inner = ((b.iota(lanes) + start) & (n // 2 - 1)).ne(0)
            x = Complex(b.select(is_inner, x.real * 2, x.real), b.select(is_inner, x.imag * 2, x.imag * 0))
        b.store(x.real, scratch, real + start)
        b.store(x.imag, scratch, imag + start)

    b.call(shared_function(b, _stockham, [lanes], [I64, PTR, PTR]), n, b.data(_twiddles(n)), scratch)

    result = b.offset(scratch, F64, 2 * apart * ((n.bit_length() - 1) % 2))
    is_finite = b.variable(b.const(BOOL.vector(lanes), True))
    limit = float(np.finfo(part_type(target.dtype).dtype).max) / (2 * n)  # NumPy's sums may overflow sooner
    for start, mask in vector_steps(b, target.length, lanes):
        # Adding zero gives the imaginary parts that are exactly zero the sign that they have in NumPy.
        y = Complex(*(b.load(vector, result, part + start) * scale + 0.0 for part in (real, imag)))
        is_finite.set(is_finite.get() & (b.intrinsic("fabs", y.real) + b.intrinsic("fabs", y.imag) < limit))
        target.store(b, cast_lanes(b, y, target.dtype), start, mask)
    return b.reduce("and", is_finite.get())


def _twiddles(n: int) -> bytes:
    """The real and then the imaginary parts of the first half of the roots of unity."""
    # From the sines of one quarter, so that the roots on the axes are exact.
    turns = np.arange(n // 2)
    cosines = np.sin((n / 4 - turns) * (2 * np.pi / n))
    sines = np.sin(np.minimum(turns, n // 2 - turns) * (2 * np.pi / n))
    return np.concatenate([cosines, -sines]).tobytes()


def _stockham(b: Builder, lanes: int, n: Value, twiddles: Value, scratch: Value) -> None:
    """Each pass goes from one half of `scratch` to the other, and interleaves runs twice as long."""
    vector, half, apart = F64.vector(lanes), n >> 1, n + _GAP
    source, target = b.variable(scratch), b.variable(b.offset(scratch, F64, 2 * apart))

    def butterfly(place: Index, cosine: Value, sine: Value) -> list[tuple[Index, Value, Value]]:
        x, y = (
            Complex(b.load(vector, source.get(), at), b.load(vector, source.get(), at + apart))
            for at in (place, place + half)
        )
        total, gap = x + y, x - y
        turned = b.fma(gap.real, cosine, -(gap.imag * sine)), b.fma(gap.real, sine, gap.imag * cosine)
        return [(0, total.real, turned[0]), (apart, total.imag, turned[1])]

    def swap() -> None:
        filled = target.get()
        target.set(source.get())
        source.set(filled)

    for short in (1 << power for power in range(lanes.bit_length() - 1)):
        firsts = [lane & -short for lane in range(lanes)]
        picks = [
            lane // (2 * short) * short + lane % short + lanes * (lane // short % 2)
            for lane in range(2 * lanes)
        ]
        for place in b.range(0, half, lanes):
            root = [b.shuffle(b.load(vector, twiddles, at), None, firsts) for at in (place, place + half)]
            for part, sums, gaps in butterfly(place, *root):
                b.store(b.shuffle(sums, gaps, picks), target.get(), part + 2 * place)
        swap()

    run = b.variable(lanes)
    with b.while_(lambda: run.get() < n):
        for place in b.range(0, half, lanes):
            first = place & -run.get()
            root = [b.splat(b.load(F64, twiddles, at), lanes) for at in (first, first + half)]
            for part, sums, gaps in butterfly(place, *root):
                b.store(sums, target.get(), part + place + first)
                b.store(gaps, target.get(), part + place + first + run.get())
        swap()
        run.set(run.get() * 2)
