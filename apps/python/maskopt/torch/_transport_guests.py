"""Transport weights for guests: what a query of no mass would get at the keys' potentials.

A plan fixes its potentials only up to a constant in each connected component. The guests see them
with a mean of 0 in each, which makes them a function of the scores, with a derivative.
"""

from typing import Any

import numpy as np
import torch
from scipy.sparse.csgraph import connected_components
from torch import Tensor

from .. import _core
from .._transport import TransportResult
from . import _edges
from ._builder import Lists
from ._factors import DECISIVE_PRICE, Factors
from ._implicit import plan_edges
from ._mask import Rows, SparseMask, at_edges, edge_rows, in_use
from ._sequences import Array, Part
from ._tensors import to_device, to_host

# An edge with less than this share of an even weight joins nothing, as the potentials on its two
# sides could drift apart within the solver's tolerance.
_LEAST_LINK = 1e-3
# Far below any link, so that the row which carries a gradient into the plan changes nothing else.
_PROBE_MASS = 1e-14


class Guests:
    """On the host: which queries are guests, the potentials that they see, and the components."""

    def __init__(self, shape: tuple[int, ...], real: Any) -> None:
        per_key = (*shape[:2], shape[3])
        self.arrays = np.zeros(shape[:3], np.bool_), np.zeros(per_key, real), np.zeros(per_key, int)

    def serve(self, guests: Part, plan: TransportResult, factors: Factors, density: float) -> Lists:
        """Each one's heaviest keys, as many as the other queries may have on average."""
        has_mass = plan.g > -np.inf
        components = _components(plan)
        centred = _centred(np.where(has_mass, plan.g, 0), components)
        potentials = np.where(has_mass, centred, -DECISIVE_PRICE)
        is_guest, all_potentials, all_components = self.arrays
        guests.put(is_guest, guests.queries, np.array(True))
        guests.put(all_potentials, guests.keys, potentials)
        guests.put(all_components, guests.keys, components + 1)
        width = np.minimum(max(int(density * guests.keys.size), 2), has_mass.sum(2, keepdims=True))
        threads = torch.get_num_threads()
        return Lists.of(factors.best_keys(guests, -potentials, width, guests.allowed, threads))


def _components(plan: TransportResult) -> Array:
    """For each key, the first key of its component."""
    row_start, columns, mass = Lists.of(plan)
    *_, rows, cols = plan.shape
    keys, nodes = plan.g.size, plan.g.size + plan.f.size
    links = np.flatnonzero(mass > _LEAST_LINK / cols)
    starts = links.searchsorted(row_start)
    ends = columns[links] + np.arange(0, keys, cols).repeat(np.diff(starts[::rows]))
    offsets = np.append(np.zeros(keys, starts.dtype), starts)
    graph: Any = Rows((np.ones(links.size), ends, offsets), shape=(nodes, nodes))
    labels = connected_components(graph, directed=False)[1][:keys]
    _, firsts, components = np.unique(labels, return_index=True, return_inverse=True)
    return np.reshape(firsts[components] % cols, plan.g.shape)


def _centred(values: Array, components: Array) -> Array:
    """Less the mean of each component of each head."""
    batch, heads, keys = values.shape
    groups = components + (keys + 1) * np.arange(batch * heads).reshape(batch, heads, 1)
    sums, counts = np.bincount(groups.ravel(), values.ravel()), np.bincount(groups.ravel())
    centred: Array = values - sums[groups] / counts[groups]
    return centred


def guest_weights(
    mask: SparseMask,
    mass: Tensor,
    scores: Tensor,
    shares: Tensor | None,
    guests: list[Tensor],
    entropy: float,
    quadratic: float,
) -> Tensor:
    """On the mask's edges, with zeros for all other queries. `guests` holds `Guests.arrays`."""
    is_guest, solved, components = guests
    if shares is not None:
        total = shares.sum(2, keepdim=True).clamp(min=1)
        shares = shares * (total.detach() / total)
    plan = (mask.row_start, mask.columns, mass, components)
    potentials = _implicit_potentials(scores, shares, solved, *plan, entropy, quadratic)
    rows = edge_rows(mask)
    own = is_guest.gather(2, rows) & in_use(mask)
    gains = (scores + at_edges(potentials[:, :, None], mask)).where(own, 0)
    if quadratic:
        return _sparsemax(mask, rows, gains / quadratic).where(own, 0)
    return _edges.softmax(mask.row_start, mask.columns, gains / entropy).where(own, 0)


