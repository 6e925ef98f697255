"""Python's state under threads, signal handlers, forks, Ctrl-C and other rounding modes."""

import contextlib
import ctypes
import itertools
import pickle
import platform
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import infiniop as op
from harness import BANG, raises, run_python
from infiniop._core import workspace

PACKAGE = str(op.root())
# These hold state, so each of their opcodes is a moment. Elsewhere each line is.
STATEFUL = "graph.py", "graph_memory.py", "results.py", "runtime.py", "sampler.py", "workspace.py"
ROW = np.float32([0, 2, 1])


def at_each_moment(scenario, handler):
    """Runs `scenario` again and again, and `handler` at its first moment, then its second, ...

    It yields after each run, while any KeyboardInterrupt and its traceback are still alive.
    """
    for moment in itertools.count():
        ahead = itertools.count(moment, -1)

        def trace(frame, event, _, ahead=ahead):
            file, own = frame.f_code.co_filename, frame.f_code is scenario.__code__
            if not (own or file.startswith(PACKAGE)):
                return None
            frame.f_trace_opcodes = own or file.endswith(STATEFUL)
            if next(ahead) == 0:
                handler()
            return trace

        previous, interrupt = sys.gettrace(), None
        sys.settrace(trace)
        try:
            scenario()
        except KeyboardInterrupt as error:
            interrupt = error
        finally:
            sys.settrace(previous)
        if next(ahead) >= 0:
            assert moment > 20
            return
        yield interrupt


def ctrl_c():
    raise KeyboardInterrupt


def check_that_it_works():
    assert op.sample(ROW, temperature=0).tokens == 1
    assert op.neg(ROW, out=np.ones(3, np.float32)).tolist() == [0, -2, -1]
    with op.capture() as graph:
        y = op.sqr(ROW)
    graph.run()
    assert y.tolist() == [0, 4, 1]


@pytest.mark.filterwarnings("error")  # as of an interrupt that a finalizer has swallowed
def test_ctrl_c_ends_a_capture():
    def scenario():
        with op.capture():
            op.neg(ROW)

    for _ in at_each_moment(scenario, ctrl_c):
        check_that_it_works()


def test_ctrl_c_leaves_a_graph_to_other_threads():
    with op.capture() as inner:
        y = op.neg(ROW)
    with op.capture() as outer:
        inner.run()
    with ThreadPoolExecutor(1) as pool:
        for _ in at_each_moment(lambda: outer.run(), ctrl_c):
            y.fill(7)
            pool.submit(outer.run).result(timeout=600)
            assert y.tolist() == [0, -2, -1]


def test_ctrl_c_while_the_caches_fill():
    handles, x = [], np.ones((8, 64), np.float32)[:, ::2]

    def scenario():
        workspace._kept.clear()
        op.softmax(x, handle=handles[-1])
        op.sample(ROW, handle=handles[-1])

    handles.append(op.Handle())
    for _ in at_each_moment(scenario, ctrl_c):
        assert (op.softmax(x, handle=handles[-1]) == 1 / 32).all()
        assert op.sample(ROW, temperature=0, handle=handles[-1]).tokens == 1
        handles.append(op.Handle())


@pytest.mark.skipif(not BANG, reason="this build has no BANG backend")
def test_ctrl_c_leaves_the_cpu_as_the_current_device():
    op.random_sample(ROW, 0.5, device="bang")
    for _ in at_each_moment(lambda: op.random_sample(ROW, 0.5, device="bang"), ctrl_c):
        check_that_it_works()


def replay(settings, logits, steps):
    """The history of a Sampler, by `sample` alone."""
    history = np.zeros((*logits.shape[:-1], 0), int)
    for step in range(steps):
        tokens = op.sample(logits, history=history, step=step, **settings).tokens
        history = np.concatenate([history, np.expand_dims(tokens, -1)], axis=-1)
    return history.tolist()


