"""Turns what callers pass into arrays of the types and layouts that the extension reads."""

import sys
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from . import _core

Shape = tuple[int, ...]
Scalar = TypeVar("Scalar", bound=np.generic)
Integer = TypeVar("Integer", np.int32, np.int64)

_NATIVE_REALS = (np.dtype(np.float32), np.dtype(np.float64))
# From this side on, NumPy's copy of a matrix that is stored by columns keeps missing the cache.
_TILED_SIDE = 64
_LARGEST_INDEX = 2**31 - 1


def as_numbers(given: Any, name: str) -> NDArray[Any]:
    """An array of booleans, integers or floats, which shares memory with `given` if it can."""
    # Whoever holds a tensor has imported PyTorch already.
    torch = sys.modules.get("torch")
    if torch is not None and isinstance(given, torch.Tensor):
        if given.device.type != "cpu" or given.layout != torch.strided:
            raise ValueError(f"{name} must be a dense tensor on the CPU: use .to_dense().cpu()")
        # NumPy has no bfloat16 and no 8-bit floats.
        narrow = given.is_floating_point() and given.element_size() < 4
        given = (given.detach().float() if narrow else given).numpy(force=True)
    try:
        array = np.asarray(given)
        if array.dtype.kind == "O":
            array = array.astype(np.float64)
    except (TypeError, ValueError, OverflowError) as error:
        raise ValueError(f"{name} must be a rectangular array of numbers: {error}") from None
    if array.dtype.kind not in "biuf":
        raise ValueError(f"{name} must hold real numbers, not {array.dtype}")
    return array


def packed(array: NDArray[Any], dtype: type[Scalar]) -> NDArray[Scalar]:
    """Row-major, aligned and of that type: the array itself if it is so already."""
    converted = np.asarray(array, dtype, "C")
    return converted if converted.flags.aligned else converted.copy()


def as_contiguous_reals(array: NDArray[Any]) -> NDArray[Any]:
    """Row-major float32 if that holds every value of the array's type, and float64 otherwise."""
    if np.can_cast(array.dtype, np.float32):
        return packed(array, np.float32)
    return packed(array, np.float64)


def as_matrices(given: Any, name: str) -> NDArray[Any]:
    """A float32 or float64 array [batch..., rows, columns] in which each row is contiguous."""
    array = as_numbers(given, name)
    if array.ndim < 2:
        raise ValueError(f"{name} must have at least two axes, but has shape {array.shape}")
    row_stride, column_stride = array.strides[-2:]
    rows_are_runs = (
        column_stride == array.itemsize and row_stride >= array.shape[-1] * column_stride
    )
    readable = array.dtype in _NATIVE_REALS and array.flags.aligned
    if readable and rows_are_runs:
        return array
    if (
        readable
        and array.ndim == 2
        and array.flags.f_contiguous
        and min(array.shape) >= _TILED_SIDE
    ):
        by_rows = np.empty(array.shape, array.dtype)
        _core.transpose(array.T, by_rows)
        return by_rows
    return as_contiguous_reals(array)


def as_integers(given: Any, integer: type[Integer], name: str) -> NDArray[Integer]:
    """A contiguous array of the same values, none of them rounded or wrapped."""
    array = as_numbers(given, name)
    if array.dtype.kind == "b":
        raise ValueError(f"{name} must hold whole numbers, not booleans")
    # One pass over the bits clears wide indices, where a comparison would take three.
    if np.can_cast(array.dtype, integer) or (
        array.dtype.kind != "f" and 0 <= np.bitwise_or.reduce(array, None) <= _LARGEST_INDEX
    ):
        return packed(array, integer)
    with np.errstate(invalid="ignore"):
        whole = packed(array, integer)
    if (changed := whole != array).any():
        bits = np.iinfo(integer).bits
        raise ValueError(f"{name} must hold whole numbers of {bits} bits, not {array[changed][0]}")
    return whole


def broadcast(array: NDArray[Any], shape: Shape, name: str) -> NDArray[Any]:
    """A view of the array with that shape."""
    if array.shape == shape:
        return array
    try:
        return np.broadcast_to(array, shape)
    except ValueError:
        raise ValueError(f"{name} has shape {array.shape}, which does not fit {shape}") from None


def as_counts(given: Any, shape: Shape, name: str) -> list[int]:
    """Nothing for None, one number for all, or one for each position of `shape`."""
    if given is None:
        return []
    if type(given) is int and given.bit_length() < 64:
        return [given]
    counts = as_integers(given, np.int64, name)
    if counts.ndim == 0:
        return [int(counts)]
    each: list[int] = broadcast(counts, shape, name).ravel().tolist()
    # An empty list would read as None.
    return each or [0]
