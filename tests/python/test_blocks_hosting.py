"""Plans, γ₂ and the mask tools in someone else's process: limits, signals, threads and forks."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import maskopt
from block_masks import noise, window
from scripts import run_script


def long_top_w(**limits):
    tokens = np.ones((200_000, 16), np.float32)
    return maskopt.top_w(queries=tokens, keys=tokens, width=1, **limits)


LONG_CALLS = {
    "decompose": lambda **limits: maskopt.decompose(noise(2000, 2000, 0.5), **limits),
    "intervals": lambda **limits: maskopt.decompose(intervals=(0, np.arange(2**20)), **limits),
    "gamma2": lambda **limits: maskopt.gamma2(np.tri(1500), **limits),
    "regular": lambda **limits: maskopt.regular(2**19, 2**19, 64, **limits),
    "top_w": long_top_w,
}


@pytest.mark.parametrize("name", LONG_CALLS)
def test_a_time_limit_ends_a_long_call(name):
    with pytest.raises(TimeoutError):
        _ = LONG_CALLS[name](time_limit=0.03).mask


def test_ctrl_c_ends_a_product_and_leaves_the_plan_usable():
    printed = run_script("""
        plan = maskopt.decompose(intervals=(0, np.arange(4096) + 1))
        tokens = np.ones((4096, 2048), np.float32)
        signal.signal(signal.SIGALRM, signal.default_int_handler)
        signal.setitimer(signal.ITIMER_REAL, 0.01)
        try:
            plan.linear_attention(tokens, tokens, tokens, threads=1)
        except KeyboardInterrupt:
            print((plan @ tokens[:, 0])[-1])
    """)
    assert printed == "4096.0\n"


def test_too_little_memory_is_refused_before_the_work():
    printed = run_script("""
        side = 2**15
        every = np.arange(side)
        full = maskopt.decompose(intervals=(0, np.full(side, side)))
        tokens = np.ones((side, 1), np.float32)
        with open("/proc/self/statm") as file:
            held = int(file.read().split()[0]) * resource.getpagesize()
        resource.setrlimit(resource.RLIMIT_AS, (held + (400 << 20), resource.RLIM_INFINITY))
        for call in (
            lambda: maskopt.decompose(sparse.csr_array((1, 2**26)), threads=1),
            lambda: maskopt.decompose(intervals=(0, every[:16000]), max_terms=0, threads=1),
            full.to_mask,
            lambda: maskopt.decompose(np.ones((side, 1)), threads=1) @ np.ones((1, side)),
            lambda: maskopt.gamma2(sparse.eye_array(8000), threads=1),
            lambda: maskopt.gamma2(sparse.eye_array(side), rank=1000, threads=1),
            lambda: maskopt.regular(side, side, side, threads=1),
            lambda: maskopt.partition(200, 4, sizes=[math.comb(200, 4)]),
            lambda: maskopt.top_w(queries=tokens, keys=tokens, width=side, threads=1),
            lambda: maskopt.stats(sparse.csr_array((side, side)), batch=side),
        ):
            try:
                call()
            except MemoryError as error:
                print(error)
    """)
    assert [" GB of memory, but only" in line for line in printed.splitlines()] == [True] * 10


def test_threads_share_a_new_plan():
    mask = window(700, 150) | noise(700, 700, 0.01)
    tokens = np.random.default_rng(0).integers(1, 4, (700, 40)).astype(float)

    def work(plan, width):
        some = tokens[:, :width]
        return (
            np.array_equal(plan @ some, mask @ some)
            and np.array_equal(plan.T @ some, mask.T @ some)
            and np.array_equal(
                plan.linear_attention(some, some, some, normalize=False),
                mask * (some @ some.T) @ some,
            )
            and maskopt.gamma2(np.tri(16)).min_terms == 2
            and maskopt.stats(maskopt.regular(100, 100, width)).max_load == width
        )

    plan = maskopt.decompose(mask, max_terms=0)
    with ThreadPoolExecutor(4) as pool:
        assert all(pool.map(work, [plan] * 8, [40, 40, 1, 1, 17, 17, 8, 40]))


def test_threads_that_step_aside_for_a_busy_processor_are_left_unbound():
    printed = run_script("""
        import subprocess, sys, time

        plan = maskopt.decompose(np.tri(512, dtype=bool))
        values = rng.random((512, 256))
        busy = subprocess.Popen([sys.executable, "-c", "for _ in range(10**8): pass"])
        for _ in range(20):
            time.sleep(0.01)
            assert np.allclose(plan.aggregate(values, threads=2), values.cumsum(axis=0))
        busy.kill()
        threads = map(int, os.listdir("/proc/self/task"))
        print(all(os.sched_getaffinity(each) == os.sched_getaffinity(0) for each in threads))
    """)
    assert printed == "True\n"


def test_a_forked_child_works_after_its_parent_used_threads():
    printed = run_script("""
        mask = rng.random((300, 300)) < 0.1
        values = rng.random((300, 256))

        def results():
            plan = maskopt.decompose(mask, max_terms=2, threads=2)
            return [
                plan.aggregate(values, threads=2),
                plan.linear_attention(values, values, values, threads=2),
                maskopt.gamma2(mask[:, :120], tolerance=0.1, threads=2).u,
                maskopt.regular(1000, 1000, 64, threads=2).indices,
                maskopt.top_w(values, width=8, threads=2).indices,
            ]

        parent = results()
        if os.fork() == 0:
            os._exit(0 if all(map(np.array_equal, results(), parent)) else 1)
        print(os.wait()[1])
    """)
    assert printed == "0\n"
