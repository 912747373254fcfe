"""The entries of a dense or sparse matrix, row by row, as the extension reads them."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from ._arrays import as_integers, as_numbers

_LARGEST_SIDE = 2**26


class Entries(NamedTuple):
    """No value is zero. A position may repeat."""

    shape: tuple[int, int]
    row_start: NDArray[np.int64]
    columns: NDArray[np.int32]
    values: NDArray[Any]


def checked_shape(shape: Any, name: str) -> tuple[int, int]:
    if len(shape) != 2 or not all(0 <= side <= _LARGEST_SIDE for side in shape):
        raise ValueError(f"{name} must have two axes of at most {_LARGEST_SIDE}, not {shape}")
    return int(shape[0]), int(shape[1])


def entries_of(given: Any, name: str) -> Entries:
    if sparse.issparse(given):
        matrix: Any = given
        shape = checked_shape(matrix.shape, name)
        # The way through CSR would add up repeated entries.
        listed = matrix.tocoo()
        stored = np.flatnonzero(as_numbers(listed.data, name))
        stored = stored[np.argsort(listed.row[stored], kind="stable")]
        counts = np.bincount(listed.row[stored], minlength=shape[0])
        columns, values = listed.col[stored], listed.data[stored]
    else:
        array = as_numbers(given, name)
        shape = checked_shape(array.shape, name)
        present = array != 0
        counts = np.count_nonzero(present, axis=1)
        columns = np.broadcast_to(np.arange(shape[1], dtype=np.int32), shape)[present]
        values = array[present]
    row_start = np.concatenate([[0], np.cumsum(counts)], dtype=np.int64)
    return Entries(shape, row_start, as_integers(columns, np.int32, name), values)


def mask_entries(given: Any) -> Entries:
    entries = entries_of(given, "mask")
    if (wrong := np.flatnonzero(entries.values != 1)).size:
        row = np.searchsorted(entries.row_start, wrong[0], side="right") - 1
        raise ValueError(
            f"mask must hold only 0 and 1, but mask[{row}, {entries.columns[wrong[0]]}] is "
            f"{entries.values[wrong[0]]}: threshold it first, as in mask > 0"
        )
    return entries
