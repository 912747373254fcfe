"""Signed block decomposition."""

import math
from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from . import _core
from ._arrays import as_integers
from ._entries import checked_shape, mask_entries
from ._masks import as_whole
from ._outcome import Progress, limits
from ._plan import BlockPlan


def decompose(
    mask: "ArrayLike | sparse.sparray | sparse.spmatrix | None" = None,
    *,
    intervals: tuple[ArrayLike, ArrayLike] | None = None,
    columns: int | None = None,
    max_terms: int = 32,
    rectangle_penalty: float | None = None,
    threads: int | None = None,
    time_limit: float | None = None,
    progress: Callable[[Progress], object] | None = None,
) -> BlockPlan:
    """An exact plan for multiplying by a binary mask.

    Args:
        mask: A dense or SciPy sparse matrix of 0 and 1.
        intervals: In place of `mask`: (begins, ends), which broadcast to [rows] or [rows, k]. Row
            i is the union of its ranges begin ≤ j < end. A long mask is never expanded.
        columns: With `intervals`, the mask's width. By default it is square.
        max_terms: What this many terms miss stays in a sparse residual.
        rectangle_penalty: What a rectangle costs, in squared error. 0 asks for the fewest terms.
            By default the smallest plan is kept.
        threads: By default OpenMP's. The plan does not depend on it.
        time_limit: In seconds.
        progress: Called on this thread about 20 times a second. An exception ends the search.

    Raises:
        ValueError: The input is malformed.
        TimeoutError: The time limit passed before there was a plan.
    """
    if (mask is None) == (intervals is None) or (intervals is None and columns is not None):
        raise ValueError("give either a mask, or intervals and optionally columns")
    if intervals is None:
        shape, row_start, begins = mask_entries(mask)
        ends = None
    else:
        sides = np.broadcast_arrays(*(as_integers(s, np.int32, "intervals") for s in intervals))
        if len(sides) != 2 or sides[0].ndim not in (1, 2):
            raise ValueError("intervals must be (begins, ends), each [rows] or [rows, k]")
        rows = len(sides[0])
        shape = checked_shape((rows, rows if columns is None else columns), "the mask")
        row_start = np.arange(rows + 1, dtype=np.int64) * math.prod(sides[0].shape[1:])
        begins, ends = sides[0].flatten(), sides[1].flatten()
    status, compiled, seconds, trace = _core.decompose(
        *shape,
        row_start,
        begins,
        ends,
        as_whole(max_terms, "max_terms", 31),
        rectangle_penalty,
        limits(threads, time_limit, progress),
    )
    if status != "feasible":
        raise TimeoutError("the time limit passed before there was a plan")
    return BlockPlan(compiled, seconds, trace)
