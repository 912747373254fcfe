"""The causal rule beside a KV cache, which holds the keys but not the queries that loaded them."""

import copy
import math
from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from torch import Tensor

from .._scores import gather
from .._stream import CausalStream
from ._builder import Lists
from ._factors import Factors
from ._mask import SparseMask, stacked_mask
from ._sequences import Array, Part
from ._tensors import operands, to_host, working_type

# The options that mean the same however long the sequence grows.
_STREAM_OPTIONS = ("width", "max_load", "window", "global_keys")
# Enough rows of scores for a quick product, and few enough to stay in the cache.
_ROWS_AT_ONCE = 64
_NO_KEYS = np.empty(0, np.int32)


def cannot_decode(reason: str) -> ValueError:
    return ValueError(f"cannot decode with this KV cache, as {reason}: pass use_cache=False")


class History:
    """One layer's queries so far, and a stream for each sequence and head.

    A cache may be cropped, reordered or copied between steps. So a sequence is known by the keys
    of its first head. Its first streams resume from the prompt's mask, which is then let go, so one
    that is later cropped or copied is streamed again from its start.
    """

    def __init__(self, query: Tensor, key: Tensor, real: Tensor, mask: SparseMask) -> None:
        """`real` is [batch, tokens], false for padding."""
        self._queries = [query.detach()]
        self._marks, self._real = _marks(key), real.numpy(force=True).copy()
        self._streams: dict[int, list[CausalStream]] = {}
        self._prompts = list(zip(mask.row_start, mask.columns, strict=True))

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_streams": {}}

    def extend(
        self, query: Tensor, key: Tensor, real: Tensor, scale: float | None, options: dict[str, Any]
    ) -> SparseMask:
        """The rows of the new queries. `key` and `real` cover the earlier tokens too."""
        for name, value in options.items():
            if name not in _STREAM_OPTIONS or not isinstance(value, int | np.integer | None):
                raise cannot_decode(f"the option {name} needs the whole sequence")
        batch, heads, new, _ = query.shape
        past = key.shape[2] - new
        self._follow(_marks(key), real.numpy(force=True).copy(), past)
        self._queries.append(query.detach())
        rows = []
        for b in range(batch):
            own, keys = query[b].detach(), key[b].detach()
            if b not in self._streams:
                self._streams[b] = [CausalStream(**options) for _ in range(heads)]
                if self._prompts:
                    prompt = self._queries[0][b, :, :past], keys[:, :past], self._real[b, :past]
                    _resume(self._streams[b], *prompt, scale, *self._prompts[b])
                else:
                    own = torch.cat([each[b] for each in self._queries], dim=1)
            rows += _push(self._streams[b], own, keys, self._real[b], scale, new)
        self._prompts = []
        lists = Lists(np.cumsum([0, *map(len, rows)]), np.concatenate(rows))
        return stacked_mask(lists, (batch, heads, new, key.shape[2]))

    def _follow(self, marks: Array, real: Array, past: int) -> None:
        """Does to the queries and streams what was done to the cache since the last step."""
        origins = [self._origin(b, marks[b, :past], real[b, :past]) for b in range(len(marks))]
        cropped = past != self._real.shape[1]
        if cropped or origins != list(range(len(self._real))):
            self._queries = [torch.cat(self._queries, dim=2)[origins, :, :past]]
            self._prompts = self._prompts and [self._prompts[at] for at in origins]
            known = {} if cropped else self._streams
            self._streams = {
                b: list(map(copy.copy, known[at])) for b, at in enumerate(origins) if at in known
            }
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


def _resume(
    streams: list[CausalStream],
    query: Tensor,
    key: Tensor,
    real: Array,
    scale: float | None,
    row_start: Tensor,
    columns: Tensor,
) -> None:
    """Starts one sequence's streams after these tokens, from each head's rows of their mask."""
    positions = real.nonzero()[0]
    if positions.size == 0:
        return
    given = operands(query, key, key, None, None, scale, enable_gqa=True)
    part = Part(np.arange(1), np.arange(len(streams)), positions, positions)
    factors = Factors(given.query, given.key, given.scale).scores(part)
    batch, _ = gather(None, factors["queries"], factors["keys"], None, None)
    ranks = real.cumsum(dtype=np.int32) - 1
    for head, (starts, chosen) in enumerate(zip(to_host(row_start), to_host(columns), strict=True)):
        rows = Lists(starts[: real.size + 1], chosen[: starts[real.size]])
        if positions.size < real.size:
            counts = np.diff(rows.row_start)
            rows = Lists(
                np.append(0, counts[real].cumsum()), ranks[rows.columns[real.repeat(counts)]]
            )
        streams[head]._stream.resume(batch, head, positions.size, rows.row_start, rows.columns)


def _push(
    streams: list[CausalStream],
    query: Tensor,
    key: Tensor,
    real: Array,
    scale: float | None,
    new: int,
) -> list[Array]:
    """Feeds one sequence's last queries to its streams. Returns the `new` last rows of each."""
    positions = real.nonzero()[0].astype(np.int32)
    if positions.size < real.size:
        query = query[:, real[real.size - query.shape[1] :].nonzero()[0]]
        key = key[:, positions]
    past = real.size - new
    rows = [[_NO_KEYS] * new for _ in streams]
    for first, scores in _score_rows(query, key, scale):
        tokens = positions[first : first + scores.shape[1]].tolist()
        for stream, own_scores, own_rows in zip(streams, scores, rows, strict=True):
            # The checks of the public method would take longer than the rule.
            for at, chosen in zip(tokens, map(stream._stream.push, own_scores), strict=True):
                if at >= past:
                    own_rows[at - past] = positions.take(chosen)
    return [row for own_rows in rows for row in own_rows]


def _score_rows(query: Tensor, key: Tensor, scale: float | None) -> Iterator[tuple[int, Array]]:
    """[heads, rows, keys so far] for the last tokens, in runs, each with its first token."""
    heads, rows, dim = query.shape
    real, root = working_type(query, key), math.sqrt(dim)
    query = query.to(real) * (1 if scale is None else scale * root)
    # Earlier rows must repeat the choices of the solve that served them, which ranks in float64.
    real = torch.float64 if rows > 1 else real
    query, key = query.to(real) / root, key.to(real)
    for begin in range(0, rows, _ROWS_AT_ONCE):
        run, first = query[:, begin : begin + _ROWS_AT_ONCE], key.shape[1] - rows + begin
        with torch.autocast(key.device.type, enabled=False):
            scores = run.reshape(len(key), -1, dim) @ key[:, : first + run.shape[1]].mT
        yield first, scores.nan_to_num_(0, 0, 0).view(heads, run.shape[1], -1).numpy(force=True)
