"""Attention for PyTorch tensors. Importing this module needs PyTorch."""

from typing import Any

import torch

from ._plan import BlockPlan

__all__ = ["masked_linear_attention"]


class _WeightedSum(torch.autograd.Function):  # type: ignore[misc]
    """Σⱼ mask[i, j] (q[i] · k[j]) v[j]. Each of its gradients is a sum of the same form."""

    @staticmethod
    def forward(context: Any, q: Any, k: Any, v: Any, plan: BlockPlan) -> Any:
        context.save_for_backward(q, k, v)
        context.plan = plan
        sums = plan.linear_attention(q, k, v, normalize=False, threads=torch.get_num_threads())
        return torch.from_numpy(sums)

    @staticmethod
    def backward(context: Any, gradient: Any) -> Any:
        q, k, v = context.saved_tensors
        plan = context.plan
        sums = ((gradient, v, k, plan), (v, gradient, q, plan.T), (k, q, gradient, plan.T))
        wanted = zip(sums, context.needs_input_grad, strict=False)
        return *(_WeightedSum.apply(*each) if needed else None for each, needed in wanted), None


def masked_linear_attention(q: Any, k: Any, v: Any, plan: BlockPlan) -> Any:
    """Row i is Σⱼ mask[i, j] (q[i] · k[j]) v[j] over the sum of those weights, or zero if that is.

    `q` and `k` are the features φ(Q) and φ(K). All three are CPU tensors
    [batch, heads, tokens, dim], and gradients reach all three.
    """
    real = torch.promote_types(v.dtype, torch.float32)
    # A column of ones makes the same pass add up the weights.
    padded = torch.cat([v, v.new_ones(*v.shape[:-1], 1)], dim=-1)
    sums = _WeightedSum.apply(q.to(real), k.to(real), padded.to(real), plan)
    weights = sums[..., -1:]
    return (sums[..., :-1] / weights.masked_fill(weights == 0, torch.inf)).to(v.dtype)
