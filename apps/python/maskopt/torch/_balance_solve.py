"""The operator that solves for a balanced mask, one part of the batch at a time."""

import time
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from .._balance import BalanceResult, balance
from .._outcome import Progress
from ._builder import Lists, MaskBuilder
from ._factors import DECISIVE_PRICE, Factors
from ._mask import Rows, tiles_to_tokens
from ._sequences import Array, Part, host_table, parts_of
from ._tensors import to_device


class Request(NamedTuple):
    """The operator's arguments. A tensor has all its axes, but any may be of length 1."""

    query: Tensor
    key: Tensor
    attn_mask: Tensor | None
    query_mask: Tensor | None
    allowed: Any
    width: Tensor
    min_load: Tensor | None
    max_load: Tensor | None
    labels: Tensor | None
    warm_start: Tensor | None
    capacity: int
    scale: float
    classes: int
    """0 without classes, or with labels."""
    by_position: bool
    most_even: bool | None
    locality: float
    window: int | None
    global_keys: int
    block: int
    causal: bool
    method: Any
    threads: int | None
    time_limit: float | None

    @property
    def shape(self) -> tuple[int, ...]:
        return *self.query.shape[:3], self.key.shape[2]

    @property
    def price_shape(self) -> tuple[int, ...]:
        return *self.query.shape[:2], max(self.classes, 1), tiles(self.key.shape[2], self.block)


_SCHEMA = """(Tensor query, Tensor key, Tensor? attn_mask, Tensor? query_mask, Tensor? allowed,
    Tensor width, Tensor? min_load, Tensor? max_load, Tensor? labels, Tensor? warm_start,
    SymInt capacity, float scale, int classes, bool by_position, bool? most_even, float locality,
    int? window, int global_keys, int block, bool causal, str method, int? threads,
    float? time_limit) -> (Tensor, Tensor, Tensor)"""


def tiles(tokens: int, block: int) -> int:
    return (tokens + block - 1) // block


class _Clock:
    """Makes one time limit, and one rising count of progress, span the solves of all parts."""

    def __init__(self, request: Request, progress: Any) -> None:
        self._start = time.monotonic()
        self._limit, self._progress = request.time_limit, progress
        self._heads, self._done = request.shape[0] * request.shape[1], 0

    def next_solve(self, part: Part) -> dict[str, Any]:
        before, own = self._done, part.batch.size * part.heads.size
        self._done += own
        spent = time.monotonic() - self._start

        def report(now: Progress) -> None:
            fraction = (before + own * now.fraction) / self._heads
            self._progress(Progress(now.stage, fraction, spent + now.seconds))

        limit = self._limit
        return {
            "time_limit": max(limit - spent, 0) if limit is not None and limit > 0 else limit,
            "progress": None if self._progress is None else report,
        }


def solve(request: Request, progress: Any = None) -> tuple[Tensor, ...]:
    """The mask's `row_start`, `columns` and key prices."""
    clock = _Clock(request, progress)
    threads = torch.get_num_threads() if request.threads is None else request.threads
    factors = Factors(request.query, request.key, request.scale)
    builder = MaskBuilder(request.shape, request.capacity)
    prices = np.zeros(request.price_shape)
    for part in parts_of(request.shape, request.attn_mask, request.query_mask, request.causal):
        allowed = _allowed_pairs(request, part)
        rows, keys = part.queries, part.keys
        if request.block > 1:
            rows, keys = (np.arange(tiles(each.size, request.block)) for each in (rows, keys))
        result = balance(
            **factors.scores(part),
            **_degrees(request, part, rows, keys),
            **_classes(request, part, rows, keys),
            **clock.next_solve(part),
            allowed=allowed,
            locality=request.locality,
            window=request.window,
            global_keys=request.global_keys,
            block=request.block,
            causal=part.causal,
            method=request.method,
            threads=threads,
        )
        lists = Lists.of(result) if request.block == 1 else _tokens_of(result, part, allowed)
        builder.add(lists, part)
        own = result.key_prices.reshape(*result.shape[:2], -1, keys.size)
        part.put(prices.swapaxes(2, 3), keys, _for_classes(own, prices.shape[2]).swapaxes(2, 3))
        if part.guests is not None:
            terms = _terms_for_guests(request, part.guests, own)
            builder.add(Lists.of(factors.best_keys(part.guests, *terms, threads)), part.guests)
    return to_device(request.query, *builder.finish(), prices)


