"""Exact transport on kinds of input that are unlike attention, each beside its fastest peer."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np
from scipy import sparse
from scipy.spatial.distance import cdist

from . import transport_peers as peers
from .families import SYNTHETIC, Family, dense_scores
from .kinds import KINDS, scores_of
from .table import Case, Row, Table, Target
from .transport_cases import clouds, compare, race, time_solve, versus
from .transport_peers import Array

Problems = Iterator[tuple[str, dict[str, Any]]]

USUAL = 1024
# The kinds that are tried in other shapes and sizes too.
FEW_KINDS = ("uniform", "Cauchy", "rank 2", "integers 0 to 3", "repeated tokens")


def _masses(size: int) -> dict[str, Array]:
    source, target = np.random.default_rng(5).uniform(0.1, 1, (2, size))
    return {"source": source / source.sum(), "target": target / target.sum()}


def _matrices(size: int, masses: dict[str, Array]) -> Problems:
    for family in SYNTHETIC:
        yield family.name, {"cost": -dense_scores(*family.draw(size, size)), **masses}
    for kind in KINDS:
        yield kind, {"cost": -scores_of(kind, size, size), **masses}


def _shapes(*shapes: tuple[int, int]) -> Problems:
    for rows, cols in shapes:
        for kind in FEW_KINDS:
            yield f"{kind}, {rows} × {cols}", {"cost": -scores_of(kind, rows, cols)}


def _edge_lists() -> Problems:
    rng = np.random.default_rng(7)
    for size, degree in ((USUAL, 8), (USUAL, 40), (10 * USUAL, 8)):
        columns = rng.integers(size, size=(size, degree))
        columns[:, 0] = np.arange(size)
        ends = (np.repeat(np.arange(size), degree), columns.ravel())
        pattern = sparse.csr_array((np.ones(size * degree), ends))
        reals = 1 + rng.random(pattern.nnz)
        for kind, costs in (("real", reals), ("integer", np.floor(4 * reals))):
            cost = sparse.csr_array((costs, pattern.indices, pattern.indptr))
            yield f"{kind}, {size} × {degree} edges", {"cost": cost}


def _geometry() -> Problems:
    rng = np.random.default_rng(8)
    for metric in ("sqeuclidean", "euclidean", "cityblock"):
        for dimension in (1, 2, 3, 8, 64):
            yield f"{dimension}-D, {metric}", {"points": clouds(USUAL, dimension), "metric": metric}
        for shape in ((20, 50), (4, 250)):
            grids = [grid / grid.sum() for grid in rng.random((2, *shape))]
            yield f"grid {shape[0]} × {shape[1]}, {metric}", {"grids": grids, "metric": metric}


def _fastest_peer(problem: dict[str, Any]) -> peers.Peer:
    """Peers get their cost matrix for free."""
    cost, source, target = (problem.get(name) for name in ("cost", "source", "target"))
    if sparse.issparse(cost):
        return peers.fastest_matching(cost)
    points = problem.get("points")
    if "grids" in problem:
        source, target = (grid.ravel() for grid in problem["grids"])
        points = [np.argwhere(np.ones(grid.shape)) for grid in problem["grids"]]
    if points is not None:
        if points[0].shape[1] == 1:
            return peers.pot_on_line(points[0], points[1], problem["metric"])
        cost = cdist(points[0], points[1], problem["metric"])
    return peers.fastest_dense(np.asarray(cost), source, target)


def _race_all(problems: Problems) -> list[Row]:
    return [race(name, problem, partial(_fastest_peer, problem)) for name, problem in problems]


def _of_one_size(title: str, problems: Problems) -> list[Table]:
    """Against the peers, and against the score families."""
    rows, seconds = [], {}
    for name, problem in problems:
        ours = time_solve(name, problem)
        rows.append(compare(name, problem, ours, _fastest_peer(problem)))
        seconds[name] = ours.seconds
    slowest = max(seconds[family.name] for family in SYNTHETIC)
    ratios = [Row(name, each / slowest, {}) for name, each in seconds.items()]
    target = Target("÷ slowest score family", 3, at_most=True)
    return [*versus(title, 1, rows), Table(title, target, ratios)]


def survey(title: str, _: Sequence[Family]) -> list[Table]:
    tables = []
    for size in (128, USUAL):
        for name, masses in (("equal", {}), ("uneven", _masses(size))):
            heading = f"{title}, {size} × {size}, {name} masses"
            tables += _of_one_size(heading, _matrices(size, masses))
    for name, problems in (
        ("other shapes", _shapes((5, 960), (960, 5), (64, 4096), (4096, 64))),
        ("edge lists", _edge_lists()),
        ("points and grids", _geometry()),
    ):
        tables += versus(f"{title}, {name}", 1, _race_all(problems))
    return tables


def large_survey(title: str, _: Sequence[Family]) -> list[Table]:
    return versus(title, 1, _race_all(_shapes((3200, 3200), (100_000, 256))))


CASES = (
    Case("transport-survey", "Transport, other kinds", survey, False),
    Case("transport-survey-large", "Transport, other kinds, large", large_survey, False),
)
