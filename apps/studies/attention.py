"""The kinds of attention that are compared. Each pickles, so another process can measure it."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from scipy import sparse
from torch import Tensor

import maskopt
import maskopt.torch as mt

from .device import mixed_precision

# On shorter sequences PyTorch's fused kernel is faster in float32.
_LEAST_TOKENS_FOR_BFLOAT16 = 256
# Each sweep is paid for again in the backward pass, and the second stage makes up the rest.
_SINKHORN_SWEEPS = 3
# Keeps the scale of a key that no query wants finite.
_LEAST_SUM = 1e-9


@dataclass(frozen=True)
class Dense:
    causal: bool = False

    def __call__(self, query: Tensor, key: Tensor, value: Tensor) -> Tensor:
        with mixed_precision(query.shape[2] >= _LEAST_TOKENS_FOR_BFLOAT16):
            return torch.nn.functional.scaled_dot_product_attention(
                query, key, value, is_causal=self.causal
            )


def logits(query: Tensor, key: Tensor) -> Tensor:
    return (query * query.shape[3] ** -0.5) @ key.mT


def written_out(query: Tensor, key: Tensor, value: Tensor) -> Tensor:
    """Dense attention that holds every weight, as the fused kernel does not."""
    return logits(query, key).softmax(3) @ value


def sinkhorn(query: Tensor, key: Tensor, value: Tensor) -> Tensor:
    """Dense attention whose keys receive nearly equal weight: a cheap likeness of transport."""
    weights = logits(query, key).softmax(3)
    by_row = torch.ones_like(query[..., :1])
    for _ in range(_SINKHORN_SWEEPS):
        by_column = 1 / (by_row.mT @ weights + _LEAST_SUM).mT
        by_row = 1 / (weights @ by_column)
    return by_row * (weights @ (by_column * value))


@dataclass(frozen=True)
class Sparse:
    """Softmax on `width` keys a query, or on all earlier ones if those are fewer."""

    width: int
    causal: bool = False
    window: int | None = None
    global_keys: int = 0

    def mask(self, query: Tensor, key: Tensor) -> mt.SparseMask:
        raise NotImplementedError

    def __call__(self, query: Tensor, key: Tensor, value: Tensor) -> Tensor:
        return mt.balanced_attention(query, key, value, mask=self.mask(query, key))

    def forced(self, tokens: int) -> NDArray[np.bool_]:
        """The pairs of the window and the global keys."""
        distance = _distances(tokens)
        pairs = distance <= (-1 if self.window is None else self.window)
        pairs[:, : self.global_keys] = True
        return np.tril(pairs) if self.causal else pairs


@dataclass(frozen=True)
class Balanced(Sparse):
    cap: int | None = None
    """The largest load, with no least. By default loads are even, or at most 2w if causal."""

    def mask(self, query: Tensor, key: Tensor) -> mt.SparseMask:
        return mt.balanced_mask(
            query,
            key,
            is_causal=self.causal,
            width=self.width,
            window=self.window,
            global_keys=self.global_keys,
            min_load=None if self.cap is None or self.causal else 0,
            max_load=self.cap,
        )


@dataclass(frozen=True)
class Top(Sparse):
    """The best keys beside the forced ones, whatever their loads."""

    def mask(self, query: Tensor, key: Tensor) -> mt.SparseMask:
        batch, heads, tokens, _ = query.shape
        forced, free, widths = _forced_and_free(self, batch * heads, tokens)
        best = maskopt.top_w(
            queries=query.numpy(force=True),
            keys=key.numpy(force=True),
            width=widths,
            allowed=free,
            causal=self.causal,
            threads=torch.get_num_threads(),
        )
        chosen = best.mask + forced if forced.nnz else best.mask
        return mt.SparseMask.of(chosen, (batch, heads)).to(query.device)


@cache
def _forced_and_free(rule: Top, items: int, tokens: int) -> tuple[Any, Any, Any]:
    """The forced pairs of all items, the other pairs of one, and how many of those a row takes."""
    forced = rule.forced(tokens)
    stacked = sparse.csr_array(np.tile(forced, (items, 1)))
    return stacked, ~forced if forced.any() else None, rule.width - forced.sum(axis=1)


@dataclass(frozen=True)
class Fixed(Sparse):
    """A pattern that ignores the tokens: the nearest keys, or with a seed, random ones."""

    seed: int | None = None

    def mask(self, query: Tensor, key: Tensor) -> mt.SparseMask:
        return _pattern(self, *query.shape[1:3], query.device)


@cache
def _pattern(rule: Fixed, heads: int, tokens: int, device: Any) -> mt.SparseMask:
    if rule.seed is None:
        remoteness = _distances(tokens).astype(np.float64)
    else:
        remoteness = np.random.default_rng(rule.seed).random((heads, tokens, tokens))
    scores = np.where(rule.forced(tokens), 1, -remoteness)
    return mt.SparseMask.of(maskopt.top_w(scores, width=rule.width, causal=rule.causal)).to(device)


def _distances(tokens: int) -> NDArray[np.int64]:
    return np.abs(np.subtract.outer(np.arange(tokens), np.arange(tokens)))


@dataclass(frozen=True)
class Transport:
    density: float
    own_masses: int = 0
    """So many leading keys get the mass that softmax gives them. The rest share what is left."""
    sample_every: int = 1
    """Those masses come from every so-manyth query."""

    def __call__(self, query: Tensor, key: Tensor, value: Tensor) -> Tensor:
        target = self.target(query, key)
        return mt.transport_attention(query, key, value, density=self.density, target=target)

    def target(self, query: Tensor, key: Tensor) -> Tensor | None:
        if self.own_masses == 0:
            return None
        masses = mt.key_masses(query[:, :, :: self.sample_every], key)
        own, rest = masses[..., : self.own_masses], masses[..., self.own_masses :]
        return (
            torch.cat([own, rest.mean(2, keepdim=True).expand_as(rest)], 2) if rest.numel() else own
        )


def load_figures(masks: Sequence[mt.SparseMask], global_keys: int) -> dict[str, float]:
    """Over all heads of all masks. Global keys serve every query, so their loads are left out."""
    found = [maskopt.stats(mask.to_scipy(), batch=mask.columns.shape[:2]) for mask in masks]
    loads = np.stack([each.loads for each in found])
    others = loads[..., global_keys:]
    return {
        "non-zeros": float(loads.sum(axis=-1).mean()),
        "largest fan-in": float(others.max()),
        "fan-in variance": float(others.var()),
    }
