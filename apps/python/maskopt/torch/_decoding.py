"""The causal rule beside a KV cache, which holds the keys but not the queries that loaded them."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from .._stream import CausalStream
from ._builder import Lists
from ._factors import Factors
from ._mask import SparseMask, stacked_mask
from ._sequences import Array, Part
from ._tensors import operands

# The options that mean the same however long the sequence grows.
_STREAM_OPTIONS = ("width", "max_load", "window", "global_keys")
_NO_KEYS = np.empty(0, np.int32)


def cannot_decode(reason: str) -> ValueError:
    return ValueError(f"cannot decode with this KV cache, as {reason}: pass use_cache=False")


class History:
    """One layer's queries so far, and a stream for each sequence and head.

    A cache may be cropped, reordered or copied between steps. So a sequence is known by the keys
    of its first head, and one that was cropped or copied is streamed again from its start.
    """

    def __init__(self, query: Tensor, key: Tensor, real: Tensor) -> None:
        """`real` is [batch, tokens], false for padding."""
        self._queries = [query.detach()]
        self._marks, self._real = _marks(key), real.numpy(force=True).copy()
        self._streams: dict[int, list[CausalStream]] = {}

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_streams": {}}

    def extend(
        self, query: Tensor, key: Tensor, real: Tensor, scale: float | None, options: dict[str, Any]
    ) -> SparseMask:
        """The rows of the new queries. `key` and `real` cover the earlier tokens too."""
        for name, value in options.items():
            if name not in _STREAM_OPTIONS or not isinstance(value, int | None):
                raise cannot_decode(f"the option {name} needs the whole sequence")
        batch, heads, new, _ = query.shape
        past = key.shape[2] - new
        self._follow(_marks(key), real.numpy(force=True).copy(), past)
        self._queries.append(query.detach())
        first = past if len(self._streams) == batch else 0
        query = self._queries[-1] if first else torch.cat(self._queries, dim=2)
        queries, keys = _vectors(query, key.detach()[:, :, first:], scale)

        rows = []
        for b in range(batch):
            streams = self._streams.get(b) or [CausalStream(**options) for _ in range(heads)]
            self._streams[b] = streams
            positions = self._real[b].nonzero()[0].astype(np.int32)
            waiting = positions[len(streams[0]) :].tolist()
            for stream, own_queries, own_keys in zip(streams, queries[b], keys[b], strict=True):
                own = [_NO_KEYS] * new
                for at in waiting:
                    chosen = stream.push(query=own_queries[at - first], key=own_keys[at - first])
                    if at >= past:
                        own[at - past] = positions.take(chosen)
                rows += own
        lists = Lists(np.cumsum([0, *map(len, rows)]), np.concatenate(rows))
        return stacked_mask(lists, (batch, heads, new, key.shape[2]))

    def _follow(self, marks: Array, real: Array, past: int) -> None:
        """Does to the queries and streams what was done to the cache since the last step."""
        origins = [self._origin(b, marks[b, :past], real[b, :past]) for b in range(len(marks))]
        cropped = past != self._real.shape[1]
        if cropped or origins != list(range(len(self._real))):
            self._queries = [torch.cat(self._queries, dim=2)[origins, :, :past]]
            left = {} if cropped else self._streams
            self._streams = {b: left.pop(at) for b, at in enumerate(origins) if at in left}
        self._marks, self._real = marks, real

    def _origin(self, b: int, marks: Array, real: Array) -> int:
        """Which of the known sequences begins with these tokens."""
        past = len(real)
        for known in sorted(range(len(self._real)), key=lambda each: each != b):
            same_keys = np.array_equal(self._marks[known, :past], marks)
            if same_keys and np.array_equal(self._real[known, :past], real):
                return known
        raise cannot_decode("its keys or its mask are not those that this layer has seen")


def _marks(key: Tensor) -> Array:
    """The bits of the first head's keys, under which NaN equals itself."""
    marks: Array = key.detach()[:, 0].to("cpu", torch.float32, copy=True).numpy().view(np.int32)
    return marks


def _vectors(query: Tensor, key: Tensor, scale: float | None) -> tuple[Array, Array]:
    """Queries and keys for each head, scaled just as the solve of a whole sequence has them."""
    given = operands(query, key, key, None, None, scale, enable_gqa=True)
    factors = Factors(given.query, given.key, given.scale).scores(Part.whole(given.shape))
    queries, keys = (factors[name].astype(np.float64) for name in ("queries", "keys"))
    return queries, np.broadcast_to(keys, queries.shape)
