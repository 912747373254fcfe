"""Every function of block plans and of masks, on inputs of many kinds, shapes and sizes."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
from scipy import linalg, sparse

import maskopt

from . import masks
from .block_races import best_burst, best_peer, gaussian, race_attention, race_products
from .families import Family, Matrix
from .measure import THREADS, report
from .table import Row, Table, Target, duration

SPEED_UP = Target("least speed-up", 1)
# Wider values than this many numbers would only time the memory.
MOST_VALUES = 1 << 23
ATTENTION_SHAPES = {
    "16 × 16": (16, 16, np.float32),
    "64 × 64": (64, 64, np.float32),
    "128 × 128": (128, 128, np.float32),
    "20 × 100": (20, 100, np.float32),
    "64 × 64, float64": (64, 64, np.float64),
}


def _speed_ups(name: str, races: Mapping[str, Mapping[str, float] | None], **more: str) -> Row:
    ratios = {kind: each[best_peer(each)] / each["maskopt"] for kind, each in races.items() if each}
    cells = {kind: f"{ratios[kind]:.2f}×" if kind in ratios else "" for kind in races}
    return Row(name, min(ratios.values()), more | cells)


def _values(rows: int, cols: int) -> Iterator[tuple[str, Matrix | None]]:
    for width in (1, 3, 16, 64, 100, 1024):
        fits = max(rows, cols) * width <= MOST_VALUES
        yield f"d = {width}", gaussian(cols, width) if fits else None
    yield "32, float64", gaussian(cols, 32, dtype=np.float64)
    yield "4 items of 32", gaussian(4, cols, 32)
    yield "64 of 192", gaussian(cols, 192)[:, 64:128]


def _products() -> Iterator[Row]:
    for name, mask in masks.unusual().items():
        report(name)
        csr = sparse.csr_array(mask, dtype=np.float32)
        plan = maskopt.decompose(csr, threads=THREADS)
        races = {
            kind: None if values is None else race_products(csr, plan, values)
            for kind, values in _values(*csr.shape)
        }
        yield _speed_ups(name, races, decompose=duration(plan.seconds))


def _attention() -> Iterator[Row]:
    named = {f"causal {size}": np.tri(size, dtype=np.bool_) for size in (16, 128, 512, 4096)}
    named |= {f"{name} 512": mask for name, mask in list(masks.structured(512))[1:]}
    named |= {
        f"random 512, {share:.0%}": masks.random_mask(512, share) for share in (0.2, 0.5, 0.9)
    }
    named["random 2048, 50%"] = masks.random_mask(2048, 0.5)
    for name, mask in named.items():
        report(name)
        plan = maskopt.decompose(mask, max_terms=0, threads=THREADS)
        races = {kind: race_attention(mask, plan, *of) for kind, of in ATTENTION_SHAPES.items()}
        yield _speed_ups(name, races)


def _norms() -> Iterator[Row]:
    rng = np.random.default_rng(0)
    normal = rng.standard_normal
    named = {
        "signed 16": normal((16, 16)),
        "signed 256": normal((256, 256)),
        "Hadamard 256": linalg.hadamard(256),
        "heavy tails 256": rng.standard_cauchy((256, 256)),
        "scaled over 8 orders, 256": normal((256, 256)) * np.outer(*1e8 ** rng.random((2, 256))),
        "Hilbert 256": linalg.hilbert(256),
        "Gaussian kernel 256": np.exp(-np.square(np.subtract.outer(*rng.random((2, 256))) * 10)),
        "rank 8, 256": normal((256, 8)) @ normal((8, 256)),
        "rank 8, 1024": normal((1024, 8)) @ normal((8, 1024)),
        "signed 16 × 10,000": normal((16, 10_000)),
        "random 64 × 2000, 10%": rng.random((64, 2000)) < 0.1,
        "power law 256": masks.power_law(256, 8),
        "identity 4096": sparse.eye_array(4096),
    }
    calls = {name: partial(maskopt.gamma2, matrix) for name, matrix in named.items()}
    calls["power law 40,000, rank 16"] = partial(
        maskopt.gamma2, masks.power_law(40_000, 8), rank=16
    )
    for name, call in calls.items():
        report(name)
        result = call(threads=THREADS)
        cells = {"status": result.status, "iterations": str(result.iterations)}
        yield Row(name, result.seconds, cells | {"maskopt": duration(result.seconds)})


def _race_top_w(scores: Matrix, width: int) -> dict[str, float]:
    import torch

    torch.set_num_threads(THREADS)
    tensor = torch.from_numpy(scores)
    contenders: dict[str, Callable[[], object]] = {
        "maskopt": lambda: maskopt.top_w(scores, width=width, threads=THREADS).indices,
        "torch.topk": lambda: tensor.topk(width, sorted=False),
        "argpartition": lambda: np.argpartition(scores, -width)[:, -width:],
    }
    return {name: best_burst(each) for name, each in contenders.items()}


def _top_w() -> Iterator[Row]:
    rng = np.random.default_rng(0)
    shapes = ((16, 16, 4), (512, 1024, 1), (512, 1024, 64), (512, 1024, 900), (4, 100_000, 64))
    for rows, cols, width in (*shapes, (50_000, 8, 2), (8192, 64, 8)):
        report(f"top-{width} of {rows} × {cols}")
        scores = gaussian(rows, cols)
        kinds: dict[str, Any] = {
            "Gaussian": scores,
            "float64": scores.astype(np.float64),
            "ties": scores.round(),
            "constant": np.ones_like(scores),
            "heavy tails": rng.standard_cauchy(scores.shape).astype(np.float32),
            "sorted": np.sort(scores),
            "by columns": np.asfortranarray(scores),
        }
        races = {kind: _race_top_w(each, width) for kind, each in kinds.items()}
        yield _speed_ups(f"{rows} × {cols}, w = {width}", races)


def _tools() -> Iterator[Row]:
    """Beside the SciPy that gives the loads alone, and the transposed lists."""
    for size, density in ((16, 0.25), (1024, 0.06), (40_000, 0.001)):
        csr = masks.scatter(size, size, density)
        races = {
            "stats": {
                "maskopt": best_burst(partial(maskopt.stats, csr)),
                "SciPy": best_burst(partial(csr.sum, axis=0)),
            },
            "kernel_indices": {
                "maskopt": best_burst(partial(maskopt.kernel_indices, csr, transpose=True)),
                "SciPy": best_burst(csr.tocsc),
            },
        }
        yield _speed_ups(f"random {size}, {density:.1%}", races)


def survey(title: str, _: Sequence[Family]) -> list[Table]:
    return [
        Table(f"{title}: A·V", SPEED_UP, list(_products())),
        Table(f"{title}: linear attention, features × d", SPEED_UP, list(_attention())),
        Table(f"{title}: γ₂", Target("time", 2, " s", at_most=True), list(_norms())),
        Table(f"{title}: top-w", SPEED_UP, list(_top_w())),
        Table(f"{title}: tools", SPEED_UP, list(_tools())),
    ]
