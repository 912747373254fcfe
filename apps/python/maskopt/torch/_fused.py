"""The GPU module's attention kernels as operators. They store no scores, and read narrow types."""

from typing import Any

import torch
from torch import Tensor

from . import _device


def _empty(*given: Any) -> tuple[Tensor, Tensor]:
    _, _, query, _, value, _ = given
    rows = query.shape[:3]
    return query.new_empty(*rows, value.shape[3]), query.new_empty(rows, dtype=torch.float32)


def _forward(
    row_start: Tensor, columns: Tensor, query: Tensor, key: Tensor, value: Tensor, scale: float
) -> tuple[Tensor, Tensor]:
    """The output, and each row's log Σ exp(score)."""
    out, log_sums = _empty(row_start, columns, query, key, value, scale)
    _device.attend(row_start, columns, (query, key, value, out), log_sums, scale)
    return out, log_sums


def _empty_gradients(*given: Any) -> list[Tensor]:
    return [tensor.new_empty(tensor.shape) for tensor in given[2][:3]]


def _gradients(
    row_start: Tensor,
    columns: Tensor,
    tensors: list[Tensor],
    log_sums: Tensor,
    upstream: Tensor,
    scale: float,
) -> list[Tensor]:
    gradients = _empty_gradients(row_start, columns, tensors)
    _device.attend(row_start, columns, tuple(tensors), log_sums, scale, (*gradients, upstream))
    return gradients


def _save(ctx: Any, inputs: tuple[Any, ...], output: tuple[Tensor, Tensor]) -> None:
    ctx.save_for_backward(*inputs[:5], *output)
    ctx.mark_non_differentiable(output[1])
    ctx.scale = inputs[5]


def _backward(ctx: Any, upstream: Tensor, _: Tensor) -> tuple[Tensor | None, ...]:
    row_start, columns, *tensors, log_sums = ctx.saved_tensors
    return (
        None,
        None,
        *_gradients_operator(row_start, columns, tensors, log_sums, upstream, ctx.scale),
        None,
    )


_gradients_operator = torch.library.custom_op(
    "maskopt::fused_attention_gradients", _gradients, mutates_args=()
)
_gradients_operator.register_fake(_empty_gradients)
fused_attention = torch.library.custom_op("maskopt::fused_attention", _forward, mutates_args=())
fused_attention.register_fake(_empty)
fused_attention.register_autograd(_backward, setup_context=_save)
