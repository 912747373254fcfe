"""The causal rule, one token at a time."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from . import _core
from ._arrays import as_contiguous_reals, as_numbers, packed
from ._masks import as_stack, as_whole
from ._scores import gather


class CausalStream:
    """Gives the rows of `balance(..., causal=True)` as the tokens arrive, for one head.

    The options are those of `balance`. `length` is the length of the whole sequence, which only
    `locality` needs.
    """

    def __init__(
        self,
        width: int,
        *,
        max_load: int | None = None,
        locality: float = 0.0,
        length: int | None = None,
        window: int | None = None,
        global_keys: int = 0,
    ) -> None:
        self._stream = _core.CausalStream(
            as_whole(width, "width"),
            None if max_load is None else as_whole(max_load, "max_load"),
            float(locality),
            0 if length is None else as_whole(length, "length"),
            None if window is None else as_whole(window, "window"),
            as_whole(global_keys, "global_keys"),
        )

    def push(
        self,
        scores: ArrayLike | None = None,
        *,
        query: ArrayLike | None = None,
        key: ArrayLike | None = None,
    ) -> NDArray[np.int32]:
        """The next token's keys, in ascending order.

        Give its `scores` for the keys so far and for its own, or else its `query` and `key`.
        A ValueError leaves the stream as it was.
        """
        if (query is None) != (key is None) or (scores is None) == (query is None):
            raise ValueError("give either scores, or query and key")
        if scores is not None:
            return self._stream.push(as_contiguous_reals(_vector(scores, "scores")))
        return self._stream.push(
            packed(_vector(query, "query"), np.float64), packed(_vector(key, "key"), np.float64)
        )

    def resume(
        self,
        mask: Any,
        scores: ArrayLike | None = None,
        *,
        queries: ArrayLike | None = None,
        keys: ArrayLike | None = None,
    ) -> None:
        """Starts an empty stream after a prompt, many times sooner than pushing its tokens.

        `mask` is what `balance` gave for the prompt's `scores`, or `queries` and `keys`, with the
        same options. Later tokens are pushed as scores.
        """
        batch, shape = gather(scores, queries, keys, None, None)
        if len(shape) != 2:
            raise ValueError(f"a stream follows one head, but the scores have shape {shape}")
        stack = as_stack(mask, None)
        self._stream.resume(batch, 0, stack.cols, stack.row_start, stack.columns)

    @property
    def loads(self) -> NDArray[np.int32]:
        """How many rows have taken each key so far."""
        return self._stream.loads()

    def __copy__(self) -> "CausalStream":
        """A stream that goes on from the same tokens, apart from this one."""
        other = object.__new__(CausalStream)
        other._stream = self._stream.copy()
        return other

    def __len__(self) -> int:
        return self._stream.size()


def _vector(given: Any, name: str) -> NDArray[Any]:
    array = as_numbers(given, name)
    if array.ndim != 1:
        raise ValueError(f"{name} must have one axis, but has shape {array.shape}")
    return array
