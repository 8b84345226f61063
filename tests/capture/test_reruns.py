"""A call that a program cannot finish still does all that the plain call does, and does it once."""

import contextlib
import io
import logging
import random
import sys
import types
import warnings

import numpy as np
import pytest

import dy2st.runtime as rt
from dy2st import ConversionError, FallbackWarning, to_static
from tests.capture.oracle import assert_equal

LOG = logging.getLogger("reruns")


def nothing(world):
    pass


def prints(world):
    print("so far", world.small[0], sep="")
    print()
    print("to a file", file=world.file, flush=True)
    sys.stdout.write("written\n")


def logs_and_warns(world):
    for k in range(3):
        LOG.warning("trip %d", k)
        warnings.warn("careful", UserWarning)  # noqa: B028


def draws(world):
    world.small += world.rng.random() + np.random.rand() + random.random()


def writes_much(world):
    world.large[:] = world.large * 2 + 1


def only_overwrites_much(world):
    world.large[::2] = world.small[0]
    world.small += 1


def trains(world):
    (world.weight * world.weight).sum().backward()
    with rt.no_grad():
        world.weight -= 0.1 * world.weight.grad


EFFECTS = [nothing, prints, logs_and_warns, draws, writes_much, only_overwrites_much, trains]


def new_world():
    np.random.seed(1)
    random.seed(2)
    weight = rt.to_tensor([1.0, 2.0], stop_gradient=False)
    arrays = {"small": np.ones(3), "large": np.arange(5000.0)}
    return types.SimpleNamespace(**arrays, rng=np.random.default_rng(3), file=io.StringIO(), weight=weight)


def history(fn, effect, calls, caplog):
    """All that can be seen of a series of calls."""
    world, seen = new_world(), []
    caplog.clear()
    with contextlib.redirect_stdout(io.StringIO()) as printed, warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        for call in calls:
            try:
                seen.append(fn(world, effect, np.array(call)))
            except IndexError as error:
                seen.append(str(error))
            stored = vars(world).get("stored", {})
            arrays = [*stored.values(), world.small]
            seen.append([np.shares_memory(a, b) for a in arrays for b in arrays])
            seen.append([np.array(x) for x in (*arrays, world.large, world.weight.detach())])
            seen.append(list(vars(world).get("trail", ())))
    assert "write" not in vars(printed) | vars(world.file)
    return (
        seen,
        (printed.getvalue(), world.file.getvalue(), caplog.messages),
        [str(warning.message) for warning in caught if warning.category is not FallbackWarning],
        (world.rng.random(), np.random.rand(), random.random()),
    )


def fills_what_it_stored(world, effect, positions):
    counts, trail = np.zeros(4), []
    world.stored = {"counts": counts, "tail": counts[1:], "argument": world.small[1:]}
    world.trail = trail
    effect(world)
    for position in positions:
        counts[position] += 1
        trail.append(position)
    effect(world)
    return counts.sum()


@pytest.mark.parametrize("effect", EFFECTS)
def test_state_after_an_error_is_what_python_leaves(effect, backend, caplog):
    calls = [[0, 1, 1], [2, 3, 9], [9, 0, 0], [3, 3, 3]]
    static = to_static(fills_what_it_stored, full_graph=True, backend=backend)
    assert_equal(history(static, effect, calls, caplog), history(fills_what_it_stored, effect, calls, caplog))


def adds_up(world, effect, numbers):
    total = 0
    for number in numbers:
        effect(world)
        total += int(number)
    return total


def multiplies(world, effect, numbers):
    effect(world)
    product = int(numbers[0]) * int(numbers[1])
    effect(world)
    return product


def keeps_multiplying(world, effect, numbers):
    product = 1
    for number in numbers:
        effect(world)
        product *= int(number)
    return product


