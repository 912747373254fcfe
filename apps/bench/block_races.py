"""Times calls of microseconds beside their peers, and checks that all give the same result."""

import math
import time
import timeit
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import numpy as np
from threadpoolctl import ThreadpoolController

import maskopt

from .block_peers import MklProduct, chunked_attention, dense_attention
from .families import Matrix
from .measure import THREADS

# Each contender has this long, and its best burst counts.
SECONDS = 0.02
BURST_SECONDS = 5e-4
# For so long after a dense product, the threads of OpenBLAS spin and would slow the next contender.
SPIN_SECONDS = 0.03
# A dense product is out of the race if it takes this many times the additions of CSR.
MOST_DENSE_WASTE = 60
# SciPy has one thread and no SIMD, so it wins only where a call's fixed cost decides.
MOST_SCIPY_WORK = 100_000

_POOLS = ThreadpoolController()


def aligned(*shape: int, dtype: Any = np.float32) -> Matrix:
    """Zeros on a cache line's boundary, as MKL advises."""
    spare = np.zeros(math.prod(shape) + 16, dtype)
    return spare[-spare.ctypes.data % 64 // spare.itemsize :][: math.prod(shape)].reshape(shape)


def gaussian(*shape: int, dtype: Any = np.float32) -> Matrix:
    return np.random.default_rng(0).standard_normal(dtype=dtype, out=aligned(*shape, dtype=dtype))


def best_burst(work: Callable[[], object]) -> float:
    """The least mean time of a call over short bursts."""
    with _POOLS.limit(limits=THREADS):
        best = min(timeit.repeat(work, number=1, repeat=2))
        calls, end = math.ceil(BURST_SECONDS / best), time.perf_counter() + SECONDS - 2 * best
        while time.perf_counter() < end:
            best = min(best, timeit.timeit(work, number=calls) / calls)
    return best


def best_peer(seconds: Mapping[str, float]) -> str:
    return min((name for name in seconds if name != "maskopt"), key=seconds.__getitem__)


def _race(contenders: Mapping[str, Callable[[], Any]], out: Matrix | None) -> dict[str, float]:
    """A contender that returns nothing has filled `out`."""
    seconds, first = {}, None
    for name, work in contenders.items():
        if out is not None:
            out.fill(0)
        returned = work()
        result: Any = out if returned is None else returned
        first = np.copy(result) if first is None else first
        if not abs(result - first).max() <= 1e-4 * abs(first).max():
            raise AssertionError(f"{name} and maskopt disagree")
        seconds[name] = best_burst(work)
    if "dense" in seconds or "chunked" in seconds:
        time.sleep(SPIN_SECONDS)
    return seconds


def race_products(csr: Any, plan: maskopt.BlockPlan, values: Matrix) -> dict[str, float]:
    """The seconds of each contender. All but SciPy write into one array, allocated beforehand."""
    rows, cols = csr.shape
    out = aligned(*values.shape[:-2], rows, values.shape[-1], dtype=values.dtype)
    csr = csr.astype(values.dtype, copy=False)
    mkl = MklProduct(csr, values, out)
    contenders: dict[str, Callable[[], Any]] = {
        "maskopt": lambda: plan.aggregate(values, out=out, threads=THREADS),
        "MKL CSR": mkl,
    }
    if rows * cols <= MOST_DENSE_WASTE * csr.nnz:
        contenders["dense"] = partial(np.matmul, csr.toarray(), values, out)
    if values.ndim == 2 and csr.nnz * values.shape[-1] <= MOST_SCIPY_WORK:
        contenders["SciPy"] = lambda: csr @ values
    seconds = _race(contenders, out)
    mkl.close()
    return seconds


def race_attention(
    mask: Any, plan: maskopt.BlockPlan, features: int, width: int, dtype: Any = np.float32
) -> dict[str, float]:
    """The seconds of each contender, which allocates its own output. `mask` is square and dense."""
    rng = np.random.default_rng(0)
    q, k = rng.random((2, len(mask), features), dtype)
    v = rng.random((len(mask), width), dtype)
    contenders: dict[str, Callable[[], Any]] = {
        "maskopt": partial(plan.linear_attention, q, k, v, threads=THREADS),
        "dense": partial(dense_attention, mask.astype(dtype), q, k, v),
    }
    if len(mask) > 64 and np.array_equal(mask, np.tri(len(mask), dtype=np.bool_)):
        contenders["chunked"] = partial(chunked_attention, q, k, v)
        if len(mask) > 1024:
            del contenders["dense"]
    return _race(contenders, None)
