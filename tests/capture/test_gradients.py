"""Static functions on the caller's tape, against the undecorated function."""

import gc
import tracemalloc
import weakref

import numpy as np
import pytest

import dy2st.runtime as rt
from dy2st import ConversionError, to_static
from tests.runtime.autograd.differences import gradient_norm, leaves, weighted_sum

RNG = np.random.default_rng(1)
X, W = RNG.uniform(0.2, 0.9, (4, 3)), RNG.uniform(-0.6, 0.6, (3, 3))


@pytest.fixture(params=["numpy", "native"])
def static(request):
    return lambda function: to_static(function, backend=request.param, full_graph=True)


def listed(result):
    return [x for part in result for x in listed(part)] if isinstance(result, list | tuple) else [result]


def assert_close(got, wanted):
    for a, b in zip(listed(got), listed(wanted), strict=True):
        assert type(a) is type(b)
        if isinstance(a, rt.Tensor):
            assert a.stop_gradient == b.stop_gradient
            np.testing.assert_allclose(a.numpy(), b.numpy(), rtol=1e-9, atol=1e-12, strict=True)
        else:
            assert a == (pytest.approx(b, rel=1e-9) if type(b) is float else b)


def observed(function, *extra):
    x, w = leaves(X, W)
    result = function(x, w, *extra)
    outputs = [out for out in listed(result) if not out.stop_gradient]
    if outputs:
        sum(map(weighted_sum, outputs)).backward()
    return result, x.grad, w.grad


def appends(x, w, n):
    h, outputs = x[0], []
    while len(outputs) < n:
        h = np.tanh(h @ w)
        outputs.append(h)
    return rt.stack(outputs) if outputs else h


def returns_a_list(x, w, n):
    outputs = [rt.ones((3,), "float64")]
    for t in range(n):
        outputs.append(np.sin(outputs[-1] @ w + x[t]))
    return outputs


def edits_a_list(x, w, n):
    items = [x[0], x[1]]
    for t in range(n):
        items.append(items[t] * items[-1] + w[0])
        items[t] = items.pop(0) * x[t] if t % 2 else items[1]
    return np.concatenate(items)


def joins_ragged_parts(x, w, n):
    parts = [w[0, :1]]
    for t in range(n):
        parts.append(x[t, : t + 1] * parts[-1].sum())
    return np.concatenate(parts)


def nests_loops(x, w, n):
    total = x[0, 0] * 0
    for i in range(n):
        h = x[i]
        while abs(h).sum() > 0.3:
            h = np.tanh(h @ w) if h[0] > 0.2 else h * h
            total = total + h[1]
    return total


def leaves_early(x, w, n):
    h = x[0]
    for t in range(4):
        if t == n:
            return np.exp(h)
        if h.sum() < 0:
            continue
        h = h @ w + x[t]
        if h.sum() > 3.5:
            break
    return h * w[0]


def assigns_items(x, w, n):
    a = x * 1
    for t in range(n):
        row = a[t + 1]
        row[1:] *= np.tanh(a[t] @ w)[:2]
        a[t + 1, t] += a[t, 1] * w[0, 0]
    return a


def wakes_a_constant(x, w, n):
    a = b = rt.zeros((3,), "float64")
    for _ in range(n):
        a, b = b * 2, w[0] + a
    return a


def avoids_a_pole(x, w, n):
    risky = np.log(x - x) @ w
    return risky if n > 5 else x * 2


def picks_a_leaf(x, w, n):
    return x[:3] if n > 1 else w


def detaches(x, w, n):
    h = x @ w
    with rt.no_grad():
        scale = h * 2
        h[0] = 1
    for _ in range(n):
        h = h.detach() * x + h * scale
    return h, scale, h.T, h.detach()


def takes_its_own_gradient(x, w, n):
    h = x
    for _ in range(n):
        h = np.tanh(h @ w)
    return rt.grad((h * h).sum(), x, create_graph=True)[0]


def descends_in_a_loop(x, w, n):
    v = w * 1
    for _ in range(n):
        v = v - 0.1 * rt.grad(np.sin(x @ v).sum(), v, create_graph=True)[0]
    return v


