"""NumPy, SciPy and Matrix Market files: every layout, and every kind of damage."""

import gzip
import resource
import zipfile
from pathlib import Path
from typing import Any

import numpy as np
import pytest
from scipy import io, sparse

from program import Program, gaussian, optimum

SCORES = gaussian(6, 8)
ALLOWED = np.add.outer(np.arange(6), np.arange(8)) % 3 != 0
BEST_ALLOWED = optimum(np.where(ALLOWED, SCORES, -np.inf), 2)
SPARSE_FORMATS = ["csr", "csc", "coo", "bsr", "dia"]
BANNER = "%%MatrixMarket matrix coordinate"
MEMORY_CAP = {resource.RLIMIT_AS: 300 << 20}


@pytest.mark.parametrize(("byte_order", "order"), [("<", "C"), ("<", "F"), (">", "C"), (">", "F")])
@pytest.mark.parametrize("kind", "?bBhHiIqQefdg")
def test_types_and_layouts(cli: Program, kind: str, byte_order: str, order: Any) -> None:
    values = abs(SCORES) * 40 - (0 if kind.isupper() else 30)
    np.save("s.npy", values.astype(byte_order + kind, order=order))
    cli.solves("--scores s.npy --width 2", optimum(np.load("s.npy"), 2))


@pytest.mark.parametrize(
    "header",
    [
        b"{'descr': 'f8', 'fortran_order': False, 'shape': (6, 8), }",
        b'{"shape":(6L,8L),"fortran_order":False,"descr":"=f8"}',
    ],
)
def test_headers_of_other_writers(cli: Program, header: bytes) -> None:
    start = b"\x93NUMPY\2\0" + len(header).to_bytes(4, "little")
    Path("s.npy").write_bytes(start + header + SCORES.tobytes())
    cli.solves("--scores s.npy --width 2", optimum(SCORES, 2))


def test_any_byte_but_zero_is_true(cli: Program) -> None:
    np.save("s.npy", SCORES)
    np.save("allowed.npy", (ALLOWED * np.uint8(255)).view(bool))
    cli.solves("--scores s.npy --allowed allowed.npy --width 2", BEST_ALLOWED)


def test_a_batch_in_fortran_order(cli: Program) -> None:
    scores = gaussian(2, 3, 4, 35)
    np.save("s.npy", np.asfortranarray(scores))
    mask = cli.solves("--scores s.npy --width 1 --min-load 0", scores.max(axis=-1).sum())
    assert np.array_equal(mask.argmax(axis=1), scores.argmax(axis=-1).ravel())


def test_archives(cli: Program) -> None:
    np.savez("one.npz", SCORES)
    np.savez_compressed("two.npz", scores=SCORES, allowed=ALLOWED)
    with Path("v3.npy").open("wb") as file:
        np.lib.format.write_array(file, SCORES, version=(3, 0))
    for name in ("one.npz", "two.npz:scores", "v3.npy"):
        cli.solves(f"--scores {name} --allowed two.npz:allowed --width 2", BEST_ALLOWED)
    assert "two.npz:scores" in cli.refusal("balance --scores two.npz --width 2")
    assert "no member 'x'" in cli.refusal("balance --scores two.npz:x --width 2")


@pytest.mark.parametrize("form", SPARSE_FORMATS)
def test_sparse_scores_and_masks(cli: Program, form: Any) -> None:
    np.save("s.npy", np.where(ALLOWED, SCORES, np.nan))
    sparse.save_npz("s.npz", sparse.coo_array(SCORES * ALLOWED).asformat(form))
    sparse.save_npz("allowed.npz", sparse.coo_array(ALLOWED).asformat(form))
    cli.solves("--scores s.npz --width 2", BEST_ALLOWED)
    cli.solves("--scores s.npy --allowed allowed.npz --width 2", BEST_ALLOWED)


def test_spare_room_after_the_last_row(cli: Program) -> None:
    sparse.save_npz("s.npz", sparse.csr_array(SCORES * ALLOWED))
    saved = dict(np.load("s.npz"))
    np.savez("s.npz", **saved | {name: np.append(saved[name], 99) for name in ("data", "indices")})
    assert sparse.load_npz("s.npz").nnz == ALLOWED.sum()
    cli.solves("--scores s.npz --width 2", BEST_ALLOWED)


