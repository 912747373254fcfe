"""Checks the tensors of a call, and brings them to the form that the operators take."""

import math
from typing import Any, NamedTuple

import torch
from numpy.typing import NDArray
from torch import Tensor

# An additive mask forbids a pair with this or less. Models write -inf, their type's lowest number,
# -1e9, or -1e4, which bfloat16 rounds to -9984.
FORBIDDEN = -9e3


def to_host(tensor: Tensor) -> NDArray[Any]:
    """A contiguous array, which shares memory with a contiguous CPU tensor."""
    array: NDArray[Any] = tensor.contiguous().numpy(force=True)
    return array


def to_device(like: Tensor, *arrays: NDArray[Any]) -> tuple[Tensor, ...]:
    return tuple(torch.from_numpy(array).to(like.device) for array in arrays)


def working_type(*tensors: Tensor) -> torch.dtype:
    """The kernels take float32 and float64."""
    for tensor in tensors:
        if not tensor.is_floating_point():
            raise ValueError(f"tensors must be of a floating-point type, not {tensor.dtype}")
    wide = any(tensor.dtype == torch.float64 for tensor in tensors)
    return torch.float64 if wide else torch.float32


def permits(attn_mask: Tensor) -> Tensor:
    """Which entries of a boolean or additive mask leave their pair allowed."""
    return attn_mask if attn_mask.dtype == torch.bool else ~(attn_mask <= FORBIDDEN)


def is_sound(query: Tensor) -> Tensor:
    """Which rows have a finite squared length, and so finite scores with any like them."""
    return query.square().sum(-1).isfinite()


def with_axes(tensor: Tensor, count: int) -> Tensor:
    return tensor if tensor.ndim == count else tensor[(None,) * (count - tensor.ndim)]


def common_batch(*shapes: tuple[int, ...]) -> tuple[int, ...]:
    try:
        return tuple(torch.broadcast_shapes(*shapes))
    except RuntimeError:
        raise ValueError(f"the batch axes {list(map(tuple, shapes))} do not broadcast") from None


def fitted(tensor: Tensor, shape: tuple[int, ...], name: str) -> Tensor:
    """The tensor with as many axes as a shape to which it must broadcast. It is not expanded."""
    pairs = zip(tensor.shape[::-1], shape[::-1], strict=False)
    if tensor.ndim > len(shape) or any(own != 1 and own != full for own, full in pairs):
        raise ValueError(f"{name} has shape {tuple(tensor.shape)}, which does not fit {shape}")
    return with_axes(tensor, len(shape))


class Operands(NamedTuple):
    """Each tensor has four axes. Keys and values may have fewer heads than the queries."""

    query: Tensor
    key: Tensor
    value: Tensor
    attn_mask: Tensor | None
    query_mask: Tensor | None
    """[batch, heads, queries, 1], or less by broadcasting."""
    scale: float
    axes: int
    dtype: torch.dtype
    """The output's."""

    @property
    def has_bias(self) -> bool:
        return self.attn_mask is not None and self.attn_mask.dtype != torch.bool

    @property
    def may_have_guests(self) -> bool:
        """See `Part.guests`."""
        square = self.query.shape[2] == self.key.shape[2]
        return self.attn_mask is not None and self.query_mask is None and square

    def widened(self) -> "Operands":
        real = working_type(self.query)
        return Operands(self.query.to(real), self.key.to(real), self.value.to(real), *self[3:])

    def as_output(self, out: Tensor) -> Tensor:
        return (out if self.axes == 4 else out.reshape(out.shape[4 - self.axes :])).to(self.dtype)

    @property
    def shape(self) -> tuple[int, int, int, int]:
        """[batch, heads, queries, keys]"""
        batch, heads, queries, _ = self.query.shape
        return batch, heads, queries, self.key.shape[2]


def operands(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attn_mask: Tensor | None,
    query_mask: Tensor | bool | None,
    scale: float | None,
    enable_gqa: bool,
    may_be_narrow: bool = False,
) -> Operands:
    """With `may_be_narrow`, tensors of one 16-bit type keep it until they are `widened`."""
    given = (query, key, value)
    if not all(2 <= tensor.ndim <= 4 for tensor in given):
        raise ValueError(_shapes(given, "each must be [batch, heads, tokens, dim], or its end"))
    real = working_type(*given)
    if may_be_narrow and query.dtype == key.dtype == value.dtype:
        real = query.dtype
    q, k, v = (with_axes(tensor, 4) for tensor in given)
    if q.shape[3] != k.shape[3] or k.shape[2] != v.shape[2] or q.shape[3] == 0:
        raise ValueError(_shapes(given, "keys need the queries' dim and the values' tokens"))
    batch, heads = _common(q, k, v, axis=0), _common(q, k, v, axis=1)
    if any(tensor.shape[0] != 1 and tensor.shape[0] != batch for tensor in (q, k, v)):
        raise ValueError(_shapes(given, "their batches differ"))
    for own in (k.shape[1], v.shape[1]):
        if own != 1 and own != heads and not (enable_gqa and own > 0 and heads % own == 0):
            raise ValueError(_shapes(given, "fewer key heads need enable_gqa, and must divide"))

    shape = (batch, heads, q.shape[2], k.shape[2])
    if attn_mask is not None:
        if attn_mask.dtype != torch.bool and not attn_mask.is_floating_point():
            raise ValueError(f"attn_mask must be boolean or additive, not {attn_mask.dtype}")
        attn_mask = fitted(attn_mask, shape, "attn_mask")
    if query_mask is not None:
        flags = torch.as_tensor(query_mask, device=q.device).bool()
        flags = flags[:, None] if query.ndim == 4 and flags.ndim == 2 else flags
        query_mask = fitted(flags, shape[:3], "query_mask")[..., None]
    return Operands(
        _packed(q, batch, heads, real),
        _packed(k, batch, k.shape[1], real),
        _packed(v, batch, v.shape[1], real),
        attn_mask,
        query_mask,
        1 / math.sqrt(q.shape[3]) if scale is None else scale,
        max(query.ndim, key.ndim, value.ndim),
        _output_type(value),
    )


def _packed(tensor: Tensor, batch: int, heads: int, real: torch.dtype) -> Tensor:
    if tensor.shape[0] != batch or tensor.shape[1] != heads:
        tensor = tensor.expand(batch, heads, -1, -1)
    if tensor.dtype == real:
        return tensor.contiguous()
    return tensor.to(real, memory_format=torch.contiguous_format)


def _output_type(value: Tensor) -> torch.dtype:
    """As `scaled_dot_product_attention` has it."""
    device = value.device.type
    narrowed = torch.amp.is_autocast_available(device) and torch.is_autocast_enabled(device)
    if narrowed and value.dtype != torch.float64:
        return torch.get_autocast_dtype(device)
    return value.dtype


def _common(*tensors: Tensor, axis: int) -> int:
    """The first length that is not 1."""
    for tensor in tensors:
        length: int = tensor.shape[axis]
        if length != 1:
            return length
    return 1


def _shapes(given: tuple[Tensor, ...], fault: str) -> str:
    query, key, value = (tuple(tensor.shape) for tensor in given)
    return f"query {query}, key {key} and value {value} do not fit: {fault}"


def detached(tensor: Tensor | None) -> Tensor | None:
    return None if tensor is None else tensor.detach()
