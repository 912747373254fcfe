"""Every option, and every interface, on scores that are unlike attention."""

import tempfile
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

import maskopt

from .families import SYNTHETIC, Family, Matrix, dense_scores
from .file_cases import few_runs, time_command
from .kinds import KINDS, STAND_IN, scores_of
from .measure import THREADS, report
from .table import Case, Row, Table, Target, duration

TOKENS = 1024
WIDTH = 64
SIDES = {"tiny": 16, "usual": TOKENS, "10 × usual": 3200}
START = 0.01
RULE = Target("slowest kind ÷ slowest family", 3, at_most=True)

BALANCE_OPTIONS: dict[str, dict[str, Any]] = {
    "width 4": {"width": 4},
    "max_load 2w": {"max_load": 2 * WIDTH},
    "min_load w/2": {"min_load": WIDTH // 2},
    "a width for each row": {"width": np.random.default_rng(0).integers(1, 2 * WIDTH, TOKENS)},
    "4 classes": {"classes": 4},
    "locality 2": {"locality": 2},
    "window 4, 2 global keys": {"window": 4, "global_keys": 2},
    "blocks of 8": {"block": 8, "width": 8},
    "greedy": {"method": "greedy"},
    "causal": {"causal": True},
}
# Weights are in units of the costs' spread.
TRANSPORT_OPTIONS: dict[str, dict[str, Any]] = {
    "entropy 1": {"entropy": 1},
    "entropy 0.1": {"entropy": 0.1},
    "entropy 0.01": {"entropy": 0.01},
    "entropy 1, density 1/8": {"entropy": 1, "density": 1 / 8},
    "quadratic 4n": {"quadratic": 4 * TOKENS},
    "quadratic n/1000": {"quadratic": TOKENS / 1000},
}


def _in_units_of_spread(scores: Matrix) -> Matrix:
    """The spread is a standard deviation that tails and stand-ins do not sway, if there is one."""
    usual = scores[scores > STAND_IN]
    spread = np.subtract(*np.percentile(usual, [84, 16])) / 2 or usual.std() or 1
    return np.asarray(scores / spread, np.float32)


def _seconds(solve: Callable[..., object], matrix: Any, **options: Any) -> float:
    return few_runs(partial(solve, matrix, threads=THREADS, **options)).seconds


def _option_row(name: str, time: Callable[[Matrix], float], inputs: dict[str, Matrix]) -> Row:
    report(name)
    seconds = {kind: time(matrix) for kind, matrix in inputs.items()}
    usual = max(seconds.pop(family.name) for family in SYNTHETIC)
    slow = sorted(seconds, key=seconds.__getitem__, reverse=True)
    details = {
        "slowest family": duration(usual),
        "slowest kind": f"{slow[0]}, {duration(seconds[slow[0]])}",
        "kinds that miss": ", ".join(k for k in slow if not RULE.is_met(seconds[k] / usual)),
    }
    return Row(name, seconds[slow[0]] / usual, details)


def options(title: str, _: Sequence[Family]) -> list[Table]:
    scores = {family.name: dense_scores(*family.draw(TOKENS, TOKENS)) for family in SYNTHETIC}
    scores |= {kind: scores_of(kind, TOKENS, TOKENS) for kind in KINDS}
    costs = {kind: -_in_units_of_spread(matrix) for kind, matrix in scores.items()}
    rows = [
        _option_row(name, partial(_seconds, maskopt.balance, **{"width": WIDTH} | given), scores)
        for name, given in BALANCE_OPTIONS.items()
    ]
    rows += [
        _option_row(name, partial(_seconds, maskopt.transport, **given), costs)
        for name, given in TRANSPORT_OPTIONS.items()
    ]
    return [Table(title, RULE, rows)]


def _through_each(command: str, matrix: Matrix, folder: Path) -> dict[str, float]:
    """C++ is the time that the library itself reports."""
    import torch

    given = {"width": len(matrix) // 16} if command == "balance" else {}
    flags = f"--width {given['width']} --scores" if given else "--cost"
    np.save(folder / "matrix.npy", matrix)
    whole = time_command(f"{command} {flags} matrix.npy -o result.npz", folder)
    solve = partial(getattr(maskopt, command), threads=THREADS, **given)
    python = few_runs(partial(solve, matrix))
    return {
        "C++": python.value.seconds,
        "Python": python.seconds,
        "tensors": few_runs(partial(solve, torch.from_numpy(matrix))).seconds,
        "command": whole.seconds,
    }


def interfaces(title: str, _: Sequence[Family]) -> list[Table]:
    rows = []
    with tempfile.TemporaryDirectory() as folder:
        for size, side in SIDES.items():
            runs: dict[str, list[dict[str, float]]] = {"balance": [], "transport": []}
            for kind in KINDS:
                report(f"{size}: {kind}")
                scores = scores_of(kind, side, side)
                runs["balance"].append(_through_each("balance", scores, Path(folder)))
                runs["transport"].append(_through_each("transport", -scores, Path(folder)))
            for command, each in runs.items():
                medians = {way: float(np.median([run[way] for run in each])) for way in each[0]}
                ratio = max(run["command"] / (run["C++"] + START) for run in each)
                details = {way: duration(seconds) for way, seconds in medians.items()}
                rows.append(Row(f"{command}, {size}", ratio, details))
    return [Table(title, Target("command ÷ (C++ + 10 ms)", 3, at_most=True), rows)]


CASES = (
    Case("survey-options", f"Each option on other kinds, {TOKENS} × {TOKENS}", options, False),
    Case("survey-interfaces", "Each interface, the median over other kinds", interfaces, False),
)