def test_blocks_of_a_mask(cli: Program) -> None:
    np.save("s.npy", SCORES)
    sparse.save_npz("allowed.npz", sparse.bsr_array(ALLOWED, blocksize=(3, 2)))
    cli.solves("--scores s.npy --allowed allowed.npz --width 2", BEST_ALLOWED)


def test_a_stored_zero_is_a_candidate_and_an_absent_pair_is_not(cli: Program) -> None:
    scores = sparse.coo_array(([0.0, -1, -2, -5], ([0, 0, 1, 1], [0, 1, 1, 2])), shape=(2, 4))
    sparse.save_npz("s.npz", scores)
    io.mmwrite("s.mtx", scores)
    np.save("e.npy", np.c_[scores.row, scores.col, scores.data])
    for source in ("--scores s.npz", "--scores s.mtx", "--edges e.npy"):
        assert list(cli.solves(f"{source} --width 1", -2).argmax(axis=1)) == [0, 1]


def test_a_repeated_score_is_refused(cli: Program) -> None:
    Path("s.mtx").write_text(f"{BANNER} real general\n2 2 3\n2 1 1\n1 2 1\n2 1 3\n")
    assert "s.mtx: " in cli.refusal("balance --scores s.mtx --width 1")


def test_sparse_input_stays_sparse(cli: Program) -> None:
    sparse.save_npz("eye.npz", sparse.eye_array(100_000, format="csr"), compressed=False)
    inputs = "--scores eye.npz --allowed eye.npz --width 1 --threads 1"
    for command in ("balance -o mask.npz", "verify mask.npz"):
        assert "100000" in cli.run(f"{command} {inputs}", MEMORY_CAP).stdout


@pytest.mark.parametrize("dense", [False, True])
@pytest.mark.parametrize("sign", [0, 1, -1])
def test_matrix_market_symmetries(cli: Program, dense: bool, sign: int) -> None:
    scores = gaussian(20, 20) + sign * gaussian(20, 20).T
    symmetry = ["general", "symmetric", "skew-symmetric"][sign]
    write: Any = io.mmwrite
    write("s.mtx", scores if dense else sparse.coo_array(scores), symmetry=symmetry)
    expected = scores if dense else np.where(scores == 0, -np.inf, scores)
    mask = cli.solves("--scores s.mtx --width 2", optimum(expected, 2))
    assert scores[mask].sum() == pytest.approx(optimum(expected, 2))


def test_matrix_market_as_fortran_writes_it(cli: Program) -> None:
    lines = [
        f"{BANNER.upper()} REAL HERMITIAN",
        "%",
        "",
        " 2\t2\t2 ",
        "2 1 +.15D+01",
        "% end",
        "2  2  1d0",
    ]
    Path("s.mtx").write_bytes("\r\n".join(lines).encode())
    cli.solves("--scores s.mtx --width 1", 3)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("complex hermitian\n1 1 1\n1 1 1 0\n", "line 1: complex entries"),
        ("real general\n1 1 1\n1 1 NA\n", "line 3: a number is missing"),
        ("real general\n2 2 1\n0 1 1\n", "line 3: (0, 1) is outside"),
        ("real symmetric\n2 3 0\n", "line 2: a symmetric matrix must be square"),
        ("pattern general\n2 2 1\n1 1 5\n", "line 3: expected 2 cells, found 3"),
    ],
)
def test_flawed_matrix_market(cli: Program, text: str, message: str) -> None:
    Path("s.mtx").write_text(f"{BANNER} {text}")
    assert f"s.mtx: {message}" in cli.refusal("balance --scores s.mtx --width 1")


