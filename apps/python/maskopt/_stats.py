"""The statistics of any mask, and the plain top-w that they compare it with."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import sparse

from . import _core
from ._arrays import Shape, as_counts
from ._masks import MaskResult, as_stack
from ._outcome import Progress, limits
from ._scores import gather


@dataclass(frozen=True, eq=False)
class MaskStats:
    """A key's load is the number of queries of its own item that hold it."""

    pairs: int
    min_width: int
    max_width: int
    min_load: int
    max_load: int
    mean_load: float
    load_variance: float
    """The mean of (load − mean_load)² over the keys of all items."""
    loads: NDArray[np.int32] = field(repr=False)
    """[batch..., keys]"""
    histogram: NDArray[np.int64] = field(repr=False)
    """How many keys have each load from 0 to `max_load`."""
    seconds: float = field(repr=False)

    score: float | None = None
    """The mask's total; -inf if it holds a forbidden pair. None, like the rest, without scores."""
    top_score: float | None = None
    """That of each row's best keys, at the width that the row has in the mask."""
    chance_score: float | None = None
    """What as many allowed keys drawn at random score on average."""
    score_kept: float | None = None
    """(score − chance_score) / (top_score − chance_score), or 1 if every choice scores the same."""
    forbidden_pairs: int | None = None


def top_w(
    scores: "ArrayLike | sparse.sparray | sparse.spmatrix | None" = None,
    *,
    width: ArrayLike,
    queries: ArrayLike | None = None,
    keys: ArrayLike | None = None,
    edges: Any = None,
    allowed: Any = None,
    causal: bool = False,
    threads: int | None = None,
    time_limit: float | None = None,
    progress: Callable[[Progress], object] | None = None,
) -> MaskResult:
    """Each query's best `width` keys, whatever loads that leaves. Ties go to the lower key.

    A query with fewer allowed keys keeps them all. If `causal`, query i chooses among keys 0 to i.
    The other arguments are those of `balance`.

    Raises:
        ValueError: The input is malformed.
    """
    batch, shape = gather(scores, queries, keys, edges, allowed)
    widths = as_counts(width, shape[:-1], "width")
    fields = _core.top_w(batch, widths, bool(causal), limits(threads, time_limit, progress))
    return MaskResult(shape=shape, _widest=min(max(widths, default=0), shape[-1]), **fields)


def stats(
    mask: Any,
    scores: "ArrayLike | sparse.sparray | sparse.spmatrix | None" = None,
    *,
    batch: int | Shape | None = None,
    queries: ArrayLike | None = None,
    keys: ArrayLike | None = None,
    edges: Any = None,
    allowed: Any = None,
    causal: bool = False,
    threads: int | None = None,
    time_limit: float | None = None,
    progress: Callable[[Progress], object] | None = None,
) -> MaskStats:
    """How evenly a mask loads the keys and, given scores, how much of top-w's score it keeps.

    Args:
        mask: A result, a SciPy sparse matrix or an array [batch..., queries, keys] of 0 and 1.
        scores: Optional. These, `queries`, `keys`, `edges` and `allowed` are as for `balance`.
        batch: The batch axes of a mask that is stacked by rows. Scores bring their own.
        causal: Query i is allowed only keys 0 to i, in the mask and in top-w.

    Raises:
        ValueError: The input is malformed, or the mask and the scores differ in shape.
        TimeoutError: The time limit passed.
    """
    given = None
    if any(form is not None for form in (scores, queries, keys, edges)):
        given, shape = gather(scores, queries, keys, edges, allowed)
        batch = shape[:-2]
    elif allowed is not None or causal:
        raise ValueError("allowed and causal restrict the scores, but none are given")
    stack = as_stack(mask, batch)
    fields = _core.stats(
        stack.cols,
        stack.row_start,
        stack.columns,
        stack.items,
        given,
        bool(causal),
        limits(threads, time_limit, progress),
    )
    if fields.pop("status") != "optimal":
        raise TimeoutError("the time limit passed before the scores were read")
    fields["loads"] = fields["loads"].reshape(*stack.batch, stack.cols)
    return MaskStats(**fields)
