"""The cases for transport."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from scipy.spatial.distance import cdist

import maskopt

from . import transport_peers as peers
from .families import Family, dense_scores
from .measure import THREADS, Timed, best_time, in_new_process, peak_megabytes, report, timed
from .table import Case, Row, Table, Target, duration
from .transport_peers import Array, Peer

RESIDUAL = 1e-6
# Exact objectives must agree to this share. lapjv works in float32.
AGREEMENT = 1e-6
# A residual of 1e-6 moves the transport cost by about this share at most.
ENTROPIC_AGREEMENT = 1e-4
# The marginal residual at which Newton steps may hand over to the pivots.
HANDOVER_RESIDUAL = 0.03


@dataclass
class Dotmark:
    """Pairs of images from `folder`/dotmark/<class>.npz, whose members are <side>_<image>."""

    folder: Path | None = None

    def pairs(self, side: int) -> Iterator[tuple[str, tuple[Array, Array]]]:
        for file in sorted(self.folder.glob("dotmark/*.npz")) if self.folder else []:
            images = np.load(file)
            if f"{side}_1001" in images:
                yield file.stem, (images[f"{side}_1001"], images[f"{side}_1002"])


DOTMARK = Dotmark()


def solve(**problem: Any) -> maskopt.TransportResult:
    """The whole Python call, up to the SciPy plan."""
    result = maskopt.transport(**problem, threads=THREADS)
    _ = result.plan
    return result


def time_solve(name: str, problem: dict[str, Any]) -> Timed[float]:
    report(name)
    return best_time(lambda: solve(**problem).transport_cost)


def race(name: str, problem: dict[str, Any], run_peer: Callable[[], Peer]) -> Row:
    return compare(name, problem, time_solve(name, problem), run_peer())


def compare(name: str, problem: dict[str, Any], ours: Timed[float], peer: Peer) -> Row:
    cost = ours.value
    agreement = ENTROPIC_AGREEMENT if "entropy" in problem else AGREEMENT
    if peer.finished and abs(cost - peer.objective) > agreement * abs(cost):
        raise SystemExit(f"{name}: maskopt found {cost}, but {peer.name} {peer.objective}")
    details = {
        "maskopt": duration(ours.seconds),
        "peer": peer.name,
        "its time": ("" if peer.finished else "> ") + duration(peer.seconds),
    }
    return Row(name, peer.seconds / ours.seconds, details)


def versus(title: str, ratio: float, rows: list[Row]) -> list[Table]:
    return [Table(title, Target("peer ÷ maskopt", ratio), rows)] if rows else []


def dense(size: int, ratio: float, title: str, families: Sequence[Family]) -> list[Table]:
    uneven = np.random.default_rng(5).uniform(0.1, 1, (2, size))
    kinds = {"uniform": np.ones((2, size)), "uneven": uneven}
    rows = []
    for family in families:
        cost = -dense_scores(*family.draw(size, size))
        for kind, masses in kinds.items():
            source, target = masses / masses.sum(1, keepdims=True)
            problem = {"cost": cost, "source": source, "target": target}
            peer = partial(peers.pot_emd, cost, source, target)
            rows.append(race(f"{family.name}, {kind}", problem, peer))
    return versus(title, ratio, rows)


def assignment(size: int, title: str, families: Sequence[Family]) -> list[Table]:
    costs = ((family.name, -dense_scores(*family.draw(size, size))) for family in families)
    rows = [race(name, {"cost": c}, partial(peers.fastest_assignment, c)) for name, c in costs]
    return versus(title, 2, rows)


def clouds(size: int, dimension: int) -> tuple[Array, Array]:
    """From a uniform cube to a Gaussian."""
    rng = np.random.default_rng(6)
    return rng.random((size, dimension)), rng.standard_normal((size, dimension))


def _pot_on_points(points: Sequence[Array], masses: Sequence[Array]) -> Peer:
    source, target = (np.ravel(mass).astype(float) for mass in masses)
    cost = cdist(points[0][source > 0], points[1][target > 0], "sqeuclidean")
    return peers.pot_emd(cost, source[source > 0], target[target > 0])


def points(title: str, _: Sequence[Family]) -> list[Table]:
    size = 10_000
    rows = []
    for dimension in (2, 3):
        pair = clouds(size, dimension)
        peer = partial(_pot_on_points, pair, [np.full(size, 1 / size)] * 2)
        rows.append(race(f"{dimension}-D", {"points": pair}, peer))
    return versus(title, 25, rows)


def images(title: str, _: Sequence[Family]) -> list[Table]:
    cells = [np.argwhere(np.ones((64, 64)))] * 2
    rows = [
        race(name, {"grids": pair}, partial(_pot_on_points, cells, pair))
        for name, pair in DOTMARK.pairs(64)
    ]
    return versus(title, 50, rows)


def _footprint(problem: dict[str, Any]) -> tuple[float, float, float]:
    run = timed(lambda: solve(**problem))
    return run.seconds, run.value.objective, peak_megabytes()


def large_clouds(title: str, _: Sequence[Family]) -> list[Table]:
    return _footprints(title, {f"{d}-D": {"points": clouds(200_000, d)} for d in (2, 3)})


def large_images(side: int, title: str, _: Sequence[Family]) -> list[Table]:
    return _footprints(title, {name: {"grids": pair} for name, pair in DOTMARK.pairs(side)})


def _footprints(title: str, problems: dict[str, dict[str, Any]]) -> list[Table]:
    rows = []
    for name, problem in problems.items():
        report(name)
        seconds, objective, megabytes = in_new_process(_footprint, problem)
        rows.append(
            Row(name, megabytes, {"maskopt": duration(seconds), "cost": f"{objective:.15g}"})
        )
    target = Target("peak memory, Python included", 2000, " MB", at_most=True)
    return [Table(title, target, rows)] if rows else []


def entropic(title: str, families: Sequence[Family]) -> list[Table]:
    tables = []
    for entropy, ratio in ((1, 2), (0.1, 2), (0.01, 10)):
        rows = []
        for family in families:
            cost = -dense_scores(*family.draw(1024, 1024))
            problem = {"cost": cost, "entropy": entropy, "tolerance": RESIDUAL}
            peer = partial(peers.pot_sinkhorn, cost, entropy, RESIDUAL)
            rows.append(race(family.name, problem, peer))
        tables += versus(f"{title}, E = {entropy}", ratio, rows)
    return tables


def entropic_batch(title: str, families: Sequence[Family]) -> list[Table]:
    rows = []
    for family in families:
        # The queries of each of 32 stretches of tokens meet the keys of each.
        queries, keys = (side.reshape(32, 64, -1) for side in family.draw(2048, 2048))
        costs = -dense_scores(queries[:, np.newaxis], keys).reshape(1024, 64, 64)
        problem = {"cost": costs, "entropy": 1, "tolerance": RESIDUAL}
        rows.append(race(family.name, problem, partial(peers.torch_sinkhorn, costs, 1, RESIDUAL)))
    return versus(title, 2, rows)


def attention(title: str, families: Sequence[Family]) -> list[Table]:
    """No peer caps the density, so the gradient is set beside its own plan."""
    rows = []
    for family in families:
        for tokens in (64, 256, 1024):
            report(f"{family.name}, {tokens}")
            queries, keys = (side.reshape(-1, tokens, 64) for side in family.draw(2048, 2048))
            rows.append(_attend(f"{family.name}, {len(queries)} × {tokens}", queries, keys))
    return [Table(title, Target("gradient ÷ plans", 1, at_most=True), rows)]


def _attend(name: str, queries: Array, keys: Array) -> Row:
    run = best_time(partial(solve, queries=queries, keys=keys, entropy=1, density=1 / 8))
    upstream = np.cos(np.arange(run.value.edges))
    gradient = best_time(partial(run.value.gradient, upstream, threads=THREADS))
    omitted = run.value.omitted_mass / len(queries)
    details = {
        "plans": duration(run.seconds),
        "gradient": duration(gradient.seconds),
        "omitted mass": f"{omitted:.2f}",
    }
    return Row(name, gradient.seconds / run.seconds, details)


def small(title: str, families: Sequence[Family]) -> list[Table]:
    rows = []
    for family in families:
        for size in (16, 64, 256):
            cost, mass = -dense_scores(*family.draw(size, size)), np.full(size, 1 / size)
            peer = partial(peers.pot_emd, cost, mass, mass)
            rows.append(race(f"{family.name}, {size}", {"cost": cost}, peer))
    return versus(title, 1, rows)


def _finest_steps(problem: dict[str, Any], lift: bool) -> list[dict[str, Any]]:
    trace = solve(**problem, lift=lift).trace
    return [row for row in trace if row["stage"] == "newton" and row["level"] == 0]


def _lifted_against_cold(name: str, problem: dict[str, Any]) -> Row:
    """The cold start is counted until it is as near the optimum as the lifted one ends."""
    lifted, cold = (_finest_steps(problem, lift) for lift in (True, False))
    residual = max(lifted[-1]["primal_residual"], HANDOVER_RESIDUAL)
    arrived = [
        row["gap"] <= lifted[-1]["gap"] and row["primal_residual"] <= residual for row in cold
    ]
    steps = arrived.index(True) + 1 if any(arrived) else len(cold)
    details = {"lifted": str(len(lifted)), "cold": ("" if any(arrived) else "> ") + str(steps)}
    return Row(name, steps / len(lifted), details)


def lifting(title: str, families: Sequence[Family]) -> list[Table]:
    problems: dict[str, dict[str, Any]] = {
        f"10,000 points, {d}-D": {"points": clouds(10_000, d)} for d in (2, 3)
    }
    problems |= {f"{name} 64²": {"grids": pair} for name, pair in DOTMARK.pairs(64)}
    for family in families:
        queries, keys = family.draw(1024, 1024)
        problems[f"{family.name}, tree"] = {"queries": queries, "keys": keys, "hierarchy": "tree"}
    rows = [_lifted_against_cold(name, problem) for name, problem in problems.items()]
    return [Table(title, Target("cold ÷ lifted", 1), rows)]


CASES = tuple(
    Case(f"transport-{name}", f"Transport, {title}", run, every_head)
    for name, title, run, every_head in (
        ("1024", "1024 × 1024", partial(dense, 1024, 5), True),
        ("4096", "4096 × 4096", partial(dense, 4096, 15), False),
        ("lap-1024", "assignment, 1024 × 1024", partial(assignment, 1024), True),
        ("lap-4096", "assignment, 4096 × 4096", partial(assignment, 4096), False),
        ("points", "10,000 points", points, False),
        ("images", "DOTmark 64²", images, False),
        ("clouds", "200,000 points", large_clouds, False),
        ("images-128", "DOTmark 128²", partial(large_images, 128), False),
        ("images-256", "DOTmark 256²", partial(large_images, 256), False),
        ("images-512", "DOTmark 512²", partial(large_images, 512), False),
        ("entropic", "entropic, 1024 × 1024", entropic, False),
        ("batch", "entropic, 64 × 64, E = 1, a batch of 1024", entropic_batch, False),
        ("attention", "E = 1 and a density of 1/8, from Q and K", attention, False),
        ("small", "small problems", small, False),
        ("lifting", "Newton steps on the finest level", lifting, False),
    )
)
