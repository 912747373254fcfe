"""Softmax attention on a balanced mask."""

from typing import Any, Literal

import numpy as np
import torch
from scipy import sparse
from torch import Tensor

from .._arrays import as_numbers
from .._balance import BalanceResult
from .._masks import as_whole
from . import _device, _edges
from ._balance_solve import Request, solve, solve_operator, tiles
from ._fused import fused_attention
from ._mask import SparseMask, at_edges, edge_rows, restricted
from ._tensors import Operands, detached, fitted, is_sound, operands, permits


def balanced_attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attn_mask: Tensor | None = None,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    *,
    scale: float | None = None,
    enable_gqa: bool = False,
    query_mask: Tensor | bool | None = None,
    mask: Any = None,
    **options: Any,
) -> Tensor:
    """`scaled_dot_product_attention` in which each query keeps `width` keys, with even key loads.

    Gradients treat the mask as fixed. A query with no edge gives zeros.

    Args:
        query: [batch, heads, queries, dim]
        key: [batch, key heads, keys, dim]
        value: [batch, key heads, keys, value dim]
        attn_mask: Boolean or additive, where −9000 or less forbids a pair. A mask of keys alone,
            such as [batch, 1, 1, keys], marks padded keys. With as many queries as keys, the
            queries at those positions stay out of the solve, and choose at its prices.
        dropout_p: Drops weights, whether or not the model is training.
        is_causal: Chooses by the causal rule, so that no row depends on a later token.
        scale: By default 1/√dim.
        enable_gqa: Lets consecutive query heads share a key head. Each still has its own mask.
        query_mask: [batch, queries], false for padding, or True if no query is. Padded queries
            get no edges, and all others take part in the solve.
        mask: In place of a solve: a `SparseMask`, or anything that `SparseMask.of` takes.
            `attn_mask`, `query_mask` and `is_causal` then remove edges from it.
        **options: `width`, and any other option of `maskopt.balance`.
    """
    narrow = _device.serves(query)
    given = operands(query, key, value, attn_mask, query_mask, scale, enable_gqa, narrow)
    is_causal = options.pop("causal", False) or is_causal
    if mask is None:
        mask = solve_mask(given, is_causal, **options)
    elif options:
        raise ValueError(f"mask= takes the place of a solve, so {min(options)} has no use")
    else:
        mask = reused(_fitted_mask(mask, given.shape), given, is_causal)
    return attend(given, mask, dropout_p)


def balanced_mask(
    query: Tensor,
    key: Tensor,
    attn_mask: Tensor | None = None,
    is_causal: bool = False,
    *,
    scale: float | None = None,
    enable_gqa: bool = False,
    query_mask: Tensor | bool | None = None,
    **options: Any,
) -> SparseMask:
    """The mask that `balanced_attention` uses with the same arguments."""
    given = operands(query, key, key, attn_mask, query_mask, scale, enable_gqa)
    return solve_mask(given, options.pop("causal", False) or is_causal, **options)


def attend(given: Operands, mask: SparseMask, dropout_p: float) -> Tensor:
    inputs = (given.query, given.key, given.value)
    plain = dropout_p == 0 and not given.has_bias and given.key.shape[1] == given.value.shape[1]
    if plain and _device.serves_heads(*inputs):
        narrow = (each.to(given.dtype) for each in inputs)
        return given.as_output(fused_attention(*mask[:2], *narrow, given.scale)[0])
    given = given.widened()
    weights = _edges.softmax(mask.row_start, mask.columns, _edges.edge_scores(given, mask))
    return _edges.weigh_values(mask, weights, given, dropout_p)


def solve_mask(
    given: Operands,
    causal: bool,
    *,
    width: Any = None,
    allowed: Any = None,
    min_load: Any = None,
    max_load: Any = None,
    most_even: bool | None = None,
    classes: Any = None,
    locality: float = 0.0,
    window: int | None = None,
    global_keys: int = 0,
    block: int | None = None,
    method: Literal["exact", "greedy"] = "exact",
    warm_start: Any = None,
    threads: int | None = None,
    time_limit: float | None = None,
    progress: Any = None,
) -> SparseMask:
    batch, heads, queries, keys = given.shape
    if width is None:
        raise ValueError("give a width, or a mask")
    if causal and queries != keys:
        raise ValueError(
            f"the causal rule needs every query, but there are {queries} for {keys} keys, as in "
            "decoding with a KV cache. Attend over the whole sequence, or use maskopt.CausalStream"
        )
    side = 1 if block is None else as_whole(block, "block", 31)
    if side == 0:
        raise ValueError("block must be at least 1")
    per_query = (batch, heads, tiles(queries, side))
    per_key = (batch, heads, tiles(keys, side))
    widths = _option(width, per_query, "width")
    if isinstance(width, int):
        capacity = queries * torch.sym_min(max(width, 0) * side, keys)
    else:
        kept = (widths.long().clamp(0, keys) * side).clamp(max=keys).expand(per_query)
        capacity = side * int(kept.sum(2).max()) if kept.numel() else 0
    count, by_position, labels = _class_rule(classes)
    listed = sparse.issparse(allowed) if allowed is not None else False
    given = given.widened()
    request = Request(
        given.query.detach(),
        given.key.detach(),
        detached(given.attn_mask),
        given.query_mask,
        allowed if listed else _option(allowed, given.shape, "allowed"),
        widths,
        _option(min_load, per_key, "min_load"),
        _option(max_load, per_key, "max_load"),
        _option(labels, per_query, "classes"),
        _starting_prices(warm_start, per_key, classes is not None),
        capacity=capacity,
        scale=given.scale,
        classes=count,
        by_position=by_position,
        most_even=most_even,
        locality=locality,
        window=None if window is None else as_whole(window, "window"),
        global_keys=as_whole(global_keys, "global_keys"),
        block=side,
        causal=causal,
        method=method,
        threads=threads,
        time_limit=time_limit,
    )
    # An operator's arguments can be neither a SciPy matrix nor a function.
    direct = listed or progress is not None
    row_start, columns, prices = _solve(request, progress) if direct else solve_operator(*request)
    return SparseMask(row_start, columns, keys, prices)


