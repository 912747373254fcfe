"""Attention whose weights are a regularised transport plan."""

from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from .._transport import transport
from . import _edges
from ._builder import Lists, MaskBuilder
from ._factors import Factors
from ._implicit import default_tolerance, implicit_plan, plan_capacity
from ._mask import SparseMask
from ._sequences import parts_of
from ._tensors import Operands, detached, fitted, operands, to_device
from ._transport_guests import Guests, guest_weights

NOT_CAUSAL = (
    "transport attention cannot be causal: the last key could be served by the last query alone, "
    "and so on back, so the only plan is the identity; and every weight depends on all tokens. "
    "Use balanced_attention with is_causal"
)


class TransportWeights(NamedTuple):
    """The weights of transport attention, and how the solve went."""

    mask: SparseMask
    weights: Tensor
    """On the mask's edges. Those of a query that has any sum to 1."""
    potentials: Tensor
    """[batch, heads, keys], from which a later solve can start."""
    omitted_mass: Tensor
    """The share of the uncapped plan that lies outside the mask."""
    marginal_residual: Tensor
    iterations: Tensor
    """Newton steps, over all heads."""


def transport_attention(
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
    **options: Any,
) -> Tensor:
    """Attention in which each query's weights sum to 1, and each key receives an equal share.

    Gradients come from the plan's optimality conditions, with its edges held fixed. The arguments
    are those of `balanced_attention`, but a causal mask is refused, and the options are:

    Args:
        density: The largest share of the real pairs that is kept. By default 1/8.
        entropy: The temperature. By default 1, as in softmax.
        quadratic: In place of `entropy`: adds quadratic / 2 × Σ weight².
        target: Each key's share, in any unit: [batch, heads, keys], or less by broadcasting.
            Gradients reach it. `key_masses` gives those of softmax.
        tolerance: The marginal residual. By default 1e-6, or 1e-12 for float64.
        warm_start: Earlier `TransportWeights`, or their potentials.
    """
    given = operands(query, key, value, attn_mask, query_mask, scale, enable_gqa)
    plan = solve_weights(given, options.pop("causal", False) or is_causal, **options)
    return _edges.weigh_values(plan.mask, plan.weights, given, dropout_p)


def transport_weights(
    query: Tensor,
    key: Tensor,
    attn_mask: Tensor | None = None,
    *,
    scale: float | None = None,
    enable_gqa: bool = False,
    query_mask: Tensor | bool | None = None,
    **options: Any,
) -> TransportWeights:
    """The differentiable weights that `transport_attention` uses with the same arguments."""
    given = operands(query, key, key, attn_mask, query_mask, scale, enable_gqa)
    return solve_weights(given, False, **options)


def solve_weights(
    given: Operands,
    causal: bool,
    *,
    density: float = 1 / 8,
    entropy: float | None = None,
    quadratic: float | None = None,
    target: Tensor | None = None,
    tolerance: float | None = None,
    warm_start: TransportWeights | Tensor | None = None,
) -> TransportWeights:
    if causal:
        raise ValueError(NOT_CAUSAL)
    regulariser = (1.0 if entropy is None and not quadratic else entropy or 0.0, quadratic or 0.0)
    if regulariser == (0, 0):
        raise ValueError("attention needs entropy or quadratic: an exact plan has no gradient")
    batch, heads, queries, keys = given.shape
    per_key = (batch, heads, keys)
    if target is not None:
        target = fitted(torch.as_tensor(target).to(given.query.device).double(), per_key, "target")
    start = warm_start.potentials if isinstance(warm_start, TransportWeights) else warm_start
    row_start, columns, mass, potentials, rescaling, figures, *guests = _solve_operator(
        given.query.detach(),
        given.key.detach(),
        detached(given.attn_mask),
        given.query_mask,
        detached(target),
        None if start is None else fitted(start.detach().double(), per_key, "warm_start"),
        plan_capacity(queries, keys, density),
        given.scale,
        *regulariser,
        density,
        default_tolerance(given.query.dtype) if tolerance is None else tolerance,
    )
    mask = SparseMask(row_start, columns, keys)
    scores = _edges.edge_scores(given, mask)
    shares = None if target is None else (target * rescaling).to(scores.dtype)
    weights = implicit_plan(-scores, None, shares, row_start, columns, mass, keys, *regulariser)
    if given.may_have_guests and mass.numel() > 0:
        weights = weights + guest_weights(mask, mass, scores, shares, guests, *regulariser)
    return TransportWeights(mask, weights, potentials, figures[0], figures[1], figures[2].long())


