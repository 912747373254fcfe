"""What every solver reports besides its answer: progress, and the proof that there is none."""

import math
from collections.abc import Callable
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from . import _core


class Progress(NamedTuple):
    """How far a solve has come. `fraction` is an estimate from 0 to 1 that never falls."""

    stage: str
    fraction: float
    seconds: float


def limits(
    threads: int | None, time_limit: float | None, progress: Callable[[Progress], object] | None
) -> _core.Limits:
    """The arguments that every solver ends with, as the extension takes them."""
    listener = None if progress is None else lambda *now: progress(Progress(*now))
    return _core.Limits(threads or 0, math.inf if time_limit is None else time_limit, listener)


class Infeasible(Exception):
    """No answer exists, because the listed `rows` and `keys` have `need` > `room`.

    If `short_side` is "rows", `need` is the sum of the rows' widths, and `room` is the sum of the
    keys' maximum loads plus the number of allowed pairs from these rows to any other key.
    If it is "keys", `need` is the sum of the keys' minimum loads, and `room` is the sum of the
    rows' widths plus the number of allowed pairs from any other row to these keys.
    For transport, `rows` are sources, `keys` are all the targets with mass that they may reach,
    and `need` and `room` are the masses of each.
    `item` is the position in the flattened batch.
    """

    def __init__(
        self,
        message: str,
        item: int,
        short_side: Literal["rows", "keys"],
        rows: NDArray[np.int32],
        keys: NDArray[np.int32],
        need: float,
        room: float,
    ) -> None:
        # Pickle rebuilds an exception from these, as when it leaves a worker process.
        super().__init__(message, item, short_side, rows, keys, need, room)
        self.item = item
        self.short_side = short_side
        self.rows = rows
        self.keys = keys
        self.need = need
        self.room = room

    def __str__(self) -> str:
        return str(self.args[0])
