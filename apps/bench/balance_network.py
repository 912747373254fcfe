"""A balancing problem as the flow network that a general solver needs."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .families import Matrix
from .flow_peers import Network

# Peers take integer costs, and cost scaling slows with every further bit. Twenty bits over the
# range of the scores is far coarser than maskopt's tolerance, which favours the peers.
COST_LEVELS = 2**20


@dataclass(frozen=True)
class Degrees:
    width: int
    min_load: int
    max_load: int


def cost_step(scores: Matrix) -> float:
    """The difference in score that one unit of cost stands for."""
    return (float(np.ptp(scores, axis=-1).max()) or 1) / COST_LEVELS


def to_network(scores: Matrix, columns: NDArray[Any], keys: int, degrees: Degrees) -> Network:
    """Each query sends `width` units to the keys named in its row of `columns`."""
    queries = len(scores)
    # Every query sends the same amount, so a row's best score can be taken off all its costs.
    regret = scores.max(axis=1, keepdims=True) - scores
    # A key absorbs its minimum load and passes the rest to a hub, which fixed loads do not need.
    spare = degrees.max_load - degrees.min_load
    hub_arcs, hub = keys if spare else 0, queries + keys
    supplies = [degrees.width] * queries + [-degrees.min_load] * keys
    if spare:
        supplies.append(-sum(supplies))

    def arcs(to_keys: Any, to_hub: Any, dtype: Any = np.int32) -> NDArray[Any]:
        parts = (np.broadcast_to(to_keys, scores.shape).ravel(), np.broadcast_to(to_hub, hub_arcs))
        return np.concatenate(parts, dtype=dtype, casting="unsafe")

    return Network(
        tails=arcs(np.arange(queries)[:, np.newaxis], queries + np.arange(hub_arcs)),
        heads=arcs(queries + columns, hub),
        capacities=arcs(1, spare),
        costs=arcs(np.rint(regret / cost_step(scores)), 0),
        supplies=np.array(supplies, np.int32),
        worth=arcs(scores, 0, np.float32),
    )
