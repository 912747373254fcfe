"""How many steps the transport solver takes on a layer's heads, from each kind of start."""

from functools import partial
from typing import Any

import numpy as np
from torch import Tensor

import maskopt

from .measure import milliseconds

Heads = list[Tensor]
"""Queries, keys and values."""

# The layer's default.
_TOLERANCE = 1e-6


def steps_by_start(
    now: Heads, before: Heads, others: Heads, enlarged: Heads, density: float
) -> list[dict[str, Any]]:
    """`before` is the same images one training step ago, and `others` is other images then."""
    entropic = {"entropy": 1.0, "density": density, "tolerance": _TOLERANCE}

    def warm(earlier: Heads) -> list[Any]:
        return [
            partial(solve, warm_start=last().g)
            for solve, last in zip(_solves(now, entropic), _solves(earlier, entropic), strict=True)
        ]

    starts = {
        ("entropic", "cold"): _solves(now, entropic),
        ("entropic", "other images"): warm(others),
        ("entropic", "same images, a step earlier"): warm(before),
        ("exact", "cold"): _solves(enlarged, {"hierarchy": "tree", "lift": False}),
        ("exact", "lifted from a coarse plan"): _solves(enlarged, {"hierarchy": "tree"}),
    }
    return [
        {"plan": plan, "start": start, **_counts(starts[plan, start])} for plan, start in starts
    ]


def _solves(heads: Heads, options: dict[str, Any]) -> list[Any]:
    queries, keys = (each.flatten(0, 1).numpy(force=True) for each in heads[:2])
    masses = np.ones(keys.shape[1])
    solve = partial(maskopt.transport, source=masses, target=masses, threads=1, **options)
    return [partial(solve, queries=q, keys=k) for q, k in zip(queries, keys, strict=True)]


def _counts(solves: list[Any]) -> dict[str, float]:
    """The means for a head, with steps counted on the finest level."""
    stages = [row["stage"] for solve in solves for row in solve().trace if not row.get("level")]
    return {
        "Newton steps": stages.count("newton") / len(solves),
        "sweeps": stages.count("sweep") / len(solves),
        "ms": milliseconds(lambda: [solve() for solve in solves]) / len(solves),
    }
