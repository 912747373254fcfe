"""NumPy's .npz archives, written whole or not at all and read within limits."""

import contextlib
import os
import shutil
import tokenize
import uuid
import zipfile
import zlib
from collections.abc import Collection, Iterator, Mapping
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
from numpy.typing import NDArray

from . import _core

# An archive may unpack to this much, or to this many times its own size.
_ANY_ARCHIVE_BYTES = 1 << 28
_MOST_COMPRESSION = 100
# Members are widened to 64 bits, and copied into a plan.
_COPIES = 5
# What zipfile and NumPy raise on a damaged archive, besides ValueError. MemoryError is for a
# header that claims far more numbers than there are, and OSError for an offset before the start.
_DAMAGE = (
    *(EOFError, MemoryError, OSError, OverflowError, RuntimeError, SyntaxError, TypeError),
    *(tokenize.TokenError, zipfile.BadZipFile, zlib.error),
)


def write_archive(path: str | os.PathLike[str], members: Mapping[str, Any]) -> None:
    target = Path(path).resolve()
    if target.suffix.lower() != ".npz":
        raise ValueError(f"{path}: the name must end in .npz")
    draft = target.with_name(f".maskopt-{uuid.uuid4().hex}.tmp")
    try:
        with draft.open("xb") as file:
            np.savez(file, **members)
        with contextlib.suppress(FileNotFoundError):
            shutil.copymode(target, draft)
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)


def read_archive(file: BinaryIO, names: Collection[str]) -> dict[str, NDArray[Any]]:
    """The members with these names. Raises ValueError if it is damaged, or unpacks to too much."""
    size = os.fstat(file.fileno()).st_size
    with _damage_as_value_error():
        archive = zipfile.ZipFile(file)
    wanted = [each for each in archive.infolist() if each.filename.removesuffix(".npy") in names]
    # The other methods unpack a whole block at once, whatever size the archive claims.
    if any(each.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED) for each in wanted):
        raise ValueError("is compressed by a method that NumPy does not write")
    unpacked = sum(each.file_size for each in wanted)
    if unpacked > max(_ANY_ARCHIVE_BYTES, _MOST_COMPRESSION * size):
        raise ValueError(
            f"unpacks to {unpacked} bytes, over {_MOST_COMPRESSION} times its size: "
            "if it is sound, save it without compression"
        )
    _core.require_memory(_COPIES * unpacked, "the plan")
    with _damage_as_value_error():
        return {
            each.filename.removesuffix(".npy"): np.lib.format.read_array(archive.open(each))
            for each in wanted
        }


@contextlib.contextmanager
def _damage_as_value_error() -> Iterator[None]:
    try:
        yield
    except _DAMAGE as error:
        raise ValueError(f"is damaged or cut short: {error}") from None
