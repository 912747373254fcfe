"""Every way to pass a problem gives the same answer, and a malformed one a ValueError."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import maskopt
from balance_oracles import assert_optimal, assert_same_mask, gaussian, hot_scores

# Values that float16 holds exactly, so that each type below is the same problem.
SCORES = hot_scores(0, 48, 40, np.float16).astype(np.float64)
ALLOWED = np.random.default_rng(1).random(SCORES.shape) < 0.6
SPARSE_FORMATS = ["csr", "csc", "coo", "bsr", "lil", "dok", "dia"]
many_diagonals = pytest.mark.filterwarnings("ignore::scipy.sparse.SparseEfficiencyWarning")


def read_only(array):
    return np.frombuffer(array.tobytes(), array.dtype).reshape(array.shape)


def unaligned(array):
    return np.frombuffer(b"x" + array.tobytes(), array.dtype, offset=1).reshape(array.shape)


def padded_rows(array):
    return np.concatenate([array, np.full_like(array, np.nan)], axis=1)[:, : array.shape[1]]


LAYOUTS = {
    "float32": lambda array: array.astype(np.float32),
    "float16": lambda array: array.astype(np.float16),
    "long double": lambda array: array.astype(np.longdouble),
    "big-endian": lambda array: array.astype(">f8"),
    "big-endian float32": lambda array: array.astype(">f4"),
    "fortran": np.asfortranarray,
    "every other column": lambda array: np.repeat(array, 2, axis=1)[:, ::2],
    "reversed rows": lambda array: array[::-1].copy()[::-1],
    "padded rows": padded_rows,
    "read-only": read_only,
    "unaligned": unaligned,
    "list": np.ndarray.tolist,
    "data frame": pd.DataFrame,
}


@pytest.mark.parametrize("layout", LAYOUTS.values(), ids=LAYOUTS)
def test_layout_does_not_matter(layout):
    assert_same_mask(maskopt.balance(layout(SCORES), width=5), maskopt.balance(SCORES, width=5))
    queries, keys = SCORES[:, :8].copy(), SCORES[:30, 8:16].copy()
    assert_same_mask(
        maskopt.balance(queries=layout(queries), keys=layout(keys), width=5),
        maskopt.balance(queries=queries, keys=keys, width=5),
    )


@pytest.mark.parametrize("dtype", [bool, np.int8, np.uint16, np.int32, np.uint64, ">i4"])
def test_integers_and_booleans_are_scores(dtype):
    scores = np.random.default_rng(0).integers(0, 50, (30, 30)).astype(dtype)
    assert_optimal(maskopt.balance(scores, width=4), scores, width=4)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("layout", [np.asarray, read_only, padded_rows])
def test_row_major_floats_are_not_copied(dtype, layout):
    scores = layout(gaussian(0, 400, 400, dtype=dtype))
    tracemalloc.start()
    try:
        maskopt.balance(scores, width=2)
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert peak < scores.nbytes / 10


@pytest.mark.parametrize("dtype", ["float64", "float32", "float16", "bfloat16"])
def test_torch_tensors(dtype):
    torch = pytest.importorskip("torch")
    tensor = torch.tensor(SCORES, dtype=getattr(torch, dtype), requires_grad=True)
    result = maskopt.balance(tensor, width=torch.tensor(5), allowed=torch.tensor(ALLOWED))
    assert_optimal(result, np.where(ALLOWED, tensor.detach().double().numpy(), -np.inf), width=5)
    for unusable in (tensor.to("meta"), tensor.to_sparse()):
        with pytest.raises(ValueError, match="dense tensor on the CPU"):
            maskopt.balance(unusable, width=5)


def test_masked_entries_are_forbidden():
    result = maskopt.balance(np.ma.masked_array(SCORES, ~ALLOWED), width=5)
    assert_optimal(result, np.where(ALLOWED, SCORES, -np.inf), width=5)


@many_diagonals
@pytest.mark.parametrize("kind", [sparse.coo_array, sparse.coo_matrix])
@pytest.mark.parametrize("name", SPARSE_FORMATS)
def test_absent_pairs_are_never_chosen(kind, name):
    rows, cols = np.indices(SCORES.shape)
    # Whole diagonals, since DIA stores no less.
    present = (rows - cols) % 3 != 0
    scores = kind(np.where(present, SCORES - 100, 0)).asformat(name)
    result = maskopt.balance(scores, width=5)
    assert_optimal(result, np.where(present, SCORES - 100, -np.inf), width=5)


@pytest.mark.parametrize("name", ["csr", "csc", "coo", "bsr", "dia"])
def test_a_stored_zero_is_a_candidate(name):
    scores = sparse.coo_array(([0, -1, -1, 0], ([0, 0, 1, 1], [0, 1, 0, 1]))).asformat(name)
    assert maskopt.balance(scores, width=1).indices.tolist() == [[0], [1]]


@pytest.mark.parametrize(
    "scores",
    [
        sparse.coo_array(([1.0, 2, 3], ([0, 1, 1], [0, 1, 1]))),
        sparse.csr_array(([1.0, 2, 3], [0, 1, 1], [0, 1, 3])),
        sparse.csc_array(([1.0, 2, 3], [0, 1, 1], [0, 1, 3])),
    ],
    ids=["coo", "csr", "csc"],
)
def test_a_repeated_pair_is_refused_and_left_as_it_was(scores):
    with pytest.raises(ValueError, match=r"\b1\b.*\b1\b"):
        maskopt.balance(scores, width=1)
    assert scores.data.tolist() == [1, 2, 3]


def test_compressed_rows_may_be_unsorted_with_wide_indices():
    scores = sparse.csr_array(([5.0, 1, 1, 5], [1, 0, 1, 0], [0, 2, 4]))
    scores.indices, scores.indptr = scores.indices.astype(np.int64), scores.indptr.astype(np.int64)
    assert maskopt.balance(scores, width=1).indices.tolist() == [[1], [0]]


@pytest.mark.parametrize("column", [2, -1, 2**32])
def test_a_damaged_sparse_matrix_is_refused(column):
    scores = sparse.csr_array(np.ones((2, 2)))
    scores.indices = np.array([0, 1, column, 1])
    with pytest.raises(ValueError):
        maskopt.balance(scores, width=1)


@pytest.mark.parametrize(
    "form", [np.asarray, np.ndarray.tolist, pd.DataFrame, lambda table: tuple(table.T)]
)
def test_edges(form):
    table = np.column_stack([*np.nonzero(ALLOWED), SCORES[ALLOWED]])
    result = maskopt.balance(edges=form(np.random.default_rng(0).permutation(table)), width=5)
    assert_optimal(result, np.where(ALLOWED, SCORES, -np.inf), width=5)


def untidy(allowed):
    """Every pair is stored twice, the forbidden ones as zeros."""
    rows, cols = np.tile(np.indices(allowed.shape).reshape(2, -1), 2)
    return sparse.coo_array((allowed[rows, cols].astype(int), (rows, cols)))


@pytest.mark.parametrize(
    "form", [np.asarray, np.asfortranarray, np.float32, np.ndarray.tolist, sparse.csc_array, untidy]
)
@pytest.mark.parametrize("scores_form", [np.asarray, sparse.csr_array])
def test_allowed_hides_whatever_the_other_pairs_hold(form, scores_form):
    scores = scores_form(np.where(ALLOWED, SCORES + 100, np.nan))
    result = maskopt.balance(scores, allowed=form(ALLOWED), width=5)
    assert_optimal(result, np.where(ALLOWED, SCORES + 100, -np.inf), width=5)


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_a_mask_of_other_values_names_the_entry(form):
    allowed = ALLOWED.astype(float)
    allowed[3, 7] = 0.5
    with pytest.raises(ValueError, match=r"allowed\[3, 7\] is 0.5: threshold"):
        maskopt.balance(SCORES, allowed=form(allowed), width=5)


@pytest.mark.parametrize("width", [np.int8(5), np.array(5), 5.0, [5] * 48, np.full(48, 5, "u8")])
def test_forms_of_a_width(width):
    assert_same_mask(maskopt.balance(SCORES, width=width), maskopt.balance(SCORES, width=5))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"scores": None}, "exactly one"),
        ({"edges": [[0, 0, 1]]}, "exactly one"),
        ({"scores": None, "queries": SCORES}, "exactly one"),
        ({"keys": SCORES}, "exactly one"),
        ({"scores": SCORES[0]}, "two axes"),
        ({"scores": [[1, 2], [3]]}, "rectangular"),
        ({"scores": SCORES + 1j}, "real numbers"),
        ({"scores": [["1", "2"]]}, "real numbers"),
        ({"scores": sparse.csr_array(SCORES + 1j)}, "real numbers"),
        ({"scores": sparse.coo_array((2, 2**31))}, "at most"),
        ({"scores": None, "queries": SCORES, "keys": SCORES[:, :7]}, "7"),
        ({"scores": None, "queries": np.ones((2, 4, 4)), "keys": np.ones((3, 4, 4))}, "batch"),
        ({"scores": None, "edges": [[0, 1]]}, "three columns"),
        ({"scores": None, "edges": ([0, 1], [0], [1.0, 2.0])}, "one length"),
        ({"scores": None, "edges": [[0.5, 0, 1]]}, "whole numbers"),
        ({"scores": None, "edges": [[0, 2**32, 1]]}, "whole numbers"),
        ({"scores": None, "edges": [[0, 2**31, 1]]}, "whole numbers"),
        ({"scores": None, "edges": [[0, -(2**32), 1]]}, "whole numbers"),
        ({"scores": None, "edges": np.array([[0, 2**63, 1]], np.uint64)}, "whole numbers"),
        ({"scores": None, "edges": [[0, 0, 1], [-1, 0, 1]]}, "-1"),
        ({"width": -1}, "width"),
        ({"width": None}, "width"),
        ({"width": 2.5}, "width"),
        ({"width": True}, "width"),
        ({"width": np.nan}, "width"),
        ({"width": 10**30}, "width"),
        ({"width": [5] * 47}, "width"),
        ({"min_load": []}, "min_load"),
        ({"min_load": -1}, "min.load"),
        ({"max_load": [9] * 48}, "max_load"),
        ({"min_load": 7, "max_load": 6}, "load"),
        ({"allowed": ALLOWED.T}, "allowed"),
        ({"allowed": ALLOWED[0]}, "allowed"),
        ({"allowed": sparse.csr_array(ALLOWED.T)}, "allowed"),
        ({"warm_start": np.zeros(39)}, "warm_start"),
        ({"warm_start": np.full(40, np.nan)}, "warm.start"),
        ({"threads": -1}, "thread"),
        ({"time_limit": -1}, "time.limit"),
        ({"time_limit": np.nan}, "time.limit"),
    ],
)
def test_malformed_input(arguments, message):
    with pytest.raises(ValueError, match=message):
        maskopt.balance(**{"scores": SCORES, "width": 5, **arguments})
