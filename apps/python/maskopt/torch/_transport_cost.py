"""The cost of an optimal transport plan, as a loss."""

import math
from typing import Any, Literal

import numpy as np
import torch
from torch import Tensor

from .._transport import transport
from . import _edges
from ._builder import Lists, MaskBuilder
from ._implicit import default_tolerance, implicit_plan, plan_capacity
from ._mask import SparseMask, at_edges, edge_rows, in_use
from ._tensors import common_batch, detached, fitted, to_device, working_type

Metric = Literal["sqeuclidean", "euclidean", "cityblock"]


def transport_cost(
    x: Tensor,
    y: Tensor | None = None,
    *,
    source: Tensor | None = None,
    target: Tensor | None = None,
    normalize: bool = False,
    metric: Metric | None = None,
    entropy: float | None = None,
    quadratic: float | None = None,
    density: float = 1.0,
    tolerance: float | None = None,
) -> Tensor:
    """Σ cost × mass of the optimal plan, without the regulariser, for each item of the batch.

    Gradients reach the costs or points, and both masses. Padding is a mass of 0.

    Args:
        x: Costs [batch..., sources, targets], in which +inf forbids a pair, or with `y`, points
            [batch..., sources, dim].
        y: Points [batch..., targets, dim].

    The other arguments are those of `maskopt.transport`. Without a regulariser the plan is exact.
    """
    given = (x,) if y is None else (x, y)
    if any(tensor.ndim < 2 or tensor.shape[-1] != x.shape[-1] for tensor in given):
        shapes = [tuple(tensor.shape) for tensor in given]
        raise ValueError(f"give a matrix of costs, or two sets of points of one dim, not {shapes}")
    real = working_type(*given)
    masses = [None if each is None else torch.as_tensor(each) for each in (source, target)]
    batch = common_batch(
        *(tensor.shape[:-2] for tensor in given),
        *(each.shape[:-1] for each in masses if each is not None),
    )
    rows, cols = x.shape[-2], x.shape[-1] if y is None else y.shape[-2]
    first, *second = (_as_heads(tensor, batch, tensor.shape[-2:]).to(real) for tensor in given)
    a, b = (
        None if each is None else _as_heads(fitted(each, (*batch, size), name), batch, (size,))
        for each, size, name in zip(masses, (rows, cols), ("source", "target"), strict=True)
    )
    regulariser = (entropy or 0.0, quadratic or 0.0)
    exact = regulariser == (0, 0)
    row_start, columns, mass, f, g = _solve_operator(
        first.detach(),
        second[0].detach() if second else None,
        detached(a),
        detached(b),
        rows + cols if exact else plan_capacity(rows, cols, density),
        normalize,
        metric,
        *regulariser,
        density,
        default_tolerance(real) if tolerance is None else tolerance,
    )
    mask = SparseMask(row_start, columns, cols)
    cost = _distances(first, second[0], mask, metric, exact) if second else at_edges(first, mask)
    cost = torch.where(in_use(mask), cost, 0).to(real)
    a, b = _as_solved(a, b, f, g, normalize)
    if exact:
        # The potentials are the gradient for the masses, and the plan is that for the costs.
        total = ((a - a.detach()) * f).sum(2) + ((b - b.detach()) * g).sum(2)
    else:
        total = 0
        mass = implicit_plan(cost, a, b, row_start, columns, mass, cols, *regulariser)
    return (total + (mass * cost).sum(2)).reshape(batch).to(x.dtype)


def _as_heads(tensor: Tensor, batch: tuple[int, ...], item: tuple[int, ...]) -> Tensor:
    return tensor.expand(*batch, *item).reshape(math.prod(batch), 1, *item)


