"""Balanced tiles for FlexAttention."""

from typing import Any

import torch
from torch import Tensor
from torch.nn.attention.flex_attention import BlockMask

from .. import _export
from .._masks import as_whole
from ._balance_solve import tiles
from ._balanced import balanced_mask
from ._mask import Rows
from ._tensors import is_sound, operands, permits


def block_mask(
    query: Tensor,
    key: Tensor,
    attn_mask: Tensor | None = None,
    is_causal: bool = False,
    *,
    block: int = 128,
    scale: float | None = None,
    enable_gqa: bool = False,
    query_mask: Tensor | bool | None = None,
    **options: Any,
) -> BlockMask:
    """Balances tiles of `block` × `block` pairs by their mean score, for `flex_attention`.

    That mean is the product of the tiles' mean query and mean key. They are taken on the tensors'
    device, and only they go to the solver.

    The arguments are those of `balanced_mask`, but `width` and the other options count tiles, and
    `attn_mask` may only mark padded keys.
    """
    if options.pop("causal", False) or is_causal:
        raise ValueError("block_mask cannot be causal: a tile's mean query reads later tokens")
    if as_whole(block, "block", 31) == 0:
        raise ValueError("block must be at least 1")
    q, k = query.detach(), key.detach()
    given = operands(q, k, k, attn_mask, query_mask, scale, enable_gqa)
    batch, heads, queries, keys = given.shape
    real_keys = torch.ones(1, 1, keys, dtype=torch.bool, device=q.device)
    if given.attn_mask is not None:
        real_keys = _real_keys(given.attn_mask).expand(-1, -1, keys)
    if given.query_mask is not None:
        real_queries = given.query_mask[..., 0].expand(-1, -1, queries)
    else:
        real_queries = real_keys if queries == keys else real_keys.new_ones(1, 1, queries)

    query_means, query_tiles = _pooled(given.query, real_queries, block)
    key_means, key_tiles = _pooled(given.key, real_keys, block)
    if given.may_have_guests:
        # A guest shares the tiles of the real tokens beside it. A tile of guests is a guest itself.
        real_queries = real_keys | is_sound(given.query)
        guest_means, _ = _pooled(given.query, real_queries, block)
        query_means = query_means.where(query_tiles[..., None], guest_means)
    mask = balanced_mask(
        query_means,
        key_means,
        key_tiles[:, :, None],
        scale=given.scale,
        enable_gqa=enable_gqa,
        query_mask=None if given.may_have_guests else query_tiles,
        **options,
    )
    query_table = real_queries.expand(batch, heads, -1).contiguous()
    key_table = real_keys.expand(batch, heads, -1).contiguous()

    def is_real(b: Tensor, h: Tensor, i: Tensor, j: Tensor) -> Tensor:
        return query_table[b, h, i] & key_table[b, h, j]

    chosen, leading = mask.to_scipy(), (batch, heads)
    if 0 in leading:
        chosen, leading = Rows((query_means.shape[2], mask.keys), dtype=bool), (1, 1)
    return _export.block_mask(
        chosen,
        block,
        (queries, keys),
        batch=leading,
        mask_mod=None if attn_mask is None and query_mask is None else is_real,
        device=q.device,
    )


def _real_keys(attn_mask: Tensor) -> Tensor:
    row = attn_mask[:, 0, :1]
    real = permits(row)
    if attn_mask.shape[1:3] != (1, 1) or (row.is_floating_point() and row[real].any()):
        raise ValueError("block_mask takes as attn_mask only padding, [batch, 1, 1, keys]")
    return real


def _pooled(tokens: Tensor, real: Tensor, block: int) -> tuple[Tensor, Tensor]:
    """The mean of each tile's real tokens, and whether it has any."""

    def sums(rows: Tensor) -> Tensor:
        count = tiles(rows.shape[2], block)
        filled = torch.nn.functional.pad(rows, (0, 0, 0, count * block - rows.shape[2]))
        return filled.unflatten(2, (count, block)).sum(3)

    counts = sums(real[..., None].int())
    return sums(tokens.where(real[..., None], 0)) / counts.clamp(min=1), counts[..., 0] > 0
