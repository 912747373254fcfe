"""Makes a solved, regularised transport plan a differentiable function of its costs and masses."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from .. import _core
from ._builder import Lists
from ._mask import stack_heads
from ._sequences import Array
from ._tensors import to_device, to_host


def default_tolerance(real: torch.dtype) -> float:
    """A marginal residual that the type barely shows. Finite differences need the finer one."""
    return 1e-12 if real == torch.float64 else 1e-6


def plan_capacity(rows: int, cols: int, density: float) -> int:
    """At least the edges that a plan of this density has, whichever way the product rounds."""
    if not 0 < density <= 1:
        raise ValueError(f"density must be above 0 and at most 1, not {density}")
    capacity: int = torch.sym_max(rows * cols * (int(density * 2**20) + 1) // 2**20, rows + cols)
    return torch.sym_min(capacity, rows * cols)  # type: ignore[no-any-return]


def plan_edges(row_start: Tensor, columns: Tensor, mass: Tensor) -> tuple[Lists, Array]:
    """The edges that carry mass, in float64 with all heads stacked, and the places of those."""
    stacked, used = stack_heads(to_host(row_start), mass.shape[2])
    carries = to_host(mass) != 0
    if (used & ~carries).any():
        stacked = np.append(0, carries[used].cumsum())[stacked]
    masses = to_host(mass)[carries].astype(np.float64)
    return Lists(stacked, to_host(columns)[carries], masses), carries


def _gradient(
    row_start: Tensor,
    columns: Tensor,
    mass: Tensor,
    upstream: Tensor,
    cols: int,
    entropy: float,
    quadratic: float,
) -> tuple[Tensor, Tensor, Tensor]:
    batch, heads, _ = mass.shape
    plan, used = plan_edges(row_start, columns, mass)
    slopes = to_host(upstream)[used].astype(np.float64)
    cost = np.zeros(used.shape, np.float64 if mass.dtype == torch.float64 else np.float32)
    source = np.zeros((batch, heads, row_start.shape[2] - 1), cost.dtype)
    target = np.zeros((batch, heads, cols), cost.dtype)
    # A loss scaler provokes infinite gradients, and must see them come back.
    if not np.isfinite(slopes).all():
        cost[used] = source[:] = target[:] = np.nan
    elif slopes.size > 0:
        cost[used], source.ravel()[:], target.ravel()[:] = _core.transport_gradient(
            batch * heads, cols, *plan, slopes, entropy, quadratic, torch.get_num_threads()
        )
    first, second, third = to_device(mass, cost, source, target)
    return first, second, third


def _empty_gradient(row_start: Tensor, _: Tensor, mass: Tensor, *others: Any) -> tuple[Tensor, ...]:
    lengths = (mass.shape[2], row_start.shape[2] - 1, others[1])
    return tuple(mass.new_empty(*mass.shape[:2], length) for length in lengths)


def _plan(
    cost: Tensor,
    source: Tensor | None,
    target: Tensor | None,
    row_start: Tensor,
    columns: Tensor,
    mass: Tensor,
    cols: int,
    entropy: float,
    quadratic: float,
) -> Tensor:
    """The solved `mass`, but NaN where a cost is not finite, which the solver was spared."""
    return torch.where(cost.isfinite() | (mass == 0), mass, torch.nan).contiguous()


def _save(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
    ctx.save_for_backward(*inputs[3:5], output)
    ctx.numbers = inputs[6:]


def _backward(ctx: Any, upstream: Tensor) -> tuple[Tensor | None, ...]:
    row_start, columns, mass = ctx.saved_tensors
    upstream = torch.where(mass.isnan(), mass, upstream)
    gradients = (*_gradient_operator(row_start, columns, mass, upstream, *ctx.numbers), *[None] * 6)
    return tuple(
        each if wanted else None
        for each, wanted in zip(gradients, ctx.needs_input_grad, strict=True)
    )


_gradient_operator = torch.library.custom_op(
    "maskopt::transport_gradient", _gradient, mutates_args=()
)
_gradient_operator.register_fake(_empty_gradient)
implicit_plan = torch.library.custom_op("maskopt::implicit_plan", _plan, mutates_args=())
implicit_plan.register_fake(lambda cost, *others: cost.new_empty(cost.shape))
implicit_plan.register_autograd(_backward, setup_context=_save)
