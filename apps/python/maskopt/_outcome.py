"""What every solver reports besides its answer: progress, and the proof that there is none."""

from collections.abc import Callable
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray


class Progress(NamedTuple):
    """How far a solve has come. `fraction` is an estimate from 0 to 1 that never falls."""

    stage: str
    fraction: float
    seconds: float


def listener_for(
    progress: Callable[[Progress], object] | None,
) -> Callable[[str, float, float], object] | None:
    """The caller's callback in the form that the extension calls."""
    if progress is None:
        return None
    return lambda stage, fraction, seconds: progress(Progress(stage, fraction, seconds))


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