def _sparsemax(mask: SparseMask, rows: Tensor, gains: Tensor) -> Tensor:
    """max(0, gain − level), where a row's level is the largest (sum of its best k − 1) / k."""

    def largest(values: Tensor) -> Tensor:
        values = values.where(in_use(mask), -torch.inf)
        by_row = values.new_full(mask.row_start.shape, -torch.inf)
        return by_row.scatter_reduce(2, rows, values, "amax").gather(2, rows)

    # A gain more than 1 below the best gets nothing, and must not swamp the running sums.
    gains = (gains - largest(gains.detach())).where(in_use(mask), -2).clamp(min=-2)
    finite = gains.double().nan_to_num(0)
    ranked = finite.gather(2, (4 * rows - finite.detach()).argsort(2))
    sums = torch.nn.functional.pad(ranked.cumsum(2), (1, 0))
    first = mask.row_start.gather(2, rows)
    counts = torch.arange(1, sums.shape[2], device=rows.device) - first
    levels = (sums[..., 1:] - sums.gather(2, first) - 1) / counts
    return (gains - largest(levels).to(gains.dtype)).relu()


def _potentials(
    scores: Tensor,
    shares: Tensor | None,
    solved: Tensor,
    row_start: Tensor,
    columns: Tensor,
    mass: Tensor,
    components: Tensor,
    entropy: float,
    quadratic: float,
) -> Tensor:
    """The `solved` potentials, as a function of the scores and the keys' shares."""
    return solved.clone(memory_format=torch.contiguous_format)


def _gradient(
    upstream: Tensor,
    row_start: Tensor,
    columns: Tensor,
    mass: Tensor,
    components: Tensor,
    entropy: float,
    quadratic: float,
) -> tuple[Tensor, Tensor]:
    """A row of almost no mass on all keys moves with their potentials, and with nothing else. So
    the gradient of the plan with that row added, for a loss on that row, is the one wanted."""
    batch, heads, cols = upstream.shape
    given = to_host(upstream)
    scores, shares = np.zeros(mass.shape, given.dtype), np.zeros(given.shape, given.dtype)
    if not np.isfinite(given).all():
        scores[to_host(mass) != 0] = shares[:] = np.nan
    elif given.any():
        (stacked, keys, masses), used = plan_edges(row_start, columns, mass)
        # A quadratic plan has the derivative of an entropic one with a mass of 1 on each edge.
        masses, weight = (np.ones_like(masses), quadratic) if quadratic else (masses, entropy)
        rows = row_start.shape[2] - 1
        ends = stacked[rows::rows].repeat(cols)
        probe = ends + np.arange(ends.size)
        counts = np.insert(np.diff(stacked), np.arange(rows, stacked.size, rows), cols)
        slopes = np.zeros(masses.size + probe.size)
        slopes[probe] = _centred(given, to_host(components)).ravel() * (weight / _PROBE_MASS)
        plan = (
            np.append(0, counts.cumsum()),
            np.insert(keys, ends, np.arange(ends.size) % cols),
            np.insert(masses, ends, _PROBE_MASS),
        )
        cost, _, shares.ravel()[:] = _core.transport_gradient(
            batch * heads, cols, *plan, slopes, weight, 0.0, torch.get_num_threads()
        )
        scores[used] = -np.delete(cost, probe)
    first, second = to_device(mass, scores, shares)
    return first, second


def _save(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
    ctx.save_for_backward(*inputs[3:7])
    ctx.regulariser = inputs[7:]


def _backward(ctx: Any, upstream: Tensor) -> tuple[Tensor | None, ...]:
    scores, shares = _gradient_operator(upstream, *ctx.saved_tensors, *ctx.regulariser)
    return scores, shares if ctx.needs_input_grad[1] else None, *[None] * 7


_gradient_operator = torch.library.custom_op(
    "maskopt::potentials_gradient", _gradient, mutates_args=()
)
_gradient_operator.register_fake(
    lambda upstream, *others: tuple(each.new_empty(each.shape) for each in (others[2], upstream))
)
_implicit_potentials = torch.library.custom_op(
    "maskopt::implicit_potentials", _potentials, mutates_args=()
)
_implicit_potentials.register_fake(lambda *given: given[2].new_empty(given[2].shape))
_implicit_potentials.register_autograd(_backward, setup_context=_save)
