"""The profiler times real runs, and changes nothing about them."""

import inspect
import json

import numpy as np
import pytest

import irgrad as paddle
from irgrad import profiler, static
from irgrad.frontend.watching import watchers
from irgrad.profiler import ProfilerState
from irgrad_runtime import timing


@pytest.fixture
def exe():
    return static.Executor(paddle.CPUPlace())


@pytest.fixture(autouse=True)
def own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    yield
    assert not watchers


@pytest.fixture
def count(exe, start):
    """Runs a program that counts its runs."""
    counter = static.create_global_var([1], 0, "float32", persistable=True)
    paddle.increment(counter)
    start()
    return lambda: exe.run(fetch_list=[counter])[0].item()


def test_profiled_training_gives_the_same_bits(exe, start):
    x = static.data("x", [8, 4])
    loss = paddle.nn.functional.dropout(paddle.nn.Linear(4, 4)(x)).square().mean()
    paddle.optimizer.SGD(0.1).minimize(loss)

    def train():
        paddle.seed(1)
        start()
        return [exe.run(feed={"x": np.ones((8, 4), "f")}, fetch_list=[loss]) for _ in range(3)]

    with profiler.Profiler() as watching:
        profiled = train()
    assert profiled == train()
    assert {kernel.calls for kernel in watching.kernels()} == {3}


def test_work_follows_the_fed_sizes(exe):
    x, w = static.data("x", [None, 32]), static.data("w", [32, 16])
    y, line = (x @ w).exp(), inspect.currentframe().f_lineno
    with profiler.Profiler() as watching:
        for rows in (8, 24, 40):
            feed = {"x": np.zeros((rows, 32), "f"), "w": np.zeros((32, 16), "f")}
            exe.run(feed=feed, fetch_list=[y])
    fixed, symbolic = (kernel for kernel in watching.kernels() if "dot" in kernel.ops)
    for kernel, rows, calls in ((fixed, 8, 1), (symbolic, 64, 2)):
        assert (kernel.calls, kernel.flops) == (calls, rows * 16 * (2 * 32 + 1))
        assert kernel.bytes == 4 * (rows * (32 + 16) + calls * 32 * 16)
        assert kernel.seconds > 0 and kernel.place.startswith(f"{__file__}:{line}:")


def test_lookup_counts_only_the_rows_that_it_reads(exe):
    y = paddle.gather(static.data("table", [1000, 8]), static.data("rows", [2], "int64"))
    with profiler.Profiler() as watching:
        exe.run(feed={"table": np.ones((1000, 8), "f"), "rows": [5, 7]}, fetch_list=[y])
    assert 2 * 64 <= sum(kernel.bytes for kernel in watching.kernels()) < 4 * 64


def test_loops_count_each_trip_and_sizes_from_data(exe, monkeypatch):
    x = static.data("x", [6])
    kept = paddle.masked_select(x, x > 0)
    first = [paddle.zeros([], "int64"), kept]
    _, y = static.nn.while_loop(lambda i, y: i < 5, lambda i, y: [i + 1, y.sin()], first)
    feed = {"x": np.array([1, -1, 2, 0, 3, 4], "f")}
    with profiler.Profiler() as watching:
        (expected,) = exe.run(feed=feed, fetch_list=[y])
    (sine,) = (kernel for kernel in watching.kernels() if "core.sin" in kernel.ops)
    assert (sine.calls, sine.flops) == (5, 5 * 4)

    monkeypatch.setattr(timing, "MAX_LAUNCHES", 3)
    with profiler.Profiler() as watching, pytest.warns(RuntimeWarning, match="first 3"):
        assert exe.run(feed=feed, fetch_list=[y])[0].tolist() == expected.tolist()
    assert sum(kernel.calls for kernel in watching.kernels()) == 3


def test_trace_nests_kernels_in_runs_spans_and_steps(count, tmp_path):
    marked = profiler.RecordEvent('my "span"')(count)
    assert marked() == 1
    with profiler.Profiler(on_trace_ready=profiler.export_chrome_tracing("out", "me")) as watching:
        assert marked() == 2
        watching.step()
    (path,) = (tmp_path / "out").iterdir()
    events = json.loads(path.read_text())["traceEvents"]
    nested = events[:4]
    assert [x["name"] for x in nested] == [
        "ProfileStep#0",
        'my "span"',
        "Executor.run",
        "step0.kernel0",
    ]
    ends = [event["ts"] + event["dur"] for event in nested]
    assert ends == sorted(ends, reverse=True) and path.name.startswith("me_")
    details = nested[-1]["args"]
    assert details["source"].startswith(__file__)
    assert details["GB/s"] == pytest.approx(details["bytes"] / nested[-1]["dur"] / 1000)


