"""The factorisation norm γ₂."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import sparse

from . import _core
from ._arrays import packed
from ._entries import entries_of
from ._masks import as_whole
from ._outcome import Progress, limits


@dataclass(frozen=True, eq=False)
class Gamma2Result:
    """`lower` ≤ γ₂ ≤ `upper`, with the weights and the factors that prove it."""

    status: Literal["optimal", "feasible"]
    """Optimal if the bounds meet within the tolerance."""
    lower: float
    upper: float
    min_terms: int
    """⌈lower⌉: no exact decomposition into signed blocky terms has fewer."""
    proxy: float | None
    """With a rank, γ₂ of `u @ v.T`. It is no bound on that of the matrix."""
    fit_error: float | None
    """With a rank, the relative Frobenius error of `u @ v.T`."""
    iterations: int
    seconds: float
    u: NDArray[np.float64] = field(repr=False)
    v: NDArray[np.float64] = field(repr=False)
    row_weights: NDArray[np.float64] = field(repr=False)
    col_weights: NDArray[np.float64] = field(repr=False)
    trace: list[dict[str, Any]] = field(repr=False)


def gamma2(
    matrix: "ArrayLike | sparse.sparray | sparse.spmatrix",
    *,
    tolerance: float = 1e-4,
    rank: int | None = None,
    threads: int | None = None,
    time_limit: float | None = None,
    progress: Callable[[Progress], object] | None = None,
) -> Gamma2Result:
    """Certified bounds on the least product of largest row norms with `matrix == u @ v.T`.

    Args:
        matrix: A real matrix, dense or SciPy sparse.
        tolerance: The largest (upper − lower) / lower.
        rank: Work on an approximation of at most this rank, which suits large sparse matrices.
            The bounds still hold for the matrix itself, but may be far apart.
        threads: By default OpenMP's. The result does not depend on it.
        time_limit: In seconds.
        progress: Called on this thread about 20 times a second. An exception ends the solve.

    Raises:
        ValueError: The input is malformed, or too large without a rank.
        TimeoutError: The time limit passed before there were bounds.
    """
    (shape, row_start, columns), values = entries_of(matrix, "matrix")
    fields = _core.gamma2(
        *shape,
        row_start,
        columns,
        packed(values, np.float64),
        tolerance,
        None if rank is None else as_whole(rank, "rank", 31),
        limits(threads, time_limit, progress),
    )
    if fields["status"] == "time_limit":
        raise TimeoutError("the time limit passed before there were bounds")
    fields["min_terms"] = int(fields["min_terms"])
    fields["trace"] = list(fields["trace"])
    return Gamma2Result(**fields)
