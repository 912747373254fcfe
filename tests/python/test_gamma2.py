"""γ₂ against known values, with both certificates checked by NumPy."""

from typing import Any

import numpy as np
import pytest
from scipy import linalg, sparse

import maskopt
from block_masks import MASKS, rectangles

KNOWN = [
    (np.eye(9), 1),
    (np.ones((4, 7)), 1),
    (1 - np.eye(20), 2 - 2 / 20),
    (linalg.hadamard(32), 32**0.5),
    (np.eye(12) + np.eye(12, k=1), 2 / 13 / np.tan(np.pi / 26)),
    (np.tri(2), 2 / 3**0.5),
    (np.tri(4), 1.3261227),
    (np.tri(16), 1.7044803),
    (np.tri(64), 2.1113667),
    (linalg.block_diag(np.tri(2), 1e-200 * np.tri(5), np.tri(4)), 1.3261227),
    (np.outer([1, -3, 2], [0.5, 4]), 12),
]


def assert_certified(matrix: Any, result: maskopt.Gamma2Result) -> None:
    def longest(rows: Any) -> float:
        return float(np.linalg.norm(rows, axis=1).max(initial=0))

    p, q = result.row_weights, result.col_weights
    assert max(p.sum(), q.sum()) <= 1 + 1e-12
    weighted = np.sqrt(p)[:, None] * matrix * np.sqrt(q)
    assert result.lower <= np.linalg.svd(weighted, compute_uv=False).sum() * (1 + 1e-14)
    misfit = longest(matrix - result.u @ result.v.T)
    assert result.upper >= longest(result.u) * longest(result.v) + misfit


@pytest.mark.parametrize(("matrix", "value"), KNOWN)
@pytest.mark.parametrize("scale", [1, 1e-150, -3e150])
def test_known_values_lie_between_the_bounds(matrix: Any, value: float, scale: float) -> None:
    result = maskopt.gamma2(scale * matrix)
    lower, upper = result.lower / abs(scale), result.upper / abs(scale)
    assert result.status == "optimal" and upper - lower <= 1e-4 * lower
    # The tabulated values have eight digits.
    assert lower - 1e-7 <= value <= upper + 1e-7


@pytest.mark.parametrize("name", MASKS)
def test_masks(name: str) -> None:
    mask = MASKS[name]
    result = maskopt.gamma2(sparse.csr_array(mask))
    assert_certified(mask, result)
    assert result.status == "optimal" and np.allclose(result.u @ result.v.T, mask)
    assert result.min_terms <= maskopt.decompose(mask, rectangle_penalty=0, max_terms=99).terms


@pytest.mark.parametrize("seed", range(60))
def test_random_matrices_of_any_rank_and_grading(seed: int) -> None:
    rng = np.random.default_rng(seed)
    rows, cols, rank = rng.integers(1, 25, 3)
    matrix = rng.normal(size=(rows, rank)) @ rng.normal(size=(rank, cols))
    matrix *= 10 ** (seed % 4 * rng.normal(size=(rows, 1)))
    tolerance = 1e-7 if seed % 3 == 0 else 1e-4
    result = maskopt.gamma2(matrix, tolerance=tolerance)
    assert_certified(matrix, result)
    assert result.upper - result.lower <= tolerance * result.lower


@pytest.mark.parametrize("rank", [1, 5, 31, 500])
def test_the_low_rank_proxy_reports_its_fit_and_true_bounds(rank: int) -> None:
    mask = rectangles(90, 5).astype(float)
    exact, result = maskopt.gamma2(mask), maskopt.gamma2(mask, rank=rank)
    assert_certified(mask, result)
    fitted = result.u @ result.v.T
    error = np.linalg.norm(mask - fitted) / np.linalg.norm(mask)
    best = np.linalg.norm(np.linalg.svd(mask, compute_uv=False)[rank:]) / np.linalg.norm(mask)
    assert result.fit_error == pytest.approx(error, abs=1e-6) and error <= 1.01 * best + 1e-9
    assert result.proxy == pytest.approx(maskopt.gamma2(fitted).upper, rel=2e-4)
    assert result.lower <= exact.upper and exact.lower <= result.upper
    assert (result.status == "feasible") == (rank < 31)


@pytest.mark.parametrize("tolerance", [1e-2, 1e-7])
def test_a_large_matrix_of_low_rank_has_narrow_factors(tolerance: float) -> None:
    left, right = np.random.default_rng(0).normal(size=(2, 200, 5))
    matrix = left @ right[:150].T * np.geomspace(1, 1e-6, 150)
    result = maskopt.gamma2(matrix, tolerance=tolerance)
    assert_certified(matrix, result)
    assert result.status == "optimal" and result.u.shape == (200, 5)


def test_the_ends_of_the_range_of_float64() -> None:
    tiny = maskopt.gamma2(5e-324 * linalg.hadamard(2))
    assert (tiny.status, tiny.lower, tiny.upper) == ("feasible", 5e-324, 1e-323)
    with pytest.raises(ValueError, match="overflows"):
        maskopt.gamma2(1.5e308 * linalg.hadamard(4))


def test_threads_change_no_bit() -> None:
    one, two = (maskopt.gamma2(np.tri(260), threads=count) for count in (1, 2))
    assert np.array_equal(one.u, two.u) and one.lower == two.lower


def test_refusals() -> None:
    with pytest.raises(ValueError, match="NaN at row 1, column 0"):
        maskopt.gamma2([[1, 2], [np.nan, 0]])
    with pytest.raises(ValueError, match="tolerance"):
        maskopt.gamma2([[1]], tolerance=0)
    with pytest.raises(ValueError, match="rank must"):
        maskopt.gamma2([[1]], rank=0)
    with pytest.raises(ValueError, match="give a rank"):
        maskopt.gamma2(sparse.eye(3000) + sparse.eye(3000, k=1))
    with pytest.raises(TimeoutError):
        maskopt.gamma2(np.tri(9), time_limit=0)


def test_a_narrow_band_takes_few_iterations() -> None:
    result = maskopt.gamma2(np.tri(200, k=3) - np.tri(200, k=-4))
    assert result.status == "optimal" and result.iterations < 30


def test_a_low_rank_still_gives_a_useful_floor() -> None:
    mask = np.tri(600) - np.tri(600, k=-40)
    result = maskopt.gamma2(mask, rank=4)
    weighted = np.sqrt(np.outer(result.row_weights, result.col_weights)) * mask
    assert 2 < result.lower <= np.linalg.norm(weighted, "nuc")
