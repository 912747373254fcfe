"""Regular hypergraphs: random masks with even loads, and Baranyai's partitions."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from . import _core
from ._arrays import as_integers
from ._masks import MaskResult, Outcome, as_whole
from ._outcome import Progress, limits


@dataclass(repr=False, eq=False)
class RegularResult(MaskResult):
    """A random mask with even loads, unless the time limit came first."""

    min_load: int
    """The load of the idlest key of a head."""
    max_load: int
    """The load of the busiest."""

    _trace: Iterable[dict[str, Any]]

    @cached_property
    def trace(self) -> list[dict[str, Any]]:
        """One record for each pass over a head."""
        return list(self._trace)


@dataclass(repr=False, eq=False)
class PartitionResult(Outcome):
    """Edges and their classes, unless the time limit came first."""

    _width: int
    _edges: NDArray[np.int32]
    _classes: NDArray[np.int32]
    _trace: Iterable[dict[str, Any]]

    @property
    def edges(self) -> NDArray[np.int32]:
        """[count, width]: each edge's points in ascending order, class after class."""
        return self._edges.reshape(len(self.classes), self._width)

    @property
    def classes(self) -> NDArray[np.int32]:
        """[count]: the class of each edge, in ascending order."""
        self._require_solved()
        return self._classes

    @cached_property
    def trace(self) -> list[dict[str, Any]]:
        """One record for each point, or for several where there are over 1024."""
        return list(self._trace)

    def __repr__(self) -> str:
        return (
            f"PartitionResult(status={self.status!r}, edges={len(self._classes)}, "
            f"seconds={self.seconds:.3g})"
        )


def regular(
    rows: int,
    cols: int,
    width: int,
    *,
    heads: int | None = None,
    seed: int = 0,
    threads: int | None = None,
    time_limit: float | None = None,
    progress: Callable[[Progress], object] | None = None,
) -> RegularResult:
    """A random mask with `width` keys a row, in which loads are the floor or ceiling of the mean.

    Args:
        rows: The number of queries.
        cols: The number of keys.
        width: How many keys a query keeps.
        heads: Gives a batch of that many masks, whose loads are also even when summed.
        seed: With the shape, it settles the mask on any machine.
        threads: By default OpenMP's. The mask does not depend on it.
        time_limit: Seconds after which the result has the status "time_limit" and no mask.
        progress: Called on this thread about 20 times a second. An exception ends the work.

    Raises:
        ValueError: The width exceeds `cols`, or there would be over 2**30 pairs.
    """
    rows, cols, width = as_whole(rows, "rows"), as_whole(cols, "cols"), as_whole(width, "width")
    batch = () if heads is None else (as_whole(heads, "heads"),)
    fields = _core.regular(
        rows,
        cols,
        width,
        batch[0] if batch else 1,
        as_whole(seed, "seed", 64),
        limits(threads, time_limit, progress),
    )
    return RegularResult(shape=(*batch, rows, cols), _widest=width, **fields)


def partition(
    points: int,
    width: int,
    *,
    sizes: ArrayLike,
    copies: int = 1,
    threads: int | None = None,
    time_limit: float | None = None,
    progress: Callable[[Progress], object] | None = None,
) -> PartitionResult:
    """Splits all subsets of `width` points into classes, in each of which degrees are even.

    Args:
        points: The number of points.
        width: The points in an edge.
        sizes: The number of edges in each class. They sum to copies × C(points, width).
        copies: How often each subset occurs.
        threads: Accepted as by the other solvers. The work is done on one.
        time_limit: Seconds after which the result has the status "time_limit" and no edges.
        progress: Called on this thread about 20 times a second. An exception ends the work.

    Raises:
        ValueError: The sizes have the wrong sum, or edges × width would exceed 2**28.
    """
    listed = as_integers(sizes, np.int64, "sizes")
    if listed.ndim > 1:
        raise ValueError(f"sizes must be a list, but has shape {listed.shape}")
    fields = _core.partition(
        as_whole(points, "points"),
        as_whole(width, "width"),
        as_whole(copies, "copies"),
        listed,
        limits(threads, time_limit, progress),
    )
    return PartitionResult(_width=width, **fields)
