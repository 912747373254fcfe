"""Balanced masks on scores that are unlike attention, in shapes from tiny to large."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from scipy import optimize

import maskopt

from .balance_cases import peers_row, time_maskopt
from .balance_network import Degrees, to_network
from .families import Family, Matrix, dense_scores
from .flow_peers import Network, Race
from .kinds import KINDS, STAND_IN, scores_of
from .measure import best_time, report
from .table import Case, Row, Table, Target, duration
from .transport_peers import fastest_assignment

# Queries, keys and width.
Shape = tuple[int, int, int]
USUAL: Shape = (1024, 1024, 64)
ASSIGNMENT: Shape = (1024, 1024, 1)
TALL: Shape = (8192, 64, 2)
WIDE: Shape = (64, 8192, 256)
SHAPES = ((128, 128, 8), USUAL, ASSIGNMENT, TALL, WIDE, (3200, 3200, 64))
RACED = {"usual": USUAL, "assignment": ASSIGNMENT, "tall": TALL, "wide": WIDE}
TINY = 16
# A single call is too short to time, and repeating one input would train the branch predictor.
TINY_CALLS = 100


def _name(shape: Shape) -> str:
    return "{} × {}, w = {}".format(*shape)


def against_families(title: str, families: Sequence[Family]) -> list[Table]:
    tables = []
    for shape in SHAPES:
        report(f"{title}: {_name(shape)}")
        rows, cols, width = shape
        slowest = max(
            time_maskopt(dense_scores(*family.draw(rows, cols)), width=width).seconds
            for family in families
        )
        times = {
            kind: time_maskopt(scores_of(kind, rows, cols), width=width).seconds for kind in KINDS
        }
        tables.append(
            Table(
                f"{title}, {_name(shape)}",
                Target(f"÷ the slowest family's {duration(slowest)}", 3, at_most=True),
                [
                    Row(kind, time / slowest, {"maskopt": duration(time)})
                    for kind, time in times.items()
                ],
            )
        )
    return tables


def _only_allowed(network: Network, allowed: np.ndarray) -> Network:
    arcs = ("tails", "heads", "capacities", "costs", "worth")
    return replace(network, **{name: getattr(network, name)[allowed.ravel()] for name in arcs})


def _flow_row(kind: str, scores: Matrix, width: int, race: Race) -> Row:
    """Peers get neither forbidden pairs nor stand-ins, which would use up their 20 bits."""
    rows, cols = scores.shape
    allowed = scores > STAND_IN
    values = np.where(allowed, scores, scores[allowed].min())
    load = rows * width // cols
    network = to_network(values, np.arange(cols), cols, Degrees(width, load, load))
    peers = race.run([_only_allowed(network, allowed)])
    return peers_row(kind, time_maskopt(scores, width=width), peers, values)


def _assignment_row(kind: str, scores: Matrix) -> Row:
    allowed = scores > STAND_IN
    # A finite cost that no optimum uses, as not every peer takes infinity.
    peer = fastest_assignment(np.where(allowed, -scores, 2 * np.abs(scores[allowed]).max()))
    ours = time_maskopt(scores, width=1)
    if ours.value.objective < -peer.objective * len(scores) - 1e-6 * abs(ours.value.objective):
        raise RuntimeError(f"{peer.name} found a better assignment for {kind}")
    details = {"maskopt": duration(ours.seconds), "peer": f"{peer.name}, {duration(peer.seconds)}"}
    return Row(kind, peer.seconds / ours.seconds, details)


def against_peers(shape: Shape, title: str, _families: Sequence[Family]) -> list[Table]:
    race, rows = Race(), []
    for kind in KINDS:
        report(f"{title}: {kind}")
        scores = scores_of(kind, *shape[:2])
        single = shape == ASSIGNMENT
        rows.append(
            _assignment_row(kind, scores) if single else _flow_row(kind, scores, shape[2], race)
        )
    return [Table(title, Target("fastest peer ÷ maskopt", 1), rows)]


def tiny_calls(title: str, _families: Sequence[Family]) -> list[Table]:
    inputs = np.random.default_rng(0).standard_normal((TINY_CALLS, TINY, TINY))
    calls = {
        "SciPy": optimize.linear_sum_assignment,
        "balance, w = 1": partial(maskopt.balance, width=1),
        "balance, w = 4": partial(maskopt.balance, width=4),
        "balance, w = 1, with `.mask`": lambda scores: maskopt.balance(scores, width=1).mask,
        "transport": maskopt.transport,
    }
    micros = {
        name: best_time(partial(_call_on_each, call, list(inputs))).seconds / TINY_CALLS * 1e6
        for name, call in calls.items()
    }
    peer = micros.pop("SciPy")
    rows = [
        Row(name, time - peer, {"maskopt": f"{time:.1f} µs", "SciPy": f"{peer:.1f} µs"})
        for name, time in micros.items()
    ]
    return [Table(title, Target("beyond SciPy's assignment", 50, " µs", at_most=True), rows)]


def _call_on_each(call: Any, inputs: Sequence[np.ndarray]) -> None:
    for scores in inputs:
        call(scores)


CASES = (
    Case("tiny", f"{TINY} × {TINY} from Python", tiny_calls),
    Case("survey", "Other kinds of scores", against_families, every_head=False),
    *(
        Case(
            f"survey-{name}",
            f"Other kinds of scores, {_name(shape)}",
            partial(against_peers, shape),
        )
        for name, shape in RACED.items()
    ),
)
