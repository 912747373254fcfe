"""General min-cost flow solvers, timed on their solve alone."""

import math
import multiprocessing
import signal
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from multiprocessing.connection import Connection
from multiprocessing.synchronize import Barrier
from typing import Any

import maskopt_lemon_peer
import numpy as np
from numpy.typing import NDArray
from ortools.graph.python import min_cost_flow

from .measure import THREADS, Timed, fastest_run, timed

Integers = NDArray[np.int32]

# A peer is stopped once it has run this many times as long as the best, well beyond timing noise.
PATIENCE = 1.2


@dataclass(frozen=True)
class Network:
    """Arcs sorted by tail, with a supply for each node."""

    tails: Integers
    heads: Integers
    capacities: Integers
    costs: Integers
    supplies: Integers
    worth: NDArray[np.floating[Any]]
    """What a unit on each arc adds to the objective, of which `costs` is a rounded image."""

    def turned_round(self) -> "Network":
        """The same problem with the flow running the other way."""
        order = np.argsort(self.heads, kind="stable")
        return Network(
            self.heads[order],
            self.tails[order],
            self.capacities[order],
            self.costs[order],
            -self.supplies,
            self.worth[order],
        )


# A loaded solver: one call that solves and tells whether it found the optimum, one for the flows.
Loaded = tuple[Callable[[], bool], Callable[[], Integers]]


def _load_lemon(solver_type: Any, network: Network) -> Loaded:
    solver = solver_type(
        network.tails, network.heads, network.capacities, network.costs, network.supplies
    )

    def flows() -> Integers:
        result = np.empty_like(network.tails)
        solver.read_flows(result)
        return result

    return solver.solve, flows


def _load_or_tools(network: Network) -> Loaded:
    solver = min_cost_flow.SimpleMinCostFlow()
    arcs = solver.add_arcs_with_capacity_and_unit_cost(
        network.tails, network.heads, network.capacities, network.costs
    )
    solver.set_nodes_supplies(np.arange(network.supplies.size), network.supplies)
    return lambda: solver.solve() == solver.OPTIMAL, lambda: solver.flows(arcs)


PEERS: dict[str, Callable[[Network], Loaded]] = {
    "OR-Tools": _load_or_tools,
    "LEMON simplex": partial(_load_lemon, maskopt_lemon_peer.NetworkSimplex),
    "LEMON scaling": partial(_load_lemon, maskopt_lemon_peer.CostScaling),
}


class Race:
    """Finds the fastest peer on one input after another, stopping each that falls behind."""

    def __init__(self) -> None:
        self._order = list(PEERS)

    def run(self, networks: Sequence[Network]) -> dict[str, Timed[float]]:
        """The time and total objective of each peer that was not stopped."""
        finished: dict[str, Timed[float]] = {}
        best = math.inf
        for peer in self._order:
            result = fastest_run(partial(_run_once, peer, networks, best * PATIENCE))
            if not math.isnan(result.value):
                finished[peer] = result
                best = min(best, result.seconds)
        # The last winner goes first, since its time limits the others'.
        self._order.sort(key=lambda peer: finished[peer].seconds if peer in finished else math.inf)
        # The direction of flow can change a solver's time by a quarter, so the winner tries both.
        winner, turned = self._order[0], [network.turned_round() for network in networks]
        result = fastest_run(partial(_run_once, winner, turned, best))
        if not math.isnan(result.value) and result.seconds < best:
            finished[winner] = result
        return finished


def _run_once(peer: str, networks: Sequence[Network], limit: float) -> Timed[float]:
    """Shares a batch among processes. The objective is NaN if the limit stopped one of them."""
    # Forking hands over the networks without a copy, and only a process can be stopped mid-solve.
    context = multiprocessing.get_context("fork")
    workers = min(THREADS, len(networks))
    all_loaded = context.Barrier(workers)
    children = []
    for worker in range(workers):
        receiver, sender = context.Pipe(duplex=False)
        share = networks[worker::workers]
        child = context.Process(target=_solve, args=(peer, share, limit, all_loaded, sender))
        child.start()
        sender.close()
        children.append((child, receiver))

    for child, _ in children:
        child.join()
        if child.exitcode not in (0, -signal.SIGALRM):
            raise RuntimeError(f"{peer} failed with exit status {child.exitcode}")
    if any(child.exitcode for child, _ in children):
        return Timed(limit, math.nan)
    results: list[Timed[float]] = [receiver.recv() for _, receiver in children]
    # The mean credits the peer with a perfect division of the batch.
    seconds = sum(result.seconds for result in results) / workers
    return Timed(seconds, sum(result.value for result in results))


def _solve(
    peer: str, networks: Sequence[Network], limit: float, all_loaded: Barrier, sender: Connection
) -> None:
    solvers = [PEERS[peer](network) for network in networks]
    all_loaded.wait()
    # The alarm's default action ends the process. A delay of 0 sets none.
    signal.setitimer(signal.ITIMER_REAL, limit if math.isfinite(limit) else 0)
    solved = timed(lambda: all(solve() for solve, _ in solvers))
    signal.setitimer(signal.ITIMER_REAL, 0)
    if not solved.value:
        raise RuntimeError(f"{peer} found no optimum")
    objective = sum(
        float(np.sum(network.worth * flows(), dtype=np.float64))
        for network, (_, flows) in zip(networks, solvers, strict=True)
    )
    sender.send(Timed(solved.seconds, objective))
