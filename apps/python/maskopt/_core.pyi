from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

version: str

class Trace:
    def __iter__(self) -> Iterator[dict[str, Any]]: ...

class ScoreBatch:
    @staticmethod
    def from_dense(scores: NDArray[Any], /) -> ScoreBatch: ...
    @staticmethod
    def from_factors(queries: NDArray[Any], keys: NDArray[Any], /) -> ScoreBatch: ...
    @staticmethod
    def from_rows(
        rows: int,
        cols: int,
        row_start: NDArray[np.int64],
        columns: NDArray[np.int32],
        values: NDArray[Any],
        /,
    ) -> ScoreBatch: ...
    @staticmethod
    def from_edges(
        rows: int,
        cols: int,
        row: NDArray[np.int32],
        column: NDArray[np.int32],
        value: NDArray[np.float64],
        /,
    ) -> ScoreBatch: ...
    def allow_dense(self, allowed: NDArray[np.bool_], /) -> None: ...
    def allow_rows(
        self, item: int, row_start: NDArray[np.int64], columns: NDArray[np.int32], /
    ) -> None: ...

def balance(
    batch: ScoreBatch,
    width: list[int],
    min_load: list[int],
    max_load: list[int],
    warm_start: NDArray[np.float64] | None,
    threads: int,
    time_limit: float,
    progress: Callable[[str, float, float], object] | None,
) -> dict[str, Any]: ...
