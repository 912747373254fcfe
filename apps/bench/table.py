"""Cases, and the Markdown tables in which their figures meet their targets."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from .families import Family


@dataclass(frozen=True)
class Target:
    figure: str
    """What is measured, as a column heading."""
    limit: float
    unit: str = "×"
    at_most: bool = False

    def is_met(self, value: float) -> bool:
        return value <= self.limit if self.at_most else value >= self.limit

    def format(self, value: float) -> str:
        return f"{value:.2f}{self.unit}" if value < 100 else f"{value:.0f}{self.unit}"

    def __str__(self) -> str:
        return f"{'≤' if self.at_most else '≥'} {self.limit:g}{self.unit}"


@dataclass(frozen=True)
class Row:
    family: str
    value: float
    """The figure that the target judges."""
    details: dict[str, str]
    """Further cells, by heading."""


@dataclass(frozen=True)
class Table:
    title: str
    target: Target
    rows: list[Row]

    def worst(self) -> Row:
        return (max if self.target.at_most else min)(self.rows, key=lambda row: row.value)

    def best(self) -> Row:
        return (min if self.target.at_most else max)(self.rows, key=lambda row: row.value)

    def verdict(self) -> str:
        return "met" if self.target.is_met(self.worst().value) else "MISSED"

    def markdown(self) -> str:
        headings = list(self.rows[0].details)
        lines = []
        for row in self.rows:
            figure = self.target.format(row.value)
            if row is self.worst():
                figure = f"**{figure}** (worst; target {self.target}: {self.verdict()})"
            lines.append([row.family, *(row.details[heading] for heading in headings), figure])
        return _markdown(self.title, ["family", *headings, self.target.figure], lines)


@dataclass(frozen=True)
class Case:
    name: str
    title: str
    run: Callable[[str, Sequence[Family]], list[Table]]
    """Takes the title and the families."""
    every_head: bool = True
    """False where time allows only one head of each model."""


def summary(tables: Sequence[Table]) -> str:
    lines = [
        [
            table.title,
            table.target.figure,
            str(table.target),
            f"{table.target.format(table.worst().value)} ({table.worst().family})",
            table.target.format(table.best().value),
            table.verdict(),
        ]
        for table in tables
    ]
    return _markdown("Summary", ["case", "figure", "target", "worst", "best", "verdict"], lines)


def duration(seconds: float) -> str:
    if seconds < 1e-3:
        return f"{seconds * 1e3:.2f} ms"
    return f"{seconds * 1e3:.1f} ms" if seconds < 1 else f"{seconds:.2f} s"


def _markdown(title: str, headings: list[str], lines: list[list[str]]) -> str:
    cells = [headings, ["---"] * len(headings), *lines]
    return f"### {title}\n\n" + "".join(f"| {' | '.join(line)} |\n" for line in cells)
