"""Gathers each form of scores, and the allowed pairs, into a batch for the extension."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from ._arrays import (
    Shape,
    as_contiguous_reals,
    as_integers,
    as_matrices,
    as_numbers,
    broadcast,
    packed,
)
from ._core import ScoreBatch

_MOST_ROWS = int(np.iinfo(np.int32).max)


def gather(
    scores: Any, queries: Any, keys: Any, edges: Any, allowed: Any
) -> tuple[ScoreBatch, Shape]:
    """The batch, and its shape [batch..., queries, keys]."""
    forms = (scores is not None) + (queries is not None) + (edges is not None)
    if forms != 1 or (queries is None) != (keys is None):
        raise ValueError("give exactly one of: scores, queries and keys, or edges")
    if queries is not None:
        batch, shape = _from_factors(as_matrices(queries, "queries"), as_matrices(keys, "keys"))
    elif edges is not None:
        batch, shape = _from_edges(edges)
    elif sparse.issparse(scores):
        batch, shape = _from_sparse(scores)
    else:
        batch, shape = _from_dense(scores)

    if sparse.issparse(allowed):
        _allow_sparse(batch, shape, allowed)
    elif allowed is not None:
        _allow_dense(batch, shape, as_numbers(allowed, "allowed"))
    return batch, shape


def _from_dense(scores: Any) -> tuple[ScoreBatch, Shape]:
    matrices = as_matrices(scores, "scores")
    if type(scores) is not np.ndarray and np.ma.isMaskedArray(scores):
        matrices = as_contiguous_reals(np.where(np.ma.getmaskarray(scores), -np.inf, matrices))
    return ScoreBatch.from_dense(matrices), matrices.shape


def _from_factors(queries: NDArray[Any], keys: NDArray[Any]) -> tuple[ScoreBatch, Shape]:
    try:
        leading = np.broadcast_shapes(queries.shape[:-2], keys.shape[:-2])
    except ValueError:
        raise ValueError(
            f"the batch axes of queries {queries.shape} and keys {keys.shape} do not agree"
        ) from None
    batch = ScoreBatch.from_factors(
        broadcast(queries, leading + queries.shape[-2:], "queries"),
        broadcast(keys, leading + keys.shape[-2:], "keys"),
    )
    return batch, (*leading, queries.shape[-2], keys.shape[-2])


def _from_edges(edges: Any, shape: Shape | None = None) -> tuple[ScoreBatch, Shape]:
    if isinstance(edges, tuple):
        lists = [as_numbers(part, "edges") for part in edges]
    else:
        table = as_numbers(edges, "edges")
        lists = list(table.T) if table.ndim == 2 else []
    if len(lists) != 3 or any(part.shape != (lists[0].size,) for part in lists):
        raise ValueError(
            "edges must be a table with three columns (row, column, score) "
            "or a tuple of three lists of one length"
        )
    row = as_integers(lists[0], np.int32, "the rows of edges")
    column = as_integers(lists[1], np.int32, "the columns of edges")
    rows, cols = _checked(shape or (int(row.max(initial=-1)) + 1, int(column.max(initial=-1)) + 1))
    value = packed(lists[2], np.float64)
    return ScoreBatch.from_edges(rows, cols, row, column, value), (rows, cols)


def _from_sparse(scores: Any) -> tuple[ScoreBatch, Shape]:
    shape = _checked(scores.shape)
    if scores.format == "csr":
        values = as_contiguous_reals(as_numbers(scores.data, "scores"))
        return ScoreBatch.from_rows(*shape, *_compressed_rows(scores), values), shape
    # The way through CSR would add up repeated pairs, which the solver must see to refuse.
    if scores.format != "dia":
        entries = scores.tocoo()
        return _from_edges((entries.row, entries.col, entries.data), shape)
    # SciPy drops the stored zeros of this format, so convert their positions, counted from 1.
    positions = np.arange(1, scores.data.size + 1).reshape(scores.data.shape)
    entries = sparse.dia_array((positions, scores.offsets), shape=shape).tocoo()
    return _from_edges((entries.row, entries.col, scores.data.ravel()[entries.data - 1]), shape)


def _checked(shape: Shape) -> tuple[int, int]:
    if len(shape) != 2 or max(shape) > _MOST_ROWS:
        raise ValueError(f"sparse scores must have two axes of at most {_MOST_ROWS}, not {shape}")
    return shape[0], shape[1]


def _compressed_rows(matrix: Any) -> tuple[NDArray[np.int64], NDArray[np.int32]]:
    row_start = as_integers(matrix.indptr, np.int64, "indptr")
    return row_start, as_integers(matrix.indices, np.int32, "indices")


def _first_non_binary(values: NDArray[Any]) -> Shape | None:
    if values.dtype.kind == "b" or not (wrong := (values != 0) & (values != 1)).any():
        return None
    return tuple(int(index) for index in np.unravel_index(wrong.argmax(), wrong.shape))


def _not_a_mask(position: Shape, value: object) -> ValueError:
    return ValueError(
        f"allowed must hold only 0 and 1, but allowed{list(position)} is {value}: "
        "threshold it first, as in allowed > 0"
    )


def _allow_dense(batch: ScoreBatch, shape: Shape, allowed: NDArray[Any]) -> None:
    if allowed.ndim < 2:
        raise ValueError(f"allowed must have at least two axes, but has shape {allowed.shape}")
    if (position := _first_non_binary(allowed)) is not None:
        raise _not_a_mask(position, allowed[position])
    # Each matrix must be whole and contiguous, but the items of a batch may share one.
    matrices = broadcast(allowed, allowed.shape[:-2] + shape[-2:], "allowed")
    batch.allow_dense(broadcast(packed(matrices, np.bool_), shape, "allowed"))


def _allow_sparse(batch: ScoreBatch, shape: Shape, allowed: Any) -> None:
    items, (rows, cols) = math.prod(shape[:-2]), shape[-2:]
    if allowed.shape not in ((rows, cols), (items * rows, cols)):
        raise ValueError(f"allowed has shape {allowed.shape}, which does not fit {shape}")
    entries = allowed.tocoo()
    if (entry := _first_non_binary(entries.data)) is not None:
        raise _not_a_mask((int(entries.row[entry]), int(entries.col[entry])), entries.data[entry])
    pattern = sparse.csr_array((entries.data != 0, (entries.row, entries.col)), shape=allowed.shape)
    pattern.eliminate_zeros()
    row_start, columns = _compressed_rows(pattern)
    for item in range(items):
        first_row = 0 if allowed.shape[0] == rows else item * rows
        starts = row_start[first_row : first_row + rows + 1]
        batch.allow_rows(item, starts - starts[0], columns[starts[0] : starts[-1]])
