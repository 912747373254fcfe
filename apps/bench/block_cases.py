"""Block plans beside dense BLAS and MKL's CSR, and γ₂ beside SCS."""

import math
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from scipy import io, sparse

import maskopt

from . import masks
from .block_peers import plain_greedy_terms, scs_gamma2
from .block_races import best_peer, gaussian, race_products
from .block_survey import survey
from .families import DIMENSION, Family, dense_scores
from .measure import THREADS, best_time, report
from .table import Case, Row, Table, Target, duration

SIZES = (512, 4096)
GRAPH_TARGETS = {"ca-HepPh": 2.5, "ca-AstroPh": 1.8}

decompose = partial(maskopt.decompose, threads=THREADS)


def _microseconds(seconds: dict[str, float], contenders: Iterable[str]) -> dict[str, str]:
    return {name: f"{seconds[name] * 1e6:.1f} µs" if name in seconds else "" for name in contenders}


def _race(name: str, mask: Any, width: int = DIMENSION) -> Row:
    report(name)
    csr = sparse.csr_array(mask, dtype=np.float32)
    plan = decompose(csr)
    seconds = race_products(csr, plan, gaussian(csr.shape[1], width))
    ours, peer = seconds["maskopt"], seconds[best_peer(seconds)]
    details = {
        "method": plan.method,
        "entries": str(csr.nnz),
        "row reads": str(plan.row_reads),
        "CSR / plan bytes": f"{(8 * csr.nnz + 4 * csr.shape[0]) / plan.plan_bytes:.1f}",
        "decompose": duration(plan.seconds),
        "repaid after": str(math.ceil(plan.seconds / (peer - ours))) if ours < peer else "never",
    }
    details |= _microseconds(seconds, ("maskopt", "MKL CSR", "dense"))
    return Row(name, peer / ours, details)


def _races(title: str, speedup: float, named: Iterable[tuple[str, Any]]) -> list[Table]:
    return [Table(title, Target("speed-up", speedup), [_race(*each) for each in named])]


def _structured() -> Iterator[tuple[str, masks.Mask]]:
    return ((f"{name} {size}", mask) for size in SIZES for name, mask in masks.structured(size))


def products(title: str, _: Sequence[Family]) -> list[Table]:
    return _races(title, 3, _structured())


def noise(title: str, _: Sequence[Family]) -> list[Table]:
    shapes = [(size, density) for size in SIZES for density in (0.002, 0.01, 0.1, 0.5, 0.9)]
    return _races(title, 0.9, ((f"{n}, {d:.1%}", masks.random_mask(n, d)) for n, d in shapes))


def logits(title: str, families: Sequence[Family]) -> list[Table]:
    scores = ((family.name, dense_scores(*family.draw(512, 512))) for family in families)
    return _races(title, 0.9, ((name, s > np.quantile(s, 7 / 8)) for name, s in scores))


def shuffles(title: str, _: Sequence[Family]) -> list[Table]:
    rows = []
    for name, mask in _structured():
        plain, mixed = decompose(mask), decompose(masks.shuffled(mask))
        details = {
            "in order": str(plain.row_reads),
            "shuffled": str(mixed.row_reads),
            "decompose": duration(mixed.seconds),
        }
        rows.append(Row(name, mixed.row_reads / plain.row_reads, details))
    return [Table(title, Target("ratio", 1.5, at_most=True), rows)]


def terms(title: str, _: Sequence[Family]) -> list[Table]:
    named = list(masks.structured(512))[:2]
    named += [
        (f"{count} scattered, seed {seed}", masks.scattered(512, count, seed))
        for count in (4, 8, 12)
        for seed in range(3)
    ]
    rows = []
    for name, mask in named:
        plan, greedy = decompose(mask, rectangle_penalty=0, max_terms=64), plain_greedy_terms(mask)
        if plan.residual_entries:
            raise AssertionError(f"a residual is left on {name}")
        details = {
            "terms": str(plan.terms),
            "plain greedy": str(greedy),
            "⌈γ₂⌉": str(maskopt.gamma2(mask, tolerance=1e-2).min_terms),
            "decompose": duration(plan.seconds),
        }
        rows.append(Row(name, plan.terms / greedy, details))
    return [Table(title, Target("ratio", 0.99, at_most=True), rows)]


def matrices(data: Path | None, title: str, _: Sequence[Family]) -> list[Table]:
    files = sorted(data.rglob("*.mtx.gz")) if data else []
    rows = [_race(file.name.split(".")[0], io.mmread(file), 512) for file in files]
    tables = [
        Table(f"{title}: {row.family}", Target("speed-up", GRAPH_TARGETS[row.family]), [row])
        for row in rows
        if row.family in GRAPH_TARGETS
    ]
    others = [row for row in rows if row.family not in GRAPH_TARGETS]
    return tables + ([Table(title, Target("speed-up", 0.9), others)] if others else [])


def _norm_masks(size: int) -> dict[str, masks.Mask]:
    named = dict(masks.structured(size))
    chosen = {name: named[name] for name in ("causal", "window", "documents", "8 scattered")}
    return {**chosen, "random 50%": masks.random_mask(size, 0.5)}


def gamma2_peer(title: str, _: Sequence[Family]) -> list[Table]:
    rows = []
    for name, mask in _norm_masks(128).items():
        report(name)
        ours = best_time(partial(maskopt.gamma2, mask, threads=THREADS))
        peer = scs_gamma2(mask)
        details = {
            "bounds": f"{ours.value.lower:.5f}, {ours.value.upper:.5f}",
            "SCS's value": f"{peer.value:.5f}",
            "maskopt": duration(ours.seconds),
            "SCS": duration(peer.seconds),
        }
        rows.append(Row(name, peer.seconds / ours.seconds, details))
    mean = math.exp(np.mean([math.log(row.value) for row in rows]))
    # The target is on the mean, so the single masks have only to be no slower.
    return [
        Table(title, Target("speed-up", 1), rows),
        Table(f"{title}, geometric mean", Target("speed-up", 300), [Row("all", mean, {})]),
    ]


def gamma2_large(title: str, _: Sequence[Family]) -> list[Table]:
    rows = []
    lag = np.arange(512)[:, None] - np.arange(512)
    slow = {"band of 7": abs(lag) < 4, "random 0.4%": masks.random_mask(512, 0.004)}
    for name, mask in (_norm_masks(512) | slow).items():
        ours = best_time(partial(maskopt.gamma2, mask, threads=THREADS))
        details = {
            "bounds": f"{ours.value.lower:.5f}, {ours.value.upper:.5f}",
            "iterations": str(ours.value.iterations),
        }
        rows.append(Row(name, ours.seconds, details))
    return [Table(title, Target("time", 2, " s", at_most=True), rows)]


def cases(data: Path | None) -> list[Case]:
    """`data` is searched for Matrix Market files."""
    return [
        Case("products", "A·V on structured masks, d = 64", products),
        Case("noise", "A·V on random masks, d = 64", noise),
        Case("logits", "A·V on the top eighth of 512 × 512 logits, d = 64", logits),
        Case("matrices", "A·V on real matrices, d = 512", partial(matrices, data)),
        Case("shuffles", "Row reads with rows and columns shuffled", shuffles),
        Case("terms", "Terms without a residual, 512 × 512", terms),
        Case("gamma2", "γ₂ at 128 × 128 beside SCS", gamma2_peer),
        Case("gamma512", "γ₂ at 512 × 512", gamma2_large),
        Case("blocks-survey", "Inputs of many kinds", survey),
    ]
