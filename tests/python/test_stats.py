"""top_w and stats against sorting and dense arithmetic."""

import numpy as np
import pytest
from scipy import sparse

import maskopt

RNG = np.random.default_rng(0)
Q = RNG.standard_normal((2, 3, 70, 8), np.float32)
K = RNG.standard_normal((2, 1, 300, 8), np.float32)
SCORES = Q.astype(float) @ K.astype(float).swapaxes(-1, -2) / np.sqrt(8)
ALLOWED = RNG.random((70, 300)) < 0.3
CAUSAL = np.tri(70, 300, dtype=bool)
FORMS = {
    "dense": ({"scores": SCORES}, SCORES),
    "ties": ({"scores": SCORES.round().astype(np.float16)}, SCORES.round()),
    "factors": ({"queries": Q, "keys": K}, SCORES),
    "allowed": ({"queries": Q, "keys": K, "allowed": ALLOWED}, np.where(ALLOWED, SCORES, -np.inf)),
    "listed": (
        {"queries": Q, "keys": K, "allowed": sparse.csr_array(ALLOWED)},
        np.where(ALLOWED, SCORES, -np.inf),
    ),
    "sparse": (
        {"scores": sparse.csc_array(SCORES[0, 0] * ALLOWED)},
        np.where(ALLOWED, SCORES[0, 0], -np.inf),
    ),
}


def best(scores, width):
    ranks = np.argsort(np.argsort(-scores, kind="stable"))
    return (ranks < np.asarray(width)[..., None]) & np.isfinite(scores)


def dense(result):
    return result.mask.toarray().reshape(result.shape)


@pytest.mark.parametrize("causal", [False, True])
@pytest.mark.parametrize("form", FORMS)
def test_top_w_is_a_stable_sort(form, causal):
    given, scores = FORMS[form]
    scores = np.where(CAUSAL | (not causal), scores, -np.inf)
    for width in (
        0,
        9,
        400,
        np.arange(70),
        np.random.default_rng(1).integers(9, size=scores.shape[:-1]),
    ):
        result = maskopt.top_w(**given, width=width, causal=causal)
        assert np.array_equal(dense(result), best(scores, width))
        assert np.array_equal(result.indices[result.indices >= 0], result.mask.indices)


@pytest.mark.parametrize("keys", [1, 8, 32, 33])
def test_top_w_of_short_rows_in_any_layout(keys):
    scores = SCORES[..., :keys].round(1)
    for other in (scores, np.asfortranarray(scores), scores.astype(">f4"), scores + 1e6):
        assert np.array_equal(dense(maskopt.top_w(other, width=3)), best(scores, 3))
    scores[1, 2, 69, 0] = np.inf
    with pytest.raises(ValueError, match=r"item 5: the scores hold \+inf at row 69, column 0"):
        maskopt.top_w(scores, width=3)


def test_top_w_sees_what_float32_products_round_away():
    rng = np.random.default_rng(2)
    queries, keys = rng.standard_normal((2, 600, 16), np.float32)
    queries[:, 0] = keys[:, 0] = 3000
    exact = queries.astype(float) @ keys.astype(float).T
    assert not np.array_equal(best(queries @ keys.T, 20), best(exact, 20))
    for threads in (1, 2):
        result = maskopt.top_w(queries=queries, keys=keys, width=20, threads=threads)
        assert np.array_equal(dense(result), best(exact, 20))


