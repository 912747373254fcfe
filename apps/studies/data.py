"""WikiText-2 and CIFAR-10 from a folder, and generated stand-ins for them."""

import gzip
import hashlib
import io
import tarfile
import zlib
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from PIL import Image
from torch import Tensor

from .folder import StudyError

SPLITS = ("train", "valid", "test")
CLASSES = ("airplane", "automobile", "bird", "cat", "deer", "dog", "frog", "horse", "ship", "truck")
IMAGE_SIDE = 32
_IMAGE_SHAPE = (3, IMAGE_SIDE, IMAGE_SIDE)
_UNKNOWN = "<unk>"

Records = NDArray[np.uint8]
"""A row for each image, as in CIFAR-10's binary files: the label, then three colour planes."""
_RECORD_BYTES = 1 + 3 * IMAGE_SIDE**2


class Images(NamedTuple):
    pixels: Tensor
    """uint8 [images, 3, 32, 32]"""
    labels: Tensor


def digest(*tensors: Tensor) -> str:
    """Tells one data set from another."""
    return hashlib.sha256(b"".join(each.numpy().tobytes() for each in tensors)).hexdigest()[:16]


def read_wikitext(folder: Path) -> dict[str, str]:
    texts = {}
    for split in SPLITS:
        file = _find(folder, f"wiki.{split}.tokens", f"{split}.txt", f"{split}.txt.gz")
        with _reading(file):
            content = file.read_bytes()
            texts[split] = (gzip.decompress(content) if file.suffix == ".gz" else content).decode()
    return texts


def number_words(texts: dict[str, str], vocabulary: int) -> dict[str, Tensor]:
    """Word 0 stands for every word that is not among the commonest of the training text."""
    words = {split: text.replace("\n", " <eos> ").split() for split, text in texts.items()}
    counts = Counter(word for word in words["train"] if word != _UNKNOWN)
    numbers = {word: rank for rank, (word, _) in enumerate(counts.most_common(vocabulary - 1), 1)}
    return {
        split: torch.tensor([numbers.get(word, 0) for word in each], dtype=torch.int64)
        for split, each in words.items()
    }


def generated_text() -> dict[str, str]:
    """Most words repeat the last but one, which only attention can see."""
    rng = np.random.default_rng(0)
    texts = {}
    for split in SPLITS:
        words = rng.integers(24, size=20_000)
        for at in np.flatnonzero(rng.random(words.size - 2) < 0.8):
            words[at + 2] = words[at]
        texts[split] = " ".join(f"w{word}" for word in words)
    return texts


def read_cifar(folder: Path) -> dict[str, Images]:
    """From the original binary archive, or from two archives of <class>/<name>.jpg or .png."""
    file = _find(folder, "cifar-10-binary.tar.gz", "train.tar.gz")
    if file.name == "train.tar.gz":
        return _split(_pictures(file), _pictures(_find(file.parent, "test.tar.gz")))
    return _split(_batches(file, "data_batch"), _batches(file, "test_batch"))


def generated_images() -> dict[str, Images]:
    """Each class is a texture under noise."""
    rng = np.random.default_rng(0)
    textures = np.tile(rng.normal(size=(len(CLASSES), 3, 4, 4)), IMAGE_SIDE // 4)
    textures = np.tile(textures, (IMAGE_SIDE // 4, 1)).reshape(len(CLASSES), -1)
    labels = rng.integers(len(CLASSES), size=600)
    pixels = 128 + 30 * (textures[labels] + rng.normal(size=(labels.size, textures.shape[1])))
    records = np.column_stack([labels, pixels.clip(0, 255)]).astype(np.uint8)
    return _split(records[:500], records[500:])


def _split(train: Records, test: Records) -> dict[str, Images]:
    """Shuffles both, and sets a tenth of the training images aside for validation."""
    rng = np.random.default_rng(0)
    valid, train = np.split(rng.permutation(train), [len(train) // 10])
    parts = zip(SPLITS, map(torch.from_numpy, (train, valid, rng.permutation(test))), strict=True)
    return {
        split: Images(rows[:, 1:].reshape(-1, *_IMAGE_SHAPE), rows[:, 0].long())
        for split, rows in parts
    }


def _batches(file: Path, prefix: str) -> Records:
    with _reading(file), tarfile.open(file) as archive:
        content = b"".join(
            _content(archive, member)
            for member in archive
            if member.isfile() and Path(member.name).match(f"{prefix}*.bin")
        )
        if not content or len(content) % _RECORD_BYTES:
            raise ValueError(f"it has no {prefix}*.bin of whole images")
        records = np.frombuffer(content, np.uint8).reshape(-1, _RECORD_BYTES)
        if records[:, 0].max() >= len(CLASSES):
            raise ValueError("a label is above 9")
    return records


def _pictures(file: Path) -> Records:
    records = []
    with _reading(file), tarfile.open(file) as archive:
        for member in archive:
            path = Path(member.name)
            if not member.isfile() or path.parent.name not in CLASSES:
                continue
            picture = Image.open(io.BytesIO(_content(archive, member)), formats=("JPEG", "PNG"))
            if picture.size != (IMAGE_SIDE, IMAGE_SIDE):
                raise ValueError(f"{path} is not {IMAGE_SIDE} × {IMAGE_SIDE}")
            planes = np.asarray(picture.convert("RGB")).transpose(2, 0, 1)
            records.append(np.append(np.uint8(CLASSES.index(path.parent.name)), planes))
        if not records:
            raise ValueError("it has no pictures in folders named after CIFAR-10's classes")
    return np.stack(records)


def _content(archive: tarfile.TarFile, member: tarfile.TarInfo) -> bytes:
    return archive.extractfile(member).read()  # type: ignore[union-attr]


def _find(folder: Path, *names: str) -> Path:
    found = [file for name in names for file in sorted(folder.rglob(name))]
    if not found:
        raise StudyError(f"{folder} holds no {' or '.join(names)}; see docs/experiments.md")
    return found[0]


@contextmanager
def _reading(file: Path) -> Iterator[None]:
    try:
        yield
    except (OSError, EOFError, ValueError, tarfile.TarError, zlib.error) as error:
        raise StudyError(f"cannot read {file}: {error}") from None
