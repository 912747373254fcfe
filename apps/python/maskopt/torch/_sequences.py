"""Reads `attn_mask` on the host, and cuts a batch into parts without padding for the solvers."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import product
from typing import Any

import numpy as np
from numpy.typing import NDArray
from torch import Tensor

from .._arrays import as_numbers
from ._tensors import FORBIDDEN

Array = NDArray[Any]


@dataclass(frozen=True)
class Part:
    """Heads that share their real tokens and their allowed pairs. Every list ascends."""

    batch: Array
    heads: Array
    queries: Array
    keys: Array
    causal: bool = False
    allowed: Array | None = None
    """Among these queries and keys, unless all pairs are."""
    bias: Array | None = None
    """[queries or 1, keys]"""
    guests: "Part | None" = None
    """The queries at the positions of padded keys, unless they are known to be padding. They may
    be real, so they get keys. They may not be, so they have no say in the solve."""

    @staticmethod
    def whole(shape: tuple[int, ...], causal: bool = False) -> "Part":
        batch, heads, queries, keys = map(np.arange, shape)
        return Part(batch, heads, queries, keys, causal)

    def pick(self, array: Array, *tokens: Array | None) -> Array:
        """The part's share of an array [batch, heads, ...], whose next axes hold those tokens.

        An axis of length 1 stays as it is.
        """
        return _among(array, self.batch, self.heads, *tokens)

    def put(self, array: Array, keys: Array, values: Array) -> None:
        """Fills the part's share of an array [batch, heads, keys, ...]."""
        array[self.batch[:, None, None], self.heads[:, None], keys] = values

    def head_by_head(self) -> Iterator["Part"]:
        for batch, heads in product(self.batch[:, None], self.heads[:, None]):
            guests = self.guests and replace(self.guests, batch=batch, heads=heads)
            yield replace(self, batch=batch, heads=heads, guests=guests)


def host_table(table: Tensor | None) -> Array | None:
    """Without the axes along which the caller has expanded it."""
    if table is None:
        return None
    unexpanded = tuple(slice(1 if stride == 0 else None) for stride in table.stride())
    return as_numbers(table[unexpanded].cpu(), "a mask")


def parts_of(
    shape: tuple[int, ...], attn_mask: Tensor | None, query_mask: Tensor | None, causal: bool
) -> Iterator[Part]:
    """`shape` is [batch, heads, queries, keys]. A part with no pair is left out."""
    if 0 in shape:
        return
    whole = Part.whole(shape, causal)
    if attn_mask is None and query_mask is None:
        yield whole
        return
    tables = host_table(attn_mask), host_table(query_mask)
    given = [table for table in tables if table is not None]
    by_head = any(table.shape[1] > 1 for table in given)
    for batch, heads in product(
        _alike(whole.batch, given), whole.heads[:, None] if by_head else [whole.heads]
    ):
        pairs, real = (
            None if table is None else table[batch[0] % len(table), heads[0] % table.shape[1]]
            for table in tables
        )
        part = _read(replace(whole, batch=batch, heads=heads), pairs, real)
        if part.queries.size == 0 or part.keys.size == 0:
            continue
        # A bias on every pair needs a table of scores, so only one head is held at a time.
        yield from [part] if part.bias is None or len(part.bias) == 1 else part.head_by_head()


def _alike(batch: Array, tables: list[Array]) -> Iterable[Array]:
    """Groups the sequences that are padded alike, so that one solve serves each group."""
    own = [table for table in tables if len(table) > 1]
    if any(min(table.shape[2:]) > 1 for table in own):
        return list(batch[:, None])
    groups: dict[bytes, list[int]] = {}
    for item in batch.tolist():
        groups.setdefault(b"".join(table[item].tobytes() for table in own), []).append(item)
    return map(np.array, groups.values())


def _read(whole: Part, pairs: Array | None, query_mask: Array | None) -> Part:
    """What is left of `whole` under one head's masks."""
    if pairs is None:
        pairs = np.ones((1, 1), np.bool_)
    allowed = pairs if pairs.dtype == bool else ~(pairs <= FORBIDDEN)
    some_key, some_query = allowed.any(axis=1), allowed.any(axis=0)
    queries = some_key & np.ones(whole.queries.size, np.bool_)
    keys = some_query & np.ones(whole.keys.size, np.bool_)
    counts = [np.count_nonzero(each) for each in (allowed, some_key, some_query)]
    only_pads = counts[0] == counts[1] * counts[2]
    only_pads_keys = only_pads and counts[1] == some_key.size
    square = queries.size == keys.size
    causal = whole.causal or (square and not only_pads and _is_causal(allowed))
    guests = np.zeros_like(queries)
    if square and query_mask is None:
        # A pattern, such as a window, hides padding as well, if each real token sees itself.
        hides_padding = not only_pads and np.array_equal(allowed.diagonal(), keys)
        if hides_padding or (only_pads_keys and not causal):
            queries, guests = keys, queries & ~keys
    if causal:
        # The rule takes a token as a query and a key at once.
        only_pads = only_pads_keys or (only_pads and np.array_equal(queries, keys))
        queries = keys = keys if only_pads else queries | keys
    if query_mask is not None:
        queries = queries & query_mask[:, 0]
        keys = queries if causal else keys
    biased = pairs.dtype != bool and pairs.shape[1] > 1 and np.any(pairs, where=allowed)
    if biased and guests.any():
        guests &= pairs.max(axis=1) < np.inf
    columns = keys.nonzero()[0]

    def part(rows: Array, guests: Part | None = None) -> Part:
        own = None if only_pads else _among(allowed, rows, columns)
        bias = _among(pairs, rows, columns) if biased else None
        return Part(whole.batch, whole.heads, rows, columns, causal, own, bias, guests)

    return part(queries.nonzero()[0], part(guests.nonzero()[0]) if guests.any() else None)


def _is_causal(allowed: Array) -> bool:
    """Whether some query sees an earlier key, and none a later one."""
    seeing = np.flatnonzero(allowed.any(axis=1))
    first = allowed.argmax(axis=1)[seeing]
    last = allowed.shape[1] - 1 - allowed[:, ::-1].argmax(axis=1)[seeing]
    return bool((last <= seeing).all() and (first < seeing).any())


def _among(array: Array, *lists: Array | None) -> Array:
    """A view where each list is one run, as left or right padding leaves the tokens."""
    for axis, chosen in enumerate(lists):
        if chosen is not None and array.shape[axis] > 1:
            run = chosen.size > 0 and chosen[-1] - chosen[0] + 1 == chosen.size
            array = array[
                (slice(None),) * axis + (slice(chosen[0], chosen[-1] + 1) if run else chosen,)
            ]
    return array
