"""Independent answers: finite differences, and sliding windows written as plain loops."""

import numpy as np

import dy2st.runtime as rt


def normal(*shape, seed=0):
    return np.random.default_rng([seed, *shape]).normal(size=shape)


def check_gradients(function, *arrays, order=2):
    """Compare with central differences along a random direction, then do so for the gradient itself."""

    def scalar(*tensors):
        out = function(*tensors)
        return (out * out * normal(*out.shape, seed=order)).sum()

    def gradient(*tensors):
        grads = rt.grad(scalar(*tensors), tensors, create_graph=True)
        return rt.concat([grad.reshape(-1) for grad in grads])

    def leaves(values):
        return [rt.to_tensor(value, stop_gradient=False) for value in values]

    tensors = leaves(arrays)
    grads = rt.grad(scalar(*tensors), tensors)
    for position, (array, grad) in enumerate(zip(arrays, grads, strict=True)):
        step = 1e-6 * normal(*array.shape, seed=7)
        ends = [[*arrays[:position], array + sign * step, *arrays[position + 1 :]] for sign in (1, -1)]
        above, below = (scalar(*leaves(end)).item() for end in ends)
        np.testing.assert_allclose((grad.numpy() * step).sum() * 1e6, (above - below) / 2e-6, 1e-5, 1e-6)
    if order > 1:
        check_gradients(gradient, *arrays, order=order - 1)


def windows(x, window, stride, padding, dilation, fill):
    """Shape (N, C, *positions, taps)."""
    padded = np.pad(x, [(0, 0), (0, 0), *padding], constant_values=fill)
    spans = [(taps - 1) * gap + 1 for taps, gap in zip(window, dilation, strict=True)]
    counts = [(n - span) // step + 1 for n, span, step in zip(padded.shape[2:], spans, stride, strict=True)]
    out = np.empty((*x.shape[:2], *counts, np.prod(window)), x.dtype)
    for place in np.ndindex(*counts):
        axes = zip(place, stride, spans, dilation, strict=True)
        part = padded[:, :, *(slice(k * step, k * step + span, gap) for k, step, span, gap in axes)]
        out[:, :, *place] = part.reshape(*x.shape[:2], out.shape[-1])
    return out


def convolve(x, weight, stride, padding, dilation, groups):
    patches = np.split(windows(x, weight.shape[2:], stride, padding, dilation, 0), groups, axis=1)
    filters = np.split(weight.reshape(*weight.shape[:2], -1), groups)
    parts = [np.einsum("nc...t,oct->no...", p, f) for p, f in zip(patches, filters, strict=True)]
    return np.concatenate(parts, axis=1)
