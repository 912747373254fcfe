"""Masks as results hold them and as callers pass them."""

import math
import operator
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from ._arrays import Shape, as_integers, as_numbers
from ._entries import mask_entries


@dataclass(repr=False, eq=False)
class Outcome:
    """How a call ended."""

    status: Literal["optimal", "feasible", "time_limit"]
    seconds: float

    def _require_solved(self) -> None:
        if self.status == "time_limit":
            raise TimeoutError("the time limit passed before there was a result")


@dataclass(repr=False, eq=False)
class MaskResult(Outcome):
    """A mask, unless the time limit came first."""

    shape: Shape
    """[batch..., queries, keys]"""

    _widest: int
    _row_start: NDArray[np.int64]
    _columns: NDArray[np.int32]

    @cached_property
    def mask(self) -> "sparse.csr_array[np.bool_]":
        """The chosen pairs, with a batch stacked by rows."""
        self._require_solved()
        ones = np.ones(self._columns.size, np.bool_)
        return stacked_rows(ones, self._columns, self._row_start, self.shape)

    @cached_property
    def indices(self) -> NDArray[np.int32]:
        """Each query's keys in ascending order: [batch..., queries, width].

        Where widths differ, the shorter rows end in -1.
        """
        self._require_solved()
        shape = (*self.shape[:-1], self._widest)
        if self._columns.size == math.prod(shape):
            return self._columns.reshape(shape)
        filled = np.arange(self._widest) < np.diff(self._row_start)[:, np.newaxis]
        padded = np.full(shape, -1, np.int32)
        padded[filled.reshape(shape)] = self._columns
        return padded

    def __repr__(self) -> str:
        return (
            f"{type(self).__name__}(status={self.status!r}, shape={self.shape}, "
            f"seconds={self.seconds:.3g})"
        )


class Stack(NamedTuple):
    """The compressed rows of a batch of masks. A row may be unsorted, and a pair may repeat."""

    batch: Shape
    rows: int
    """Of one item."""
    cols: int
    row_start: NDArray[np.int64]
    columns: NDArray[np.int32]

    @property
    def items(self) -> int:
        return math.prod(self.batch)


def stacked_rows(
    values: NDArray[Any], columns: NDArray[np.int32], row_start: NDArray[Any], shape: Shape
) -> "sparse.csr_array[Any]":
    """A batch [batch..., rows, columns] as one SciPy matrix, which borrows the lists."""
    # Beside 64-bit offsets SciPy would copy the columns to widen them.
    offsets = row_start.astype(np.int32) if columns.size < 2**31 else row_start
    return sparse.csr_array((values, columns, offsets), shape=(math.prod(shape[:-1]), shape[-1]))


def as_stack(mask: Any, batch: int | Shape | None) -> Stack:
    """From a result, a SciPy sparse matrix or a dense array. `batch` overrides its own axes."""
    if hasattr(mask, "status") and hasattr(mask, "mask"):
        own, mask = mask.shape[:-2], mask.mask
    elif sparse.issparse(mask):
        own = ()
    else:
        mask = as_numbers(mask, "mask")
        own = mask.shape[:-2]
        if own:
            mask = mask.reshape(math.prod(mask.shape[:-1]), mask.shape[-1])

    (rows, cols), row_start, columns = mask_entries(mask)
    axes = own if batch is None else tuple(as_integers(batch, np.int32, "batch").ravel().tolist())
    items = math.prod(axes)
    if min(axes, default=0) < 0 or items >= 2**31 or (rows % items if items else rows):
        raise ValueError(f"the mask's {rows} rows are not a batch of shape {axes} stacked by rows")
    return Stack(axes, rows // max(items, 1), cols, row_start, columns)


def as_whole(given: Any, name: str, bits: int = 63) -> int:
    """A number from 0 up that has at most so many bits."""
    try:
        whole = operator.index(given)
    except TypeError:
        whole = -1
    if not 0 <= whole < 2**bits:
        raise ValueError(f"{name} must be a whole number from 0 to 2**{bits} - 1, not {given!r}")
    return whole