def test_a_mask_with_repeats_zeros_and_no_order(cli: Program) -> None:
    np.save("s.npy", [[9, 1, 2], [3, 9, 9], [4, 9, 5]])
    entries = "3 3 1\n2 1 1\n1 1 0\n3 1 1\n2 1 1\n"
    Path("m.mtx").write_text(f"{BANNER} integer symmetric\n% note\n3 3 5\n{entries}")
    np.save("w.npy", [2, 1, 2])
    mask = cli.solves("--scores s.npy --allowed m.mtx --width w.npy --min-load 0", 15)
    assert np.array_equal(mask, sparse.coo_array(io.mmread("m.mtx")).toarray() > 0)


@pytest.mark.parametrize("name", ["m.npy", "m.npz", "m.txt"])
def test_a_mask_holds_only_zero_and_one(cli: Program, name: str) -> None:
    np.save("s.npy", SCORES)
    mask = np.ones((6, 8))
    mask[4, 5] = 0.5
    np.save("m.npy", mask)
    np.savetxt("m.txt", mask)
    sparse.save_npz("m.npz", sparse.csc_array(mask))
    refusal = cli.refusal(f"balance --scores s.npy --allowed {name} --width 2")
    assert f"{name}: entry (4, 5) is 0.5" in refusal
    assert "threshold" in refusal


@pytest.mark.parametrize("name", ["s.npy", "s.npz", "s.mtx", "s.mtx.gz"])
def test_files_cut_short(cli: Program, name: str) -> None:
    np.save("s.npy", SCORES)
    sparse.save_npz("s.npz", sparse.csr_array(SCORES))
    io.mmwrite("s.mtx", sparse.coo_array(SCORES))
    Path("s.mtx.gz").write_bytes(gzip.compress(Path("s.mtx").read_bytes()))
    whole = Path(name).read_bytes()
    for size in (0, 5, 11, 60, len(whole) // 2, len(whole) - 30):
        Path(name).write_bytes(whole[:size])
        assert f"{name}: " in cli.refusal(f"balance --scores {name} --width 2")


def test_a_flipped_bit_in_an_archive(cli: Program) -> None:
    np.savez("s.npz", SCORES)
    damaged = bytearray(Path("s.npz").read_bytes())
    damaged[300] ^= 1
    Path("s.npz").write_bytes(damaged)
    assert "checksum" in cli.refusal("balance --scores s.npz --width 2")


def test_headers_that_claim_too_much(cli: Program) -> None:
    with Path("s.npy").open("wb") as file:
        header = {"descr": "<f8", "fortran_order": False, "shape": (10**6, 10**6)}
        np.lib.format.write_array_header_1_0(file, header)
    with zipfile.ZipFile("s.npz", "w") as archive:
        archive.write("s.npy")
    Path("s.mtx").write_text(f"{BANNER} real general\n5 5 1000000000000\n1 1 1\n")
    for name in ("s.npy", "s.npz", "s.mtx"):
        refusal = cli.refusal(f"balance --scores {name} --width 2")
        assert f"{name}: " in refusal
        assert "claims 1000000000000 entries" in refusal


@pytest.mark.parametrize(
    ("member", "value"),
    [
        ("indices", [0, 2]),
        ("indices", [0, -1]),
        ("indices", [0]),
        ("indptr", [0, 3, 2]),
        ("indptr", [0, 2]),
        ("shape", [2, 2**40]),
        ("format", "lil"),
    ],
)
def test_inconsistent_sparse_archives(cli: Program, member: str, value: Any) -> None:
    sparse.save_npz("s.npz", sparse.eye_array(2, format="csr"))
    np.savez("s.npz", **{**np.load("s.npz"), member: value})
    assert "s.npz: " in cli.refusal("balance --scores s.npz --width 1")


@pytest.mark.parametrize(
    ("array", "message"),
    [
        (np.array([[{}, 1]], dtype=object), "pickled"),
        (np.ones((2, 2), dtype=complex), "complex"),
        (np.ones(2, dtype="f4,f4"), "records"),
        (np.ones(3), "2 axes"),
    ],
)
def test_arrays_that_are_not_scores(cli: Program, array: Any, message: str) -> None:
    np.save("s.npy", array)
    refusal = cli.refusal("balance --scores s.npy --width 1")
    assert "s.npy: " in refusal
    assert message in refusal
