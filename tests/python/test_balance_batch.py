"""Leading axes are a batch of independent problems."""

import numpy as np
import pytest
from scipy import sparse

import maskopt
from balance_oracles import assert_proves_infeasible, assert_same_mask, gaussian

SCORES = gaussian(0, 2, 3, 20, 16)
ALLOWED = np.random.default_rng(1).random(SCORES.shape) < 0.8


def assert_solves_each_item(result, problem_at):
    items = [maskopt.balance(**problem_at(item)) for item in np.ndindex(2, 3)]
    stacked = sparse.vstack([item.mask for item in items])
    np.testing.assert_array_equal(result.mask.toarray(), stacked.toarray())
    np.testing.assert_allclose(result.objectives.ravel(), [item.objective for item in items])
    assert result.objective == pytest.approx(result.objectives.sum())
    assert result.min_load == min(item.min_load for item in items)
    assert result.max_load == max(item.max_load for item in items)


def test_the_result_keeps_the_batch_axes():
    result = maskopt.balance(SCORES, width=3)
    assert_solves_each_item(result, lambda item: {"scores": SCORES[item], "width": 3})
    by_price = np.argsort(result.key_prices[..., np.newaxis, :] - SCORES)[..., :3]
    reduced = SCORES - result.key_prices[..., np.newaxis, :]
    np.testing.assert_allclose(
        np.take_along_axis(reduced, result.indices, -1).sum(-1),
        np.take_along_axis(reduced, by_price, -1).sum(-1),
        atol=1e-7,
    )
    assert_same_mask(maskopt.balance(SCORES, width=3, warm_start=result), result)


def test_heads_may_be_interleaved_and_share_their_keys():
    queries = gaussian(0, 2, 20, 3, 8).swapaxes(1, 2)[::-1]
    keys = gaussian(1, 2, 1, 16, 8)
    assert_solves_each_item(
        maskopt.balance(queries=queries, keys=keys, width=3),
        lambda item: {"queries": queries[item].copy(), "keys": keys[item[0], 0], "width": 3},
    )


def test_degrees_may_differ_between_items():
    width = np.random.default_rng(0).integers(1, 5, (2, 3, 20))
    max_load = np.array([5, 6, 7])[:, np.newaxis]
    assert_solves_each_item(
        maskopt.balance(SCORES, width=width, max_load=max_load),
        lambda item: {"scores": SCORES[item], "width": width[item], "max_load": 5 + item[1]},
    )


@pytest.mark.parametrize(
    ("allowed", "meaning"),
    [
        (ALLOWED, ALLOWED),
        (ALLOWED[0, 0], ALLOWED[0, 0]),
        (ALLOWED[:, :1, :1], ALLOWED[:, :1, :1]),
        (sparse.csr_array(ALLOWED[0, 0]), ALLOWED[0, 0]),
        (sparse.csr_array(ALLOWED.reshape(-1, 16)), ALLOWED),
    ],
    ids=["each", "shared", "key padding", "sparse shared", "sparse stacked"],
)
def test_allowed_pairs_in_a_batch(allowed, meaning):
    scores = np.where(meaning, SCORES, -np.inf)
    assert_solves_each_item(
        maskopt.balance(SCORES, allowed=allowed, width=2, max_load=5),
        lambda item: {"scores": scores[item], "width": 2, "max_load": 5},
    )


def test_the_first_infeasible_item_is_named():
    scores = SCORES.copy()
    scores[1, 1:, 4, 1:] = -np.inf
    with pytest.raises(maskopt.Infeasible) as raised:
        maskopt.balance(scores, width=2)
    assert raised.value.item == 4
    assert_proves_infeasible(raised.value, scores[1, 1], width=2)


def test_an_empty_batch():
    result = maskopt.balance(np.zeros((0, 20, 16)), width=3)
    assert (result.status, result.objective) == ("optimal", 0)
    assert (result.mask.shape, result.indices.shape) == ((0, 16), (0, 20, 3))
