"""The decorator's interface, the switches, and life in a long-running process."""

import concurrent.futures
import copy
import gc
import inspect
import io
import logging
import multiprocessing
import os
import pickle
import subprocess
import sys
import threading
import time
import tracemalloc
import weakref

import numpy as np
import pytest

import dy2st
import dy2st.runtime as rt
from dy2st import InputSpec, enable_to_static, enable_to_static_guard, to_static
from dy2st.capture import cache, progress
from dy2st.runtime import nn
from tests.capture.oracle import VECTORS, assert_equal


@to_static(full_graph=True)
def halve(x, limit=1.0):
    """Halve until small."""
    while x.max() > limit:  # a comment
        x = x / 2
    return x


class Scaler:
    def __init__(self, factor):
        self.factor = factor

    @to_static(full_graph=True)
    def apply(self, x):
        return halve(x * self.factor)


class Noisy(nn.Layer):
    def __init__(self):
        super().__init__()
        self.drop = nn.Dropout(0.5)

    def forward(self, x):
        return self.drop(x)


def test_it_looks_like_the_function():
    assert (halve.__name__, halve.__doc__) == ("halve", "Halve until small.")
    assert list(inspect.signature(halve).parameters) == ["x", "limit"]
    assert "_jst.while_loop" in halve.code
    assert "#" not in halve.code
    assert "while" in str(halve.get_program(VECTORS[0]))


def test_a_method_serves_every_instance():
    for factor in (1.0, 5.0, 0.1):
        assert_equal(Scaler(factor).apply(VECTORS[0]), halve.dygraph_function(VECTORS[0] * factor))
    assert list(inspect.signature(Scaler(1).apply).parameters) == ["x"]


@pytest.mark.parametrize("bad", [{"target": 3}, {"target": Scaler}, {"target": len, "input_spec": 3}])
def test_a_bad_target_is_a_type_error(bad):
    with pytest.raises(TypeError):
        to_static(**bad)


def test_the_guard_nests_restores_and_is_local_to_its_thread():
    static = to_static(lambda x: x + 1, backend="numpy")
    with pytest.raises(KeyError), enable_to_static_guard(False):
        static(np.ones(1))
        assert len(static.program_cache) == 0
        with enable_to_static_guard(True):
            static(np.ones(1))
        with concurrent.futures.ThreadPoolExecutor(1) as pool:
            pool.submit(static, np.ones(2)).result()
        static(np.ones((1, 1)))
        assert len(static.program_cache) == 2
        raise KeyError
    static(np.ones((1, 1)))
    assert len(static.program_cache) == 3


def test_with_conversion_off_a_debugger_sees_the_users_lines():
    lines = []

    def tracer(frame, event, arg):
        if frame.f_code is halve.dygraph_function.__code__ and event == "line":
            lines.append(frame.f_locals["x"].max())
        return tracer

    for _ in range(3):
        halve(VECTORS[0])
    enable_to_static(False)
    previous = sys.gettrace()
    sys.settrace(tracer)
    try:
        halve(VECTORS[0])
    finally:
        sys.settrace(previous)
        enable_to_static(True)
    assert set(lines) == {4.0, 2.0, 1.0}


def test_the_environment_can_switch_conversion_off():
    script = "import dy2st; f = dy2st.to_static(lambda: 1, full_graph=True); print(f(), len(f.program_cache))"
    environment = {**os.environ, "DY2ST_DISABLE": "1"}
    assert subprocess.check_output([sys.executable, "-c", script], env=environment, text=True) == "1 0\n"


def test_eval_mode_reaches_layers_inside_a_function(backend):
    layer, x = Noisy(), rt.ones((64,))
    static = to_static(lambda x: layer(x), full_graph=True, backend=backend)
    assert static(x).numpy().min() == 0
    assert static.eval()(x).numpy().min() == 1
    assert (len(static.program_cache), static.program_cache.last().training) == (2, False)
    assert static.train()(x).numpy().min() == 0


def test_a_layers_method_has_no_mode_of_its_own():
    layer = Noisy()
    assert to_static(layer) is layer
    with pytest.raises(RuntimeError, match=r"layer\.eval\(\)"):
        layer.forward.eval()


def test_an_input_spec_gives_one_program_and_names_a_bad_argument(backend):
    static = to_static(lambda rows: rows.sum(axis=1), input_spec=[InputSpec([None, 3])], backend=backend)
    for count in (1, 5, 0):
        assert_equal(static(np.ones((count, 3), np.float32)), np.full(count, 3, np.float32))
    assert len(static.program_cache) == 1
    with pytest.raises(ValueError, match=r"`rows` has shape \(2, 4\)"):
        static(np.ones((2, 4), np.float32))
    with pytest.raises(TypeError, match="`rows` has dtype float64"):
        static(np.ones((2, 3)))