def _solve(
    query: Tensor,
    key: Tensor,
    attn_mask: Tensor | None,
    query_mask: Tensor | None,
    target: Tensor | None,
    warm_start: Tensor | None,
    capacity: int,
    scale: float,
    entropy: float,
    quadratic: float,
    density: float,
    tolerance: float,
) -> list[Tensor]:
    """The mask, its masses, the potentials, the factors on `target`, three figures, and guests."""
    shape = (*query.shape[:3], key.shape[2])
    real = np.float64 if query.dtype == torch.float64 else np.float32
    factors = Factors(query, key, scale)
    builder = MaskBuilder(shape, capacity)
    guests = Guests(shape, real)
    potentials = np.zeros((*shape[:2], shape[3]))
    rescaling = np.zeros(potentials.shape, real)
    shares = np.ones((1, 1, 1)) if target is None else target.numpy(force=True)
    omitted = total = residual = steps = 0.0
    for part in parts_of(shape, attn_mask, query_mask, causal=False):
        if part.causal:
            raise ValueError(NOT_CAUSAL)
        own = part.pick(shares, part.keys) * np.ones(part.keys.size)
        if not (np.isfinite(own).all() and (own >= 0).all() and own.any(axis=2).all()):
            raise ValueError("target must be finite, at least 0, and positive at some real key")
        factor = part.queries.size / own.sum(axis=2, keepdims=True)
        start = None if warm_start is None else part.pick(warm_start.numpy(force=True), part.keys)
        result = transport(
            **factors.scores(part, sign=-1),
            source=np.ones(part.queries.size),
            target=own * factor,
            allowed=part.allowed,
            entropy=entropy,
            quadratic=quadratic,
            density=density,
            tolerance=tolerance,
            warm_start=start,
            threads=torch.get_num_threads(),
        )
        builder.add(Lists.of(result), part)
        part.put(potentials, part.keys, np.where(result.g > -np.inf, result.g, 0))
        part.put(rescaling, part.keys, factor)
        if part.guests is not None:
            builder.add(guests.serve(part.guests, result, factors, density), part.guests)
        omitted += result.omitted_mass
        total += result.f.size
        residual = max(residual, result.marginal_residual)
        steps += result.iterations
    figures = np.array([omitted / max(total, 1), residual, steps])
    arrays = (*builder.finish(real), potentials, rescaling, figures, *guests.arrays)
    return list(to_device(query, *arrays))


def _empty(query: Tensor, key: Tensor, *others: Any) -> list[Tensor]:
    batch, heads, queries, _ = query.shape
    capacity = others[4]
    return [
        query.new_empty(batch, heads, queries + 1, dtype=torch.int64),
        query.new_empty(batch, heads, capacity, dtype=torch.int32),
        query.new_empty(batch, heads, capacity),
        query.new_empty(batch, heads, key.shape[2], dtype=torch.float64),
        query.new_empty(batch, heads, key.shape[2]),
        query.new_empty(3, dtype=torch.float64),
        query.new_empty(batch, heads, queries, dtype=torch.bool),
        query.new_empty(batch, heads, key.shape[2]),
        query.new_empty(batch, heads, key.shape[2], dtype=torch.int64),
    ]


_solve_operator = torch.library.custom_op("maskopt::transport_weights", _solve, mutates_args=())
_solve_operator.register_fake(_empty)
