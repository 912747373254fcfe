"""Masks of every kind that the block searches treat differently."""

import numpy as np
from numpy.typing import NDArray

Mask = NDArray[np.bool_]


def window(size: int, width: int) -> Mask:
    return np.tri(size, dtype=bool) & ~np.tri(size, k=-width, dtype=bool)


def rectangles(size: int, count: int, seed: int = 0) -> Mask:
    rows, cols = np.random.default_rng(seed).random((2, size, count)) < 0.2
    return rows @ cols.T


def noise(rows: int, cols: int, density: float) -> Mask:
    return np.random.default_rng(rows).random((rows, cols)) < density


def shuffled(mask: Mask) -> Mask:
    rng = np.random.default_rng(1)
    return mask[rng.permutation(mask.shape[0])][:, rng.permutation(mask.shape[1])]


_i, _j = np.indices((150, 150))
STRUCTURED = {
    "causal": _j <= _i,
    "window": window(150, 20),
    "global": (abs(_i - _j) < 12) | (np.minimum(_i, _j) < 3),
    "documents": (_j <= _i) & (np.digitize(_i, [31, 100]) == np.digitize(_j, [31, 100])),
    "prefix": (_j <= _i) | (_j < 40),
    "dilated": window(150, 60) & ((_i - _j) % 3 == 0),
    "rectangles": rectangles(150, 6),
}
MASKS = {
    **STRUCTURED,
    "shuffled window": shuffled(window(150, 20)),
    "sparse noise": noise(200, 170, 0.01),
    "dense noise": noise(60, 90, 0.5),
    "nearly full": ~np.eye(40, dtype=bool),
    "full": np.ones((7, 9), bool),
    "empty": np.zeros((5, 3), bool),
    "one row": noise(1, 30, 0.5),
    "one column": noise(30, 1, 0.5),
    "no rows": np.zeros((0, 4), bool),
    "no columns": np.zeros((4, 0), bool),
}