@pytest.mark.parametrize("shape", [(50,), (2, 50)], ids=["row", "batch"])
def test_a_step_of_a_sampler_is_taken_whole_and_once(shape):
    logits, settings = np.zeros(shape), {"seed": 3, "frequency_penalty": 1.0}
    expected = {steps: replay(settings, logits, steps) for steps in (1, 2, 3)}
    samplers = [op.Sampler(**settings)]

    def scenario():
        samplers[-1].sample(logits)

    for handler, possible in (ctrl_c, (1, 2)), (scenario, (3,)):
        for _ in at_each_moment(scenario, handler):
            scenario()
            sampler = samplers.pop()
            assert sampler.step in possible and sampler.history == expected[sampler.step]
            samplers.append(op.Sampler(**settings))
        samplers.append(op.Sampler(**settings))


def test_threads_draw_each_step_of_a_sampler_once():
    logits, settings = np.zeros(20_000, np.float32), {"seed": 1, "presence_penalty": 5.0}
    sampler = op.Sampler(**settings)

    def draw(_):
        copy = pickle.loads(pickle.dumps(sampler))
        assert copy.step == len(copy.history)
        return sampler.sample(logits).tokens

    with ThreadPoolExecutor(4) as pool:
        tokens = list(pool.map(draw, range(400)))
    assert sampler.history == replay(settings, logits, 400)
    assert sorted(tokens) == sorted(sampler.history)


def test_a_handler_that_samples_does_not_change_a_token():
    found, wide = [], np.arange(5000.0)

    def scenario():
        workspace._kept.clear()
        found[:] = op.sample(ROW, temperature=0).tokens, op.random_sample(ROW, 0.5)

    def handler():
        assert op.sample(wide, temperature=0).tokens == op.random_sample(wide, 0) == 4999

    scenario()
    handler()
    for _ in at_each_moment(scenario, handler):
        assert found == [1, 1]


def test_a_handler_may_run_a_graph_that_is_running():
    count = np.zeros(1)
    with op.capture() as graph:
        op.add(count, 1, out=count)
    for runs, _ in enumerate(at_each_moment(lambda: graph.run(), graph.run), 1):
        assert count == 2 * runs


def test_a_handler_that_captures_is_served_or_refused():
    results = []

    def scenario():
        with op.capture() as graph:
            y = op.neg(ROW)
        graph.run()
        results.append(y.tolist())

    def handler():
        try:
            scenario()
        except op.Error as error:
            assert "already capturing" in error.message

    for _ in at_each_moment(scenario, handler):
        assert results in ([[0, -2, -1]], [[0, -2, -1]] * 2)
        results.clear()


def test_a_capture_under_other_callers_than_with():
    with contextlib.ExitStack() as stack:
        graph = stack.enter_context(manager := op.capture())
        assert hasattr(manager, "__exit__")
        y = op.neg(ROW, out=np.ones(3, np.float32))
    assert y[0] == 1
    graph.run()
    assert y.tolist() == [0, -2, -1]
    with raises(ValueError, "BAD_PARAM", "entered before"), manager:
        pass
    op.capture().__enter__()  # and dropped
    check_that_it_works()


def test_a_capture_that_is_left_in_another_thread_ends():
    manager = op.capture()
    manager.__enter__()
    with ThreadPoolExecutor(1) as pool, raises(ValueError, "BAD_PARAM", "in this thread"):
        pool.submit(manager.__exit__, None, None, None).result()
    assert op.neg(ROW, out=np.ones(3, np.float32)).tolist() == [0, -2, -1]
    check_that_it_works()


def test_threads_take_turns_at_a_graph_and_at_one_that_runs_it():
    x, count = np.random.default_rng(0).random((64, 4096), np.float32)[:, ::2], np.zeros(1)
    with op.capture() as inner:
        _, best = op.topk(x, 500)
        op.add(count, 1, out=count)
    with op.capture() as outer:
        inner.run()
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(op.Graph.run, [inner, outer] * 30))
    assert count == 60
    assert_array_equal(best, np.argsort(-x, kind="stable")[:, :500])


