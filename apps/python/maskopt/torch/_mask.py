"""A batch of sparse masks as tensors."""

import math
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from scipy import sparse
from torch import Tensor

from .._arrays import Shape
from .._masks import as_stack
from ._builder import Lists, MaskBuilder
from ._tensors import to_host

Rows = sparse.csr_array
"""A batch of masks or plans, stacked by rows."""


class SparseMask(NamedTuple):
    """Compressed rows for each head. A batch or heads axis of length 1 serves all.

    Every head has room for the same number of edges, so that shapes do not depend on the data.
    """

    row_start: Tensor
    """int64 [batch, heads, queries + 1], counting from 0 in each head."""
    columns: Tensor
    """int32 [batch, heads, capacity], with zeros after a head's last edge."""
    keys: int
    key_prices: Tensor | None = None
    """[batch, heads, classes or 1, keys] from `balanced_mask`, which can start from them."""

    @staticmethod
    def of(mask: Any, batch: int | Shape | None = None) -> "SparseMask":
        """From a solver's result, a SciPy sparse matrix, or an array or tensor of 0 and 1.

        `batch` gives the leading axes of a matrix that is stacked by rows.
        """
        stack = as_stack(mask.cpu() if isinstance(mask, Tensor) else mask, batch)
        if len(stack.batch) > 2:
            raise ValueError(f"a mask's leading axes are batch and heads, not {stack.batch}")
        rows = Rows(
            (np.ones(stack.columns.size, np.bool_), stack.columns, stack.row_start),
            shape=(stack.items * stack.rows, stack.cols),
        )
        rows.check_format()
        if not rows.has_canonical_format:
            rows = rows.copy()
            rows.sum_duplicates()
        tokens = stack.rows, stack.cols
        if getattr(mask, "block", 1) > 1:
            tokens = mask._tokens
            rows = tiles_to_tokens(rows, stack.items, mask.block, *tokens)
        return stacked_mask(Lists(rows.indptr, rows.indices), (*(1, 1, *stack.batch)[-2:], *tokens))

    def to(self, device: Any) -> "SparseMask":
        row_start, columns = self.row_start.to(device), self.columns.to(device)
        return SparseMask(row_start, columns, self.keys, self.key_prices)

    def to_scipy(self, values: Tensor | None = None) -> "Rows[Any]":
        """The mask, or `values` on its edges, with the batch and heads stacked by rows."""
        row_start, used = stack_heads(to_host(self.row_start), self.columns.shape[2])
        columns = to_host(self.columns)[used]
        data = np.ones(columns.size, np.bool_) if values is None else to_host(values)[used]
        return Rows((data, columns, row_start), shape=(row_start.size - 1, self.keys))


def stack_heads(row_start: NDArray[Any], capacity: int) -> tuple[NDArray[Any], NDArray[np.bool_]]:
    """The offsets of all heads stacked by rows, and which places of each head hold an edge."""
    return np.append(0, np.diff(row_start).cumsum()), np.arange(capacity) < row_start[..., -1:]


def tiles_to_tokens(tiles: "Rows[Any]", items: int, block: int, queries: int, keys: int) -> Any:
    strips = np.arange(items)[:, None] * -(-queries // block) + np.arange(queries) // block
    return tiles[:, np.arange(keys) // block].sorted_indices()[strips.ravel()]


def stacked_mask(lists: Lists, shape: Shape) -> SparseMask:
    ends = lists.row_start[np.arange(math.prod(shape[:2]) + 1) * shape[2]]
    builder = MaskBuilder(shape, int((ends[1:] - ends[:-1]).max(initial=0)))
    builder.add(lists)
    row_start, columns = map(torch.from_numpy, builder.finish())
    return SparseMask(row_start, columns, shape[3])


def edge_rows(mask: SparseMask) -> Tensor:
    """The query of each edge. Places after the last edge get the last query."""
    capacity = mask.columns.shape[2]
    inner = mask.row_start[..., 1:-1]
    steps = inner.new_zeros(*inner.shape[:2], capacity + 1)
    return steps.scatter_add(2, inner, torch.ones_like(inner))[..., :capacity].cumsum(2)


def at_edges(table: Tensor, mask: SparseMask, rows: Tensor | None = None) -> Tensor:
    """The entries on the edges of a table that broadcasts to [batch, heads, queries, keys].

    `rows` are the mask's `edge_rows`, if the caller has them.
    """
    if table.shape[2] == 1:
        zero = mask.columns.new_zeros(1, 1, 1)
        return _along(table[:, :, 0], zero if table.shape[3] == 1 else mask.columns)
    rows = edge_rows(mask) if rows is None else rows
    if table.shape[3] == 1:
        return _along(table[..., 0], rows)
    batch, heads = (torch.arange(length, device=table.device) for length in table.shape[:2])
    return table[batch[:, None, None], heads[:, None], rows, mask.columns]


def _along(values: Tensor, places: Tensor) -> Tensor:
    leading = torch.broadcast_shapes(values.shape[:2], places.shape[:2])
    return values.expand(*leading, -1).gather(2, places.expand(*leading, -1))


def in_use(mask: SparseMask) -> Tensor:
    """Which places hold an edge."""
    places = torch.arange(mask.columns.shape[2], device=mask.columns.device)
    return places < mask.row_start[..., -1:]


def restricted(mask: SparseMask, keep: Tensor) -> SparseMask:
    """Without the edges that `keep` rules out, so that no kernel reads their keys or values."""
    keep = keep & in_use(mask)
    batch, heads, capacity = keep.shape
    before = torch.nn.functional.pad(keep.cumsum(2), (1, 0))
    row_start = before.gather(2, mask.row_start.expand(batch, heads, -1))
    # Dropped edges all land in one spare place.
    places = torch.where(keep, before[..., :-1], capacity)
    columns = mask.columns.new_zeros(batch, heads, capacity + 1)
    columns = columns.scatter(2, places, mask.columns.expand(batch, heads, -1))
    return SparseMask(row_start, columns[..., :capacity].contiguous(), mask.keys)
