"""Writes the inputs that each fuzzer starts from, in FOLDER/table, matrix_market and npz."""

import gzip
import io
import sys
import zipfile
from pathlib import Path

import numpy as np
from scipy import sparse
from scipy.io import mmwrite

TESTS = Path(__file__).parents[1] / "cli"
sys.path.insert(0, str(TESTS))
from test_text_files import SAME_NUMBERS  # noqa: E402

SQUARE = np.array([[0, 1, 0, 1], [1, 0, 0, 0], [0, 0, 0, 1], [1, 0, 1, 0]])
LISTS = [
    "row,column,score\n0,1,0.5\n1,0,-inf\n",
    '"" "i" "j"\n"1" 0 1\n"2" 3 2\n',
    "x\n0,5\n1,25\n",
    "TRUE\tFALSE\nNA\t1\n",
    ",0\n0,3\n1,2\n",
]


def saved(save, value, **options):
    file = io.BytesIO()
    save(file, value, **options)
    return file.getvalue()


def tables():
    for text in SAME_NUMBERS.values():
        yield b"\0\0" + text.encode()
    for use in range(8):
        for text in LISTS:
            yield bytes([use + 16, 0]) + text.encode()
    yield b"\0\0" + LISTS[3].encode("utf-16")


def matrices():
    for matrix in (SQUARE, SQUARE / 3, np.triu(SQUARE) - np.tril(SQUARE), np.triu(SQUARE) / 4):
        yield saved(mmwrite, matrix)
        yield saved(mmwrite, sparse.coo_array(matrix))
    yield gzip.compress(saved(mmwrite, SQUARE))
    yield saved(mmwrite, sparse.coo_array(SQUARE), field="pattern")


def arrays():
    for dtype in ("?", ">i2", "u8", "f2", "f4", "g"):
        yield saved(np.save, SQUARE[:, :3].astype(dtype))
        yield saved(np.save, np.asfortranarray(SQUARE.reshape(2, 2, 4), dtype=dtype))
    forms = [sparse.coo_array(SQUARE).asformat(form) for form in ("csr", "csc", "coo", "dia")]
    forms.append(sparse.bsr_array(SQUARE, blocksize=(2, 2)))
    archives = [io.BytesIO(saved(sparse.save_npz, form)) for form in forms]
    for file in [*archives, *(TESTS / "format1").glob("*.npz")]:
        with zipfile.ZipFile(file) as archive:
            members = {name[:-4]: archive.read(name) for name in archive.namelist()}
        yield joined(members)
        if "signs" in members:  # Without its schedule, a plan is compiled as it is read.
            yield joined(
                {name: data for name, data in members.items() if name[:4] not in ("sche", "step")}
            )


def joined(members):
    return b"".join(f"@@@@{name}\n".encode() + data for name, data in members.items())


if __name__ == "__main__":
    for target, inputs in {"table": tables, "matrix_market": matrices, "npz": arrays}.items():
        folder = Path(sys.argv[1], target)
        folder.mkdir(parents=True, exist_ok=True)
        for number, data in enumerate(inputs()):
            (folder / f"first{number}").write_bytes(data)
