"""Masked linear attention and message passing on a block plan."""

import itertools
import weakref
from typing import Any, Literal, NamedTuple

import numpy as np
import torch
from torch import Tensor

from .._plan import BlockPlan
from . import _device
from ._tensors import common_batch, is_sound, to_device, to_host, working_type

Reduction = Literal["sum", "mean"]


# Each plan that a ticket names, for as long as that ticket's memory lasts.
_PLANS: dict[int, BlockPlan] = {}
_NUMBERS = itertools.count()


class Handle(NamedTuple):
    """A plan as an operator can take it, in this process."""

    ticket: Tensor
    rows: int
    cols: int


def _new_ticket(plan: BlockPlan) -> Tensor:
    ticket = np.array(next(_NUMBERS))
    _PLANS[int(ticket)] = plan
    weakref.finalize(ticket, _PLANS.pop, int(ticket))
    return torch.from_numpy(ticket)


# A compiled graph then holds the ticket, and serves that plan alone.
_ticket_of = torch.compiler.assume_constant_result(_new_ticket)


def handle_of(plan: BlockPlan | Handle) -> Handle:
    if isinstance(plan, Handle):
        return plan
    if not isinstance(plan, BlockPlan):
        raise ValueError(f"plan must come from maskopt.decompose, not be a {type(plan).__name__}")
    return Handle(_ticket_of(plan), *plan.shape)


def _plan_of(ticket: Tensor, transposed: bool) -> BlockPlan:
    plan = _PLANS[int(ticket)]
    return plan.T if transposed else plan


def _product(values: Tensor, ticket: Tensor, transposed: bool, rows: int) -> Tensor:
    plan = _plan_of(ticket, transposed=False)
    # The GPU module runs the schedule, which includes the residual.
    if _device.serves(values) and not plan._approximate:
        out = _empty(values, ticket, transposed, rows)
        _device.plan_product(plan, transposed, values, out)
        return out
    sums = _plan_of(ticket, transposed).aggregate(to_host(values), threads=torch.get_num_threads())
    return to_device(values, sums)[0]


def _weighted_sum(
    q: Tensor, k: Tensor, v: Tensor, ticket: Tensor, transposed: bool, rows: int
) -> Tensor:
    """Σⱼ mask[i, j] (q[i] · k[j]) v[j]. Each of its gradients is a sum of the same form."""
    sums = _plan_of(ticket, transposed).linear_attention(
        to_host(q), to_host(k), to_host(v), normalize=False, threads=torch.get_num_threads()
    )
    return to_device(v, sums)[0]


def _empty(*given: Any) -> Tensor:
    *_, values, _, _, rows = given
    return values.new_empty(*values.shape[:-2], rows, values.shape[-1])