def _as_solved(a: Any, b: Any, f: Tensor, g: Tensor, normalize: bool) -> tuple[Tensor, Tensor]:
    """The masses as the solver rescales them."""
    a = torch.full_like(f, 1 / max(f.shape[2], 1)) if a is None else a.to(f)
    b = torch.ones_like(g) if b is None else b.to(g)
    if normalize:
        a = a / a.sum(2, keepdim=True)
    # An item that is all padding has no mass to rescale.
    total = b.sum(2, keepdim=True)
    return a, b * (a.sum(2, keepdim=True) / torch.where(total > 0, total, 1))


def _distances(x: Tensor, y: Tensor, mask: SparseMask, metric: Metric | None, few: bool) -> Tensor:
    rows = edge_rows(mask)
    if metric in (None, "sqeuclidean") and not few and x.shape[2] > 0:
        # This form needs no vector for each edge. Centred and in float64, it cancels little.
        centre = x.detach().median(dim=2, keepdim=True).values.double()
        x, y = x - centre, y - centre
        norms = x.square().sum(3).gather(2, rows) + y.square().sum(3).gather(2, mask.columns.long())
        return norms + _edges.sample(mask.row_start, mask.columns, x, y, -2.0)
    items = torch.arange(x.shape[0], device=x.device)[:, None, None]
    steps = x[items, 0, rows] - y[items, 0, mask.columns]
    if metric in (None, "sqeuclidean"):
        return steps.square().sum(3)
    return torch.linalg.vector_norm(steps, ord=2 if metric == "euclidean" else 1, dim=3)


def _solve(
    x: Tensor,
    y: Tensor | None,
    source: Tensor | None,
    target: Tensor | None,
    capacity: int,
    normalize: bool,
    metric: str | None,
    entropy: float,
    quadratic: float,
    density: float,
    tolerance: float,
) -> list[Tensor]:
    """The plan's mask, its masses, and the two potentials."""
    costs: dict[str, Any] = {"cost": x.cpu()} if y is None else {"points": (x.cpu(), y.cpu())}
    builder = MaskBuilder(x.shape, capacity)
    if not normalize:
        cols = x.shape[3] if y is None else y.shape[2]
        source, target = _matched(source, target, x.shape[2], cols)
    result = transport(
        **costs,
        source=None if source is None else source.cpu(),
        target=None if target is None else target.cpu(),
        normalize=normalize,
        metric=metric,  # type: ignore[arg-type]
        entropy=entropy,
        quadratic=quadratic,
        density=density,
        tolerance=tolerance,
        threads=torch.get_num_threads(),
    )
    real = np.float64 if x.dtype == torch.float64 else np.float32
    builder.add(Lists.of(result))
    return list(to_device(x, *builder.finish(real), result.f.astype(real), result.g.astype(real)))


def _matched(source: Any, target: Any, rows: int, cols: int) -> tuple[Any, Any]:
    """Totals that agree within the rounding of a 16-bit type, which the solver never sees."""
    given = (each for each in (source, target) if each is not None and each.is_floating_point())
    rounding = max((torch.finfo(each.dtype).eps for each in given), default=0)
    if rounding <= torch.finfo(torch.float32).eps:
        return source, target
    a, b = (
        torch.ones(size, dtype=torch.float64) / size if each is None else each.cpu().double()
        for each, size in ((source, rows), (target, cols))
    )
    ratio = a.sum(-1, keepdim=True) / b.sum(-1, keepdim=True)
    return a, b * ratio.where((ratio - 1).abs() <= rounding, 1)


def _empty(x: Tensor, y: Tensor | None, *others: Any) -> list[Tensor]:
    items, _, rows, cols = x.shape
    capacity = others[2]
    return [
        x.new_empty(items, 1, rows + 1, dtype=torch.int64),
        x.new_empty(items, 1, capacity, dtype=torch.int32),
        x.new_empty(items, 1, capacity),
        x.new_empty(items, 1, rows),
        x.new_empty(items, 1, cols if y is None else y.shape[2]),
    ]


_solve_operator = torch.library.custom_op("maskopt::transport_plan", _solve, mutates_args=())
_solve_operator.register_fake(_empty)
