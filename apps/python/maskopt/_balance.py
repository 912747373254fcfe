"""Balanced masks."""

import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import sparse

from . import _core
from ._arrays import Shape, as_counts, as_integers, as_numbers, broadcast, packed
from ._export import block_mask
from ._masks import MaskResult, as_whole
from ._outcome import Progress, limits
from ._scores import gather

if TYPE_CHECKING:
    from torch.nn.attention.flex_attention import BlockMask


@dataclass(repr=False, eq=False)
class BalanceResult(MaskResult):
    """A mask and its prices, unless the time limit came first.

    The greedy and causal methods give the status "feasible". With a block size, `shape` and the
    mask count tiles.
    """

    objective: float
    """The mask's total score, summed over a batch."""
    bound: float
    """No mask with these degrees scores more."""
    min_load: int
    """The load of the idlest key."""
    max_load: int
    """The load of the busiest key, global keys aside."""
    iterations: int
    block: int
    """The side of a tile."""

    _tokens: tuple[int, int]
    _classes: int
    _query_classes: NDArray[np.int32]
    _key_prices: NDArray[np.float64]
    _objectives: NDArray[np.float64]
    _trace: Iterable[dict[str, Any]]

    @property
    def key_prices(self) -> NDArray[np.float64]:
        """[batch..., classes if any, keys].

        In an optimal mask each query's keys, less those forced, are its best by score − price.
        """
        self._require_solved()
        classes = (self._classes,) if self._classes else ()
        return self._key_prices.reshape(*self.shape[:-2], *classes, self.shape[-1])

    @property
    def query_classes(self) -> NDArray[np.int32] | None:
        """Each query's class, [batch..., queries], or None if there are no classes."""
        self._require_solved()
        return self._query_classes.reshape(self.shape[:-1]) if self._classes else None

    @property
    def objectives(self) -> NDArray[np.float64]:
        """The total score of each item: [batch...]."""
        self._require_solved()
        return self._objectives.reshape(self.shape[:-2])

    @cached_property
    def trace(self) -> list[dict[str, Any]]:
        """One record an iteration, as `pandas.DataFrame` takes them."""
        return list(self._trace)

    def block_mask(self, *, mask_mod: Any = None, device: Any = "cpu") -> "BlockMask":
        """The tiles as FlexAttention's `BlockMask`. See `maskopt.block_mask`."""
        return block_mask(self, self.block, self._tokens, mask_mod=mask_mod, device=device)

    def __repr__(self) -> str:
        return (
            f"BalanceResult(status={self.status!r}, shape={self.shape}, "
            f"objective={self.objective:.10g}, loads={self.min_load}..{self.max_load}, "
            f"seconds={self.seconds:.3g})"
        )


