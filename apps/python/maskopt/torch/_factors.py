"""A call's queries and keys on the host, as the scores that the solvers take."""

import math
from functools import cached_property
from typing import Any

import numpy as np
from torch import Tensor

from .._masks import MaskResult
from .._stats import top_w
from ._sequences import Array, Part
from ._tensors import is_sound

DECISIVE_PRICE = 1e30
"""Outweighs any score, and is still finite in float32."""


class Factors:
    """The solvers refuse NaN and infinity, so those count as 0 here."""

    def __init__(self, query: Tensor, key: Tensor, scale: float) -> None:
        self._given_query = query
        self._scale = scale
        self._query, self._key = (_finite(each.numpy(force=True)) for each in (query, key))
        heads, key_heads = query.shape[1], key.shape[1]
        if key_heads not in (1, heads):
            self._key = self._key.repeat(heads // key_heads, axis=1)

    def scores(self, part: Part, sign: int = 1) -> dict[str, Any]:
        """The solvers' keywords for scale × q·k + bias. A dense table is multiplied by `sign`."""
        return self._keywords(part, part.pick(self._query, part.queries), part.bias, sign)

    def best_keys(
        self, guests: Part, prices: Array, width: Any, allowed: Any, threads: int
    ) -> MaskResult:
        """Each guest's best by score − price, for prices [batch, heads, keys].

        One that is not sound gets none, lest it spoil the gradients of real keys and values.
        """
        query, sound = (guests.pick(each, guests.queries) for each in (self._query, self._sound))
        if not sound.all():
            query, width = np.where(sound[..., None], query, 0), width * sound
        bias = (0 if guests.bias is None else guests.bias) - prices[:, :, None]
        scores = self._keywords(guests, query, bias, sign=1)
        return top_w(**scores, width=width, allowed=allowed, threads=threads)

    @cached_property
    def _sound(self) -> Array:
        sound: Array = is_sound(self._given_query).numpy(force=True)
        return sound

    def _keywords(self, part: Part, query: Array, bias: Array | None, sign: int) -> dict[str, Any]:
        key = part.pick(self._key, part.keys)
        if bias is not None and bias.shape[-2] > 1:
            table = sign * (self._scale * query @ key.swapaxes(2, 3) + bias)
            return {"scores" if sign > 0 else "cost": table}
        # The solvers divide by the root of the dimension. A bias for each key is one more.
        root = math.sqrt(query.shape[3] + (bias is not None))
        if not math.isclose(self._scale * root, 1, rel_tol=1e-15):
            query = query * (self._scale * root)
        if bias is not None:
            finite = np.maximum(bias[..., 0, :], np.float32(-DECISIVE_PRICE))
            query, key = _with_column(query, np.array(root)), _with_column(key, finite)
        return {"queries": query, "keys": key}


def _finite(factors: Array) -> Array:
    finite = np.isfinite(factors)
    return factors if finite.all() else np.where(finite, factors, 0)


def _with_column(factors: Array, column: Array) -> Array:
    rows = np.broadcast(factors[..., 0], column).shape
    wider = np.empty((*rows, factors.shape[-1] + 1), factors.dtype)
    wider[..., :-1], wider[..., -1] = factors, column
    return wider
