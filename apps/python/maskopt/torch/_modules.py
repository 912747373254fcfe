"""Balanced attention, transport attention and the transport loss as modules."""

from typing import Any

import torch
from torch import Tensor, distributed
from torch.utils.module_tracker import ModuleTracker

from .._masks import as_whole
from . import _device, _edges
from ._balanced import attend, reused, solve_mask
from ._mask import SparseMask
from ._state import StatefulModule
from ._tensors import Operands, operands
from ._transport import TransportWeights, solve_weights
from ._transport_cost import transport_cost


class _Attention(StatefulModule):
    """Takes the arguments of `scaled_dot_product_attention`, and has no parameters."""

    def __init__(self, dropout_p: float, process_group: Any, options: dict[str, Any]) -> None:
        super().__init__()
        self.dropout_p = dropout_p
        self.process_group = process_group
        self.options = options
        self._kept: dict[str, Tensor] = {}
        self._before_step: dict[str, Tensor] = {}

    def forward(
        self,
        query: Tensor,
        key: Tensor,
        value: Tensor,
        attn_mask: Tensor | None = None,
        dropout_p: float | None = None,
        is_causal: bool = False,
        *,
        scale: float | None = None,
        enable_gqa: bool = False,
        query_mask: Tensor | bool | None = None,
    ) -> Tensor:
        narrow = _device.serves(query)
        given = operands(query, key, value, attn_mask, query_mask, scale, enable_gqa, narrow)
        if dropout_p is None:
            dropout_p = self.dropout_p if self.training else 0.0
        return self._attend(given, is_causal, dropout_p)

    def _attend(self, given: Operands, causal: bool, dropout_p: float) -> Tensor:
        raise NotImplementedError

    def state(self) -> dict[str, Tensor]:
        return self._kept

    def restore(self, state: dict[str, Tensor]) -> None:
        self._kept = state

    def _begin_step(self) -> bool:
        """False if activation checkpointing is repeating a step, from the state that it had."""
        if ModuleTracker().is_bw:
            return False
        self._before_step = self._kept
        return True

    def _keep(self, state: dict[str, Tensor]) -> None:
        """Every process of a distributed run keeps the state of the first."""
        # What is made in inference mode could not be saved for a later step's backward pass.
        with torch.inference_mode(False):
            box = [{name: each.to("cpu", copy=each.is_inference()) for name, each in state.items()}]
        if distributed.is_available() and distributed.is_initialized():
            distributed.broadcast_object_list(box, group=self.process_group, group_src=0)
        self._kept = box[0]

    def extra_repr(self) -> str:
        return ", ".join(f"{name}={value!r}" for name, value in self.options.items())


class BalancedAttention(_Attention):
    """`balanced_attention`. By default it solves for every input, and keeps nothing.

    Args:
        width: With `options`, as for `maskopt.balance`.
        refresh_every: In training, solves on every so many calls, from the last prices, and keeps
            the mask in between. A kept mask pairs positions, not tokens: if the next batch holds
            other tokens, its loads stay even but its keys are no longer the best. A call with
            another shape or with padding, and any call in evaluation, gets a solve of its own.
        dropout_p: Applies in training.
        process_group: The processes that keep one state. By default all.
    """

    state_names = ("steps", "form", "row_start", "columns", "key_prices")

    def __init__(
        self,
        width: Any,
        *,
        refresh_every: int | None = None,
        dropout_p: float = 0.0,
        process_group: Any = None,
        **options: Any,
    ) -> None:
        self.causal = bool(options.pop("causal", False))
        super().__init__(dropout_p, process_group, {"width": width, **options})
        if refresh_every is not None and as_whole(refresh_every, "refresh_every") == 0:
            raise ValueError("refresh_every must be at least 1")
        self.refresh_every = refresh_every

    def _attend(self, given: Operands, causal: bool, dropout_p: float) -> Tensor:
        causal = causal or self.causal
        if self.training and self.refresh_every is not None:
            mask = self._step(given, causal, self.refresh_every)
        else:
            mask = solve_mask(given, causal, **self.options)
        return attend(given, mask, dropout_p)

    @torch.compiler.disable  # type: ignore[untyped-decorator]
    def _step(self, given: Operands, causal: bool, period: int) -> SparseMask:
        fresh = self._begin_step()
        kept = self._before_step
        steps = int(kept.get("steps", 0))
        plain = given.attn_mask is None and given.query_mask is None
        form = [*given.shape, causal, plain]
        last = None
        if "form" in kept and kept["form"].tolist() == form:
            last = SparseMask(kept["row_start"], kept["columns"], form[3], kept["key_prices"])
        due = steps % period == 0
        if last is not None and plain and not due:
            mask = reused(last, given, causal=False)
        else:
            # Prices would change the causal rule's choice, and could carry later tokens into it.
            may_be_causal = causal or (given.attn_mask is not None and given.attn_mask.shape[2] > 1)
            start = {"warm_start": last} if last is not None and not may_be_causal else {}
            mask = solve_mask(given, causal, **{**self.options, **start})
        if fresh and due:
            self._keep(
                {
                    "form": torch.tensor(form),
                    "row_start": mask.row_start,
                    "columns": mask.columns,
                    "key_prices": mask.key_prices,
                }
            )
        if fresh:
            self._kept = {**self._kept, "steps": torch.tensor(steps + 1)}
        return mask


class TransportAttention(_Attention):
    """`transport_attention`.

    Args:
        density: With `options`, as for `transport_attention`.
        warm_start: In training, starts each solve from the potentials of the last. That changes
            the time taken, and the weights only within the tolerance.
        dropout_p: Applies in training.
        process_group: The processes that keep one state. By default all.
    """

    state_names = ("potentials",)

    def __init__(
        self,
        density: float = 1 / 8,
        *,
        warm_start: bool = False,
        dropout_p: float = 0.0,
        process_group: Any = None,
        **options: Any,
    ) -> None:
        super().__init__(dropout_p, process_group, {"density": density, **options})
        self.warm_start = warm_start

    def _attend(self, given: Operands, causal: bool, dropout_p: float) -> Tensor:
        given = given.widened()
        if self.training and self.warm_start:
            plan = self._step(given, causal)
        else:
            plan = solve_weights(given, causal, **self.options)
        return _edges.weigh_values(plan.mask, plan.weights, given, dropout_p)

    @torch.compiler.disable  # type: ignore[untyped-decorator]
    def _step(self, given: Operands, causal: bool) -> TransportWeights:
        fresh = self._begin_step()
        start = self._before_step.get("potentials")
        fits = start is not None and start.shape == (*given.shape[:2], given.shape[3])
        plan = solve_weights(given, causal, warm_start=start if fits else None, **self.options)
        if fresh:
            self._keep({"potentials": plan.potentials})
        return plan


class TransportCost(torch.nn.Module):  # type: ignore[misc]
    """`transport_cost` with fixed options, as its mean or sum over the batch, or as it is."""

    def __init__(self, reduction: str = "mean", **options: Any) -> None:
        super().__init__()
        if reduction not in ("mean", "sum", "none"):
            raise ValueError(f"reduction must be 'mean', 'sum' or 'none', not {reduction!r}")
        self.reduction = reduction
        self.options = options

    def forward(
        self,
        x: Tensor,
        y: Tensor | None = None,
        source: Tensor | None = None,
        target: Tensor | None = None,
    ) -> Tensor:
        costs = transport_cost(x, y, source=source, target=target, **self.options)
        return costs if self.reduction == "none" else getattr(costs, self.reduction)()