@pytest.mark.parametrize("effect", EFFECTS)
@pytest.mark.parametrize("fn", [adds_up, multiplies, keeps_multiplying])
def test_an_overflow_after_effects_is_finished_by_python(fn, effect, backend, caplog):
    calls = [[1, 2, 3, 4], [2**62, 2**62, 2**62, 1], [5, 6, 7, 8]]
    static = to_static(fn, backend=backend)
    assert_equal(history(static, effect, calls, caplog), history(fn, effect, calls, caplog))
    assert len(static.program_cache) >= 1


def test_an_int_argument_that_has_grown_large(backend):
    def step(x, count):
        x += 1
        return count + count

    static, x = to_static(step, backend=backend), np.zeros(5000)
    with pytest.warns(FallbackWarning, match="64 bits"):
        for count in (1, 2, 3, 4, 2**62):
            assert static(x, count) == 2 * count
    assert x[0] == 5


def test_full_graph_refuses_an_overflow_only_if_nothing_has_happened(backend, capsys):
    static = to_static(multiplies, full_graph=True, backend=backend)
    world, numbers = new_world(), np.array([2**62, 4])
    with pytest.raises(ConversionError, match="64 bits"):
        static(world, draws, numbers)
    assert (world.small[0], world.rng.random()) == (1, new_world().rng.random())
    with pytest.warns(FallbackWarning, match="64 bits"):
        assert static(world, prints, numbers) == 2**64
    assert capsys.readouterr().out.count("so far") == 2


@pytest.mark.parametrize("make", [np.random.default_rng, np.random.RandomState])
def test_a_generator_with_no_seed_repeats_its_draws(make, backend, capsys):
    def sample(numbers):
        drawn = make().random()
        print(drawn)
        return drawn, int(numbers[0]) ** 2

    static = to_static(sample, backend=backend)
    with pytest.warns(FallbackWarning, match="64 bits"):
        drawn = [static(np.array([2**40]))[0] for _ in range(2)]
    assert capsys.readouterr().out.split() == list(map(str, drawn))
    assert drawn[0] != drawn[1]


def test_cleanup_after_a_print_runs_once(backend, capsys):
    def guarded(x, position):
        try:
            print("start")
            return x[position]
        finally:
            print("end")

    with pytest.raises(IndexError):
        to_static(guarded, full_graph=True, backend=backend)(np.ones(2), np.int64(5))
    assert capsys.readouterr().out == "start\nend\n"


def test_a_stream_of_the_users_own_gets_each_write_once(backend):
    class Lines:
        __slots__ = ("parts",)

        def write(self, text):
            self.parts.append(text)

    def square(numbers, file):
        print("squaring", numbers, file=file)
        return int(numbers[0]) ** 2

    ours, theirs, numbers = Lines(), Lines(), np.array([2**40])
    ours.parts, theirs.parts = [], []
    with pytest.warns(FallbackWarning, match="64 bits"):
        assert to_static(square, backend=backend)(numbers, ours) == square(numbers, theirs)
    assert ours.parts == theirs.parts


def test_a_stored_tensor_keeps_its_history_after_a_raise(backend):
    def forward(holder, x):
        holder.doubled = x * 2
        if x.sum() > 0:
            raise ValueError("positive")

    holder, x = types.SimpleNamespace(), rt.to_tensor([1.0, 2.0], stop_gradient=False)
    with pytest.raises(ValueError, match="positive"):
        to_static(forward, full_graph=True, backend=backend)(holder, x)
    holder.doubled.sum().backward()
    assert x.grad.tolist() == [2, 2]


@pytest.mark.parametrize("first", [0.0, 1.0])
def test_an_error_of_a_finally_replaces_one_from_the_data(first, backend):
    def clean_up_badly(x):
        for _ in range(3):
            try:
                if x[0]:
                    raise ValueError
            finally:
                {}["missing"]

    with pytest.raises(KeyError):
        to_static(clean_up_badly, backend=backend, full_graph=True)(np.array([first]))