@pytest.mark.unsanitized("it forks while other threads allocate")
def test_a_forked_child_is_not_held_up_by_the_threads_that_it_lacks():
    code = """
        import os, signal, threading, warnings
        import numpy as np
        import infiniop as op

        warnings.simplefilter("ignore", DeprecationWarning)  # of forking beside threads
        x, sampler, done = np.ones(1 << 20, np.float32), op.Sampler(seed=1), threading.Event()
        with op.capture() as graph:
            y = op.neg(x, handle=op.Handle(threads=1))

        def repeat(work):
            while not done.is_set():
                work()

        def capture():
            with op.capture():
                done.wait()

        for work in graph.run, lambda: sampler.sample(x), capture:
            threading.Thread(target=repeat, args=[work]).start()
        failures = 0
        for _ in range(10):
            if not (child := os.fork()):
                signal.alarm(300)
                y.fill(0)
                graph.run()
                sampler.sample(x)
                os._exit(int(y[-1] != -1 or sampler.step != len(sampler.history)))
            failures += os.waitpid(child, 0)[1]
        done.set()
        print(failures)
    """
    assert run_python(code) == "0"


MODES = {
    "x86_64": {"down": 0x400, "up": 0x800, "to zero": 0xC00},
    "aarch64": {"up": 0x400000, "down": 0x800000, "to zero": 0xC00000},
}[platform.machine()]


@contextlib.contextmanager
def rounding(mode):
    libm = ctypes.CDLL("libm.so.6")
    assert libm.fesetround(mode) == 0
    try:
        yield
    finally:
        libm.fesetround(0)


@pytest.mark.parametrize("mode", MODES.values(), ids=MODES)
def test_a_double_becomes_the_nearest_float_in_any_mode(rng, mode):
    values = np.ldexp(rng.normal(size=300), rng.integers(-155, 130, 300)).tolist()
    values += [1 + n * 2.0**-24 for n in range(8)] + [2.0**-150, 3 * 2.0**-150, -0.0, 1e39]
    values += [2.0**128 - 2.0**103, 2.0**128 - 2.0**103 - 2.0**80]
    with np.errstate(over="ignore"):
        expected = np.float32(values)
    with rounding(mode):
        found = [op.mul(np.ones(1, np.float32), value) for value in values]
    assert np.concatenate(found).tobytes() == expected.tobytes()


@pytest.mark.parametrize("mode", MODES.values(), ids=MODES)
def test_settings_mean_the_same_in_any_mode(rng, mode):
    x, zeros = rng.normal(size=(8, 8)).astype(np.float32), np.zeros(4, np.float32)
    # Token 2 starts at 0.5. The first two round to that, and the third to the float before it.
    near_edge = [0.5 - 2.0**-30, 0.5 + 2.0**-30, 0.5 - 2.0**-25 + 2.0**-30]

    def results():
        h = {"handle": op.Handle()}
        for value in 0.1, 0.7, 0.9:
            yield op.sample(x, temperature=value, bias={1: value}, probs=True, **h).probs
            yield op.sample(x, presence_penalty=[value] * 8, history=[1], probs=True, **h).probs
            yield op.leaky_relu(x, value, **h)
            yield op.rms_norm(x, value, **h)
            yield op.gemm(x, x, value, **h)
        for u in near_edge * 2:  # the second time by the fast paths
            yield op.sample(zeros, uniform=u, **h).tokens
            yield op.random_sample(zeros, u, **h)
            yield op.random_sample(zeros[None], np.array([u]), **h)
            yield op.verify_draft(np.ones((1, 4)), [], uniform=[u], **h).tokens

    with rounding(mode):
        found = list(results())
    np.testing.assert_equal(found, list(results()))
