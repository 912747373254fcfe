import gzip
import io
import tarfile

import numpy as np
import pytest
import torch
from PIL import Image
from studies import data
from studies.folder import StudyError


def archive(path, members):
    with tarfile.open(path, "w:gz") as file:
        for name, content in members.items():
            member = tarfile.TarInfo(name)
            member.size = len(content)
            file.addfile(member, io.BytesIO(content))


def picture(planes, kind="PNG"):
    content = io.BytesIO()
    Image.fromarray(planes.transpose(1, 2, 0)).save(content, kind)
    return content.getvalue()


def test_jpeg_pictures_are_read(tmp_path):
    grey = np.full((3, 32, 32), 100, np.uint8)
    for split in ("train", "test"):
        archive(tmp_path / f"{split}.tar.gz", {"cat/0.jpg": picture(grey, "JPEG")})
    pixels, labels = data.read_cifar(tmp_path)["test"]
    np.testing.assert_array_equal(pixels, [grey])
    assert labels.tolist() == [data.CLASSES.index("cat")]


def test_both_forms_of_cifar_give_the_same_disjoint_splits(tmp_path):
    pixels = np.random.default_rng(0).integers(256, size=(30, 3, 32, 32), dtype=np.uint8)
    labels = np.arange(30, dtype=np.uint8) % 10
    records = np.column_stack([labels, pixels.reshape(30, -1)])
    original, pictures = tmp_path / "original", tmp_path / "pictures"
    original.mkdir()
    pictures.mkdir()
    names = ("data_batch_1", "data_batch_2", "test_batch")
    parts = zip(names, np.split(records, 3), strict=True)
    batches = {f"cifar-10-batches-bin/{name}.bin": rows.tobytes() for name, rows in parts}
    archive(original / "cifar-10-binary.tar.gz", {**batches, "readme.html": b"text"})
    for split, images in (("train", range(20)), ("test", range(20, 30))):
        members = {f"{data.CLASSES[labels[at]]}/{at}.png": picture(pixels[at]) for at in images}
        archive(pictures / f"{split}.tar.gz", members)

    splits = data.read_cifar(original)
    torch.testing.assert_close(data.read_cifar(pictures), splits)
    assert [len(each.labels) for each in splits.values()] == [18, 2, 10]
    found = [
        (int(label), image.numpy().tobytes())
        for each in splits.values()
        for image, label in zip(*each, strict=True)
    ]
    assert sorted(found) == sorted((row[0], row[1:].tobytes()) for row in records)


@pytest.mark.parametrize(
    ("name", "members", "reason"),
    [
        ("cifar-10-binary.tar.gz", {"data_batch_1.bin": bytes(3000)}, "whole images"),
        ("cifar-10-binary.tar.gz", {"data_batch_1": bytes(3073)}, "no data_batch"),
        ("cifar-10-binary.tar.gz", {"data_batch_1.bin": b"\xff" * 3073}, "label"),
        ("train.tar.gz", {"cat/1.png": picture(np.zeros((3, 8, 8), np.uint8))}, "not 32"),
        ("train.tar.gz", {"cat/1.jpg": b"text"}, "cannot identify"),
        ("train.tar.gz", {}, "no pictures"),
    ],
)
def test_a_bad_archive_is_refused_by_name(name, members, reason, tmp_path):
    archive(tmp_path / name, members)
    with pytest.raises(StudyError, match=f"{name}.*{reason}"):
        data.read_cifar(tmp_path)


def test_words_are_numbered_by_the_training_text_alone(tmp_path):
    (tmp_path / "wiki.train.tokens").write_text("<unk> <unk> <unk> b b a\na b c")
    (tmp_path / "valid.txt").write_text("c c c c a")
    (tmp_path / "test.txt.gz").write_bytes(gzip.compress(b"b <unk>\na"))
    words = data.number_words(data.read_wikitext(tmp_path), vocabulary=3)
    assert words["valid"].tolist() == [0, 0, 0, 0, 2]
    assert words["test"].tolist() == [1, 0, 0, 2]
