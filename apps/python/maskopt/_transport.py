"""Optimal transport."""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import sparse

from . import _core
from ._arrays import Shape, as_integers, as_matrices, as_numbers, broadcast, packed
from ._masks import stacked_rows
from ._outcome import Progress, limits
from ._scores import gather

Floats = NDArray[np.float64]

# In the order of the library's enumerations.
_METRICS = ("sqeuclidean", "euclidean", "cityblock")
_HIERARCHIES = ("auto", "consecutive", "none", "tree")
_PRECONDITIONERS = ("auto", "diagonal", "forest")


class TransportGradient(NamedTuple):
    """The gradient of a loss with respect to the inputs of a regularised plan."""

    cost: "sparse.csr_array[np.float64]"
    """On the plan's edges. It is 0 at every other pair."""
    source: Floats
    target: Floats


@dataclass(repr=False, eq=False)
class TransportResult:
    """A plan and its potentials, unless the time limit came first."""

    status: Literal["optimal", "feasible", "time_limit"]
    objective: float
    """With the regulariser, summed over a batch."""
    transport_cost: float
    """Without the regulariser."""
    bound: float
    """No plan with these marginals has a smaller objective."""
    marginal_residual: float
    """The errors of all row and column sums, added up, over the total mass."""
    omitted_mass: float
    """What the plan without a cap on its density puts on pairs that this one leaves out."""
    edges: int
    iterations: int
    """Newton steps, over all levels."""
    seconds: float
    shape: Shape
    """That of the costs: [batch..., sources, targets]."""

    _regulariser: tuple[float, float]
    _row_start: NDArray[np.int64]
    _columns: NDArray[np.int32]
    _mass: Floats
    _f: Floats
    _g: Floats
    _objectives: Floats
    _trace: Iterable[dict[str, Any]]

    @cached_property
    def plan(self) -> "sparse.csr_array[np.float64]":
        """The mass on each pair, with a batch stacked by rows."""
        return self._on_edges(self._mass)

    @property
    def f(self) -> Floats:
        """[batch..., sources]. For an exact plan, f[i] + g[j] <= cost[i, j] on all pairs."""
        return self._solved(self._f).reshape(self.shape[:-1])

    @property
    def g(self) -> Floats:
        """[batch..., targets]."""
        return self._solved(self._g).reshape(*self.shape[:-2], self.shape[-1])

    @property
    def objectives(self) -> Floats:
        """The objective of each item: [batch...]."""
        return self._solved(self._objectives).reshape(self.shape[:-2])

    @cached_property
    def trace(self) -> list[dict[str, Any]]:
        """One record an iteration, as `pandas.DataFrame` takes them."""
        return list(self._trace)

    def gradient(self, upstream: ArrayLike, *, threads: int | None = None) -> TransportGradient:
        """Carries a loss's gradient for a regularised plan back to the costs and masses.

        `upstream` has the shape of the costs, or one entry for each of `plan.data`.
        """
        given = as_numbers(upstream, "upstream")
        if given.ndim != 1:
            rows = np.repeat(np.arange(self._f.size), np.diff(self._row_start))
            table = broadcast(given, self.shape, "upstream").reshape(self._f.size, self.shape[-1])
            given = table[rows, self._columns]
        cost, source, target = _core.transport_gradient(
            math.prod(self.shape[:-2]),
            self.shape[-1],
            self._row_start,
            self._columns,
            self._solved(self._mass),
            packed(given, np.float64),
            *self._regulariser,
            threads or 0,
        )
        return TransportGradient(
            self._on_edges(cost), source.reshape(self.f.shape), target.reshape(self.g.shape)
        )

    def _on_edges(self, values: Floats) -> "sparse.csr_array[np.float64]":
        return stacked_rows(self._solved(values), self._columns, self._row_start, self.shape)

    def _solved(self, values: Floats) -> Floats:
        if self.status == "time_limit":
            raise TimeoutError("the solve reached its time limit before it had an answer")
        return values

    def __repr__(self) -> str:
        return (
            f"TransportResult(status={self.status!r}, shape={self.shape}, "
            f"objective={self.objective:.10g}, edges={self.edges}, seconds={self.seconds:.3g})"
        )


