"""The command line as a whole: its start, its readers beside pandas and SciPy, and each command."""

import gzip
import io
import json
import math
import os
import subprocess
import tempfile
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any, Literal

import numpy as np
import scipy.io
from scipy import sparse

from .families import Family
from .measure import THREADS, Timed, Value, report, timed
from .table import Case, Row, Table, Target, duration

TOKENS = 1024
WIDTH = 64
SPARSE_ROWS = 4096
# Each size's share of the usual number of entries.
SCALES = {"tiny": 1 / 4096, "usual": 1, "10 × usual": 10}
FORMATS = (".npz", ".npy", ".mtx", ".csv", ".csv.gz")
# There are over a hundred timings, so each gets fewer runs than elsewhere, but at least two.
RUNS = 10
ENOUGH_SECONDS = 0.2


def few_runs(work: Callable[[], Value]) -> Timed[Value]:
    runs = [timed(work)]
    while len(runs) < RUNS and sum(run.seconds for run in runs[1:]) < ENOUGH_SECONDS:
        runs.append(timed(work))
    return min(runs, key=lambda run: run.seconds)


def _run(arguments: str, folder: Path | None = None, status: int = 0) -> str:
    command = [os.environ["MASKOPT_CLI"], *arguments.split()]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=False)
    if done.returncode != status:
        raise RuntimeError(f"maskopt {arguments}: status {done.returncode}: {done.stderr}")
    return done.stdout


def time_command(arguments: str, folder: Path, status: int = 0) -> Timed[float]:
    """The whole process's time, with the `seconds` that it reports."""
    run = few_runs(partial(_run, f"{arguments} --json --threads {THREADS}", folder, status))
    return Timed(run.seconds, json.loads(run.value)["seconds"])


def _folders() -> Iterator[tuple[str, float, Path]]:
    for size, scale in SCALES.items():
        report(size)
        with tempfile.TemporaryDirectory() as folder:
            yield size, scale, Path(folder)


def start(title: str, _: Sequence[Family]) -> list[Table]:
    commands = ("--version", "regular --rows 16 --cols 16 --width 4")
    rows = [Row(f"`{each}`", few_runs(partial(_run, each)).seconds * 1e3, {}) for each in commands]
    return [Table(title, Target("time", 10, " ms", at_most=True), rows)]


def _matrix_market(matrix: Any, field: Literal["real", "pattern"] = "real") -> bytes:
    file = io.BytesIO()
    scipy.io.mmwrite(file, matrix, field=field, symmetry="general")
    return file.getvalue()


