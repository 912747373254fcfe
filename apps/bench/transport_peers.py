"""Other solvers of transport and assignment, each at its best."""

import warnings
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import islice
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import optimize
from scipy.sparse import csgraph

from .kinds import STAND_IN
from .measure import THREADS, best_time, timed

Array = NDArray[Any]

NO_CAP = 2**62

# A Sinkhorn that needs more sweeps than this is stopped, and its time is a lower bound.
MOST_SWEEPS = 4000
MOST_BATCH_SWEEPS = 400


@dataclass(frozen=True)
class Peer:
    name: str
    seconds: float
    objective: float
    finished: bool = True


def pot_emd(cost: Array, source: Array, target: Array) -> Peer:
    """The cost matrix is made beforehand, in the type that POT computes in."""
    import ot

    wide = np.ascontiguousarray(cost, np.float64)
    # Its simplex wants costs of one sign.
    shifted = wide - wide.min()
    run = best_time(lambda: ot.emd(source, target, shifted, numItermax=NO_CAP))
    return Peer("POT", run.seconds, float(np.vdot(run.value, wide)))


def fastest_assignment(cost: Array) -> Peer:
    import lap
    import lapjv

    wide = cost.astype(np.float64)
    solvers: dict[str, Callable[[], Array]] = {
        "SciPy": lambda: optimize.linear_sum_assignment(wide)[1],
        "lap": lambda: lap.lapjv(wide)[1],
        "lapjv": lambda: lapjv.lapjv(cost)[0],
    }
    return _fastest_of(solvers, wide)


def fastest_dense(cost: Array, source: Array | None, target: Array | None) -> Peer:
    """POT, and the assignment solvers if they apply. For them a large cost forbids a pair."""
    usable = cost < -STAND_IN
    cost = np.where(usable, cost, np.ptp(cost[usable]) * len(cost) + cost[usable].max())
    if source is not None and target is not None:
        return pot_emd(cost, source, target)
    found = [pot_emd(cost, *(np.full(side, 1 / side) for side in cost.shape))]
    if cost.shape[0] == cost.shape[1]:
        found.append(fastest_assignment(cost))
    return min(found, key=lambda peer: peer.seconds)


def fastest_matching(cost: Any) -> Peer:
    """For a square CSR matrix of positive costs."""
    import lap

    size = cost.shape[0]
    solvers: dict[str, Callable[[], Array]] = {
        "SciPy": lambda: csgraph.min_weight_full_bipartite_matching(cost)[1],
        "lap": lambda: lap.lapmod(size, cost.data, cost.indptr, cost.indices)[1],
    }
    return _fastest_of(solvers, cost)


def pot_on_line(sources: Array, targets: Array, metric: str) -> Peer:
    import ot

    run = best_time(lambda: ot.emd_1d(sources, targets, metric=metric, dense=False, log=True))
    return Peer("POT", run.seconds, float(run.value[1]["cost"]))


def _fastest_of(solvers: dict[str, Callable[[], Array]], cost: Any) -> Peer:
    """Each solver gives the column of every row."""
    runs = {name: best_time(solve) for name, solve in solvers.items()}
    name = min(runs, key=lambda each: runs[each].seconds)
    chosen = cost[np.arange(cost.shape[0]), runs[name].value]
    return Peer(name, runs[name].seconds, float(chosen.mean()))


def _seconds(solve: Callable[[], Any]) -> float:
    """Each plan is dropped before the next run, as maskopt's is, so that memory is reused."""
    return best_time(lambda: solve().shape).seconds


def _residual(plans: Array) -> float:
    """Of the worst plan, for uniform masses."""
    errors = (
        np.abs(plans.sum(axis, np.float64) - 1 / plans.shape[-1]).sum(-1) for axis in (-1, -2)
    )
    return float(np.max(sum(errors)))


def pot_sinkhorn(cost: Array, entropy: float, residual: float) -> Peer:
    """The fastest method and type, at the loosest threshold that meets the residual."""
    import ot

    # Reduced by rows and columns, for free, so that the plain method's kernel does not overflow.
    reduced = cost - cost.min(1, keepdims=True)
    reduced -= reduced.min(0)
    peers = []
    for method, dtype in (("sinkhorn", "f8"), ("sinkhorn", "f4"), ("sinkhorn_stabilized", "f8")):
        mass = np.full(len(cost), 1 / len(cost), dtype)
        solve = partial(
            ot.sinkhorn, mass, mass, reduced.astype(dtype), entropy, method, MOST_SWEEPS
        )
        # POT's threshold is on the Euclidean norm, and the last here implies the residual.
        for threshold in residual / np.array([4, 12, np.sqrt(len(cost))]):
            with warnings.catch_warnings(record=True) as complaints:
                warnings.simplefilter("always")
                run = timed(partial(solve, stopThr=threshold))
                met = _residual(run.value) <= residual
                seconds = _seconds(partial(solve, stopThr=threshold)) if met else run.seconds
            capped = any("did not converge" in str(each.message) for each in complaints)
            if met or capped:
                value = float(np.vdot(run.value.astype(float), cost))
                peers.append(Peer(f"POT {method} {dtype}", seconds, value, met))
            if met or complaints:
                break
    return min(peers, key=lambda peer: (not peer.finished, peer.seconds))


def torch_sinkhorn(costs: Array, entropy: float, residual: float) -> Peer:
    """Scaling on the kernel, told for free how many sweeps it needs, so that it checks nothing."""
    import torch

    torch.set_num_threads(THREADS)
    size = costs.shape[-1]

    def scalings(kernel: Any) -> Iterator[tuple[Any, Any]]:
        v = torch.ones_like(kernel[:, :1])
        while True:
            u = 1 / (v @ kernel.mT)
            v = 1 / (u @ kernel)
            yield u, v

    def solve(tensor: Any, sweeps: int) -> Any:
        kernel = torch.softmax(tensor * (-1 / entropy), -1)
        u, v = next(islice(scalings(kernel), sweeps - 1, None))
        return kernel.mul_(u.mT / size).mul_(v)

    def sweeps_needed(tensor: Any) -> int:
        kernel = torch.softmax(tensor * (-1 / entropy), -1)
        for sweeps, (u, v) in enumerate(islice(scalings(kernel), MOST_BATCH_SWEEPS), 1):
            # A check takes as long as many sweeps, so late counts are found to a sixteenth.
            due = sweeps % (1 + sweeps // 16) == 0
            if due and _residual((kernel * (u.mT / size) * v).numpy()) <= residual:
                break
        return sweeps

    peers = []
    for dtype in (torch.float32, torch.float64):
        tensor = torch.from_numpy(costs).to(dtype)
        sweeps = sweeps_needed(tensor)
        plans = solve(tensor, sweeps).numpy()
        seconds = _seconds(partial(solve, tensor, sweeps))
        value = float(np.vdot(plans.astype(float), costs))
        peers.append(
            Peer(f"{dtype}, {sweeps} sweeps", seconds, value, _residual(plans) <= residual)
        )
        if peers[-1].finished:
            break
    return min(peers, key=lambda peer: (not peer.finished, peer.seconds))
