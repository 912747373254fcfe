"""Runs the command line, and knows the right answers by other means."""

import json
import os
import resource
import subprocess
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pytest
from numpy.typing import NDArray
from scipy import optimize, sparse

Floats = NDArray[np.float64]
# LLVM's OpenMP makes a file of this size in /dev/shm. A cap leaves it empty, and then the next
# process to get that id crashes on reading it.
OPENMP_FILE_BYTES = 1024


@dataclass
class Program:
    """Arguments are given as one string and split at blanks."""

    path: Path

    def run(
        self, arguments: str, limits: dict[int, int] | None = None
    ) -> subprocess.CompletedProcess[str]:
        def set_limits() -> None:
            for kind, value in (limits or {}).items():
                resource.setrlimit(kind, (value, value))

        room = (limits or {}).get(resource.RLIMIT_FSIZE, OPENMP_FILE_BYTES)
        if room < OPENMP_FILE_BYTES and "MASKOPT_SANITIZER_REPORTS" in os.environ:
            pytest.skip("LLVM's OpenMP cannot start under this cap on file size")
        return subprocess.run(
            [self.path, *arguments.split()],
            capture_output=True,
            text=True,
            errors="replace",
            check=False,
            preexec_fn=set_limits if limits else None,
            # The thread sanitizer writes 512 kB there if it can, and dies under a cap on file size.
            env=os.environ | {"TMPDIR": os.devnull},
        )

    def report(self, arguments: str, status: int = 0) -> dict[str, Any]:
        done = self.run(arguments + " --json")
        assert done.returncode == status, done.stderr
        report: dict[str, Any] = json.loads(done.stdout)
        return report

    def refusal(self, arguments: str) -> str:
        done = self.run(arguments)
        assert (done.returncode, done.stdout) == (2, ""), done.stderr
        return done.stderr

    def solves(self, inputs: str, objective: float) -> NDArray[np.bool_]:
        """Asserts that balance and verify both find the objective, and returns the mask."""
        for command in ("balance -o mask.npz", "verify mask.npz"):
            report = self.report(f"{command} {inputs}")
            assert report["status"] == "optimal"
            assert report["objective"] == pytest.approx(objective, rel=1e-11, abs=0)
        return np.asarray(sparse.load_npz("mask.npz").toarray(), dtype=bool)


def gaussian(*shape: int, seed: int = 0) -> Floats:
    return np.random.default_rng(seed).standard_normal(shape)


def optimum(scores: Any, width: Any, least: Any = None, most: Any = None) -> float:
    """The best total by linear programming, summed over any leading axes. -inf forbids."""
    scores = np.asarray(scores, dtype=np.float64)
    if scores.ndim > 2:
        return sum(optimum(item, width, least, most) for item in scores)
    rows, cols = scores.shape
    widths = np.broadcast_to(width, rows)
    if least is None and most is None:
        least, most = widths.sum() // cols, -(-widths.sum() // cols)
    allowed = np.isfinite(scores).ravel()
    values = np.where(allowed, scores.ravel(), 0)
    solution = optimize.milp(
        -values,
        bounds=optimize.Bounds(0, allowed.astype(float)),
        constraints=[
            optimize.LinearConstraint(np.repeat(np.eye(rows), cols, axis=1), widths, widths),
            optimize.LinearConstraint(
                np.tile(np.eye(cols), rows),
                0 if least is None else least,
                rows if most is None else most,
            ),
        ],
    )
    assert solution.x is not None
    return float(values @ np.round(solution.x))
