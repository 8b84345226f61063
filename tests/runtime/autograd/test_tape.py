import copy
import gc
import pickle
import threading
import weakref

import numpy as np
import pytest

import dy2st.runtime as rt
from tests.runtime.autograd.differences import assert_gradients, gradient_norm, leaves, weighted_sum

X = np.random.default_rng(0).uniform(0.2, 0.9, (3, 4))


@pytest.mark.parametrize(
    "data, dtype",
    [(1.5, "float32"), ([[1, 2.5]], "float32"), ([1], "int64"), (X, "float64"), (np.float64(1), "float64")],
)
def test_python_floats_become_float32_and_arrays_keep_their_dtype(data, dtype):
    np.testing.assert_array_equal(rt.to_tensor(data).numpy(), np.array(data, dtype), strict=True)


def test_contents_are_copied_on_the_way_in_and_out():
    array = X.copy()
    x = rt.to_tensor(array)
    array[...] = x.numpy()[...] = np.asarray(x)[...] = 0
    assert x.tolist() == X.tolist()


@pytest.mark.parametrize("data", [[1, 2], [1j], [True]])
def test_only_real_floats_can_have_a_gradient(data):
    with pytest.raises(TypeError, match="real floats"):
        rt.to_tensor(data, stop_gradient=False)


@pytest.mark.parametrize(
    "subscript",
    [1, (1, 2), np.s_[::-1, 1], np.s_[..., None], [0, 2], X > 0.5, np.s_[np.int64(1) :], (), True],
)
def test_subscripts_read_write_and_share_as_in_numpy(subscript):
    def change(x):
        part = x[subscript]
        x *= 2
        x[subscript] += 1
        return part

    array, x = X.copy(), rt.to_tensor(X)
    np.testing.assert_array_equal(change(x).numpy(), change(array), strict=True)
    np.testing.assert_array_equal(x.numpy(), array)


def writes_through_views(x):
    y = x * 1
    column, flat = y.T[1], y.reshape(-1)
    column *= x[:, 0]
    flat[[0, 0, 7]] = x[0, 1:] ** 2
    y[2] = y[2] * y[1]
    return weighted_sum(y) + weighted_sum(column * flat[:3])


def fills_a_constant(x):
    table = rt.zeros((3, 4), "float64")
    last = table[2]
    for row in (1, 2):
        table[row] = np.sin(table[row - 1] * x[0] + x[row])
    return weighted_sum(last)


def writes_in_fortran_order(x):
    y = x.T * 2
    y.T.reshape(-1)[::5] = x[:, 0] ** 2
    y[1:] = y[:-1]
    return weighted_sum(y)


def shares_one_gradient(x):
    a, b = x * 1, x * 2
    a[0] = x[1] * x[2]
    return weighted_sum(np.sin(a + b)) + b[1, 1] * b[[2, 2], 0].sum()


@pytest.mark.parametrize(
    "function", [writes_through_views, fills_a_constant, writes_in_fortran_order, shares_one_gradient]
)
def test_writes_in_place_are_differentiated(function):
    assert_gradients(function, [X])
    assert_gradients(gradient_norm(function), [X])


@pytest.mark.parametrize("alias", [lambda y: y, lambda y: y.T[1], lambda y: y.detach()])
def test_changing_a_saved_value_is_an_error_that_leaves_gradients_alone(alias):
    x, other = leaves(X, X)
    y = np.exp(x)
    loss = y.sum() + other.sum()
    alias(y)[0] = 0
    with pytest.raises(rt.GradientError, match=r"`exp` needs .* changed in place"):
        loss.backward()
    assert x.grad is other.grad is None


def test_changing_what_no_rule_reads_is_harmless():
    (x,), scale, rows = leaves(X), X.copy(), np.array([0, 1, 2])
    y = x * 1
    loss = ((y + 1) * scale)[rows].sum()
    y[...] = scale[...] = rows[...] = 0
    loss.backward()
    assert x.grad.tolist() == X.tolist()


def test_a_leaf_changes_in_place_only_under_no_grad():
    (x,) = leaves(X)
    for target in (x, x[0]):
        with pytest.raises(rt.GradientError, match="leaf"):
            target += 1
    with rt.no_grad():
        x += 1
    assert x.is_leaf and not x.stop_gradient
    assert x.tolist() == (X + 1).tolist()


