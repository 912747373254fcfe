"""Transport as a guest in someone else's process: limits, memory, threads and forks."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from scipy import sparse

import maskopt
from scripts import run_script


def normal(*shape):
    return np.random.default_rng(shape).standard_normal(shape, np.float32)


def edge_list(size):
    columns = (np.arange(size)[:, None] + [0, 1, 7, 100, 1234]) % size
    return sparse.csr_array((normal(5 * size), columns.ravel(), 5 * np.arange(size + 1)))


# None of these can end within the limit.
LARGE = {
    "auction": lambda: {"cost": normal(3000, 2) @ normal(2, 3000), "source": normal(3000) ** 2},
    "edge list": lambda: {"cost": edge_list(300_000)},
    "factors": lambda: {"queries": normal(100_000, 16), "keys": normal(99_999, 16)},
    "points": lambda: {"points": (normal(300_000, 2), normal(299_999, 2))},
    "far points": lambda: {"points": (normal(200_000, 8), normal(199_999, 8))},
    "grids": lambda: {"grids": tuple(normal(2, 512, 512) ** 2)},
    "entropy": lambda: {"grids": tuple(normal(2, 512, 512) ** 2), "entropy": 1},
    "quadratic": lambda: {"cost": normal(3000, 3000), "quadratic": 1},
    "batch": lambda: {"cost": np.broadcast_to(normal(100, 100), (20_000, 100, 100))},
}


@pytest.mark.parametrize("kind", LARGE)
def test_a_time_limit_or_an_exception_ends_a_large_solve(kind):
    problem = LARGE[kind]() | {"normalize": True, "threads": 1}
    assert maskopt.transport(**problem, time_limit=0.03).status == "time_limit"

    def interrupt(progress):
        if progress.seconds > 0.03:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        maskopt.transport(**problem, progress=interrupt)


def test_what_cannot_fit_is_refused_with_its_size():
    lines = run_script("""
        x = np.random.default_rng(0).random((20_000, 2))
        pages = int(open("/proc/self/statm").read().split()[0])
        resource.setrlimit(resource.RLIMIT_AS, (pages * os.sysconf("SC_PAGESIZE") + 2**28,) * 2)
        for problem in (
            dict(points=(x, x), entropy=1),
            dict(points=(x, x), entropy=1, density=0.5),
            dict(cost=np.broadcast_to(np.eye(100), (5000, 100, 100)), entropy=1),
            dict(edges=[[0, 500_000_000, 1.0]]),
        ):
            try:
                maskopt.transport(**problem, threads=1)
            except MemoryError as error:
                print(error)
        print(maskopt.transport(1 - np.eye(3)).objective)
    """).splitlines()
    assert ["GB of memory" in line for line in lines] == [True] * 4 + [False]
    assert lines[-1] == "0.0"


def test_calls_from_several_threads_agree():
    problems = [
        {"cost": normal(600, 600)},
        {"cost": normal(300, 2) @ normal(2, 300)},
        {"points": (normal(700, 2), normal(600, 2))},
        {"cost": normal(300, 300), "entropy": 0.1},
    ]
    alone = [maskopt.transport(**problem).plan for problem in problems]
    with ThreadPoolExecutor(4) as pool:
        together = pool.map(lambda problem: maskopt.transport(**problem).plan, problems * 3)
    assert all((one != other).nnz == 0 for one, other in zip(alone * 3, together, strict=True))


def test_a_forked_child_can_solve_after_its_parent_used_threads():
    run_script("""
        cost = np.random.default_rng(0).random((600, 600))
        objective = maskopt.transport(cost, threads=2).objective
        if os.fork() == 0:
            os._exit(maskopt.transport(cost, threads=2).objective != objective)
        assert os.wait()[1] == 0
    """)