def _terms_for_guests(request: Request, guests: Part, prices: Array) -> tuple[Array, Any, Any]:
    """Their prices, widths and allowed pairs. A guest has no class, and no place among the keys."""
    prices, allowed = prices.mean(axis=2), _allowed_pairs(request, guests)
    if guests.causal:
        # The rule's last prices depend on later tokens.
        prices, allowed = np.zeros_like(prices), allowed * (guests.keys <= guests.queries[:, None])
    prices[..., : request.global_keys] = -DECISIVE_PRICE
    rows, block, keys = guests.queries, request.block, guests.keys.size
    if block > 1:
        # Tiles count real tokens, so the guests follow those.
        prices, rows = prices[..., np.arange(keys) // block], (keys + np.arange(rows.size)) // block
    width = np.minimum(_numbers(request.width, guests, rows), keys) * block
    return prices, width, allowed


def _allowed_pairs(request: Request, part: Part) -> Any:
    if request.allowed is None:
        return part.allowed
    if isinstance(request.allowed, Tensor):
        table = host_table(request.allowed)
        assert table is not None
        own = part.pick(table, part.queries, part.keys)
        return own if part.allowed is None else own * part.allowed
    batch, heads, queries, keys = request.shape
    if request.allowed.shape not in ((queries, keys), (batch * heads * queries, keys)):
        raise ValueError(f"allowed has shape {request.allowed.shape}, not that of {request.shape}")
    if part.allowed is not None:
        raise ValueError("beside a sparse `allowed`, attn_mask may only mark padding")
    stacked = np.arange(batch * heads * queries).reshape(batch, heads, queries)
    rows = part.pick(stacked, part.queries).ravel() % request.allowed.shape[0]
    return Rows(request.allowed)[rows][:, part.keys]


def _numbers(given: Tensor | None, part: Part, *tokens: Array | None) -> Any:
    if given is None:
        return None
    own = part.pick(given.numpy(force=True), *tokens)
    return own.item() if given.numel() == 1 else own


def _degrees(request: Request, part: Part, rows: Array, keys: Array) -> dict[str, Any]:
    """The widths and loads, clipped to what a short sequence or `attn_mask` leaves."""
    width = _numbers(request.width, part, rows)
    least, most = (_numbers(each, part, keys) for each in (request.min_load, request.max_load))
    most_even = request.most_even
    if part.causal:
        # The rule clips by itself. Its cap must not depend on the tokens that follow.
        most = 2 * int(request.width.max()) if most is None else most
    elif part.allowed is None:
        width = np.minimum(width, keys.size)
    else:
        reach = part.allowed
        for axis in (0, 1) if request.block > 1 else ():
            starts = np.arange(0, reach.shape[axis], request.block)
            reach = np.logical_or.reduceat(reach, starts, axis)
        width = np.minimum(width, np.count_nonzero(reach, axis=1))
        if most_even is None:
            most_even = least is None and most is None
    least = None if least is None else np.minimum(least, rows.size)
    return {"width": width, "min_load": least, "max_load": most, "most_even": bool(most_even)}


def _classes(request: Request, part: Part, rows: Array, keys: Array) -> dict[str, Any]:
    """The classes, and starting prices to match."""
    count = min(request.classes, rows.size)
    classes: Any = (f"position:{count}" if request.by_position else count) if count else None
    if request.labels is not None:
        classes = np.atleast_1d(_numbers(request.labels, part, rows))
        count = np.unique(classes).size
    if request.warm_start is None:
        return {"classes": classes}
    prices = _for_classes(part.pick(request.warm_start.numpy(force=True), None, keys), count)
    if count == 0:
        return {"warm_start": prices[:, :, 0]}
    shape = (*prices.shape[:2], count, keys.size)
    return {"classes": classes, "warm_start": np.broadcast_to(prices, shape)}


def _for_classes(prices: Array, count: int) -> Array:
    """Prices for another number of classes serve by their mean."""
    return prices if prices.shape[2] == count else prices.mean(axis=2, keepdims=True)


def _tokens_of(result: BalanceResult, part: Part, allowed: Any) -> Lists:
    """The allowed pairs of the chosen tiles."""
    shape = (*result.shape[:2], part.queries.size, part.keys.size)
    pairs = tiles_to_tokens(result.mask, shape[0] * shape[1], result.block, *shape[2:])
    if allowed is not None:
        rows, columns = pairs.nonzero()
        if isinstance(allowed, Rows):
            pairs.data = allowed[rows, columns] != 0
        else:
            at = (*np.unravel_index(rows, shape[:3]), columns)
            pairs.data = np.broadcast_to(allowed, shape)[at] != 0
        pairs.eliminate_zeros()
    return Lists(pairs.indptr, pairs.indices)


def _empty(*given: Any) -> tuple[Tensor, ...]:
    request = Request(*given)
    batch, heads, queries, _ = request.shape
    return (
        request.query.new_empty(batch, heads, queries + 1, dtype=torch.int64),
        request.query.new_empty(batch, heads, request.capacity, dtype=torch.int32),
        request.query.new_empty(request.price_shape, dtype=torch.float64),
    )


solve_operator = torch.library.custom_op(
    "maskopt::balance", lambda *given: solve(Request(*given)), mutates_args=(), schema=_SCHEMA
)
solve_operator.register_fake(_empty)
