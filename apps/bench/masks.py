"""Binary masks for the block benchmarks, the same ones each time."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

Mask = NDArray[np.bool_]

WINDOW = 64
GLOBAL_TOKENS = 8
DOCUMENTS = 6
DILATION = 4
# The share of the rows, and of the columns, in a scattered rectangle.
SIDE_SHARE = 0.2


def scattered(size: int, count: int, seed: int = 0) -> Mask:
    """A union of rectangles whose rows and columns are drawn at random."""
    rows, cols = np.random.default_rng(seed).random((2, size, count)) < SIDE_SHARE
    return np.asarray(rows.astype(np.float32) @ cols.T.astype(np.float32) > 0)


def boxes(size: int, count: int) -> Mask:
    """A union of rectangles whose rows and columns are consecutive."""
    mask = np.zeros((size, size), np.bool_)
    corners = np.sort(np.random.default_rng(0).integers(size, size=(count, 2, 2)))
    for (top, bottom), (left, right) in corners:
        mask[top:bottom, left:right] = True
    return mask


def structured(size: int) -> Iterator[tuple[str, Mask]]:
    i, j = np.arange(size)[:, None], np.arange(size)
    lag = i - j
    document = np.digitize(j, np.sort(np.random.default_rng(0).integers(size, size=DOCUMENTS - 1)))
    yield "causal", lag >= 0
    yield "window", (lag >= 0) & (lag < WINDOW)
    yield "window + global", (abs(lag) <= WINDOW // 2) | (np.minimum(i, j) < GLOBAL_TOKENS)
    yield "documents", (lag >= 0) & (document[:, None] == document)
    yield "prefix", (lag >= 0) | (j < size // 4)
    yield "dilated", (lag >= 0) & (lag < DILATION * WINDOW) & (lag % DILATION == 0)
    yield "8 boxes", boxes(size, 8)
    yield "8 scattered", scattered(size, 8)


def scatter(rows: int, cols: int, density: float) -> Any:
    """A random sparse mask, which is never made dense."""
    at = np.random.default_rng(0).integers((rows, cols), size=(round(rows * cols * density), 2))
    return sparse.csr_array((np.ones(len(at), np.bool_), (at[:, 0], at[:, 1])), (rows, cols))


def power_law(size: int, degree: int) -> Any:
    """A symmetric graph whose degrees have a tail of exponent 2.5."""
    rng = np.random.default_rng(0)
    weights = rng.permutation(np.arange(1, size + 1) ** (-2 / 3))
    ends = rng.choice(size, (2, size * degree // 2), p=weights / weights.sum())
    half = sparse.csr_array((np.ones(ends.shape[1], np.bool_), (ends[0], ends[1])), (size, size))
    return half + half.T


def unusual() -> dict[str, Any]:
    """Other patterns of attention, graphs, and masks that are tiny, long or far from square."""
    rng = np.random.default_rng(0)
    i, j = np.arange(2304)[:, None], np.arange(2304)
    return {
        "causal 16": np.tri(16, dtype=np.bool_),
        "random 64, 50%": random_mask(64, 0.5),
        "random 256, 30%": random_mask(256, 0.3),
        "random 1024, 5%": random_mask(1024, 0.05),
        "random 1024, 50%": random_mask(1024, 0.5),
        "random 1024, 99%": random_mask(1024, 0.99),
        "random 4096, 0.01%": scatter(4096, 4096, 1e-4),
        "random 4096, 0.2%": scatter(4096, 4096, 0.002),
        "random 4096, 1%": scatter(4096, 4096, 0.01),
        "random 40,000, 0.02%": scatter(40_000, 40_000, 2e-4),
        "random 20,000 × 100, 10%": rng.random((20_000, 100)) < 0.1,
        "random 100 × 20,000, 10%": rng.random((100, 20_000)) < 0.1,
        "random 20,000 × 8, 50%": rng.random((20_000, 8)) < 0.5,
        "random 8 × 20,000, 50%": rng.random((8, 20_000)) < 0.5,
        "power law 4096": power_law(4096, 16),
        "power law 40,000": power_law(40_000, 8),
        "identity 4096": sparse.eye_array(4096),
        "band of 3, 4096": sum(sparse.eye_array(4096, k=k) for k in (-1, 0, 1)),
        "block diagonal of 8, 4096": sparse.block_diag([np.ones((8, 8))] * 512),
        "dilated by powers of 2, 2304": (j <= i) & ((i - j) & (i - j - 1) == 0),
        "strided 2304": (j <= i) & ((i - j < 48) | ((i - j) % 48 == 0)),
        "7 × 7 on a grid of 48²": (abs(i // 48 - j // 48) < 4) & (abs(i % 48 - j % 48) < 4),
        "blocks of 32, 2048, 10%": np.kron(rng.random((64, 64)) < 0.1, np.ones((32, 32))) > 0,
    }


def random_mask(size: int, density: float) -> Mask:
    return np.random.default_rng(0).random((size, size)) < density


def shuffled(mask: Mask) -> Mask:
    rng = np.random.default_rng(0)
    return mask[rng.permutation(mask.shape[0])][:, rng.permutation(mask.shape[1])]
