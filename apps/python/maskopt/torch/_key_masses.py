"""The weight that softmax gives each key, as masses for transport attention."""

import torch
from torch import Tensor
from torch.utils.checkpoint import checkpoint

from ._tensors import operands, permits

# The weights of so many queries exist at once, and are made again in the backward pass.
_QUERIES_AT_ONCE = 128


def key_masses(
    query: Tensor,
    key: Tensor,
    attn_mask: Tensor | None = None,
    *,
    scale: float | None = None,
    enable_gqa: bool = False,
    query_mask: Tensor | bool | None = None,
) -> Tensor:
    """Softmax's weights summed over the real queries: float64 [batch, heads, keys].

    As the `target` of `transport_attention` with the same arguments, they keep its plan close to
    softmax, which is what a pretrained model expects.
    """
    given = operands(query, key, key, attn_mask, query_mask, scale, enable_gqa)
    batch, heads, queries, keys = given.shape
    table = query.new_ones(1, 1, 1, 1, dtype=torch.bool) if attn_mask is None else given.attn_mask
    assert table is not None
    real = given.query_mask
    if real is None:
        real = (
            permits(table).any(2)[..., None] if given.may_have_guests else table.new_ones(1).bool()
        )
    real, table = real.expand(batch, heads, queries, 1), table.expand(-1, -1, queries, -1)
    scaled = given.query.nan_to_num(0, 0, 0).where(real, 0) * given.scale
    by_head = given.key.nan_to_num(0, 0, 0).repeat_interleave(heads // given.key.shape[1], 1)
    masses = query.new_zeros(batch, heads, keys, dtype=torch.float64)
    for rows in zip(
        *(each.split(_QUERIES_AT_ONCE, 2) for each in (scaled, table, real)), strict=True
    ):
        masses = masses + checkpoint(_summed_weights, by_head, *rows, use_reentrant=False)
    return masses


def _summed_weights(key: Tensor, query: Tensor, table: Tensor, real: Tensor) -> Tensor:
    allowed = permits(table)
    with torch.autocast(query.device.type, enabled=False):
        scores = query @ key.mT
    if table.dtype != torch.bool:
        scores = scores + table.where(real, 0)
    weights = scores.where(allowed, torch.finfo(scores.dtype).min).softmax(3).double()
    # A mask that parts the tokens has a plan only if each part's masses add up to its queries.
    counted = (real & allowed.any(3, keepdim=True)) / weights.sum(3, keepdim=True)
    return (counted.mT @ weights).squeeze(2)