def transport(
    cost: "ArrayLike | sparse.sparray | sparse.spmatrix | None" = None,
    *,
    queries: ArrayLike | None = None,
    keys: ArrayLike | None = None,
    edges: ArrayLike | tuple[ArrayLike, ArrayLike, ArrayLike] | None = None,
    points: tuple[ArrayLike, ArrayLike] | None = None,
    grids: tuple[ArrayLike, ArrayLike] | None = None,
    source: ArrayLike | None = None,
    target: ArrayLike | None = None,
    normalize: bool = False,
    allowed: "ArrayLike | sparse.sparray | sparse.spmatrix | None" = None,
    metric: Literal["sqeuclidean", "euclidean", "cityblock"] | None = None,
    entropy: float | None = None,
    quadratic: float | None = None,
    density: float | None = None,
    tolerance: float = 1e-9,
    hierarchy: Literal["auto", "consecutive", "none", "tree"] = "auto",
    groups: tuple[ArrayLike, ArrayLike] | None = None,
    lift: bool = True,
    preconditioner: Literal["auto", "diagonal", "forest"] = "auto",
    warm_start: TransportResult | ArrayLike | None = None,
    threads: int | None = None,
    time_limit: float | None = None,
    progress: Callable[[Progress], object] | None = None,
) -> TransportResult:
    """The plan of least total cost that moves the `source` masses onto the `target` masses.

    Args:
        cost: An array or CPU tensor [batch..., sources, targets], in which +inf forbids a pair, or
            a SciPy sparse matrix, in which an absent pair is forbidden.
        queries: With `keys` and in place of `cost`: [batch..., sources, d]. A cost is −q·k/√d.
        keys: [batch..., targets, d].
        edges: In place of `cost`: a table of row, column and cost, or a tuple of those lists.
        points: In place of `cost`: two arrays [batch..., points, d].
        grids: In place of `cost` and the masses: two arrays [batch..., height, width].
        source: [batch..., sources]. By default uniform, with a total of 1.
        target: [batch..., targets]. Its total must be the source's, rounding aside.
        normalize: Scales both totals to 1.
        allowed: A dense or sparse mask of the pairs that may carry mass.
        metric: The cost between points or cells. By default "sqeuclidean".
        entropy: Adds entropy × Σ x (log x − 1).
        quadratic: Adds quadratic / 2 × Σ x².
        density: The largest share of the pairs that a regularised plan keeps.
        tolerance: The marginal residual at which a regularised solve stops.
        hierarchy: How coarse levels are made. It changes the time, never the optimum.
        groups: A label for each source and for each target, which make the first coarse level.
        lift: If false, the finest level keeps its edges but starts cold, for comparison.
        preconditioner: For the Newton steps of an exact plan. "auto" starts with the diagonal.
        warm_start: An earlier result, or its `g`. It changes the time, never the optimum.
        threads: By default OpenMP's. The plan does not depend on it.
        time_limit: Seconds after which the result has the status "time_limit" and no plan.
        progress: Called on this thread about 20 times a second. An exception ends the solve.

    Raises:
        ValueError: The input is malformed.
        Infeasible: No plan exists. The exception carries the proof.
    """
    forms = sum(form is not None for form in (cost, queries, edges, points, grids))
    if forms != 1 or (queries is None) != (keys is None):
        raise ValueError("give exactly one of: cost, queries and keys, edges, points, or grids")
    if grids is not None:
        if source is not None or target is not None:
            raise ValueError("grids are the masses, so source and target cannot be given too")
        points, (source, target) = _unfold(grids)
    if points is not None:
        first, second = _pair(points, "points")
        queries, keys = as_matrices(first, "points"), as_matrices(second, "points")
        if queries.shape[-1] != keys.shape[-1]:
            raise ValueError(f"points of shapes {queries.shape} and {keys.shape} do not agree")
    elif metric is not None:
        raise ValueError("metric applies only to points and grids")
    if isinstance(cost, np.ma.MaskedArray):
        cost = np.where(np.ma.getmaskarray(cost), np.inf, cost.data)
    batch, shape = gather(cost, queries, keys, edges, allowed)
    target_shape = (*shape[:-2], shape[-1])
    if isinstance(warm_start, TransportResult):
        warm_start = None if warm_start.status == "time_limit" else warm_start.g
    labels = [np.empty(0, np.int64)] * 2
    if groups is not None:
        labels = [as_integers(side, np.int64, "groups") for side in _pair(groups, "groups")]
    regulariser = (entropy or 0.0, quadratic or 0.0)
    fields = _core.transport(
        batch,
        None if points is None else _choice(metric or _METRICS[0], _METRICS, "metric"),
        _per_item(source, shape[:-1], "source"),
        _per_item(target, target_shape, "target"),
        _is_narrow(source) or _is_narrow(target),
        bool(normalize),
        *regulariser,
        1.0 if density is None else density,
        tolerance,
        _choice(hierarchy, _HIERARCHIES, "hierarchy"),
        labels[0],
        labels[1],
        bool(lift),
        _choice(preconditioner, _PRECONDITIONERS, "preconditioner"),
        _per_item(warm_start, target_shape, "warm_start"),
        limits(threads, time_limit, progress),
    )
    return TransportResult(shape=shape, _regulariser=regulariser, **fields)


def _pair(given: Any, name: str) -> tuple[Any, Any]:
    try:
        first, second = given
    except (TypeError, ValueError):
        raise ValueError(
            f"{name} must be a pair: one for the sources, one for the targets"
        ) from None
    return first, second


def _choice(word: str, words: tuple[str, ...], name: str) -> int:
    if word not in words:
        raise ValueError(f"{name} must be one of {', '.join(words)}, not {word!r}")
    return words.index(word)


def _unfold(grids: Any) -> tuple[tuple[Floats, Floats], tuple[NDArray[Any], NDArray[Any]]]:
    """The cells of two grids as points, and their masses as lists."""
    cells, masses = [], []
    for given in _pair(grids, "grids"):
        grid = as_numbers(given, "grids")
        if grid.ndim < 2:
            raise ValueError(f"grids must have at least two axes, but one has shape {grid.shape}")
        *leading, height, width = grid.shape
        points = _core.grid_cells(height, width).reshape(-1, 2)
        cells.append(np.broadcast_to(points, (*leading, *points.shape)))
        masses.append(grid.reshape(*leading, height * width))
    return (cells[0], cells[1]), (masses[0], masses[1])


def _is_narrow(masses: Any) -> bool:
    return masses is not None and as_numbers(masses, "masses").dtype.str[1:] in ("f2", "f4")


def _per_item(given: Any, shape: Shape, name: str) -> Floats:
    if given is None:
        return np.empty(0)
    return packed(broadcast(as_numbers(given, name), shape, name), np.float64)
