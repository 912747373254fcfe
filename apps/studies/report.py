"""A study's tables in Markdown, and its plots."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import matplotlib.style
import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator

from .folder import Folder

_STYLE = Path(__file__).parents[2] / "docs" / "notebooks" / "plots.mplstyle"
_PANEL_INCHES = (4.2, 3.3)
DENSE_LINE = {"color": "0.35", "linestyle": ":", "linewidth": 1.2}


class Report:
    """Results are data frames with a row for each seed, which tables and plots pool."""

    def __init__(self, folder: Folder) -> None:
        self._folder = folder
        self._parts: list[str] = []

    def table(self, title: str, results: Any, by: Sequence[str], cells: Mapping[str, str]) -> None:
        """`cells` has each column's format. One that ends in ± adds the standard deviation."""
        lines = [[*by, *cells], ["---"] * (len(by) + len(cells))]
        for names, rows in results.groupby(list(by), sort=False):
            lines.append([*map(str, names), *(_cell(rows[name], cells[name]) for name in cells)])
        self._parts.append(f"## {title}\n\n" + "".join(f"| {' | '.join(row)} |\n" for row in lines))

    @contextmanager
    def plot(self, name: str, panels: int) -> Iterator[Any]:
        with matplotlib.style.context(_STYLE):
            figure = Figure((_PANEL_INCHES[0] * panels, _PANEL_INCHES[1]))
            yield figure.subplots(1, panels)
            figure.savefig(self._folder.path / f"{name}.png")
        self._parts.append(f"![{name}]({name}.png)\n")

    def write(self) -> str:
        minutes = self._folder.cpu_seconds() / 60
        text = "\n".join([*self._parts, f"The study took {minutes:.1f} minutes of CPU time.\n"])
        (self._folder.path / "report.md").write_text(text, encoding="utf-8")
        return text


def _cell(values: Any, form: str) -> str:
    if values.isna().all():
        return ""
    digits = form.removesuffix("±")
    mean = format(values.mean(), digits)
    return mean if digits == form else f"{mean} ± {values.std():{digits.removeprefix('+')}}"


def percent_change(results: Any, column: str, reference: str, within: Sequence[str]) -> Any:
    """From the reference method with the same seed, which takes out most of the spread."""
    own = results[column].where(results["method"] == reference)
    groups = [results[name] for name in (*within, "seed")]
    return 100 * (results[column] / own.groupby(groups).transform("first") - 1)


def dots(axes: Any, results: Any, column: str) -> None:
    """A row for each method, with a dot for each seed."""
    axes.plot(results[column], results["method"], "o", alpha=0.7)
    axes.invert_yaxis()
    axes.margins(0.1)
    axes.set_xlabel(column)


def curves(axes: Any, results: Any, x: str, y: str, by: str = "method") -> None:
    """The mean over the seeds, with bars from the least to the greatest."""
    for label, rows in results.groupby(by, sort=False):
        pooled = rows.groupby(x)[y].agg(["mean", "min", "max"])
        bars = np.abs(pooled[["min", "max"]].to_numpy().T - pooled["mean"].to_numpy())
        axes.errorbar(pooled.index, pooled["mean"], bars, marker="o", capsize=2, label=label)
    ticks = sorted(results[x].unique())
    axes.set_xscale("log")
    axes.set_xticks(ticks, [f"{tick:g}" for tick in ticks])
    axes.set_xticks([], minor=True)
    axes.set(xlabel=x, ylabel=y)


def log_scale(axes: Any) -> None:
    """With plain numbers at 1, 2 and 5 times the powers of ten, where there is room."""
    axes.set_yscale("log")
    low, high = axes.get_ylim()
    steps = (1,) if high > 300 * low else (1, 2, 5) if high > 4 * low else (1, 1.2, 1.5, 2, 3, 5, 7)
    axes.yaxis.set_major_locator(LogLocator(subs=steps))
    axes.yaxis.set_major_formatter("{x:g}")
    axes.set_yticks([], minor=True)