@pytest.mark.parametrize("causal", [False, True])
@pytest.mark.parametrize("form", FORMS)
def test_stats_match_dense_arithmetic(form, causal):
    given, scores = FORMS[form]
    scores = np.where(CAUSAL | (not causal), scores, -np.inf)
    allowed = np.isfinite(scores)
    mask = allowed & (np.random.default_rng(3).random(scores.shape) < 0.2)
    widths, loads = mask.sum(-1), mask.sum(-2)
    score, top = scores[mask].sum(), scores[best(scores, widths)].sum()
    chance = (widths * scores.sum(-1, where=allowed) / np.maximum(allowed.sum(-1), 1)).sum()
    for written in (mask, sparse.coo_array(mask.reshape(-1, 300))):
        found = maskopt.stats(written, **given, causal=causal)
        assert np.array_equal(found.loads, loads)
        assert np.array_equal(found.histogram, np.bincount(loads.ravel()))
        assert (found.min_load, found.max_load) == (loads.min(), loads.max())
        assert (found.min_width, found.max_width) == (widths.min(), widths.max())
        assert (found.pairs, found.forbidden_pairs) == (mask.sum(), 0)
        assert (found.mean_load, found.load_variance) == pytest.approx((loads.mean(), loads.var()))
        assert (found.score, found.top_score) == pytest.approx((score, top), rel=1e-11)
        assert found.chance_score == pytest.approx(chance, abs=1e-3)
        assert found.score_kept == pytest.approx((score - chance) / (top - chance), abs=1e-6)


def test_score_kept_at_its_ends():
    top = maskopt.top_w(SCORES, width=5)
    assert maskopt.stats(top, SCORES).score_kept == 1
    assert maskopt.stats(top, np.full_like(SCORES, 0.1)).score_kept == 1
    balanced = maskopt.balance(SCORES, width=5)
    found = maskopt.stats(balanced, SCORES)
    assert found.score == pytest.approx(balanced.objective) and 0.5 < found.score_kept < 1
    assert maskopt.stats(balanced, SCORES + 1e9).score_kept == pytest.approx(found.score_kept)
    leaky = maskopt.stats(top, SCORES, causal=True)
    assert leaky.forbidden_pairs == (dense(top) & ~CAUSAL).sum() and leaky.score == -np.inf


def test_batches_repeats_and_empty_masks():
    heads = maskopt.regular(10, 7, 3, heads=4)
    assert maskopt.stats(heads).max_load == maskopt.stats(heads.mask, batch=4).max_load == 5
    assert maskopt.stats(heads.mask).max_load == 18 and maskopt.stats(heads).score is None
    repeated = sparse.csr_array(([1, 1, 1], [2, 0, 2], [0, 3]), shape=(1, 3))
    assert maskopt.stats(repeated, [[1, 5, 3]]).score == 4
    assert maskopt.stats(repeated).loads.tolist() == [1, 0, 1]
    for shape in ((0, 4), (4, 0), (0, 3, 4)):
        assert maskopt.stats(np.zeros(shape), np.zeros(shape)).pairs == 0
        assert maskopt.top_w(np.zeros(shape), width=2).mask.nnz == 0


def test_refusals():
    broken = np.zeros((2, 400, 400))
    broken[1, 3, 5] = broken[1, 399, 1] = np.nan
    for call, message in [
        (lambda: maskopt.top_w(broken, width=2), "item 1: the scores hold NaN at row 3, column 5"),
        (lambda: maskopt.top_w(SCORES, width=-1), "width is -1"),
        (lambda: maskopt.stats(np.zeros((400, 400)), broken[1]), "NaN at row 3, column 5"),
        (lambda: maskopt.stats(np.eye(3), np.eye(4)), "the mask is 3 x 3, but the scores are 4"),
        (lambda: maskopt.stats(2 * np.eye(3)), "only 0 and 1"),
        (lambda: maskopt.stats(np.eye(3), batch=2), "3 rows are not a batch"),
        (lambda: maskopt.stats(np.eye(3), causal=True), "none are given"),
    ]:
        with pytest.raises(ValueError, match=message):
            call()
    with pytest.raises(TimeoutError):
        maskopt.stats(np.eye(3), np.eye(3), time_limit=0)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("shape", [(64, 64), (67, 131), (1001, 333)])
def test_a_large_matrix_stored_by_columns(dtype, shape):
    scores = np.random.default_rng(0).permutation(shape[0] * shape[1]).reshape(shape).astype(dtype)
    best = np.sort(scores.argsort(axis=1)[:, shape[1] // 2 :])
    result = maskopt.top_w(np.asfortranarray(scores), width=best.shape[1])
    np.testing.assert_array_equal(result.indices, best)
