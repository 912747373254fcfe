"""Time and memory against size, as tables and as a plot."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from scipy import sparse

import maskopt

from .balance_network import Degrees, to_network
from .families import Family, dense_scores, hot
from .flow_peers import PEERS
from .measure import THREADS, best_time, in_new_process, peak_megabytes, report
from .table import Case, Row, Table, Target, duration
from .transport_peers import NO_CAP

WIDTH = 64
STYLE = Path(__file__).parents[2] / "docs" / "notebooks" / "plots.mplstyle"

# Makes the input of a size, and returns the call to measure.
Prepare = Callable[[int], Callable[[], Any]]


def _balance(size: int) -> Callable[[], Any]:
    queries, keys = hot(size, size)
    return lambda: maskopt.balance(queries=queries, keys=keys, width=WIDTH, threads=THREADS).status


def _or_tools(size: int) -> Callable[[], Any]:
    queries, keys = hot(size, size)

    def solve() -> bool:
        scores = dense_scores(queries, keys)
        network = to_network(scores, np.arange(size), size, Degrees(WIDTH, WIDTH, WIDTH))
        return PEERS["OR-Tools"](network)[0]()

    return solve


def _points(size: int) -> Any:
    return np.random.default_rng(0).random((2, size, 2))


def _transport(size: int) -> Callable[[], Any]:
    first, second = _points(size)
    return lambda: maskopt.transport(points=(first, second), threads=THREADS).status


def _pot(size: int) -> Callable[[], Any]:
    import ot

    first, second = _points(size)
    return lambda: ot.emd2([], [], ot.dist(first, second), numItermax=NO_CAP)


def _window(size: int) -> Any:
    diagonals = np.ones((2 * WIDTH + 1, size), np.float32)
    return sparse.dia_array((diagonals, range(-WIDTH, WIDTH + 1)), shape=(size, size)).tocsr()


def _decompose(size: int) -> Callable[[], Any]:
    mask = _window(size)
    return lambda: maskopt.decompose(mask, threads=THREADS).shape


@dataclass(frozen=True)
class Curve:
    name: str
    prepare: Prepare
    sizes: Sequence[int]


def _doubling(first: int, last: int) -> list[int]:
    return [first << step for step in range((last // first).bit_length())]


PANELS = {
    f"balance from Q and K, w = {WIDTH}": (
        Curve("maskopt", _balance, _doubling(256, 32768)),
        Curve("OR-Tools", _or_tools, _doubling(256, 2048)),
    ),
    "transport between points in a square": (
        Curve("maskopt", _transport, _doubling(256, 32768)),
        Curve("POT", _pot, _doubling(256, 4096)),
    ),
    f"decompose a window of ±{WIDTH}": (Curve("maskopt", _decompose, _doubling(256, 32768)),),
}

# For each panel and curve: sizes, seconds and megabytes.
Results = dict[str, dict[str, np.ndarray]]


def _measure(prepare: Prepare, sizes: Sequence[int]) -> np.ndarray:
    """Sizes ascend, so each call's peak passes what the earlier ones left to the allocator."""
    prepare(2 * WIDTH)()
    before = peak_megabytes()
    figures = []
    for size in sizes:
        seconds = best_time(prepare(size)).seconds
        figures.append((size, seconds, peak_megabytes() - before))
    return np.array(figures).T


def _plot(results: Results, file: Path) -> None:
    from matplotlib import pyplot

    pyplot.style.use(STYLE)
    figure, axes = pyplot.subplots(2, len(results), figsize=(10, 5.6), sharex=True, sharey="row")
    for (time, memory), (title, curves) in zip(axes.T, results.items(), strict=True):
        for name, (sizes, seconds, megabytes) in curves.items():
            time.loglog(sizes, seconds, "o-", label=name)
            memory.loglog(sizes, np.maximum(megabytes, 1), "o-")
        time.set_title(title)
        time.legend(loc="lower right")
        ticks = _doubling(256, 32768)[::2]
        memory.set_xticks(ticks, ticks)
        memory.set_xticks([], minor=True)
        memory.set_xlabel("tokens or points on each side")
    axes[0, 0].set_ylabel("time (s)")
    axes[1, 0].set_ylabel("peak memory with the input (MB)")
    figure.savefig(file)


def _tables(plot: Path | None, title: str, _families: Sequence[Family]) -> list[Table]:
    results: Results = {}
    rows = []
    for panel, curves in PANELS.items():
        report(f"{title}: {panel}")
        results[panel] = {
            curve.name: in_new_process(_measure, curve.prepare, curve.sizes) for curve in curves
        }
        sizes, seconds, megabytes = results[panel]["maskopt"][:, [-4, -1]]
        growth, held = (
            math.log(last / first, sizes[1] / sizes[0]) for first, last in (seconds, megabytes)
        )
        details = {
            "largest size": f"{sizes[1]:.0f}",
            "time": duration(seconds[1]),
            "memory": f"{megabytes[1]:.0f} MB",
            "exponent of time": f"{growth:.2f}",
        }
        rows.append(Row(panel, held, details))
    if plot is not None:
        _plot(results, plot)
    return [Table(title, Target("exponent of memory", 1.2, "", at_most=True), rows)]


def case(plot: Path | None) -> Case:
    return Case("scaling", "Growth over the last three doublings", partial(_tables, plot))
