"""Assignments and wide problems, which are solved in another form and then proven."""

import numpy as np
import pytest
from scipy import optimize, sparse

import maskopt
from balance_oracles import (
    assert_optimal,
    assert_same_mask,
    factor_scores,
    gaussian,
    hot_scores,
    refute_and_check,
    solve_and_check,
)

KINDS = ["hot", "heavy tails", "integers", "rank 1", "offset", "tiny", "forbidden", "stand-ins"]


def scores_of(kind, rows, cols):
    rng = np.random.default_rng(rows + cols)
    hot, barred = hot_scores(0, rows, cols), rng.random((rows, cols)) < 0.3
    return {
        "hot": hot.astype(np.float32),
        "heavy tails": rng.standard_cauchy((rows, cols)),
        "integers": rng.integers(4, size=(rows, cols)).astype(np.float32),
        "rank 1": np.outer(gaussian(1, rows), gaussian(2, cols)),
        "offset": hot + 1e6,
        "tiny": hot * 1e-12,
        "forbidden": np.where(barred, -np.inf, hot),
        "stand-ins": np.where(barred, -1e30, hot),
    }[kind]


def last_stages(result):
    return [row["stage"] for row in result.trace[-2:]]


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(("rows", "cols", "width"), [(90, 90, 1), (120, 30, 1), (30, 120, 4)])
def test_an_assignment_is_solved_as_transport(kind, rows, cols, width):
    scores = scores_of(kind, rows, cols)
    result = solve_and_check(scores, width=width)
    assert last_stages(result) == ["transport", "certificate"]
    assert_same_mask(result, maskopt.balance(scores, width=width, threads=1))


@pytest.mark.parametrize("kind", KINDS)
def test_an_assignment_with_keys_to_spare_agrees_with_scipy(kind):
    scores = scores_of(kind, 70, 100)
    result = solve_and_check(scores, width=1)
    assert last_stages(result) == ["certificate"] * 2
    best = scores[optimize.linear_sum_assignment(scores, maximize=True)].sum(dtype=np.float64)
    assert result.objective == pytest.approx(best, rel=1e-9, abs=0)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("width", [128, 150])
def test_a_wide_problem_is_solved_by_key(kind, width):
    scores = scores_of(kind, 64, 2048)
    result = solve_and_check(scores, width=width)
    assert last_stages(result) == ["certificate"] * 2
    warm = maskopt.balance(scores, width=width, warm_start=result.key_prices)
    assert_optimal(warm, scores, width=width)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(("rows", "cols", "width"), [(64, 2048, 150), (40, 50, 1), (50, 50, 1)])
def test_queries_and_keys_are_recast(dtype, rows, cols, width):
    queries, keys = (
        gaussian(0, rows, 16, dtype=dtype)[:, :8],
        gaussian(1, cols, 8, dtype=np.float32),
    )
    result = maskopt.balance(queries=queries, keys=keys, width=width)
    assert_optimal(result, factor_scores(queries, keys), width=width)
    assert last_stages(result)[0] in ("transport", "certificate")


@pytest.mark.parametrize(("rows", "cols", "width"), [(64, 2048, 150), (50, 50, 1)])
def test_allowed_pairs_are_kept_to_in_every_form(rows, cols, width):
    scores, allowed = hot_scores(0, rows, cols), gaussian(2, rows, cols) < 0.5
    listed = sparse.csr_array((scores[allowed], np.nonzero(allowed)), shape=scores.shape)
    for given in (
        {"scores": scores, "allowed": allowed},
        {"scores": scores, "allowed": sparse.csr_array(allowed)},
        {"scores": listed},
    ):
        result = maskopt.balance(**given, width=width)
        assert_optimal(result, np.where(allowed, scores, -np.inf), width=width)


@pytest.mark.parametrize(("rows", "cols", "width"), [(64, 2048, 128), (50, 50, 1), (40, 50, 1)])
def test_an_infeasible_problem_is_refuted_in_its_own_terms(rows, cols, width):
    scores = hot_scores(0, rows, cols)
    scores[:20, 2 * width :] = -np.inf
    refute_and_check(scores, width=width)
