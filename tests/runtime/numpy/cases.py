"""Calls of NumPy that are compared with NumPy itself, one on each line.

Inputs, of a dtype that varies: `x` and `y` have one varying shape; `u` and `v` have shape (6,); `a` and `b`
(3, 4); `c` (4, 3); `t` (2, 3, 4); `q` (3, 3) and positive definite; `e` (0, 3); `z` is 0-d and `s` a scalar;
`o` is like `x`, with infinities, NaN and signed zeros. Of a fixed type: `i` is int64 (5,) within 0..2; `m` is
a bool (3, 4); `w` is float64 (6,) and increasing; `n` is the Python int 2 and `f` the Python float 0.25.
A line with several statements gives its last one.
"""

import numpy as np

UFUNCS = sorted(
    name
    for name, member in vars(np).items()
    if isinstance(member, np.ufunc) and member.__name__ == name and name != "isnat" and not member.signature
)
OPERATORS = ["+", "-", "*", "/", "//", "%", "**", "<<", ">>", "&", "|", "^"]
COMPARISONS = ["<", "<=", ">", ">=", "==", "!="]
FOLDS = "sum prod max min amax amin any all mean var std ptp argmax argmin count_nonzero median average"
NAN_FOLDS = "nansum nanprod nanmax nanmin nanmean nanvar nanstd nanmedian nanargmax nanargmin"
RUNNING = "cumsum cumprod nancumsum nancumprod cumulative_sum cumulative_prod sort argsort flip"
OF_ONE_ARRAY = """
    ravel transpose squeeze atleast_1d atleast_2d atleast_3d copy array asarray asanyarray ascontiguousarray
    asfortranarray asarray_chkfinite real imag zeros_like ones_like shape size ndim isscalar iterable
    iscomplexobj isrealobj iscomplex isreal result_type nonzero flatnonzero argwhere unique unique_all
    unique_counts unique_inverse unique_values round around fix sinc angle i0 nan_to_num isposinf isneginf
    fliplr flipud rot90 diag diagflat diagonal trace tril triu diff ediff1d gradient trapezoid unwrap
    sort_complex matrix_transpose unstack stack vstack hstack dstack column_stack concatenate packbits
    common_type histogram histogram_bin_edges fft.fftshift fft.ifftshift linalg.norm linalg.vector_norm"""
OF_TWO_ARRAYS = """
    dot inner vdot outer kron matmul vecdot append isclose allclose array_equal array_equiv isin intersect1d
    union1d setdiff1d setxor1d broadcast_arrays meshgrid linalg.matmul linalg.vecdot linalg.outer"""
OF_A_MATRIX = """
    inv det slogdet cholesky eigh eigvalsh svd svdvals qr pinv cond matrix_rank matrix_norm trace diagonal
    matrix_transpose"""
TRANSFORMS = "fft ifft rfft irfft hfft ihfft fft2 ifft2 rfft2 irfft2 fftn ifftn rfftn irfftn"


def _generated():
    for name in UFUNCS:
        yield from [f"np.{name}(o)"] if getattr(np, name).nin == 1 else [f"np.{name}(o, y)"]
    for symbol in OPERATORS:
        yield f"x {symbol} y, n {symbol} x, s {symbol} 2"
        yield f"x {symbol}= y; x"
        yield f"r = s; r {symbol}= n; r, s"
    for symbol in COMPARISONS:
        yield f"o {symbol} y, 300 {symbol} x, x {symbol} f, s {symbol} n"
    for name in f"{FOLDS} {NAN_FOLDS}".split():
        yield f"np.{name}(o)"
        yield f"np.{name}(t, 1), np.{name}(a, axis=-1, keepdims=True)"
        yield f"np.{name}(e, axis=0)"
    for name in RUNNING.split():
        yield f"np.{name}(x)"
        yield f"np.{name}(t, axis=-2)"
    for name in OF_ONE_ARRAY.split():
        yield f"np.{name}(x)"
    for name in OF_TWO_ARRAYS.split():
        yield f"np.{name}(x, y)"
        yield f"np.{name}(a, c)"
    for name in OF_A_MATRIX.split():
        yield f"np.linalg.{name}(q)"
    for name in TRANSFORMS.split():
        yield f"np.fft.{name}(t)"
    for name in ("bartlett", "blackman", "hamming", "hanning", "identity", "tri", "eye", "arange", "zeros"):
        yield f"np.{name}(n + 3), np.{name}(4)"
    for name in ("diag_indices", "tril_indices", "triu_indices"):
        yield f"np.{name}(n), np.{name}_from(q)"
    for name in ("polyadd", "polysub", "polymul", "polyval", "convolve", "correlate"):
        yield f"np.{name}(u, v[:3])"


