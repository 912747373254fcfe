"""Families of queries and keys, from which every case draws its input."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

Matrix = NDArray[np.float32]
Factors = tuple[Matrix, Matrix]

DIMENSION = 64
TOPICS = 16
# Half the spread of the centres, so that the clusters are distinct and prices hard to find.
TOPIC_NOISE = np.float32(0.5)
KEY_NORM_SIGMA = 0.3


@dataclass(frozen=True)
class Family:
    name: str
    draw: Callable[[int, int], Factors]
    """Gives that many queries and keys, the same ones each time."""
    always: bool = True
    """False for the further heads of a model, which the slowest cases leave out."""


def dense_scores(queries: Matrix, keys: Matrix) -> Matrix:
    """q·k/√d for every pair, over any batch axes."""
    scores: Matrix = queries @ keys.swapaxes(-1, -2)
    scores /= np.sqrt(np.float32(queries.shape[-1]))
    return scores


def _gaussian(rng: np.random.Generator, count: int) -> Matrix:
    return rng.standard_normal((count, DIMENSION), np.float32)


def iid(queries: int, keys: int) -> Factors:
    """Independent Gaussian coordinates."""
    rng = np.random.default_rng(1)
    return _gaussian(rng, queries), _gaussian(rng, keys)


def hot(queries: int, keys: int) -> Factors:
    """A falling spectrum, a direction that all queries share, and keys of uneven length."""
    rng = np.random.default_rng(2)
    spectrum = np.arange(1, DIMENSION + 1) ** -0.5
    query_vectors = (_gaussian(rng, 1) + _gaussian(rng, queries)) * spectrum
    key_vectors = _gaussian(rng, keys) * spectrum * rng.lognormal(0, KEY_NORM_SIGMA, (keys, 1))
    return query_vectors.astype(np.float32), key_vectors.astype(np.float32)


def topics(queries: int, keys: int) -> Factors:
    """Noisy copies of a few centres, whose shares differ between queries and keys."""
    rng = np.random.default_rng(3)
    centres = _gaussian(rng, TOPICS)
    query_shares, key_shares = rng.dirichlet(np.ones(TOPICS), 2)

    def around_centres(count: int, shares: NDArray[np.float64]) -> Matrix:
        return centres[rng.choice(TOPICS, count, p=shares)] + TOPIC_NOISE * _gaussian(rng, count)

    return around_centres(queries, query_shares), around_centres(keys, key_shares)


SYNTHETIC = (Family("iid", iid), Family("hot", hot), Family("topics", topics))
