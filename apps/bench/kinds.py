"""Kinds of scores that are unlike attention, for the surveys. Larger is better in each."""

from collections.abc import Callable

import numpy as np

from .families import Matrix, dense_scores, hot

Draw = Callable[[np.random.Generator, int, int], np.ndarray]

DISTINCT_TOKENS = 64
ALLOWED_SHARE = 0.1
STAND_IN = -1e9
CLUSTERS = 8
NOISE = 1e-4


def _normal(rng: np.random.Generator, rows: int, cols: int) -> np.ndarray:
    return rng.standard_normal((rows, cols), np.float32)


def _rank(rank: int) -> Draw:
    return lambda rng, rows, cols: _normal(rng, rows, rank) @ _normal(rng, rank, cols)


def _repeated(rng: np.random.Generator, rows: int, cols: int) -> np.ndarray:
    table = dense_scores(*hot(DISTINCT_TOKENS, DISTINCT_TOKENS))
    return table[
        np.ix_(rng.integers(DISTINCT_TOKENS, size=rows), rng.integers(DISTINCT_TOKENS, size=cols))
    ]


def _clusters(rng: np.random.Generator, rows: int, cols: int) -> np.ndarray:
    members = np.ix_(rng.integers(CLUSTERS, size=rows), rng.integers(CLUSTERS, size=cols))
    return np.asarray(_normal(rng, CLUSTERS, CLUSTERS)[members] + NOISE * _normal(rng, rows, cols))


def _mostly(filler: float) -> Draw:
    def draw(rng: np.random.Generator, rows: int, cols: int) -> np.ndarray:
        allowed = rng.random((rows, cols), np.float32) < ALLOWED_SHARE
        # Wrapped diagonals hold an even mask of a sixteenth of the pairs, so there is an answer.
        short, (row, col) = min(rows, cols), np.ogrid[:rows, :cols]
        allowed |= (row - col) % short < -(-short // 16)
        return np.where(allowed, dense_scores(*hot(rows, cols)), filler)

    return draw


def _uneven_scales(rng: np.random.Generator, rows: int, cols: int) -> np.ndarray:
    scales = rng.lognormal(0, 2, (rows, 1)) * rng.lognormal(0, 1, cols)
    return np.asarray(_normal(rng, rows, cols) * scales)


def _softmax(rng: np.random.Generator, rows: int, cols: int) -> np.ndarray:
    weights = np.exp(2 * _normal(rng, rows, cols) + 2 * _normal(rng, 1, cols))
    return np.asarray(weights / weights.sum(axis=1, keepdims=True))


KINDS: dict[str, Draw] = {
    "uniform": lambda rng, rows, cols: rng.random((rows, cols)),
    "Cauchy": lambda rng, rows, cols: rng.standard_cauchy((rows, cols)),
    "log-normal": lambda rng, rows, cols: rng.lognormal(0, 2, (rows, cols)),
    "softmax": _softmax,
    "uneven scales": _uneven_scales,
    "rank 1": _rank(1),
    "rank 2": _rank(2),
    "rank 4": _rank(4),
    "line": lambda rng, rows, cols: -np.abs(rng.random((rows, 1)) - rng.random(cols)),
    "constant": lambda rng, rows, cols: np.ones((rows, cols)),
    "integers 0 to 3": lambda rng, rows, cols: rng.integers(4, size=(rows, cols)),
    "mostly zero": lambda rng, rows, cols: np.maximum(dense_scores(*hot(rows, cols)) - 0.2, 0),
    "tight clusters": _clusters,
    "ties and noise": lambda rng, rows, cols: (
        np.round(2 * dense_scores(*hot(rows, cols))) + NOISE * _normal(rng, rows, cols)
    ),
    "float16": lambda rng, rows, cols: dense_scores(*hot(rows, cols)).astype(np.float16),
    "repeated tokens": _repeated,
    "90% forbidden": _mostly(-np.inf),
    "90% stand-ins": _mostly(STAND_IN),
}


def scores_of(kind: str, rows: int, cols: int, seed: int = 0) -> Matrix:
    """The same scores each time."""
    return np.ascontiguousarray(KINDS[kind](np.random.default_rng(seed), rows, cols), np.float32)