@rt.custom_gradient
def halved_back(h, w):
    out = h * w
    return out, lambda grad: (grad * 0.5 * out if out.sum() > 0 else grad, None)


def uses_a_custom_gradient(x, w, n):
    h = x[0]
    for _ in range(n):
        h = halved_back(np.sin(h), w[0]) + w[1]
    return h


FUNCTIONS = [
    appends,
    returns_a_list,
    edits_a_list,
    joins_ragged_parts,
    nests_loops,
    leaves_early,
    assigns_items,
    wakes_a_constant,
    avoids_a_pole,
    picks_a_leaf,
    detaches,
    takes_its_own_gradient,
    descends_in_a_loop,
    uses_a_custom_gradient,
]


@pytest.mark.filterwarnings("ignore:divide by zero", "ignore:invalid value")
@pytest.mark.parametrize("function", FUNCTIONS)
def test_one_graph_gives_eager_gradients(function, static):
    converted = static(function)
    for n in map(np.int64, range(4)):
        assert_close(observed(converted, n), observed(function, n))
    assert len(converted.program_cache) == 1


@pytest.mark.filterwarnings("ignore:divide by zero", "ignore:invalid value")
@pytest.mark.parametrize("function", FUNCTIONS)
def test_second_order(function):
    def second_derivatives(f, n):
        tensors = leaves(X, W)
        norm = gradient_norm(lambda x, w: sum(weighted_sum(np.sin(out)) for out in listed(f(x, w, n))))
        return rt.grad(norm(*tensors), tensors)

    converted = to_static(function, backend="numpy", full_graph=True)
    for n in map(np.int64, (0, 3)):
        assert_close(second_derivatives(converted, n), second_derivatives(function, n))


def test_hooks_fire_once_with_the_whole_gradient(static):
    def run(convert):
        seen = []

        def function(x, w):
            h = x @ w
            h.register_hook(lambda grad: seen.append(grad) or grad * 3)
            g = np.tanh(h)
            return g, (g * g + h + x).sum()

        x, w = leaves(X, W)
        x.register_hook(lambda grad: grad * 2)
        w.register_post_accumulate_hook(lambda leaf: seen.append(leaf.grad))
        g, loss = convert(function)(x, w)
        g.register_hook(lambda grad: seen.append(grad) or -grad)
        (loss + g.sum()).backward()
        return seen, x.grad

    assert_close(run(static), run(lambda function: function))


def test_a_hook_registered_on_an_argument_stays(static):
    def function(x, w):
        x.register_hook(lambda grad: grad * 2)
        w.register_hook(lambda grad: grad * 5).remove()
        return x @ w

    def run(f):
        return observed(lambda x, w: f(x, w) + f(x, w))

    assert_close(run(static(function)), run(function))


def test_an_argument_that_is_returned_on_one_path_is_itself(static):
    function = static(lambda x, n: x if n == 0 else x.detach() if n == 1 else x * 2)
    (x,) = leaves(X)
    assert [function(x, n) is x for n in np.arange(3)] == [True, False, False]


def test_the_gradient_of_one_result_by_another(static):
    def function(x):
        h = np.sin(x)
        return h, (h * h).sum()

    h, loss = static(function)(*leaves(X))
    np.testing.assert_allclose(rt.grad(loss, h)[0].numpy(), 2 * np.sin(X))


def test_a_result_whose_whole_gradient_is_never_formed_takes_no_hook(static):
    def function(h, n):
        states, squares = [], []
        for _ in range(n):
            h = np.sin(h)
            states.append(h)
            squares.append(h * h)
        return states, squares

    states, squares = static(function)(*leaves(X), np.int64(2))
    for observe in (lambda: states[0].register_hook(print), lambda: rt.grad(states[1], states[0])):
        with pytest.raises(rt.GradientError, match="never formed"):
            observe()
    assert (rt.grad(squares[0] * 2, squares[0])[0] == 2).all()


def chosen_by_a_branch(x, w, n):
    v = x if n else x * 2
    return rt.grad((v * x).sum(), v)


def carried_by_a_loop(x, w, n):
    v = w
    for _ in range(n):
        v = v - rt.grad((v * w).sum(), v, create_graph=True)[0]
    return v