def _save_product(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
    # A ticket is not saved with the tensors, as a hook might keep a copy and let the plan go.
    values, ctx.ticket, ctx.transposed, _ = inputs
    ctx.cols = values.shape[-2]


def _product_backward(ctx: Any, upstream: Tensor) -> tuple[Tensor | None, ...]:
    return product(upstream, ctx.ticket, not ctx.transposed, ctx.cols), None, None, None


def _save_sum(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
    ctx.save_for_backward(*inputs[:3])
    ctx.ticket, ctx.transposed = inputs[3:5]


def _sum_backward(ctx: Any, upstream: Tensor) -> tuple[Tensor | None, ...]:
    (q, k, v), ticket = ctx.saved_tensors, ctx.ticket
    same, other = (ticket, ctx.transposed, q.shape[-2]), (ticket, not ctx.transposed, k.shape[-2])
    sums = ((upstream, v, k, *same), (v, upstream, q, *other), (k, q, upstream, *other))
    wanted = zip(sums, ctx.needs_input_grad, strict=False)
    return *(weighted_sum(*each) if needed else None for each, needed in wanted), None, None, None


product = torch.library.custom_op("maskopt::plan_product", _product, mutates_args=())
product.register_fake(_empty)
product.register_autograd(_product_backward, setup_context=_save_product)
weighted_sum = torch.library.custom_op("maskopt::plan_weighted_sum", _weighted_sum, mutates_args=())
weighted_sum.register_fake(_empty)
weighted_sum.register_autograd(_sum_backward, setup_context=_save_sum)


def message_passing(values: Tensor, plan: BlockPlan | Handle, reduce: Reduction = "sum") -> Tensor:
    """Row i is the sum, or the mean, of the rows of `values` that row i of the mask attends to.

    `values` is [batch..., nodes, dim]. A row with no entries gives zeros.
    """
    if reduce not in ("sum", "mean"):
        raise ValueError(f"reduce must be 'sum' or 'mean', not {reduce!r}")
    ticket, rows, cols = handle_of(plan)
    _check_tokens(values, cols, "values")
    sums = product(values.to(working_type(values)), ticket, False, rows)
    if reduce == "mean":
        sums = sums / product(sums.new_ones(cols, 1), ticket, False, rows).clamp(min=1)
    return sums.to(values.dtype)


def masked_linear_attention(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    plan: BlockPlan | Handle,
    attn_mask: Tensor | None = None,
    *,
    enable_gqa: bool = False,
) -> Tensor:
    """Row i is Σⱼ mask[i, j] (q[i] · k[j]) v[j] over the sum of those weights, or zero if that is.

    Args:
        q: The features φ(Q), [batch, heads, queries, features].
        k: The features φ(K).
        v: [batch, heads, keys, dim]
        plan: The decomposed mask.
        attn_mask: Boolean [batch, 1, 1, keys], false for padded keys.
        enable_gqa: Lets consecutive query heads share a key head.
    """
    ticket, rows, cols = handle_of(plan)
    for tensor, count, name in ((q, rows, "q"), (k, cols, "k"), (v, cols, "v")):
        _check_tokens(tensor, count, name)
    real = working_type(q, k, v)
    if enable_gqa:
        k, v = _for_each_head(k, q), _for_each_head(v, q)
    if attn_mask is not None:
        padding = torch.atleast_2d(attn_mask)
        if padding.dtype != torch.bool or padding.shape[-2:] != (1, cols):
            raise ValueError("attn_mask may only mark padding: boolean [batch, 1, 1, keys]")
        k, v = k.where(padding.mT, 0), v.where(padding.mT, 0)
        if rows == cols:
            # NaN in a padded query would reach the gradients of real keys and values.
            q = q.where(padding.mT | is_sound(q.detach().to(real))[..., None], 0)
    batch = common_batch(q.shape[:-2], k.shape[:-2], v.shape[:-2])
    # A column of ones makes the same pass add up the weights.
    padded = torch.nn.functional.pad(v, (0, 1), value=1)
    factors = (each.to(real).expand(*batch, -1, -1) for each in (q, k, padded))
    sums = weighted_sum(*factors, ticket, False, rows)
    weights = sums[..., -1:]
    return (sums[..., :-1] / weights.masked_fill(weights == 0, torch.inf)).to(v.dtype)


def _for_each_head(shared: Tensor, q: Tensor) -> Tensor:
    if min(shared.ndim, q.ndim) < 3 or shared.shape[-3] == 0 or q.shape[-3] % shared.shape[-3] != 0:
        shapes = tuple(shared.shape), tuple(q.shape)
        raise ValueError(f"with enable_gqa, the heads of {shapes[0]} must divide {shapes[1]}'s")
    return shared.repeat_interleave(q.shape[-3] // shared.shape[-3], dim=-3)


def _check_tokens(tensor: Tensor, count: int, name: str) -> None:
    if tensor.ndim < 2 or tensor.shape[-2] != count:
        raise ValueError(f"{name} has shape {tuple(tensor.shape)}, not the plan's {count} rows")
