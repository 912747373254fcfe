"""The answer is the optimum that independent solvers find."""

import numpy as np
import pytest
from scipy import optimize, sparse

import maskopt
from balance_oracles import (
    assert_certified,
    assert_optimal,
    assert_proves_infeasible,
    assert_same_mask,
    factor_scores,
    gaussian,
    hot_scores,
    lp_optimum,
    solve_and_check,
)


def random_problem(rng, longest_side):
    rows, cols = rng.integers(1, longest_side + 1, 2)
    scores = [
        rng.standard_normal((rows, cols)),
        rng.integers(0, 3, (rows, cols)).astype(np.float32),
        np.outer(rng.standard_normal(rows), rng.standard_normal(cols)),
        rng.standard_t(2, (rows, cols)).astype(np.float32),
    ][rng.integers(4)]
    scores[rng.random((rows, cols)) < rng.choice([0, 0.1, 0.5])] = -np.inf
    limits = {"width": rng.integers(0, cols // 2 + 2, rows if rng.random() < 0.5 else None)}
    mean = int(np.broadcast_to(limits["width"], rows).sum() // cols)
    if rng.random() < 0.4:
        limits["min_load"] = rng.integers(0, mean + 1, cols if rng.random() < 0.5 else None)
    if rng.random() < 0.4:
        limits["max_load"] = rng.integers(mean, mean + 4, cols if rng.random() < 0.5 else None)
    return scores, limits


def as_dense(scores):
    return {"scores": scores}


def as_sparse(scores):
    pairs = np.nonzero(np.isfinite(scores))
    return {"scores": sparse.csr_array((scores[pairs], pairs), shape=scores.shape)}


def as_masked(scores):
    return {"scores": np.nan_to_num(scores, neginf=99), "allowed": np.isfinite(scores)}


@pytest.mark.parametrize("form", [as_dense, as_sparse, as_masked])
@pytest.mark.parametrize("seed", range(4))
def test_random_problems_agree_with_linear_programming(form, seed):
    rng = np.random.default_rng(seed)
    outcomes = set()
    for _ in range(40):
        scores, limits = random_problem(rng, 24)
        expected = lp_optimum(scores, **limits)
        outcomes.add(expected is None)
        if expected is None:
            with pytest.raises(maskopt.Infeasible) as raised:
                maskopt.balance(**form(scores), **limits)
            assert_proves_infeasible(raised.value, scores, **limits)
        else:
            result = maskopt.balance(**form(scores), **limits)
            assert_optimal(result, scores, **limits)
            assert result.objective == pytest.approx(expected, abs=1e-6)
    assert outcomes == {True, False}


@pytest.mark.parametrize("form", [as_dense, as_sparse, as_masked])
@pytest.mark.parametrize("seed", range(20))
def test_larger_random_problems_come_with_a_proof(form, seed):
    scores, limits = random_problem(np.random.default_rng(seed), 400)
    try:
        result = maskopt.balance(**form(scores), **limits)
    except maskopt.Infeasible as proof:
        assert_proves_infeasible(proof, scores, **limits)
    else:
        assert_optimal(result, scores, **limits)


@pytest.mark.parametrize("shape", [(300, 300), (120, 400)])
def test_width_one_is_the_assignment_problem(shape):
    scores = hot_scores(0, *shape)
    _, columns = optimize.linear_sum_assignment(scores, maximize=True)
    np.testing.assert_array_equal(solve_and_check(scores, width=1).indices[:, 0], columns)


def test_loose_loads_give_plain_top_w():
    scores = hot_scores(0, 200, 150)
    result = solve_and_check(scores, width=7, max_load=200)
    np.testing.assert_array_equal(result.indices, np.sort(np.argsort(-scores)[:, :7]))


def test_the_certificate_check_rejects_a_worse_mask():
    scores = hot_scores(0, 30, 30)
    result = maskopt.balance(scores, width=3)
    with pytest.raises(AssertionError):
        assert_certified(scores, result.mask.toarray()[::-1], result.key_prices, width=3)


@pytest.mark.parametrize(
    "types", [(np.float32, np.float32), (np.float64, np.float64), (np.float32, np.float64)]
)
@pytest.mark.parametrize("depth", [1, 7, 64])
def test_queries_and_keys_score_as_a_float64_product(types, depth):
    queries = gaussian(0, 300, depth, dtype=types[0]) + 1
    keys = gaussian(1, 210, depth, dtype=types[1])
    result = maskopt.balance(queries=queries, keys=keys, width=12)
    assert_optimal(result, factor_scores(queries, keys), width=12)


def test_clustered_scores():
    rng = np.random.default_rng(0)
    centres = gaussian(1, 8, 32)
    queries, keys = (
        centres[rng.choice(8, 600, p=rng.dirichlet(np.ones(8)))] + 0.3 * gaussian(seed, 600, 32)
        for seed in (2, 3)
    )
    solve_and_check(factor_scores(queries, keys).astype(np.float32), width=32)


@pytest.mark.parametrize("scale", [0, 0.01, 10])
def test_a_warm_start_keeps_the_optimum(scale):
    before = hot_scores(0, 256, 200)
    after = before + scale * gaussian(5, 256, 200)
    warm = maskopt.balance(after, width=9, warm_start=maskopt.balance(before, width=9))
    assert_optimal(warm, after, width=9)
    assert_same_mask(warm, maskopt.balance(after, width=9))


@pytest.mark.parametrize("scale", [0, 1, 1e12])
def test_any_prices_may_be_the_warm_start(scale):
    scores = hot_scores(0, 200, 160)
    result = maskopt.balance(scores, width=6, max_load=9, warm_start=scale * gaussian(3, 160))
    assert_optimal(result, scores, width=6, max_load=9)


@pytest.mark.parametrize(
    "problem",
    [
        {"scores": hot_scores(0, 700, 650, np.float32)},
        {"scores": np.round(hot_scores(0, 700, 650))},
        {"scores": gaussian(0, 5, 90, 80)},
        {"scores": sparse.random(900, 700, 0.2, "csr", random_state=0)},
        {"queries": gaussian(0, 700, 16) + 1, "keys": gaussian(1, 650, 16)},
    ],
    ids=["dense", "ties", "batch", "sparse", "factors"],
)
def test_the_thread_count_changes_nothing(problem):
    first, *others = (maskopt.balance(**problem, width=20, threads=n) for n in (1, 2, 3, None))
    for other in others:
        assert_same_mask(other, first)
        assert other.objective == first.objective
