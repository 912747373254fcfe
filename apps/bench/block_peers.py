"""What block plans and γ₂ are measured against: MKL's CSR, plain greedy terms, and SCS."""

import ctypes
import importlib.metadata
import importlib.util
import os
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from .families import Matrix
from .masks import Mask
from .measure import THREADS, Timed, timed

# From mkl_spblas.h.
_PLAIN, _GENERAL, _LOWER, _NON_UNIT, _ROW_MAJOR = 10, 20, 40, 50, 101
# Tokens to a chunk of causal attention. Longer chunks are slower.
_CHUNK = 32


class _Description(ctypes.Structure):
    _fields_ = (("type", ctypes.c_int), ("mode", ctypes.c_int), ("diag", ctypes.c_int))


@cache
def _mkl() -> ctypes.CDLL:
    # One pool of OpenMP threads serves both sides, so neither spins while the other is timed.
    os.environ.setdefault("MKL_THREADING_LAYER", "GNU")
    any_vendor = importlib.util.find_spec("maskopt_mkl_any_vendor")
    if any_vendor is None:
        raise SystemExit("maskopt_mkl_any_vendor is not built: use ./run bench")
    ctypes.CDLL(any_vendor.origin, ctypes.RTLD_GLOBAL)
    files = importlib.metadata.files("mkl") or []
    library = ctypes.CDLL(str(next(f for f in files if "libmkl_rt.so" in f.name).locate()))
    library.MKL_Set_Num_Threads(THREADS)
    return library


def _call(name: str, *arguments: Any) -> None:
    if status := getattr(_mkl(), name)(*arguments):
        raise RuntimeError(f"{name} failed with status {status}")


def _address(array: NDArray[Any]) -> ctypes.c_void_p:
    return ctypes.c_void_p(array.ctypes.data)


class MklProduct:
    """Calling it sets out = mask @ values, for each item. MKL has inspected the matrix beforehand.

    The rows of `values` may lie apart. A single column goes to MKL's product with a vector.
    """

    def __init__(self, mask: Any, values: Matrix, out: Matrix) -> None:
        csr = sparse.csr_array(mask, dtype=values.dtype)
        letter, real = ("s", ctypes.c_float) if values.itemsize == 4 else ("d", ctypes.c_double)
        start, width = csr.indptr.astype(np.int32), values.shape[-1]
        self._borrowed = (start[:-1], start[1:], csr.indices.astype(np.int32), csr.data)
        self._handle = handle = ctypes.c_void_p()
        general = _Description(_GENERAL, _LOWER, _NON_UNIT)
        lists = map(_address, self._borrowed)
        _call(f"mkl_sparse_{letter}_create_csr", ctypes.byref(handle), 0, *csr.shape, *lists)
        first, stride = (_PLAIN, real(1), handle, general), values.strides[-2] // values.itemsize
        items = [(_address(values[at]), _address(out[at])) for at in np.ndindex(values.shape[:-2])]
        self._calls: list[tuple[Any, ...]]
        if stride == 1:
            _call("mkl_sparse_set_mv_hint", handle, _PLAIN, general, 10**6)
            self._calls = [(*first, x, real(0), y) for x, y in items]
        else:
            _call("mkl_sparse_set_mm_hint", handle, _PLAIN, general, _ROW_MAJOR, width, 10**6)
            self._calls = [
                (*first, _ROW_MAJOR, x, width, stride, real(0), y, width) for x, y in items
            ]
        _call("mkl_sparse_optimize", handle)
        self._multiply = getattr(_mkl(), f"mkl_sparse_{letter}_{'mv' if stride == 1 else 'mm'}")

    def __call__(self) -> None:
        for arguments in self._calls:
            self._multiply(*arguments)

    def close(self) -> None:
        _call("mkl_sparse_destroy", self._handle)


def dense_attention(mask: Matrix, queries: Matrix, keys: Matrix, values: Matrix) -> Matrix:
    weights = queries @ keys.T
    weights *= mask
    totals = weights @ np.ones((len(keys), 1), keys.dtype)
    return np.asarray(weights @ values / np.where(totals == 0, 1, totals))


def chunked_attention(queries: Matrix, keys: Matrix, values: Matrix) -> Matrix:
    """Causal linear attention: dense within each chunk, and by a running sum between chunks."""
    padded = np.pad(values, ((0, 0), (0, 1)), constant_values=1)
    q, k, v = (each.reshape(-1, _CHUNK, each.shape[1]) for each in (queries, keys, padded))
    sums = (q @ k.mT * np.tri(_CHUNK, dtype=q.dtype)) @ v
    states = k.mT @ v
    for chunk in range(1, len(states)):
        states[chunk] += states[chunk - 1]
    sums[1:] += q[1:] @ states[:-1]
    return np.asarray(sums[..., :-1] / sums[..., -1:]).reshape(values.shape)


def _relabel(gain: Matrix, labels: NDArray[Any]) -> NDArray[Any]:
    """Each row's best rectangle for the columns' labels, or -1."""
    totals = gain @ (labels[:, None] == np.arange(max(labels.max(), 0) + 1))
    return np.where(totals.max(axis=1) > 0, totals.argmax(axis=1), -1)


def _greedy_term(gain: Matrix) -> Mask:
    """Grows rectangles from the best free row, then lets rows and columns relabel in turn."""
    rows, cols = np.full(gain.shape[0], -1), np.full(gain.shape[1], -1)
    while (free := gain * np.outer(rows < 0, cols < 0)).max() > 0:
        across = free[free.clip(0).sum(axis=1).argmax()] > 0
        for _ in range(5):
            down = free @ across > 0
            across = down @ free > 0
        rows[down] = cols[across] = rows.max() + 1
    for _ in range(5):
        rows = _relabel(gain, cols)
        cols = _relabel(gain.T, rows)
    return np.asarray((rows[:, None] == cols) & (cols >= 0))


def plain_greedy_terms(mask: Mask) -> int:
    """How many signed terms leave no residual when each is fitted once and never revisited."""
    residual = mask.astype(np.float32)
    terms = 0
    while residual.any():
        options = [residual - sign * _greedy_term(2 * sign * residual - 1) for sign in (1, -1)]
        residual = min(options, key=lambda rest: float((rest**2).sum())).astype(np.float32)
        terms += 1
    return terms


def scs_gamma2(mask: Mask) -> Timed[float]:
    """The least t with [[X, A], [Aᵀ, Y]] semidefinite and a diagonal of t, to SCS's 1e-4."""
    import scs

    rows, side = mask.shape[0], sum(mask.shape)
    i, j = np.triu_indices(side)
    given = (i < rows) & (j >= rows)
    constants = np.zeros(i.size)
    constants[given] = np.sqrt(2) * mask[i[given], j[given] - rows]
    # Variable 0 is t, and every free entry off the diagonal has one of its own.
    varied = np.flatnonzero(~given)
    off_diagonal = i[varied] != j[varied]
    variable = np.cumsum(off_diagonal) * off_diagonal
    matrix = sparse.csc_matrix((-np.ones(varied.size), (varied, variable)))
    data = {"A": matrix, "b": constants, "c": np.eye(1, matrix.shape[1])[0]}
    return timed(lambda: float(scs.solve(data, {"s": [side]}, verbose=False)["x"][0]))
