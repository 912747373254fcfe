"""Time and memory of balancing a head whose matrix of scores would take 4 GB."""

from collections.abc import Sequence

import maskopt

from .blas_pass import blas_name, pass_seconds
from .families import Family, Matrix, iid
from .measure import THREADS, in_new_process, peak_megabytes, report, timed
from .table import Row, Table, Target, duration

TOKENS = 32768
WIDTH = 64


def footprint_tables(title: str, families: Sequence[Family]) -> list[Table]:
    report(f"{title}: one pass of Q·Kᵀ")
    one_pass = pass_seconds(*iid(TOKENS, TOKENS))
    times, memories = [], []
    for family in families:
        report(f"{title}: {family.name}")
        seconds, gap, megabytes = in_new_process(_solve, *family.draw(TOKENS, TOKENS))
        details = {
            "maskopt": duration(seconds),
            f"Q·Kᵀ ({blas_name()})": duration(one_pass),
            "proven gap": f"{gap:.1e}",
        }
        times.append(Row(family.name, seconds / one_pass, details))
        memories.append(Row(family.name, megabytes, {}))
    return [
        Table(title, Target("maskopt ÷ Q·Kᵀ", 8, at_most=True), times),
        Table(title, Target("peak memory, Python included", 500, " MB", at_most=True), memories),
    ]


def _solve(queries: Matrix, keys: Matrix) -> tuple[float, float, float]:
    run = timed(lambda: maskopt.balance(queries=queries, keys=keys, width=WIDTH, threads=THREADS))
    return run.seconds, run.value.bound - run.value.objective, peak_megabytes()
