"""The solver as a guest in someone else's process: limits, signals, threads and forks."""

import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import maskopt
from balance_oracles import assert_optimal, assert_same_mask, gaussian, hot_scores
from scripts import HANG_SECONDS, run_script

SCORES = hot_scores(0, 600, 500)


def long_problem():
    """Ten billion pairs: no machine finishes it before a test ends it."""
    tokens = gaussian(0, 100_000, 16, dtype=np.float32)
    return {"queries": tokens + 1, "keys": tokens, "width": 8}


@pytest.mark.parametrize("limit", [0, 0.05])
def test_a_time_limit_gives_a_status_and_no_mask(limit):
    result = maskopt.balance(**long_problem(), time_limit=limit)
    assert result.status == "time_limit"
    assert np.isnan(result.objective)
    for member in ("mask", "indices", "key_prices", "objectives"):
        with pytest.raises(TimeoutError):
            getattr(result, member)


def test_a_stopped_solve_is_a_cold_start():
    stopped = maskopt.balance(SCORES, width=8, time_limit=0)
    assert stopped.status == "time_limit"
    result = maskopt.balance(SCORES, width=8, warm_start=stopped, time_limit=3600)
    assert_optimal(result, SCORES, width=8)


@pytest.mark.parametrize("threads", [1, 2])
@pytest.mark.parametrize("batch", [(), (3,)])
def test_progress_runs_on_the_calling_thread_and_may_end_the_solve(threads, batch):
    reports, callers = [], set()

    def listen(progress):
        reports.append(progress)
        callers.add(threading.get_ident())
        if len(reports) == 3:
            raise LookupError("enough")

    problem = long_problem()
    problem["keys"] = np.broadcast_to(problem["keys"], batch + problem["keys"].shape)
    with pytest.raises(LookupError, match="enough"):
        maskopt.balance(**problem, threads=threads, progress=listen)
    assert callers == {threading.get_ident()}
    assert all(report.stage for report in reports)
    assert 0 <= reports[0].fraction <= reports[1].fraction <= reports[-1].fraction <= 1
    assert len(reports) == 3 and reports[0].seconds < reports[2].seconds


def test_ctrl_c_ends_a_solve_during_which_other_threads_run():
    # The timer's thread can send the signal only if the solve has released the GIL.
    output = run_script("""
        signal.signal(signal.SIGINT, signal.default_int_handler)
        tokens = rng.standard_normal((500_000, 16), np.float32)
        threading.Timer(0.3, os.kill, (os.getpid(), signal.SIGINT)).start()
        try:
            maskopt.balance(queries=tokens, keys=tokens, width=2)
        except KeyboardInterrupt:
            print("interrupted, then", maskopt.balance(scores, width=8).status)
    """)
    assert output == "interrupted, then optimal\n"


@pytest.mark.parametrize("threads", [1, 2])
def test_too_little_memory_is_a_memory_error(threads):
    output = run_script(f"""
        maskopt.balance(scores, width=8, threads={threads})
        tokens = rng.standard_normal((40_000, 4), np.float32)
        in_use = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
        resource.setrlimit(resource.RLIMIT_AS, (in_use + 2**28, in_use + 2**28))
        try:
            # The mask alone would take 3 GB.
            maskopt.balance(queries=tokens, keys=tokens, width=20_000, threads={threads})
        except MemoryError:
            print("refused, then", maskopt.balance(scores, width=8, threads=1).status)
    """)
    assert output == "refused, then optimal\n"


@pytest.mark.parametrize(
    "call",
    [
        "queries=np.ones((10**6, 1)), keys=np.ones((10**6, 1)), width=10**6",
        "queries=np.ones((10**6, 1)), keys=np.ones((10**6, 1)), width=10**6, causal=True",
        "edges=[[0, 5 * 10**8, 1]], width=1, max_load=1",
        "edges=[[5 * 10**8, 0, 1]], width=0",
        "np.broadcast_to(scores[:2, :2], (10**9, 2, 2)), width=1",
        "np.broadcast_to(scores, (10**6, *scores.shape)), width=100",
    ],
)
def test_what_cannot_fit_is_refused_from_its_sizes(call):
    output = run_script(f"""
        resource.setrlimit(resource.RLIMIT_AS, (2**32, 2**32))
        try:
            maskopt.balance({call})
        except MemoryError as error:
            print(error)
    """)
    assert "GB of memory, but only" in output


def test_calls_from_several_threads():
    problems = [hot_scores(seed, 300, 250) for seed in range(8)]
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(lambda scores: maskopt.balance(scores, width=9), problems))
    for scores, result in zip(problems, results, strict=True):
        assert_same_mask(result, maskopt.balance(scores, width=9, threads=1))


def test_a_forked_child_can_solve_after_its_parent_used_threads():
    output = run_script(f"""
        import warnings
        warnings.simplefilter("ignore", DeprecationWarning)  # Python's own, on forking with threads
        problems = [scores, scores.reshape(6, 100, 500)]
        solve = lambda: [maskopt.balance(each, width=8, threads=2).objective for each in problems]
        expected = solve()
        if os.fork() == 0:
            signal.alarm({HANG_SECONDS // 2})
            os._exit(0 if solve() == expected else 1)
        print(os.wait()[1])
    """)
    assert output == "0\n"


def test_one_thread_starts_none_and_nothing_else_changes():
    output = run_script("""
        def state():
            watched = ("Threads", "SigCgt", "SigIgn", "SigBlk")
            return [line for line in open("/proc/self/status") if line.startswith(watched)]

        before, during = state(), []
        for each in (scores, scores.reshape(6, 100, 500)):
            maskopt.balance(each, width=8, threads=1, progress=lambda _: during.append(state()))
        maskopt.balance(queries=scores, keys=scores, width=8, threads=1)
        print(all(each == before for each in [*during, state()]), "torch" in sys.modules)
    """)
    assert output == "True False\n"


def test_nothing_is_printed():
    output = run_script("""
        maskopt.balance(scores, width=8).mask
        maskopt.balance(scores, width=8, time_limit=0)
        for bad in ({"width": -1}, {"width": 8, "max_load": 1}):
            try:
                maskopt.balance(scores, **bad)
            except (ValueError, maskopt.Infeasible):
                pass
    """)
    assert output == ""