def test_each_retrace_has_a_reason(caplog):
    static = to_static(lambda x, mode: x + len(mode))
    with caplog.at_level(logging.INFO, "dy2st"):
        static(np.ones(2), "a")
        static(np.ones(3), "a")
        static(np.ones(3), "bc")
    reasons = ["`x` is float64[2]", "`mode` is 'a'"]
    assert all(reason in record.getMessage() for reason, record in zip(reasons, caplog.records, strict=True))
    report = dy2st.explain(static, np.ones(3), "bc")
    assert all(text in report for text in [*reasons, "one graph", "Guards", "Ops left to NumPy", "compile"])


def test_explain_shows_a_refusal_and_runs_nothing(capsys):
    assert "time.time" in dy2st.explain(lambda x: print(x) or time.time(), np.ones(2))
    assert capsys.readouterr().out == ""


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))])
def test_copies_work_and_follow_their_own_layer(duplicate):
    assert_equal(duplicate(halve)(VECTORS[2]), halve(VECTORS[2]))
    assert_equal(duplicate(Scaler(3.0).apply)(VECTORS[2]), halve(VECTORS[2] * 3))
    layer, x = to_static(nn.Linear(2, 2), full_graph=True), rt.ones((1, 2))
    before = layer(x).numpy()
    twin = duplicate(layer)
    twin.bias.set_value(5.0)
    np.testing.assert_allclose([twin(x).numpy() - 5, layer(x).numpy()], [before, before], atol=1e-6)


@pytest.mark.filterwarnings("ignore:.*fork")
@pytest.mark.parametrize("method", sorted({"fork", "spawn"} & set(multiprocessing.get_all_start_methods())))
def test_it_runs_in_worker_processes(method):
    expected = [halve(x) for x in VECTORS]
    with multiprocessing.get_context(method).Pool(1) as pool:
        assert_equal(pool.map(halve, VECTORS), expected)


def test_a_function_of_a_script_runs_under_joblib(tmp_path):
    script = tmp_path / "script.py"
    script.write_text(
        "import dy2st, joblib, numpy as np\n"
        "@dy2st.to_static(full_graph=True)\n"
        "def double(x):\n"
        "    return x * 2 if x.sum() > 0 else x\n"
        "print(*joblib.Parallel(2)(joblib.delayed(double)(np.float64(k)) for k in (-1, 4)))\n"
    )
    assert subprocess.check_output([sys.executable, script], text=True) == "-1.0 8.0\n"


def test_threads_share_one_capture(backend):
    static, barrier = to_static(halve, backend=backend), threading.Barrier(4)

    def work(k):
        barrier.wait()
        return static(VECTORS[2] * k)

    with concurrent.futures.ThreadPoolExecutor(4) as pool:
        assert_equal(
            list(pool.map(work, range(4))), [halve.dygraph_function(VECTORS[2] * k) for k in range(4)]
        )
    assert len(static.program_cache) == 1


def test_a_running_program_can_be_entered_again(backend):
    class Echo:
        def write(self, text):
            if text == "2.0":
                seen.append(static(np.float64(1)))

    def count_down(x):
        print(x, file=echo)
        return x - 1

    echo, seen, static = Echo(), [], to_static(count_down, full_graph=True, backend=backend)
    assert (static(np.float64(2)), seen) == (1, [0])


def test_the_cache_keeps_no_argument_alive(backend):
    static = to_static(lambda layer, x, rng: layer(x) * rng.random(), full_graph=True, backend=backend)
    layer, x = nn.Linear(2, 2), np.ones((1, 2), np.float32)
    static(layer, x, np.random.default_rng())
    references = [weakref.ref(value) for value in (layer, layer.weight, x)]
    del layer, x
    gc.collect()
    assert [reference() for reference in references] == [None] * 3


def test_memory_is_flat_over_many_calls(backend):
    static = to_static(halve, backend=backend)
    for _ in range(3):
        static(VECTORS[0])
    tracemalloc.start()
    for _ in range(3000):
        static(VECTORS[0])
    grown, _ = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert grown < 20_000


def test_a_function_that_needs_a_program_for_every_call_gives_up():
    static = to_static(lambda x, name: x + len(name), backend="numpy")
    with pytest.warns(dy2st.FallbackWarning, match="new program on every call"):
        assert [static(np.float64(0), "a" * n) for n in range(100)] == list(range(100))
    assert len(static.program_cache) <= cache.MOST_ENTRIES


def test_a_long_capture_shows_progress_on_a_terminal(monkeypatch):
    terminal = io.StringIO()
    terminal.isatty = lambda: True
    monkeypatch.setattr(sys, "stderr", terminal)
    monkeypatch.setattr(progress, "QUIET_SECONDS", 0)
    with progress.showing_progress("solve"):
        while not terminal.getvalue():
            time.sleep(0.01)
    assert "compiling solve" in terminal.getvalue()
    assert terminal.getvalue().endswith("\r\x1b[K")