@pytest.mark.parametrize("kind", ["register_hook", "register_post_accumulate_hook"])
def test_a_hook_is_called_once_with_the_summed_gradient(kind):
    x, y, z = leaves(np.full((2, 5), 2), np.full((5, 2), 2), np.full((5, 2), 2))
    calls = []

    def double(given):
        calls.append(given)
        if given is not x:
            return given * 2
        x.grad *= 2

    handle = getattr(x, kind)(double)
    (x @ y + x @ z).sum().backward()
    assert [set(t.grad.numpy().flat) for t in (x, y, z)] == [{16}, {4}, {4}]
    assert handle.remove() and not handle.remove()
    x.sum().backward()
    assert len(calls) == 1


def test_a_hook_must_keep_the_shape():
    (x,) = leaves(X)
    x.register_hook(lambda grad: grad[0])
    with pytest.raises(ValueError, match="hook's result has shape"):
        x.sum().backward()


def test_gradients_accumulate_in_memory_of_their_own():
    x, y = leaves(X, X)
    seed = rt.to_tensor(X)
    (x + y).backward(seed)
    x.grad[...] = 0
    assert y.grad.tolist() == seed.tolist() == X.tolist()
    (x + y).backward(seed)
    assert y.grad.tolist() == (2 * X).tolist()


def test_grad_runs_only_what_its_inputs_need():
    x, y, unused = leaves(X, X, X)
    h = x * 2
    loss = (h * h + np.nextafter(y, 1)).sum()
    by_h, zeros = rt.grad(loss, [h, unused], retain_graph=True)
    assert by_h.tolist() == (4 * X).tolist() and not zeros.any()
    assert rt.grad(loss, unused, allow_unused=True) == [None]
    assert x.grad is None
    with pytest.raises(rt.GradientError, match="stop_gradient=True"):
        rt.grad(loss, x.detach())


def test_the_tape_is_gone_after_use_without_the_collector():
    (x,) = leaves(X)
    gc.disable()
    try:
        h = np.exp(x)
        loss, saved = (h * h).sum(), weakref.ref(h._data)
        del h
        loss.backward()
        assert saved() is None
    finally:
        gc.enable()
    with pytest.raises(rt.GradientError, match="retain_graph"):
        loss.backward()


def test_a_view_of_a_parameter_serves_many_passes():
    (x,) = leaves(X)
    turned = x.T
    for _ in range(2):
        turned.sum().backward()
    assert (x.grad == 2).all()


def test_long_chains_need_no_recursion():
    (x,) = leaves(1.0)
    for differentiate in (True, False):
        y = x
        for _ in range(20_000):
            y = y + x
        if differentiate:
            y.backward()
        del y
    assert x.grad.item() == 20_001


def test_no_grad_nests_and_belongs_to_its_thread():
    (x,), seen = leaves(X), []
    quiet = rt.no_grad()
    with quiet:
        with quiet, rt.enable_grad():
            assert not (x * 2).stop_gradient
        assert (x * 2).stop_gradient
        thread = threading.Thread(target=lambda: seen.append(rt.enable_grad()(lambda: x * 2)()))
        thread.start()
        thread.join()
        assert not rt.is_grad_enabled()
    assert rt.is_grad_enabled() and not seen[0].stop_gradient


def test_a_custom_gradient_replaces_the_real_one():
    @rt.custom_gradient
    def parts(x, scale, y):
        return (np.floor(x) * scale, x + y), lambda by_floor, by_sum: (by_floor * x + by_sum, None)

    x, y = leaves(X, X)
    (slope,) = rt.grad(parts(x, 2, y)[0], x, create_graph=True)
    assert slope.tolist() == X.tolist()
    assert (rt.grad(slope, x)[0] == 1).all()
    parts(x, 2, y)[1].backward()
    assert (x.grad == 1).all() and not y.grad.any()


@pytest.mark.parametrize("duplicate", [copy.deepcopy, copy.copy, lambda x: pickle.loads(pickle.dumps(x))])
def test_a_copy_is_an_independent_leaf(duplicate):
    (x,) = leaves(X)
    x.sum().backward()
    x.register_hook(lambda grad: grad * 0)
    twin = duplicate(x)
    twin.sum().backward()
    twin.set_value(0)
    assert (twin.grad == 2).all() and (x.grad == 1).all()
    assert x.tolist() == X.tolist()