_solve = torch.compiler.disable(solve)


def _as_tensor(given: Any, name: str) -> Tensor:
    if isinstance(given, Tensor):
        return given.detach()
    if isinstance(given, int):
        return torch.tensor(given, device="cpu")
    return torch.from_numpy(np.require(as_numbers(given, name), requirements=("C", "W")))


def _option(given: Any, shape: tuple[int, ...], name: str) -> Any:
    return None if given is None else fitted(_as_tensor(given, name), shape, name)


def _class_rule(classes: Any) -> tuple[int, bool, Any]:
    """The number of classes and whether they are by position, or else the labels."""
    if not isinstance(classes, int | str):
        return 0, False, classes
    count = str(classes).removeprefix("position:")
    if not count.isdecimal() or int(count) == 0:
        raise ValueError(f"classes must be a count, 'position:K' or labels, not {classes!r}")
    return int(count), count != str(classes), None


def _starting_prices(start: Any, per_key: tuple[int, ...], by_class: bool) -> Tensor | None:
    """[batch, heads, classes, keys]"""
    if isinstance(start, SparseMask):
        start, by_class = start.key_prices, True
    elif isinstance(start, BalanceResult):
        start, by_class = start.key_prices, start.query_classes is not None
    if start is None:
        return None
    prices = torch.atleast_1d(_as_tensor(start, "warm_start")).double()
    prices = prices if by_class and prices.ndim > 1 else prices.unsqueeze(-2)
    return fitted(prices, (*per_key[:2], prices.shape[-2], per_key[2]), "warm_start")


def _convert(mask: Any, shape: tuple[int, ...]) -> SparseMask:
    batch, heads, queries, _ = shape
    stacked = {batch * heads * queries: (batch, heads), heads * queries: (heads,), queries: ()}
    listed: bool = sparse.issparse(mask)
    return SparseMask.of(mask, stacked.get(mask.shape[0]) if listed else None)


_converted = torch.compiler.disable(_convert)


def _fitted_mask(given: Any, shape: tuple[int, ...]) -> SparseMask:
    mask: SparseMask = given if isinstance(given, SparseMask) else _converted(given, shape)
    batch, heads, offsets = mask.row_start.shape
    own = (batch, heads, offsets - 1, mask.keys)
    if batch not in (1, shape[0]) or heads not in (1, shape[1]) or own[2:] != shape[2:]:
        raise ValueError(f"mask has shape {own}, which does not fit {shape}")
    return mask


def reused(mask: SparseMask, given: Operands, causal: bool) -> SparseMask:
    """A mask from an earlier solve, as this call needs it."""
    device = given.query.device

    def make() -> SparseMask:
        return _within_limits(mask.to(device), given, causal)

    # The GPU module takes far longer to prepare a new mask than to attend on it.
    new = (causal or mask.columns.device != device) and mask.columns.numel() > 0
    unpadded = given.attn_mask is None and given.query_mask is None
    if new and unpadded and _device.serves(given.query) and not torch.compiler.is_compiling():
        return _device.remembered(mask, (device, causal), make)
    return make()


def _within_limits(mask: SparseMask, given: Operands, causal: bool) -> SparseMask:
    """Without the edges that the call's other arguments forbid."""
    tables = [] if given.query_mask is None else [given.query_mask]
    if given.attn_mask is not None:
        table = given.attn_mask.detach()
        tables.append(table)
        if causal and table.shape[2] == 1 and given.shape[2] == given.shape[3]:
            tables.append(table.mT)
        elif given.may_have_guests:
            sees_itself = permits(table.expand(-1, -1, *given.shape[2:]).diagonal(dim1=2, dim2=3))
            tables.append((sees_itself | is_sound(given.widened().query.detach()))[..., None])
    if not (tables or causal) or mask.columns.numel() == 0:
        return mask
    rows = edge_rows(mask) if causal or any(table.shape[2] != 1 for table in tables) else None
    keep = mask.columns <= rows if causal else True
    for table in tables:
        keep = keep & permits(at_edges(table, mask, rows))
    return restricted(mask, keep)