@pytest.mark.parametrize("function", [chosen_by_a_branch, carried_by_a_loop])
def test_the_gradient_of_a_tensor_with_two_names_is_refused(function, static):
    with pytest.raises(ConversionError, match="another name"):
        static(function)(*leaves(X, W), np.int64(1))


def test_independent_results_have_their_own_backward_passes(static):
    x, w = leaves(X, W)
    first, second = static(lambda x, w: ((x * x).sum(), (w * w).sum()))(x, w)
    first.backward()
    assert w.grad is None
    second.backward()
    assert_close([x.grad, w.grad], [rt.to_tensor(2 * X), rt.to_tensor(2 * W)])


@pytest.mark.parametrize("layout", [lambda x: x.T, lambda x: x[::2], lambda x: x * 2])
def test_inputs_may_be_views_or_results(layout, static):
    def function(x, again):
        return np.sin(x) * again, x[1:]

    def run(f):
        return observed(lambda x, w: f(part := layout(x), part.detach()))

    assert_close(run(static(function)), run(function))


def test_a_write_to_the_callers_tensor_joins_its_graph(static):
    def fill(cache, x, w, t):
        cache[t] = np.tanh(cache[t - 1] + x[t] @ w)

    def run(f):
        def filled(x, w):
            cache = rt.zeros((4, 3), "float64")
            for t in range(3):
                f(cache, x, w, np.int64(t))
            return cache

        return observed(filled)

    assert_close(run(static(fill)), run(fill))


def test_stop_gradient_may_be_set_on_an_argument(static):
    def function(x):
        x.stop_gradient = False
        return (x * x).sum()

    x = rt.to_tensor(X)
    static(function)(x).backward()
    assert_close(x.grad, rt.to_tensor(2 * X))


def test_no_grad_holds_around_and_within(static):
    @rt.no_grad()
    def frozen(x):
        return x * 2

    function = static(lambda x: (frozen(x), x * 2))
    (x,) = leaves(X)
    assert [out.stop_gradient for out in function(x)] == [True, False]
    with rt.no_grad():
        assert [out.stop_gradient for out in function(x)] == [True, True]


def test_an_input_changed_before_the_backward_pass_is_an_error(static):
    x, w = leaves(X, W)
    loss = static(lambda x, w: (x @ w).sum())(x, w)
    w.set_value(0)
    with pytest.raises(rt.GradientError, match="changed in place"):
        loss.backward()


def test_a_plain_array_may_be_reused_before_the_backward_pass(static):
    (x,), scale = leaves(X), X.copy()
    loss = static(lambda x, scale: (x * scale).sum())(x, scale)
    scale[...] = 0
    loss.backward()
    assert_close(x.grad, rt.to_tensor(X))


def test_effects_run_once(static, capsys):
    def function(x):
        print("forward")
        return (rt.nn.functional.dropout(x, 0.5) ** 2).sum()

    def run(f):
        rt.seed(3)
        (x,) = leaves(X)
        return rt.grad(gradient_norm(f)(x), x), rt.rand((2,))

    assert_close(run(static(function)), run(function))
    assert capsys.readouterr().out == "forward\n" * 2


def test_nothing_is_kept_after_the_backward_pass(static):
    function = static(lambda x: np.sin(x).sum())
    h = leaves(X)[0] * 2
    function(h).backward(retain_graph=True)
    saved, loss = weakref.ref(h._data), function(h)
    loss.backward()
    del h
    gc.collect()
    assert saved() is None
    with pytest.raises(rt.GradientError, match="released"):
        loss.backward()


def test_a_leaf_that_would_get_its_gradient_later_is_refused(static):
    def function(x):
        leaf = rt.to_tensor(x, stop_gradient=False)
        return leaf, leaf * 2

    with pytest.raises(ConversionError, match="gradient after the call"):
        static(function)(X)


@pytest.mark.parametrize("order", [1, 2])
@pytest.mark.parametrize("shape", [(), (4, 3)])
@pytest.mark.parametrize("function", [lambda x, a: np.tanh(x + a), lambda x, a: x * x * a])
def test_later_change_to_an_ndarray_does_not_reach_the_gradient(static, function, shape, order):
    def derivative(f):
        (x,), array = leaves(X), np.full(shape, 0.3)
        result = f(x, array)
        array[...] = 5.0
        for remaining in reversed(range(order)):
            (result,) = rt.grad(result.sum(), x, create_graph=remaining > 0)
        return result

    assert_close(derivative(static(function)), derivative(function))