def test_summary_has_a_row_for_each_kernel(count, capsys):
    with profiler.Profiler() as watching:
        count(), count()
    watching.summary(time_unit="ns")
    spans, kernels = (table.splitlines() for table in capsys.readouterr().out.split("\n\n"))
    assert [row.split()[:2] for row in spans[1:]] == [["ProfileStep", "1"], ["Executor.run", "2"]]
    assert all(title in kernels[0] for title in ("Total ns", "GFLOP/s", "GB/s", "Source"))
    totals = sorted(watching.kernels(), key=lambda kernel: -kernel.seconds)
    for row, total in zip(kernels[1:], totals, strict=True):
        name, calls, time, *_ = cells = row.split()
        assert (name, calls, float(time)) == (total.name, "2", sum(total.nanoseconds))
        assert cells[8] == f"{total.bytes / float(time):.2f}" and __file__ in row


@pytest.mark.parametrize(
    ("scheduler", "traces"),
    [
        ((2, 5), [(5, 3)]),
        (
            profiler.make_scheduler(closed=1, ready=1, record=2, repeat=2, skip_first=1),
            [(5, 2), (9, 2)],
        ),
        (profiler.make_scheduler(closed=0, ready=0, record=6), [(6, 6), (11, 5)]),
        (lambda step: ProfilerState.RECORD if step < 4 else ProfilerState.CLOSED, [(4, 4)]),
    ],
)
def test_scheduler_chooses_the_steps(count, scheduler, traces):
    seen = []

    def note(watching):
        seen.append((watching.step_num, watching.kernels()[0].calls))

    with profiler.Profiler(scheduler=scheduler, on_trace_ready=note) as watching:
        for step in range(11):
            assert count() == step + 1
            watching.step()
    assert seen == traces


def test_timer_only_records_no_trace(count, tmp_path):
    with profiler.Profiler(timer_only=True) as watching:
        count()
        assert not watchers
        watching.step(32)
    _, cost, _, _, speed, unit = watching.step_info("images").split()
    assert (32 / float(speed), unit) == (pytest.approx(float(cost), abs=1e-5), "images/s")
    assert watching.step_info() == "" and not list(tmp_path.iterdir())


def test_failed_run_raises_as_usual_and_ends_the_trace(exe, tmp_path):
    y = paddle.gather(static.data("x", [2]), static.data("at", [1], "int64"))
    with pytest.raises(IndexError, match="test_profiler.py"), profiler.Profiler():
        exe.run(feed={"x": [1, 2], "at": [2]}, fetch_list=[y])
    (path,) = (tmp_path / "profiler_log").iterdir()
    assert "Executor.run" in path.read_text()


def test_profilers_nest(count):
    with profiler.Profiler() as outer:
        count()
        with profiler.Profiler() as inner:
            assert count() == 2
    assert [each.kernels()[0].calls for each in (outer, inner)] == [2, 1]


def test_misuse_is_named():
    idle = profiler.Profiler()
    for message, call in {
        "not started": idle.step,
        "no trace yet": idle.summary,
        "format": lambda: idle.export("trace.pb", "pb"),
        "range": lambda: profiler.Profiler(scheduler=(3, 3)),
        "scheduler's result": profiler.Profiler(scheduler=lambda step: True).start,
        "profile_memory": lambda: profiler.Profiler(profile_memory=True),
        "must not hold a path": lambda: profiler.export_chrome_tracing("out", "../me"),
        "at least 1": lambda: profiler.make_scheduler(closed=1, ready=0, record=0),
    }.items():
        with pytest.raises((ValueError, RuntimeError), match=message):
            call()


def test_eager_steps_show_their_kernels():
    paddle.disable_static()
    x, results = paddle.ones([32, 32]), []
    with profiler.Profiler(scheduler=(3, 5), on_trace_ready=lambda _: None) as watching:
        for _ in range(6):
            results.append((x @ x).sum())
            watching.step()
    (product,) = (kernel for kernel in watching.kernels() if "dot" in kernel.ops)
    assert product.calls == 2 and "test_profiler.py" in product.place
    assert [each.item() for each in results] == [32**3] * 6