def _texts(scale: float) -> dict[str, tuple[str, bytes]]:
    """Each file's name, the flag that reads it, and its contents."""
    import pandas  # type: ignore[import-untyped, import-not-found, unused-ignore]

    random = np.random.default_rng(0)
    side = int(TOKENS * math.sqrt(min(scale, 1)))
    copies = math.ceil(scale)
    scores = random.standard_normal((side, side)).astype(np.float32)
    labelled = pandas.DataFrame(scores.round(4)).to_csv(quoting=2).encode().partition(b"\n")
    rows = max(int(SPARSE_ROWS * scale), WIDTH)
    width = min(WIDTH, side // 4)
    columns = random.integers(rows // width, size=(rows, width)) + np.arange(width) * (
        rows // width
    )
    edges = sparse.csr_array(
        (random.standard_normal(columns.size), columns.ravel(), np.arange(rows + 1) * width)
    )
    by_rows = _matrix_market(edges)
    dense = _matrix_market(scores.reshape(-1, 1)).split(b"\n", 3)[3].replace(b"\n", b",")
    cells = np.frombuffer(dense, np.uint8).copy()
    cells[np.flatnonzero(cells == ord(","))[side - 1 :: side]] = ord("\n")
    return {
        "dense.csv": ("--scores", cells.tobytes() * copies),
        "labelled.csv": ("--scores", labelled[0] + b"\n" + labelled[2] * copies),
        "edges.csv": (
            "--edges",
            b"row,col,score\n" + by_rows.split(b"\n", 3)[3].replace(b" ", b","),
        ),
        "array.mtx": ("--scores", _matrix_market(np.tile(scores, (copies, 1)))),
        "by-rows.mtx": ("--scores", by_rows),
        "by-columns.mtx": ("--scores", _matrix_market(edges.tocsc())),
        "pattern.mtx": ("--scores", _matrix_market(edges, "pattern")),
    }


def reading(title: str, _: Sequence[Family]) -> list[Table]:
    """With no time to solve, a command only reads. Its time on a tiny file is its start."""
    import pandas

    lines = []
    starts: dict[str, float] = {}
    for size, scale, folder in _folders():
        files = _texts(scale)
        for name in ("dense.csv", "by-rows.mtx", "pattern.mtx"):
            files[f"{name}.gz"] = files[name][0], gzip.compress(files[name][1], 1)
        for name, (flag, contents) in files.items():
            (folder / name).write_bytes(contents)
            run = time_command(f"balance {flag} {name} --width 1 --time-limit 0", folder, status=4)
            ours = run.seconds - run.value - starts.setdefault(name, run.seconds - run.value)
            if scale < 1:
                continue
            read = scipy.io.mmread if ".mtx" in name else pandas.read_csv
            peer = few_runs(partial(read, folder / name)).seconds
            cells = {"MB": f"{len(contents) / 1e6:.1f}", "maskopt": duration(ours)}
            lines.append(Row(f"{name}, {size}", peer / ours, cells | {"peer": duration(peer)}))
    return [Table(title, Target("speed-up", 1), lines)]


def _commands(scale: float, folder: Path) -> dict[str, str]:
    """Writes the inputs. Later commands read what earlier ones write."""
    random = np.random.default_rng(0)
    tokens = int(TOKENS * math.sqrt(scale))
    width = min(WIDTH, tokens // 4)
    rows = max(int(16 * TOKENS * scale), 16)
    cells = np.linspace(0, 1, max(int(64 * math.sqrt(scale)), 4))
    np.save(folder / "s.npy", random.standard_normal((tokens, tokens), np.float32))
    np.save(folder / "v.npy", random.standard_normal((rows, WIDTH), np.float32))
    for name, centre in (("a", 0.35), ("b", 0.6)):
        bump = np.exp(-8 * (cells - centre) ** 2)
        np.save(folder / name, np.outer(bump, bump) + random.random((len(cells), len(cells))) / 10)
    window = sparse.diags_array(
        [1] * width, offsets=range(0, -width, -1), shape=(rows, rows), dtype=bool
    )
    sparse.save_npz(folder / "window.npz", window.tocsr(), compressed=False)
    np.save(folder / "tril.npy", np.tri(max(tokens // 8, 4), dtype=bool))
    points = 4 * max(round(12 * scale**0.25), 2)
    matchings = f"{points // 4}x{math.comb(points - 1, 3)}"
    problems = {
        "balance": f"--scores s.npy --width {width}",
        "transport": "--cost s.npy",
        "transport grids": "--grids a.npy b.npy --normalize",
        "regular": f"--rows {rows} --cols {rows} --width {width}",
        "partition": f"--points {points} --width 4 --sizes {matchings}",
        "decompose": "window.npz",
        "gamma2": "tril.npy",
    }
    commands = {}
    for name, inputs in problems.items():
        result = f"{name.split()[-1]}.npz"
        commands[name] = f"{name.split()[0]} {inputs} -o {result}"
        commands[f"verify {name}"] = f"verify {result} {inputs}"
    commands["stats"] = "stats balance.npz --scores s.npy -o loads.npz"
    commands["aggregate"] = "aggregate decompose.npz v.npy -o out.npy"
    commands["balance --plot --trace"] = commands["balance"] + " --plot p.png --trace t.csv"
    return commands


def commands(title: str, _: Sequence[Family]) -> list[Table]:
    runs: dict[str, dict[str, Timed[float]]] = {}
    for size, scale, folder in _folders():
        for name, arguments in _commands(scale, folder).items():
            runs.setdefault(name, {})[size] = time_command(arguments, folder)
    lines = [
        Row(
            name,
            max(run.seconds / (run.value + sizes["tiny"].seconds) for run in sizes.values()),
            {
                size: f"{duration(run.seconds)} ({duration(run.value)})"
                for size, run in sizes.items()
            },
        )
        for name, sizes in runs.items()
    ]
    return [Table(title, Target("whole ÷ (seconds + tiny)", 1.5, at_most=True), lines)]


def formats(title: str, _: Sequence[Family]) -> list[Table]:
    cells: dict[str, dict[str, str]] = {extension: {} for extension in FORMATS}
    ratios = {}
    for size, scale, folder in _folders():
        rows = max(int(SPARSE_ROWS * scale), 16)
        draw = (
            f"regular --rows {rows} --cols {min(rows, SPARSE_ROWS)} --width {min(WIDTH, rows // 4)}"
        )
        for extension in FORMATS:
            write = time_command(f"{draw} -o m{extension}", folder)
            read = time_command(f"stats m{extension}", folder)
            cells[extension][size] = " / ".join(
                duration(run.seconds - run.value) for run in (write, read)
            )
            ratios[extension] = write.seconds / write.value
    lines = [Row(f"`{extension}`", ratios[extension], cells[extension]) for extension in FORMATS]
    return [Table(title, Target("largest `regular`, whole ÷ seconds", 1.5, at_most=True), lines)]


CASES = (
    Case("start", "Starting the command line", start),
    Case("read-text", "Reading text beside pandas.read_csv and scipy.io.mmread", reading),
    Case("commands", "Each command with its files: whole time (reported seconds)", commands),
    Case("formats", "A mask in each format: writing / reading, with the start", formats),
)