def test_large_table_is_not_copied_for_a_second_order_pass(static):
    function, table = static(lambda x, table: np.tanh(x + table[0])), np.ones((10_000, 3))
    (x,) = leaves(X)
    with pytest.raises(rt.GradientError, match="as a Tensor"):
        rt.grad(function(x, table).sum(), x, create_graph=True)
    assert not rt.grad(function(x, rt.to_tensor(table)).sum(), x, create_graph=True)[0].stop_gradient


def test_batch_from_a_large_table_is_saved_without_the_table(static):
    function = static(lambda w, table, rows: (table[rows] @ w).sum())
    (w,), table, rows = leaves(W), np.ones((100_000, 3)), np.array([4, 7])
    function(w, table, rows)
    tracemalloc.start()
    loss = function(w, table, rows)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    table[...] = 0
    assert rt.grad(loss, w)[0].tolist() == [[2.0] * 3] * 3
    assert peak < table.nbytes / 10


def with_rule(rule):
    marked = rt.custom_gradient(lambda x: (x * x, lambda grad: rule(grad, x)))
    return lambda x: np.sin(marked(x))


def penalized_gradient(function, prepare=lambda y: None):
    (x,) = leaves(X)
    y = function(x)
    prepare(y)
    (slope,) = rt.grad(y.sum(), x, create_graph=True)
    return rt.grad((slope * slope).sum() + y.sum(), x)


def test_second_order_through_a_linear_rule(static):
    function = with_rule(lambda grad, x: np.where(x > 0.5, 2 * x * grad, 0) - grad / 3)
    assert_close(penalized_gradient(static(function)), penalized_gradient(function))


def hooks_inside(x):
    y = np.exp(x)
    y.register_hook(lambda grad: grad * 2)
    return y + 1


@pytest.mark.parametrize(
    "function",
    [with_rule(lambda grad, x: grad.clip(0, 1)), with_rule(lambda grad, x: grad + 1), hooks_inside],
)
def test_second_order_refuses_to_split_a_gradient_that_is_looked_at(static, function):
    with pytest.raises(rt.GradientError, match="cannot be differentiated again"):
        penalized_gradient(static(function))


def test_second_order_never_goes_round_a_result_unnoticed(static):
    def hook(y):
        y.register_hook(lambda grad: grad.clip(0, 0.5))

    def cube(x):
        return x * x * x

    assert_close(penalized_gradient(static(cube), hook), penalized_gradient(cube, hook))
    exp = static(lambda x: np.exp(x))
    with pytest.raises(rt.GradientError, match="has a hook"):
        penalized_gradient(exp, hook)
    (x,) = leaves(X)
    y = exp(x)
    (slope,) = rt.grad(y.sum(), x, create_graph=True)
    with pytest.raises(rt.GradientError, match="input of grad"):
        rt.grad(slope.sum(), y, retain_graph=True)
    assert_close(rt.grad(slope.sum(), x)[0], y.detach())


def test_methods_and_conversions_that_ndarray_lacks(static):
    @rt.no_grad
    def frozen(x):
        return x * 2

    def function(x):
        chained = x.abs().sqrt().log().square().tanh().exp().pow(3).matmul(x.T).unsqueeze(0)
        return (
            chained,
            x.cast("float32"),
            x.numel(),
            round(x.sum()),
            round(x.sum(), 2),
            f"{x[0, :1]:.2f}",
            frozen(x),
        )

    chained = np.exp(np.tanh(np.log(np.sqrt(X)) ** 2)) ** 3 @ X.T
    wanted = [rt.to_tensor(array, stop_gradient=False) for array in (chained[None], X.astype("float32"))]
    wanted += [12, round(X.sum()), round(float(X.sum()), 2), f"{X[0, 0]:.2f}", rt.to_tensor(X * 2)]
    for each in (function, static(function)):
        assert_close(each(*leaves(X)), wanted)
