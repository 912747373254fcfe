"""The yardstick for solving from Q and K: one pass of Q·Kᵀ at the speed of NumPy's BLAS."""

import itertools
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np
from threadpoolctl import threadpool_info, threadpool_limits

from .families import Matrix
from .measure import THREADS, best_time, timed

# From tiles that fit the second-level cache to tiles that repay the start of BLAS's own threads.
TILE_SIDES = (256, 512, 1024, 2048)
# The tilings are compared on this many queries.
TRIAL_QUERIES = 4096


def blas_name() -> str:
    """That of NumPy's library, which is the first to be loaded, with its kernel."""
    library = next(each for each in threadpool_info() if each["user_api"] == "blas")
    return f"{library['internal_api']} {library.get('architecture', '')}".strip()


def pass_seconds(queries: Matrix, keys: Matrix) -> float:
    """With the best tile, and with the threads inside or outside BLAS, whichever is faster."""
    passes = [
        partial(_tiled_product, keys=keys, rows=rows, cols=cols, workers=workers)
        for rows, cols, workers in itertools.product(TILE_SIDES, TILE_SIDES, (1, THREADS))
    ]
    trials = sorted(passes, key=lambda each: timed(partial(each, queries[:TRIAL_QUERIES])).seconds)
    # The trials are short and so noisy. The leading few run in full.
    return min(best_time(partial(each, queries)).seconds for each in trials[:3])


def _tiled_product(queries: Matrix, keys: Matrix, rows: int, cols: int, workers: int) -> None:
    def multiply(share: Matrix) -> None:
        tile = np.empty((rows, cols), np.float32)
        for query_block in share.reshape(-1, rows, share.shape[1]):
            for key_block in keys.reshape(-1, cols, keys.shape[1]):
                np.matmul(query_block, key_block.T, out=tile)

    with threadpool_limits(THREADS // workers, "blas"), ThreadPoolExecutor(workers) as pool:
        list(pool.map(multiply, np.split(queries, workers)))