WRITTEN = """
-x, +x, abs(x)
~x
divmod(x, y), divmod(7, s)
o ** 2, o ** 0.5, o ** 2.0, s ** 2
o ** -1
1j * s, 2.5 * s, s * 1j, (1 + 1j) - s
x == None, x != None, s == None
u + [1, 2, 3, 4, 5, 6], (1.5,) * u
a @ c, u @ v, t @ c, a[0] @ c, a @ c[:, 0]
a @ b
q @= q; q
a += 0.5; a
u += a; u
x + 300
x + n * 150
x + "text"
np.add(a, b, out=a) is a, a
np.add(a, b, a), np.negative(b, out=(b,)), a, b
np.multiply(a, 2.5, out=b); b
np.multiply(a, 2.5, out=b, casting="unsafe"); b
np.add(a, 1, out=b, where=m); b
np.add(a[0], 1, out=b); b
np.add(a, 1, out=b[0]); b
np.add(s, 1, out=s)
np.add(s, s, out=z), z
np.add(a, b, dtype=np.float32), np.sqrt(a, dtype=np.complex128)
np.divmod(a, b, out=(a, None)), a
np.gcd(a, b, out=a, where=m); a
np.matmul(a, c, out=q); q
np.dot(a, c, out=q); q
np.sum(t, axis=0, out=a); a
np.cumsum(u, 0, None, v); v
np.clip(a, 1, 2, out=a); a
np.add.reduce(a), np.multiply.reduce(a, axis=None), np.maximum.reduce(t, (0, 2), keepdims=True)
np.subtract.reduce(a), np.logical_xor.reduce(a, 1), np.fmax.reduce(u)
np.add.accumulate(a), np.multiply.accumulate(a, 1), np.maximum.accumulate(u)
np.add.outer(u, a), np.minimum.outer(s, u), np.hypot.outer(u, v)
np.add.reduceat(u, i)
np.add.at(u, i, v[:5]); u
np.add.at(a, (i, i), 1); np.subtract.at(b, i, s); a, b
np.maximum.at(u, i, v[:5]); np.negative.at(v, i); u, v
np.sum(a, dtype=np.float32), np.sum(a, where=m), np.prod(a, 0, initial=2), np.sum(a, axis=())
np.max(a, 1, initial=1, where=m), np.min(e, 0, initial=3), np.all(a, where=m)
np.max(a, where=m)
np.sum(a, axis=2)
np.sum(a, axis=1.0)
np.sum(a, colour=1)
np.sum([u, v], axis=0), np.mean([s, 2.5]), np.max((f, n))
np.mean(a, 0, np.float32), np.mean(a, 1, where=m), np.var(a, 0, ddof=1), np.std(t, (0, 1), correction=1)
np.var(u, ddof=7), np.nanvar(o, ddof=1)
np.average(a, 1, b[0] + 9), np.average(u, weights=w)
np.average(u, weights=w * 0)
np.average(u, weights=w, returned=True)
np.cumulative_sum(a, axis=1, include_initial=True), np.cumsum(u, dtype=np.float32)
np.diff(a, 2), np.diff(a, axis=0, prepend=0, append=b), np.diff(u, n)
np.quantile(a, f), np.percentile(a, [10, 90], axis=1), np.nanquantile(a, 0.5, 0), np.nanpercentile(u, 30)
np.quantile(u, 2.0)
np.cov(a), np.cov(a, rowvar=False, bias=True), np.cov(u, v), np.cov(u)
np.corrcoef(a), np.corrcoef(u, v)
np.cov(a, b), np.cov(c, c, False), np.cov(a[:1], b), np.cov(u[:, None], v, rowvar=False)
np.cov(u, a)
np.fft.fft2(a, (4, 4)), np.fft.ifft2(a, (4, 4)), np.fft.rfft2(a, (4, 8))
np.fft.irfft2(a, (4, 4)), np.fft.irfft(u, 8)
np.fft.fftn(u[:4]), np.fft.ifftn(u[:4]), np.fft.rfftn(u[:4]), np.fft.irfftn(u[:5])
np.cov(u, v[None], rowvar=False), np.cov(u[None], v[:1], rowvar=False)
np.logaddexp.reduce(x), np.logaddexp.reduce(t, (0, 2), keepdims=True), np.logaddexp.reduce(o, None)
np.gradient(a, f), np.gradient(a, 2.0, 0.5), np.gradient(u, w), np.gradient(a, axis=1, edge_order=2)
np.trapezoid(u, w), np.trapezoid(a, dx=f, axis=0), np.trapezoid(a, b)
np.interp(u, w, v), np.interp(f, w, w), np.digitize(u, w), np.digitize(x, w[::-1], True)
np.interp(o, w, v), np.interp(w, np.sort(i) * 1.5, v[:5]), np.interp(i, np.sort(i), v[:5])
np.interp(np.linspace(0, 4, 30), w, np.resize(o, 6)), np.interp(o, w, w * np.inf)
np.digitize(w, u)
np.interp(u, w, v, 1), np.take(t, i[:, None], 2), np.take(t, i, 1), np.delete(u, 0), np.delete(u, -1)
np.convolve(u, v[:4], "same"), np.convolve(u[:2], v, "valid"), np.correlate(u, v[:4], "same")
np.correlate(u[:3], v, "full"), np.correlate(u, v[:3], "full")
np.histogram(u, 4, (0, 3)), np.histogram(u, w), np.histogram(u, n)
np.histogram(w * w, "auto")
np.histogram2d(u, v, 3), np.histogramdd(c, 2)
np.bincount(i), np.bincount(i, u[:5], minlength=7)
np.bincount(i - 1)
np.polyfit(w, u, 2), np.polyder(u), np.polyint(u), np.vander(u, 3)
np.polydiv(u, w[:2])
np.polynomial.legendre.legval(u, [1.0, 2.0]), np.polynomial.chebyshev.chebvander(u, 3)
np.polynomial.polynomial.polyval(x, w), np.polynomial.polynomial.polyfit(w, u, 1)
np.clip(o, 0, 2), np.clip(o, None, 1), np.clip(x, y, 3), np.clip(x, f, n), x.clip(min=1)
np.clip(x, -1000, 1000), np.clip(x, o, 2), np.clip(x, 3, 1)
np.round(o, 1), np.round(x * 50, -1), x.round(), np.round(f)
np.nan_to_num(o), np.nan_to_num(o, nan=2, posinf=9), np.sinc(o), np.angle(o, True)
np.nan_to_num(o, copy=False); o
np.isclose(o, o), np.isclose(o, o, equal_nan=True), np.isclose(x, 1, atol=1), np.isclose(f, s)
np.where(m, a, b), np.where(m, 1, 0), np.where(a, f, b), np.where(m), np.where(s, s, n)
np.select([m, a > 1], [a, b], 1), np.choose(i, [u[:5], v[:5], 1])
np.take(a, i), np.take(a, i, 1), np.take(u, n), np.take(u, i * 5, mode="wrap"), u.take(i - 1, mode="clip")
np.take(u, i + 5)
np.take_along_axis(a, np.argsort(b, 1, stable=True), 1), np.take_along_axis(a, i, None)
np.put_along_axis(a, i[:3, None], 1, 1); a
np.compress(m[0], a, 1), np.extract(m, a), a.compress(m[:, 0], 0)
np.put(a, i, v[:5]); np.putmask(b, m, u); a, b
np.place(a, m, u); u.put(n, 1); a, u
np.copyto(a, b, where=m); np.copyto(u, 1); a, u
np.copyto(a, f); a
np.fill_diagonal(a, 1); np.fill_diagonal(q, u[:3]); a, q
np.delete(u, n), np.delete(a, i, 1), np.delete(u, slice(1, 3)), np.delete(a, -1, 0), np.delete(a, m[0], 1)
np.delete(u, n * 3)
np.insert(u, n, 1), np.insert(a, [1, 2], s, axis=1), np.trim_zeros(u)
np.searchsorted(w, x), np.searchsorted(np.sort(u), v, "right"), w.searchsorted(f)
np.searchsorted(u, v, sorter=np.argsort(u))
np.sort(o, None), np.argsort(o, kind="stable"), np.lexsort((u, v))
np.partition(u, 2), np.argpartition(u, n), u.argpartition(1)
a.sort(); b.sort(axis=0); u.partition(2); a, b, u
np.unique(a, axis=0), np.unique(u, return_index=True, return_inverse=True, return_counts=True)
np.unravel_index(i, (2, 2)), np.unravel_index(np.argmax(a), a.shape), np.ravel_multi_index((i, i), (3, 3))
np.unravel_index(i + 3, (2, 2))
np.ix_(i, m[0]), np.require(a, float), np.mask_indices(3, np.triu)
a[np.ix_(i, m[0])], np.unpackbits(u), np.kaiser(5, f)
np.concatenate([a, b], 1), np.concatenate((a, m)), np.concatenate([a, u], None), np.concatenate([u, [1.5]])
np.concatenate([a, c])
np.stack([a, b], -1), np.stack([s, f]), np.stack([a, b], dtype=np.complex128)
np.stack([u, v[:5]])
np.vstack([a, b[0]]), np.hstack([u, s, 1]), np.dstack([u, v]), np.column_stack([c, a[0]])
np.block([[q, a], [a.T, np.eye(4)]]), np.block([u, s]), np.append(u, s), np.append(a, b, 0)
np.tile(x, 2), np.tile(u, (n, 2)), np.tile(a, (2, 1, 3)), np.resize(a, (5, 3))
np.repeat(x, 2), np.repeat(a, n, 1), np.repeat(u[:5], i), a.repeat([1, 0, 2], axis=0)
np.roll(x, 1), np.roll(a, -n, 1), np.roll(t, (1, 7), (0, 2)), np.roll(a, 1, (0, 1)), np.roll(a, (1, 1), 0)
np.pad(x, 1), np.pad(a, ((1, 0), (n, 2)), constant_values=(1, 2)), np.pad(a, (1, 2), "edge")
np.pad(a, 2, "reflect"), np.pad(a, 2, "symmetric"), np.pad(a, (0, 3), "wrap"), np.pad(u, 9, "wrap")
np.pad(u, 1, "mean"), np.pad(u, 1, constant_values=1.5)
np.pad(u, -1)
np.split(u, 3), np.split(a, [1, n], 1), np.array_split(u, 4), np.hsplit(a, 2)
np.vsplit(a, 3), np.dsplit(t, 2)
np.split(u, 4)
x.reshape(-1), a.reshape(n, -1), np.reshape(a, (2, 6), order="F"), a.reshape((4, 3), copy=True), s.reshape(())
a.reshape(5, -1)
a.T.reshape(12), a[:, ::2].reshape(6), a[:, :2].reshape(6), a[:, 1].ravel(), a[1].ravel(), a.T.ravel()
x.flatten(), a.flatten("F"), a.ravel("K"), a.T.ravel("F")
x.T, t.mT, t.transpose(1, 0, 2), t.transpose((2, 0, 1)), t.swapaxes(0, -1), s.T
np.swapaxes(t, 1, 0)
np.moveaxis(t, 0, -1), np.moveaxis(t, (0, 1), (2, 0)), np.rollaxis(t, 2), np.rollaxis(t, 0, 3)
np.expand_dims(x, 0), np.expand_dims(a, (0, -1)), a[None].squeeze(0)
np.squeeze(a, 0)
np.broadcast_to(u, (n, 6)), np.broadcast_to(s, (2,)), np.broadcast_shapes(a.shape, (2, 1, 1))
r = np.broadcast_to(u, (2, 6)); r[0] = 1; u
np.rot90(a, 2), np.rot90(t, 3, (1, 2)), np.rot90(a, 0), np.flip(t, (0, 2))
np.diagonal(a, 1), np.diagonal(a, -1), np.diagonal(a, 9), np.diagonal(a, -9), a.trace(n)
np.diagonal(t, 0, 2, 0) + 0, np.diag(a.T, 1) + 0, np.diag(u, -n), np.tril(a, -1), np.triu(t, n)
r = np.diagonal(q); q[0, 0] = 1; r + 0
r = np.diagonal(q); r[0] = 1; q
np.lib.stride_tricks.sliding_window_view(u, 3).sum(1), np.lib.stride_tricks.sliding_window_view(a, (2, n)) + 0
np.dot(t, c), np.dot(a, t.mT), np.dot(s, u), np.dot(a, 2), a.dot(c), np.inner(t, a), np.inner(s, t)
np.tensordot(t, a), np.tensordot(a, c, 1), np.tensordot(u, v, 0), np.tensordot(a, c, ([0, 1], [1, 0]))
np.linalg.tensordot(t, c, axes=1), np.linalg.multi_dot([a, c, q, q[0]]), np.kron(u, a)
np.cross(c, q[0]), np.cross(a, b, axis=0), np.linalg.cross(q, q.T)
np.matvec(t, a[0]), np.vecmat(c, t[:, None]), np.vecdot(t, a, axis=-2)
np.einsum("ij,jk", a, c), np.einsum("ij,ij->i", a, b), np.einsum("i,j", u, v), np.einsum("ii", q)
np.einsum("bij,jk,kl->lb", t, c, q), np.einsum("...j,j", t, a[0]), np.einsum("bij,bkj->bik", t, t)
np.einsum("ij->ji", a), np.einsum("ii->i", q) + 0, np.einsum("ijk->j", t), np.einsum(",i", s, u)
np.einsum("ij,ij", a, b[:1]), np.einsum("ij,jk", a[:, :1], c), np.einsum(a, [0, 1], c, [1, 2])
np.einsum("ij,jk", a, b)
np.linalg.solve(q, a), np.linalg.solve(q, c[0]), np.linalg.solve(q, t), np.linalg.cholesky(q, upper=True)
np.linalg.inv(q * 0)
np.linalg.inv(a)
np.linalg.norm(u, 1), np.linalg.norm(u, np.inf), np.linalg.norm(u, 3), np.linalg.norm(u, 0)
np.linalg.norm(t)
np.linalg.norm(a, 1), np.linalg.norm(a, -np.inf), np.linalg.norm(t, axis=(2, 0), keepdims=True)
np.linalg.norm(a, 2), np.linalg.norm(a, "nuc"), np.linalg.norm(a, axis=1), np.linalg.vector_norm(t, ord=1)
np.linalg.norm(u, "fro")
np.linalg.matrix_power(q, 3), np.linalg.matrix_power(q, 0), np.linalg.matrix_power(q, n)
np.linalg.matrix_power(q, -2), np.linalg.lstsq(c, a[0]), np.linalg.svd(a, full_matrices=False)
np.linalg.svd(t.mT, False), np.linalg.qr(c), np.linalg.svdvals(t), np.linalg.slogdet(t[..., :3])
np.linalg.eigh(t[..., :3]), np.linalg.norm(t, -2, (2, 1), True), np.linalg.svd(a, compute_uv=False)
np.linalg.svd(a), np.linalg.eigh(q, "U"), np.linalg.qr(a), np.linalg.qr(c, "complete")
np.linalg.tensorinv(q, 1), np.linalg.tensorsolve(q, c[0])
np.linalg.eig(q + 0j), np.linalg.eigvals(q + 0j)
np.linalg.eig(q), np.abs(np.linalg.eigvals(a[:, :3] - c[:3].T)).max()
np.roots(u), np.poly(u)
np.apply_along_axis(np.sum, 0, a), np.apply_along_axis(lambda r, k: np.outer(r, r[:k]), 1, t, 2)
np.piecewise(u, [u < 0, u > 2], [lambda r: -r, 1, lambda r: r * 2]), np.fromiter((k for k in u), u.dtype, 6)
np.fromfunction(lambda j, k: j * k + s, a.shape), np.add.reduce(a, 0, None, None, True)
r = a * 1j; r.real[0] = 1; r[1:].imag[m[1:]] += 2; r.T.real += 1; np.add.at(r.imag, i, 1); r, r.real
np.vectorize(lambda j, k: j if j > k else 0)(x, s), np.vectorize(abs, otypes=[float])(np.tile(a, 50))
r = np.einsum("ii->i", q); r[:] = 0; q
s.is_integer()
s.bit_count()
np.fft.fft(u, n * 4), np.fft.rfft(a, axis=0, norm="ortho"), np.fft.fftfreq(6, f), np.fft.rfftfreq(n + 3)
np.zeros((n, 3), x.dtype), np.ones(x.shape), np.ones((2, 3), int, "F"), np.zeros(()), np.zeros(400)
np.empty(n).shape, np.empty_like(x).dtype, np.full(n, s), np.full((2, 6), u), np.full_like(x, f)
np.full(2, 7), np.empty((0, n)), np.empty_like(e), np.ndarray(0)
np.full_like(x, 300)
np.zeros(-n)
np.zeros(f)
np.zeros_like(x, float, shape=(n,)), np.eye(3, n, 1, dtype=int), np.tri(3, 4, -1), np.indices((n, 3))
np.arange(n, 9, 3), np.arange(7, n, -2), np.arange(f, 3, 0.3), np.arange(0, 1, f, np.float32), np.arange(-n)
np.arange(0.1, 50, 0.1), np.arange(300, dtype=np.uint8), np.arange(s), np.arange(start=1, stop=n + 2)
np.linspace(0, f, 5), np.linspace(s, 9, n + 2, False), np.linspace(f, 7, 4, dtype=int), np.linspace(f, f, 1)
np.linspace(f, 1, 5, retstep=True), np.linspace(u, v, 3), np.logspace(f, 2, 4), np.geomspace(f, 8, 3)
np.meshgrid(u, i, w, indexing="ij"), np.meshgrid(u, i, sparse=True)
np.mgrid[0:n, 1:4], np.ogrid[:n, :3], np.mgrid[0:1:3j], np.mgrid[:n]
np.r_[u, 0, s], np.r_[0:n, f], np.r_[a, b], np.c_[u, v], np.r_[0:f:3j], a[np.s_[1:n]]
np.array([s, n]), np.array([[f, 1], u[:2]]), np.array([u, v], np.float32), np.array(n), np.array(u, ndmin=3)
np.array([n, f], int), np.array([n > 1, True]), np.asarray(s), np.array(a, order="F")
np.asarray(a.T, order="C"), np.bool_(z)
np.array([u, s])
np.array([n * 200], np.int8)
np.asarray(x, x.dtype) is x, np.asarray(x, np.complex128), np.array(x, copy=False) is x
np.float32(s), np.int64(f), np.bool_(s), np.complex128(n), np.float64(u), np.uint8(n), np.float64(z)
np.int8(n * 100)
x.astype(np.float32), x.astype(bool), s.astype(complex), x.astype(x.dtype, copy=False) is x
np.astype(a, "c8"), np.astype(a, a.dtype, copy=False)
a.astype(np.int8, casting="safe")
x.copy(), s.copy(), x.view(), x.conj(), x.itemsize, x.nbytes, x.size, x.ndim, x.device, s.real, s.imag
u.view(np.uint8) + 0
a.fill(1); u.real = 1; a, u
a.imag = b.real; a
a.flat[5], a.T.flat[1:n], a.flat[i], list(q.flat)
a.flat[::5] = 1; b.T.flat[i] = u[:2]; c.flat = u; a, b, c
a.item(5), a.item(1, n), z.item(), s.item(), a.tolist()
a.item()
x.sum(), a.max(0), a.mean(1), a.argmin(), a.std(), a.cumsum(1), a.any(), a.nonzero(), a.argsort(stable=True)
a.colour
np.can_cast(x.dtype, float), np.finfo(np.result_type(x, f)).eps, np.promote_types(x.dtype, "i2")
np.issubdtype(x.dtype, np.integer), np.isdtype(x.dtype, "numeric"), np.iinfo(i.dtype).max, np.size(a, 1)
np.shares_memory(a, a + 1), np.may_share_memory(a + 1, b), np.ndim(n), np.shape([u, v]), np.isscalar(f)
a[1], a[n, -1], a[:, n:], a[::-1, ::n], a[..., None, 1], z[()], z[...], s[()], a[-n:n], a[np.int8(1)]
a[i], a[:, i], a[i, i], a[i[:, None], i], t[1, :, i], t[:, i, 1], t[i % 2, :, i], t[:, i, None, i]
a[[0, 2], 1:]
a[m], t[:, m], a[m[:, 0]], a[m[:, 0], 1:], a[True], u[u > 1], a[[]], a[[True, False, True]], a[np.array(1)]
t[..., i, :], t[:, i, ..., i], a[(0, 1), (1, 2)], u[range(2)]
a[3]
a[i + 1]
a[0, 0, 0]
a[f]
a[w]
u[m[0]]
a[f:]
a[::0]
a[0] = 1; a[:, n] = u[:3]; a[1:, ::2] = b[:2, :2]; a[n, n] = s; a[None, 0] = b[None, None, 1]; a
a[m] = 0; b[m] = a[m]; t[:, m] = s; c[[0, 1]] = [[1], [0]]; a, b, t, c
a[i] = b[0]; t[:, i, 1] = u[:5]; b[:, i] += b[:, :1]; c[i, i] = v[:5]; a, t, b, c
u[0] = f; u[1] = True; v[:] = w; a[0] = [1, n, f, s]; u, v, a
u[0] = n * 200; u
u[0] = np.inf * f; u
u[0] = 1j * f; u
u[:2] = v[:3]; u
u[0] = v; u
a[m] = u[:2]; a
a[m] = b[:1, :1]; a
e.reshape(n - 2, -1)
s[()] = 1; s
r = a[1:].T; r[0] = 1; r = a.reshape(-1); r[::5] = 0; r = np.flip(b); r[0, 0] = 1; a, b
r = np.ravel(a[:, 0]); r[0] = 1; r = a.flatten(); r[1] = 1; r = np.asarray(b); r[0] = 1; a, b
"""

CASES = [*_generated(), *WRITTEN.strip().splitlines()]
