"""Gathers the rows that were solved on parts of a batch into one mask, on the host."""

from typing import Any, NamedTuple

import numpy as np

from .. import _core
from .._arrays import Shape
from .._masks import MaskResult
from .._transport import TransportResult
from ._sequences import Array, Part

# The least that a layer holds at once for an edge: its key, its score and its weight.
_BYTES_PER_EDGE = 12


class Lists(NamedTuple):
    """Compressed rows, stacked. They cost nothing to make, unlike SciPy's."""

    row_start: Array
    columns: Array
    values: Array = np.empty(0)
    """Empty where the edges hold nothing."""

    @staticmethod
    def of(result: MaskResult | TransportResult) -> "Lists":
        if isinstance(result, TransportResult):
            return Lists(result._row_start, result._columns, result._mass)
        result._require_solved()
        return Lists(result._row_start, result._columns)


class MaskBuilder:
    """A row's place is known only once all parts are in, as the rows of two may interleave."""

    def __init__(self, shape: Shape, capacity: int) -> None:
        need = float(_BYTES_PER_EDGE * shape[0] * shape[1] * capacity)
        _core.require_memory(need, "the layer's edges")
        self._shape = shape[:3]
        self._capacity = capacity
        self._pieces: list[tuple[Any, Lists]] = []

    def add(self, lists: Lists, part: Part | None = None) -> None:
        """The rows of a part's queries, numbering its keys from 0, or else the rows of all."""
        if part is None:
            self._pieces.append((slice(None), lists))
            return
        if part.keys[-1] != part.keys.size - 1:
            lists = lists._replace(columns=part.keys.astype(np.int32).take(lists.columns))
        heads = part.batch[:, None] * self._shape[1] + part.heads
        self._pieces.append(((heads[..., None] * self._shape[2] + part.queries).ravel(), lists))

    def finish(self, real: Any = None) -> list[Array]:
        """`row_start` and `columns` as in a SparseMask, and the values if given a type for them."""
        batch, heads, queries = self._shape
        counts = np.zeros(self._shape, np.int64)
        for rows, lists in self._pieces:
            counts.ravel()[rows] = lists.row_start[1:] - lists.row_start[:-1]
        row_start = np.zeros((batch, heads, queries + 1), np.int64)
        counts.cumsum(axis=2, out=row_start[..., 1:])
        head_start = np.arange(batch * heads).reshape(batch, heads, 1) * self._capacity
        places = (head_start + row_start[..., :-1]).ravel()
        types = [np.int32] if real is None else [np.int32, real]
        on_edges = [np.zeros((batch, heads, self._capacity), each) for each in types]
        for rows, lists in self._pieces:
            runs = _runs(lists.row_start, places[rows])
            for source, target in zip(lists[1:], map(np.ravel, on_edges), strict=False):
                for begin, end, shift in runs if source.size > 0 else ():
                    target[begin + shift : end + shift] = source[begin:end]
        return [row_start, *on_edges]


def _runs(row_start: Array, places: Array) -> list[tuple[int, int, int]]:
    """The stretches of edges that stay together, and how far each moves."""
    shifts = places - row_start[:-1]
    is_first = np.ones(row_start.size, np.bool_)
    is_first[1:-1] = shifts[1:] != shifts[:-1]
    bounds = row_start[is_first].tolist()
    return list(zip(bounds, bounds[1:], shifts[is_first[:-1]].tolist(), strict=False))
