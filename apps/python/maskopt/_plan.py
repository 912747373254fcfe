"""A decomposed mask, and the products that it speeds up."""

import math
import os
from collections.abc import Iterable, Mapping
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import sparse

from . import _core
from ._archive import read_archive, write_archive
from ._arrays import as_contiguous_reals, as_integers, as_numbers, packed

_FORMAT = 1
_REALS = (np.dtype(np.float32), np.dtype(np.float64))
_LINE_BYTES = 64
# Aligning a smaller output takes longer than it saves.
_LEAST_ALIGNED = 1 << 17


class BlockPlan:
    """A binary mask as signed terms of rectangles, with a schedule for multiplying by it.

    `plan @ values` and `plan.T @ values` are exact, and a value reaches only the rows that attend
    to it. The figures are those of the mask as it was decomposed, also in `plan.T`.
    """

    # Keeps NumPy from treating the plan as a scalar in `array @ plan`.
    __array_ufunc__ = None
    _transposed = False
    _approximate = False

    def __init__(
        self, compiled: _core.Plan, seconds: float = 0.0, trace: Iterable[dict[str, Any]] = ()
    ) -> None:
        figures = compiled.figures()
        self._compiled = compiled
        self.status = "feasible"
        self.shape: tuple[int, int] = figures["shape"]
        self.terms: int = figures["terms"]
        self.rectangles: int = figures["rectangles"]
        self.residual_entries: int = figures["residual_entries"]
        self.row_reads: int = figures["row_reads"]
        self.plan_bytes: int = figures["plan_bytes"]
        self.method: Literal["shared", "dense", "csr", "terms"] = figures["method"]
        self.mask_error: float = figures["mask_error"]
        self.seconds = seconds
        self.trace = list(trace)

    @property
    def T(self) -> "BlockPlan":
        """The plan of the transposed mask, which shares this one's memory."""
        return self._view(_transposed=not self._transposed, shape=self.shape[::-1])

    def without_residual(self) -> "BlockPlan":
        """A view whose products apply the terms alone, as with `approximate=True`.

        Its `row_reads` and `plan_bytes` are those of the terms. It saves as the whole plan.
        """
        if self.residual_entries == 0:
            return self
        figures = self._compiled.figures()
        return self._view(
            _approximate=True,
            method="terms",
            row_reads=figures["term_reads"],
            plan_bytes=figures["term_bytes"],
        )

    def _view(self, **changes: Any) -> "BlockPlan":
        other = object.__new__(BlockPlan)
        vars(other).update(vars(self), **changes)
        return other

    def aggregate(
        self,
        values: ArrayLike,
        *,
        mean: bool = False,
        approximate: bool = False,
        out: NDArray[Any] | None = None,
        threads: int | None = None,
    ) -> NDArray[Any]:
        """The sum, or the mean, of the rows of `values` that each row of the mask attends to.

        Args:
            values: [batch..., columns, d], or a vector. The result is float32 if that holds every
                value of their type, and float64 otherwise.
            mean: Divide by each row's number of entries. An empty row gives zero.
            approximate: Drop the residual. Terms that subtract may then leak masked-out values.
            out: A contiguous array of the result's shape and type, to fill and return.
            threads: By default OpenMP's. The result does not depend on it.
        """
        array = _as_reals(values, "values")
        if array.ndim == 0:
            raise ValueError("values must have at least one axis")
        if out is None:
            out = _empty((*array.shape[:-2], self.shape[0], *array.shape[1:][-1:]), array.dtype)
        approximate = bool(approximate or self._approximate)
        self._compiled.multiply(array, out, self._transposed, bool(mean), approximate, threads or 0)
        return out

    def __matmul__(self, values: ArrayLike) -> NDArray[Any]:
        return self.aggregate(values)

    def linear_attention(
        self,
        queries: ArrayLike,
        keys: ArrayLike,
        values: ArrayLike,
        *,
        normalize: bool = True,
        approximate: bool = False,
        threads: int | None = None,
    ) -> NDArray[Any]:
        """Row i is Σⱼ mask[i, j] (queries[i] · keys[j]) values[j], over the sum of those weights.

        Queries and keys are the features φ(Q) and φ(K), [batch..., tokens, features]. A row whose
        weights sum to zero is zero.
        """
        q, k, v = (
            _as_reals(queries, "queries"),
            _as_reals(keys, "keys"),
            _as_reals(values, "values"),
        )
        if min(q.ndim, k.ndim, v.ndim) < 2:
            raise ValueError("queries, keys and values must have at least two axes")
        if not (q.shape[:-2] == k.shape[:-2] == v.shape[:-2] and q.dtype == k.dtype == v.dtype):
            batch = np.broadcast_shapes(q.shape[:-2], k.shape[:-2], v.shape[:-2])
            real = np.result_type(q, k, v).type
            q, k, v = (packed(np.broadcast_to(x, batch + x.shape[-2:]), real) for x in (q, k, v))
        out = _empty((*v.shape[:-2], self.shape[0], v.shape[-1]), v.dtype)
        approximate = bool(approximate or self._approximate)
        self._compiled.attend(
            q, k, v, out, self._transposed, bool(normalize), approximate, threads or 0
        )
        return out

    def to_mask(self) -> "sparse.csr_array[np.bool_]":
        """The terms and the residual added up, entry by entry."""
        row_start, columns = self._compiled.mask_rows()
        shape = self.shape[::-1] if self._transposed else self.shape
        mask = sparse.csr_array((np.ones(columns.size, np.bool_), columns, row_start), shape=shape)
        return mask.T.tocsr() if self._transposed else mask

    def members(self) -> dict[str, NDArray[Any]]:
        """The arrays of the plan's file: its terms, its residual and its schedule."""
        if self._transposed:
            raise ValueError("a transposed plan has no file of its own: use plan.T")
        lists: dict[str, NDArray[Any]] = {"maskopt_format": np.array(_FORMAT)}
        for name, wide in self._compiled.members().items():
            lists[name] = wide.astype(np.int32) if wide.max(initial=0) < 2**31 else wide
        return lists

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes the .npz file that `maskopt aggregate` reads, whole or not at all."""
        write_archive(path, self.members())

    @staticmethod
    def load(path: str | os.PathLike[str]) -> "BlockPlan":
        """Reads and checks a saved plan. A damaged one raises ValueError."""
        with open(path, "rb") as file:
            try:
                members = read_archive(file, ["maskopt_format", *_core.Plan.member_names()])
                return BlockPlan(_compile(members))
            except ValueError as error:
                raise ValueError(f"{path}: {error}") from None

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_compiled": self._compiled.members()}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, _compiled=_core.Plan.from_members(state["_compiled"]))

    def __repr__(self) -> str:
        return (
            f"BlockPlan(shape={self.shape}, terms={self.terms}, rectangles={self.rectangles}, "
            f"residual_entries={self.residual_entries}, row_reads={self.row_reads}, "
            f"method={self.method!r})"
        )


def _as_reals(given: Any, name: str) -> NDArray[Any]:
    # A short product takes less time than the general conversion.
    if type(given) is np.ndarray and given.dtype in _REALS:
        flags = given.flags
        if flags.aligned and (flags.c_contiguous or _core.Plan.has_even_rows(given)):
            return given
    return as_contiguous_reals(as_numbers(given, name))


def _empty(shape: tuple[int, ...], dtype: np.dtype[Any]) -> NDArray[Any]:
    """A large array begins on a cache line, which NumPy's own do not."""
    size = math.prod(shape)
    if size < _LEAST_ALIGNED:
        return np.empty(shape, dtype)
    _core.require_memory(size * dtype.itemsize, "the output")
    spare = np.empty(size * dtype.itemsize + _LINE_BYTES, np.uint8)
    return np.ndarray(shape, dtype, spare.data, -spare.ctypes.data % _LINE_BYTES)


def _compile(archive: Mapping[str, Any]) -> _core.Plan:
    version = np.ravel(archive.get("maskopt_format", _FORMAT)).tolist()
    if version != [_FORMAT]:
        raise ValueError(f"has maskopt_format {version}, but this version reads format {_FORMAT}")
    names = [name for name in _core.Plan.member_names() if name in archive]
    return _core.Plan.from_members(
        {name: as_integers(archive[name], np.int64, name).ravel() for name in names}
    )
