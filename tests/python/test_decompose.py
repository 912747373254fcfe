"""Plans against dense algebra: their terms, their cost, their files and what they refuse."""

import itertools
from typing import Any

import numpy as np
import pytest
from scipy import sparse

import maskopt
from block_masks import MASKS, STRUCTURED, noise, rectangles, shuffled, window


def signed_terms(members: dict[str, Any]) -> list[Any]:
    """Each term as a dense matrix. Asserts that its rectangles share no row or column."""
    terms = []
    spans = itertools.pairwise(members["term_ptr"])
    for sign, (first, last) in zip(members["signs"], spans, strict=True):
        term = np.zeros(members["shape"], int)
        for r in range(first, last):
            rows = members["rows"][members["row_ptr"][r] : members["row_ptr"][r + 1]]
            cols = members["cols"][members["col_ptr"][r] : members["col_ptr"][r + 1]]
            assert not term[rows].any() and not term[:, cols].any()
            term[np.ix_(rows, cols)] = sign
        terms.append(term)
    return terms


@pytest.mark.parametrize("name", MASKS)
@pytest.mark.parametrize(("max_terms", "penalty"), [(0, None), (2, 5), (32, None), (32, 0)])
def test_terms_and_residual_add_up(name: str, max_terms: int, penalty: float | None) -> None:
    mask = MASKS[name]
    plan = maskopt.decompose(mask, max_terms=max_terms, rectangle_penalty=penalty)
    members = plan.members()
    rest, errors = mask.astype(int), [mask.sum()]
    for term in signed_terms(members):
        rest -= term
        errors.append((rest**2).sum())
    assert [row["error"] for row in plan.trace if row["stage"] == "terms"] == errors
    assert plan.terms <= max_terms and plan.residual_entries == np.count_nonzero(rest)
    listed = rest[members["residual_rows"], members["residual_cols"]]
    assert np.array_equal(listed, members["residual_values"])
    assert plan.row_reads == members["step_inputs"].size <= mask.sum()
    assert np.array_equal(plan.T.to_mask().toarray(), mask.T)
    identity = np.eye(mask.shape[1])
    assert np.array_equal(plan.aggregate(identity, approximate=True), mask - rest)


def test_known_counts() -> None:
    causal = maskopt.decompose(np.tri(512), rectangle_penalty=0)
    assert (causal.terms, causal.residual_entries, causal.row_reads) == (10, 0, 1023)
    sliding = maskopt.decompose(window(512, 64), rectangle_penalty=0)
    assert (sliding.terms, sliding.residual_entries) == (7, 0)
    assert sliding.row_reads <= 6 * 512
    assert maskopt.decompose(MASKS["nearly full"], rectangle_penalty=0).terms == 2
    assert maskopt.decompose(rectangles(512, 4), rectangle_penalty=0).terms <= 6


@pytest.mark.parametrize("seed", range(4))
def test_a_penalty_does_no_worse_than_none_on_its_own_objective(seed: int) -> None:
    mask = rectangles(60, 6, seed)
    free = maskopt.decompose(mask, max_terms=10, rectangle_penalty=0)
    for penalty in (1e-6, 0.5, 3):
        plan = maskopt.decompose(mask, max_terms=10, rectangle_penalty=penalty)
        ours, theirs = (round(p.mask_error**2) + penalty * p.rectangles for p in (plan, free))
        assert ours <= theirs


def test_global_tokens_do_not_take_the_first_term() -> None:
    mask = window(256, 32) | (np.minimum(*np.indices((256, 256))) < 4)
    assert maskopt.decompose(mask, max_terms=1).mask_error ** 2 < 0.6 * mask.sum()


@pytest.mark.parametrize("name", STRUCTURED)
def test_shuffling_costs_little(name: str) -> None:
    mask = STRUCTURED[name]
    assert maskopt.decompose(shuffled(mask)).row_reads <= 1.5 * maskopt.decompose(mask).row_reads


def test_masks_without_structure_fall_back() -> None:
    assert maskopt.decompose(MASKS["sparse noise"]).method == "csr"
    mask = noise(1500, 1400, 0.5)
    plan = maskopt.decompose(mask, max_terms=0)
    assert plan.method == "dense" and plan.row_reads < mask.sum() / 2
    values = np.random.default_rng(0).integers(9, size=(1500, 3)).astype(float)
    assert np.array_equal(plan @ values[:1400], mask @ values[:1400])
    assert np.array_equal(plan.T @ values, mask.T @ values)


@pytest.mark.parametrize("seed", range(20))
def test_intervals_may_overlap_and_be_empty(seed: int) -> None:
    begins, ends = np.sort(np.random.default_rng(seed).integers(71, size=(2, 50, 1 + seed % 4)), 0)
    columns = np.arange(70)
    mask = ((begins[..., None] <= columns) & (columns < ends[..., None])).any(axis=1)
    plan = maskopt.decompose(intervals=(begins, ends), columns=70)
    assert np.array_equal(plan @ np.eye(70), mask)


def test_sparse_input_is_its_pattern() -> None:
    mask = sparse.coo_array(([1, 1, 0, 1], ([1, 1, 0, 0], [2, 2, 1, 0])), shape=(2, 3))
    assert (maskopt.decompose(mask) @ np.eye(3)).tolist() == [[1, 0, 0], [0, 0, 1]]


def test_every_layout_gives_the_same_plan() -> None:
    mask = noise(30, 21, 0.2)
    frozen = np.broadcast_to(mask, mask.shape)
    untidy = sparse.csr_array(np.ones(mask.shape))
    untidy.data *= mask.ravel()
    formats = [sparse.coo_array(mask).asformat(name) for name in ("csr", "csc", "bsr", "dok")]
    expected = maskopt.decompose(mask).members()
    for other in (np.asfortranarray(mask), mask.astype(">f2"), frozen, untidy, *formats):
        members = maskopt.decompose(other).members()
        assert all(np.array_equal(members[name], expected[name]) for name in expected)


def test_the_plan_does_not_depend_on_threads() -> None:
    one, two = (maskopt.decompose(rectangles(600, 7), threads=n).members() for n in (1, 2))
    assert all(np.array_equal(one[name], two[name]) for name in one)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"mask": [[0, 1], [0.5, 1]]}, r"mask\[1, 0\] is 0.5: threshold"),
        ({"mask": [[np.nan]]}, "is nan"),
        ({"mask": np.ones((2, 2, 2))}, "two axes"),
        ({"mask": [[1]], "max_terms": -1}, "max_terms"),
        ({"mask": [[1]], "max_terms": 2**40}, "max_terms"),
        ({"mask": sparse.csr_array([[0, 2]])}, r"mask\[0, 1\] is 2"),
        ({"mask": [[1]], "rectangle_penalty": np.nan}, "rectangle_penalty"),
        ({"intervals": ([1, 0], [0, 1])}, "row 0 ends before"),
        ({"intervals": (0, [1, 3])}, "row 1"),
        ({"intervals": (0, np.arange(30000)), "max_terms": 0}, "raise max_terms"),
        ({}, "give either"),
    ],
)
def test_bad_input(arguments: dict[str, Any], message: str) -> None:
    with pytest.raises(ValueError, match=message):
        maskopt.decompose(**arguments)


def test_time_limit() -> None:
    with pytest.raises(TimeoutError):
        maskopt.decompose(np.tri(9), time_limit=0)
