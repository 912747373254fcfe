from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

version: str

def require_memory(size: float, what: str, /) -> None: ...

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

class CausalStream:
    def __init__(
        self,
        width: int,
        max_load: int | None,
        locality: float,
        length: int,
        window: int | None,
        global_keys: int,
    ) -> None: ...
    def push(self, *lists: NDArray[Any]) -> NDArray[np.int32]: ...
    def resume(
        self,
        batch: ScoreBatch,
        item: int,
        cols: int,
        row_start: NDArray[np.int64],
        columns: NDArray[np.int32],
    ) -> None: ...
    def copy(self) -> CausalStream: ...
    def size(self) -> int: ...
    def loads(self) -> NDArray[np.int32]: ...

def balance(
    batch: ScoreBatch,
    width: list[int],
    min_load: list[int],
    max_load: list[int],
    most_even: bool,
    classes_by: str,
    classes: list[int],
    locality: float,
    window: int | None,
    global_keys: int,
    block: int,
    causal: bool,
    greedy: bool,
    warm_start: NDArray[np.float64] | None,
    trace_bounds: bool,
    limits: Limits,
) -> dict[str, Any]: ...
def transport(
    batch: ScoreBatch,
    metric: int | None,
    source: NDArray[np.float64],
    target: NDArray[np.float64],
    narrow_masses: bool,
    normalize: bool,
    entropy: float,
    quadratic: float,
    density: float,
    tolerance: float,
    hierarchy: int,
    source_groups: NDArray[np.int64],
    target_groups: NDArray[np.int64],
    lift: bool,
    preconditioner: int,
    warm_start: NDArray[np.float64],
    limits: Limits,
) -> dict[str, Any]: ...
def transport_gradient(
    items: int,
    cols: int,
    row_start: NDArray[np.int64],
    columns: NDArray[np.int32],
    mass: NDArray[np.float64],
    upstream: NDArray[np.float64],
    entropy: float,
    quadratic: float,
    threads: int,
    /,
) -> tuple[NDArray[np.float64], NDArray[np.float64], NDArray[np.float64]]: ...
def grid_cells(height: int, width: int, /) -> NDArray[np.float64]: ...

class Plan:
    @staticmethod
    def from_members(lists: dict[str, NDArray[np.int64]], /) -> Plan: ...
    @staticmethod
    def member_names() -> list[str]: ...
    @staticmethod
    def has_even_rows(array: NDArray[Any], /) -> bool: ...
    def members(self) -> dict[str, NDArray[np.int64]]: ...
    def figures(self) -> dict[str, Any]: ...
    def mask_rows(self) -> tuple[NDArray[np.int64], NDArray[np.int32]]: ...
    def multiply(
        self,
        values: NDArray[Any],
        out: NDArray[Any],
        transpose: bool,
        mean: bool,
        approximate: bool,
        threads: int,
    ) -> None: ...
    def attend(
        self,
        queries: NDArray[Any],
        keys: NDArray[Any],
        values: NDArray[Any],
        out: NDArray[Any],
        transpose: bool,
        normalize: bool,
        approximate: bool,
        threads: int,
    ) -> None: ...

def decompose(
    rows: int,
    cols: int,
    row_start: NDArray[np.int64],
    columns: NDArray[np.int32],
    ends: NDArray[np.int32] | None,
    max_terms: int,
    penalty: float | None,
    limits: Limits,
) -> tuple[str, Plan, float, Trace]: ...
def gamma2(
    rows: int,
    cols: int,
    row_start: NDArray[np.int64],
    columns: NDArray[np.int32],
    values: NDArray[np.float64],
    tolerance: float,
    rank: int | None,
    limits: Limits,
) -> dict[str, Any]: ...

class Limits:
    def __init__(
        self,
        threads: int,
        time_limit: float,
        progress: Callable[[str, float, float], object] | None,
    ) -> None: ...

def top_w(
    batch: ScoreBatch, width: list[int], causal: bool, limits: Limits, /
) -> dict[str, Any]: ...
def regular(
    rows: int, cols: int, width: int, heads: int, seed: int, limits: Limits, /
) -> dict[str, Any]: ...
def partition(
    points: int, width: int, copies: int, sizes: NDArray[np.int64], limits: Limits, /
) -> dict[str, Any]: ...
def stats(
    cols: int,
    row_start: NDArray[np.int64],
    columns: NDArray[np.int32],
    items: int,
    batch: ScoreBatch | None,
    causal: bool,
    limits: Limits,
) -> dict[str, Any]: ...
def transpose(matrix: NDArray[Any], out: NDArray[Any], /) -> None: ...
def true_entries(
    dense: NDArray[np.bool_], count: int, /
) -> tuple[NDArray[np.int64], NDArray[np.int32]]: ...
def kernel_indices(
    cols: int,
    row_start: NDArray[np.int64],
    columns: NDArray[np.int32],
    items: int,
    transpose: bool,
    /,
) -> list[tuple[NDArray[np.int32], NDArray[np.int32]]]: ...
def sample_edges(
    row_start: NDArray[np.int64],
    columns: NDArray[np.int32],
    queries: NDArray[Any],
    keys: NDArray[Any],
    edges: NDArray[Any],
    threads: int,
    scale: float,
    /,
) -> None: ...
def gather_edges(
    row_start: NDArray[np.int64],
    columns: NDArray[np.int32],
    edges: NDArray[Any],
    keys: NDArray[Any],
    queries: NDArray[Any],
    threads: int,
    scale: float,
    /,
) -> None: ...
def scatter_edges(
    row_start: NDArray[np.int64],
    columns: NDArray[np.int32],
    edges: NDArray[Any],
    queries: NDArray[Any],
    keys: NDArray[Any],
    threads: int,
    scale: float,
    /,
) -> None: ...
def softmax_edges(
    row_start: NDArray[np.int64],
    columns: NDArray[np.int32],
    scores: NDArray[Any],
    weights: NDArray[Any],
    threads: int,
    /,
) -> None: ...
def softmax_edges_gradient(
    row_start: NDArray[np.int64],
    columns: NDArray[np.int32],
    weights: NDArray[Any],
    upstream: NDArray[Any],
    gradient: NDArray[Any],
    threads: int,
    /,
) -> None: ...