def balance(
    scores: "ArrayLike | sparse.sparray | sparse.spmatrix | None" = None,
    *,
    queries: ArrayLike | None = None,
    keys: ArrayLike | None = None,
    edges: ArrayLike | tuple[ArrayLike, ArrayLike, ArrayLike] | None = None,
    width: ArrayLike,
    allowed: "ArrayLike | sparse.sparray | sparse.spmatrix | None" = None,
    min_load: ArrayLike | None = None,
    max_load: ArrayLike | None = None,
    most_even: bool = False,
    classes: int | str | ArrayLike | None = None,
    locality: float = 0.0,
    window: int | None = None,
    global_keys: int = 0,
    block: int | None = None,
    causal: bool = False,
    method: Literal["exact", "greedy"] = "exact",
    warm_start: BalanceResult | ArrayLike | None = None,
    trace_bounds: bool = False,
    threads: int | None = None,
    time_limit: float | None = None,
    progress: Callable[[Progress], object] | None = None,
) -> BalanceResult:
    """The mask of largest total score with `width` keys a query and every key's load in bounds.

    Args:
        scores: An array or CPU tensor [batch..., queries, keys], in which -inf forbids a pair, or
            a SciPy sparse matrix, in which an absent pair is forbidden.
        queries: With `keys` and in place of `scores`: [batch..., queries, d]. A score is q·k/√d.
        keys: [batch..., keys, d].
        edges: In place of `scores`: a table of row, column and score, or a tuple of those lists.
        width: How many keys a query keeps: one number, or one for each query.
        allowed: A dense or sparse mask of the pairs that may be chosen.
        min_load: The fewest queries that a key serves: one number, or one for each key.
        max_load: The most. With neither bound, loads are the floor or ceiling of the mean. With
            one, the other is open.
        most_even: Where floor and ceiling cannot be met, or within given bounds, make the largest
            load as small as can be, and then the score as large.
        classes: Loads are even within each class of queries too. A number K makes quantiles of the
            top-w score, "position:K" runs of queries, and an array gives each query a label.
        locality: Subtracts locality × |i − j| / keys from each score.
        window: Forces the allowed keys within this distance of each query.
        global_keys: Forces the first keys, and exempts them from the loads.
        block: Balances tiles of this side. Every other option and the result then count tiles.
        causal: Row i chooses among keys 0 to i, and depends on no later token. `max_load` is a hard
            cap, by default twice the width.
        method: "greedy" meets the same degrees sooner, and gives up a little score.
        warm_start: An earlier result, or its key prices. It changes the time, never the optimum.
            The greedy and causal methods start from its prices.
        trace_bounds: Fills the trace's column `bound`, at the cost of a pass for each iteration.
        threads: By default OpenMP's. The mask does not depend on it.
        time_limit: Seconds after which the result has the status "time_limit" and no mask.
        progress: Called on this thread about 20 times a second. An exception ends the solve.

    Raises:
        ValueError: The input is malformed.
        Infeasible: No such mask exists. The exception carries the proof.
    """
    if method not in ("exact", "greedy"):
        raise ValueError(f"method must be 'exact' or 'greedy', not {method!r}")
    batch, tokens = gather(scores, queries, keys, edges, allowed)
    side = 1 if block is None else as_whole(block, "block")
    shape = tokens if side <= 1 else (*tokens[:-2], -(-tokens[-2] // side), -(-tokens[-1] // side))
    key_shape = (*shape[:-2], shape[-1])
    widths = as_counts(width, shape[:-1], "width")
    fields = _core.balance(
        batch,
        widths,
        as_counts(min_load, key_shape, "min_load"),
        as_counts(max_load, key_shape, "max_load"),
        bool(most_even),
        *_class_rule(classes, shape[:-1]),
        float(locality),
        None if window is None else as_whole(window, "window"),
        as_whole(global_keys, "global_keys"),
        side,
        bool(causal),
        method == "greedy",
        _starting_prices(warm_start, key_shape, classes is not None),
        bool(trace_bounds),
        limits(threads, time_limit, progress),
    )
    widest = min(max(widths), shape[-1]) if causal else max(widths)
    return BalanceResult(
        shape=shape, block=side, _tokens=(tokens[-2], tokens[-1]), _widest=widest, **fields
    )


def _class_rule(classes: int | str | ArrayLike | None, query_shape: Shape) -> tuple[str, list[int]]:
    if classes is None:
        return "", []
    if isinstance(classes, str):
        if match := re.fullmatch(r"(position:)?(\d{1,18})", classes):
            return "position" if match[1] else "score", [int(match[2])]
        raise ValueError(f"classes must be a number, 'position:K' or labels, not {classes!r}")
    labels = as_numbers(classes, "classes")
    if labels.ndim == 0:
        return "score", [as_whole(classes, "classes")]
    whole = as_integers(
        labels.view(np.uint8) if labels.dtype == bool else labels, np.int64, "classes"
    )
    return "label", broadcast(whole, query_shape, "classes").ravel().tolist()


def _starting_prices(
    warm_start: BalanceResult | ArrayLike | None, key_shape: Shape, by_class: bool
) -> NDArray[np.float64] | None:
    if isinstance(warm_start, BalanceResult):
        warm_start = None if warm_start.status == "time_limit" else warm_start.key_prices
    if warm_start is None:
        return None
    prices = as_numbers(warm_start, "warm_start")
    classes = prices.shape[-2:-1] if by_class else ()
    shape = (*key_shape[:-1], *classes, key_shape[-1])
    return packed(broadcast(prices, shape, "warm_start"), np.float64)
