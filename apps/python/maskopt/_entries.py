"""The entries of a dense or sparse matrix, row by row, as the extension reads them."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from . import _core
from ._arrays import as_integers, as_numbers, packed

_LARGEST_SIDE = 2**26


class Entries(NamedTuple):
    """Where the values are not zero. A position may repeat."""

    shape: tuple[int, int]
    row_start: NDArray[np.int64]
    columns: NDArray[np.int32]


def checked_shape(shape: Any, name: str) -> tuple[int, int]:
    if len(shape) != 2 or not all(0 <= side <= _LARGEST_SIDE for side in shape):
        raise ValueError(f"{name} must have two axes of at most {_LARGEST_SIDE}, not {shape}")
    return int(shape[0]), int(shape[1])


def entries_of(given: Any, name: str) -> tuple[Entries, NDArray[Any]]:
    """With the value of each."""
    if sparse.issparse(given):
        return _stored_entries(given, name)
    array = as_numbers(given, name)
    present = array != 0
    return _true_entries(present, name), array[present]


def mask_entries(given: Any) -> Entries:
    if not sparse.issparse(given):
        given = as_numbers(given, "mask")
        ones = given if given.dtype == np.bool_ else given == 1
        if ones is given or (ones | (given == 0)).all():
            return _true_entries(ones, "mask")
    entries, values = entries_of(given, "mask")
    if values.dtype != np.bool_ and (wrong := np.flatnonzero(values != 1)).size:
        row = np.searchsorted(entries.row_start, wrong[0], side="right") - 1
        raise ValueError(
            f"mask must hold only 0 and 1, but mask[{row}, {entries.columns[wrong[0]]}] is "
            f"{values[wrong[0]]}: threshold it first, as in mask > 0"
        )
    return entries


def _true_entries(present: NDArray[np.bool_], name: str) -> Entries:
    shape = checked_shape(present.shape, name)
    count = int(np.count_nonzero(present))
    return Entries(shape, *_core.true_entries(packed(present, np.bool_), count))


def _stored_entries(matrix: Any, name: str) -> tuple[Entries, NDArray[Any]]:
    shape = checked_shape(matrix.shape, name)
    if matrix.format == "csr" and as_numbers(matrix.data, name).all():
        row_start, columns, values = matrix.indptr, matrix.indices, matrix.data
    else:
        # The way through CSR would add up repeated entries.
        listed = matrix.tocoo()
        stored = np.flatnonzero(as_numbers(listed.data, name))
        stored = stored[np.argsort(listed.row[stored], kind="stable")]
        row_start = np.cumsum(np.bincount(listed.row[stored] + 1, minlength=shape[0] + 1))
        columns, values = listed.col[stored], listed.data[stored]
    lists = as_integers(row_start, np.int64, name), as_integers(columns, np.int32, name)
    return Entries(shape, *lists), values
