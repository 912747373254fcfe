"""Classes, locality, forced keys, tiles and most-even loads, alone and together."""

import numpy as np
import pytest
from scipy import sparse

import maskopt
from balance_oracles import assert_same_mask, factor_scores, gaussian, hot_scores
from option_oracles import TRIALS, Model, pooled


def draw_problem(rng):
    """Scores in one of their forms, the same as a dense array, and some options."""
    rows, cols = rng.integers(1, 15, 2)
    options = {}
    if rng.random() < 0.2:
        options["block"] = int(rng.integers(2, 4))
    shape = (rows * options.get("block", 1) - ("block" in options), cols * options.get("block", 1))
    dtype = rng.choice([np.float32, np.float64])
    queries, keys = (rng.standard_normal((side, 3)).astype(dtype) for side in shape)
    dense = factor_scores(queries, keys)
    allowed = rng.random(shape) < rng.choice([1, 1, 0.9, 0.6])
    form = rng.choice(["dense", "ties", "sparse", "factors"])
    if form == "factors":
        given = {"queries": queries, "keys": keys, "allowed": None if allowed.all() else allowed}
    else:
        dense = (np.round(dense) if form == "ties" else dense).astype(dtype)
        listed = sparse.coo_array((dense[allowed], np.nonzero(allowed)), shape=shape)
        given = {"scores": listed if form == "sparse" else np.where(allowed, dense, -np.inf)}

    width = int(rng.integers(0, cols + 1))
    options["width"] = rng.integers(0, width + 1, rows) if rng.random() < 0.2 else width
    choices = {
        "locality": rng.choice([0.5, 20]),
        "window": int(rng.integers(0, 2)),
        "global_keys": int(rng.integers(1, 3)),
    }
    options |= {name: value for name, value in choices.items() if rng.random() < 0.3}
    if rng.random() < 0.6:
        options["classes"] = rng.integers(0, rng.integers(1, 5), rows) * 3
    mean = width * rows // cols
    if rng.random() < 0.2:
        options["min_load"] = int(rng.integers(0, mean + 1))
    if rng.random() < 0.2:
        options["max_load"] = mean + rng.integers(0, 4, cols)
    options["most_even"] = rng.random() < 0.4
    return given, np.where(allowed, dense, -np.inf), options


@pytest.mark.parametrize("method", ["exact", "greedy"])
@pytest.mark.parametrize("seed", range(4 * TRIALS))
def test_random_combinations_agree_with_linear_programming(seed, method):
    rng = np.random.default_rng(seed)
    for _ in range(40):
        given, dense, options = draw_problem(rng)
        model = Model(dense, labels=options.get("classes"), **options)
        if (model.forced.sum(axis=1) > model.widths).any():
            with pytest.raises(ValueError, match=r"must keep \d+ keys, but its width is"):
                maskopt.balance(**given, **options, method=method)
            continue
        if options["most_even"]:
            model.loosen()
        optimum = model.optimum()
        if optimum is None:
            with pytest.raises(maskopt.Infeasible) as raised:
                maskopt.balance(**given, **options, method=method)
            assert raised.value.need > raised.value.room >= 0
            continue
        result = maskopt.balance(**given, **options, method=method)
        model.check(result)
        if method == "greedy":
            assert result.status == "feasible"
            assert result.objective - 1e-6 <= optimum <= result.bound + 1e-6
        else:
            assert result.status == "optimal"
            assert [result.objective, result.bound] == pytest.approx([optimum] * 2, abs=1e-6)
            model.check_prices(result)


@pytest.mark.parametrize(
    "options", [{}, {"locality": 3.0}, {"window": 1, "global_keys": 2}], ids=str
)
@pytest.mark.parametrize("width", [18, 20])
def test_classes_of_a_larger_problem(options, width):
    scores = hot_scores(3, 120, 80, np.float32)
    labels = np.arange(120) * 7 % 5
    model = Model(scores, width, labels, **options)
    result = maskopt.balance(scores, width=width, classes=labels, **options)
    model.check(result)
    assert result.key_prices.shape == (5, 80)
    assert result.objective == pytest.approx(model.optimum(), abs=1e-6)
    again = maskopt.balance(scores, width=width, classes=labels, warm_start=result, **options)
    assert again.objective == pytest.approx(result.objective, abs=1e-9)


def test_classes_by_score_and_by_position():
    scores = gaussian(0, 2, 23, 16)
    ranks = np.sort(scores)[..., -4:].sum(axis=-1).argsort().argsort()
    by_score = maskopt.balance(scores, width=4, classes=3)
    np.testing.assert_array_equal(by_score.query_classes, ranks * 3 // 23)
    assert_same_mask(by_score, maskopt.balance(scores, width=4, classes=ranks * 3 // 23))
    by_position = maskopt.balance(scores, width=4, classes="position:4")
    np.testing.assert_array_equal(by_position.query_classes[1], np.arange(23) * 4 // 23)
    assert by_position.key_prices.shape == (2, 4, 16)


@pytest.mark.parametrize(("scale", "offset"), [(1e-12, 0), (1e15, 0), (1, 1e6), (1, -50)])
def test_classes_keep_their_mask_at_any_scale(scale, offset):
    scores = hot_scores(1, 60, 50)
    expected = maskopt.balance(scores, width=9, classes="position:4")
    assert_same_mask(
        maskopt.balance(scores * scale + offset, width=9, classes="position:4"), expected
    )


@pytest.mark.parametrize("options", [{"locality": 2.0}, {"classes": "position:3"}], ids=str)
@pytest.mark.parametrize("stand_in", [-1e9, np.finfo(np.float32).min])
def test_unused_stand_ins_cost_no_precision(options, stand_in):
    scores = gaussian(2, 40, 40, dtype=np.float32)
    barred = np.random.default_rng(2).random(scores.shape) < 0.1
    expected = maskopt.balance(scores, width=7, allowed=~barred, **options)
    scores[barred] = stand_in
    assert_same_mask(maskopt.balance(scores, width=7, **options), expected)


def test_a_window_that_breaks_the_classes_says_so():
    with pytest.raises(maskopt.Infeasible, match=r"window 3 forces.*class \d") as raised:
        maskopt.balance(gaussian(0, 32, 32), width=8, window=3, classes="position:4")
    proof = raised.value
    assert (proof.need, proof.room) == (7, 2)
    assert (abs(proof.rows - proof.keys[0]) <= 3).all()


def test_most_even_on_a_triangle():
    scores = np.where(np.tri(40, dtype=bool), gaussian(0, 40, 40), -np.inf)
    scores[:, 20:] = -np.inf
    widths = np.minimum(np.arange(40) + 1, 4)
    model = Model(scores, widths)
    model.loosen()
    result = maskopt.balance(scores, width=widths, most_even=True)
    assert result.max_load == 8
    assert result.objective == pytest.approx(model.optimum())


@pytest.mark.parametrize("block", [4, 7, 1000])
def test_tiles_from_factors_match_tiles_of_scores(block):
    queries, keys = gaussian(0, 2, 30, 8, dtype=np.float32), gaussian(1, 2, 45, 8, dtype=np.float32)
    width = 1 if block == 1000 else 3
    tiles = np.array([pooled(item, block) for item in factor_scores(queries, keys)])
    result = maskopt.balance(queries=queries, keys=keys, width=width, block=block)
    expected = maskopt.balance(tiles, width=width)
    assert result.shape == tiles.shape
    assert_same_mask(result, expected)
    assert result.objective == pytest.approx(expected.objective, rel=1e-12)


@pytest.mark.parametrize(
    "options",
    [{"block": 4}, {"window": 1}, {"locality": 1.0}, {"classes": 2}, {"method": "greedy"}],
    ids=str,
)
@pytest.mark.parametrize("value", [np.nan, np.inf])
def test_a_bad_score_is_named_under_every_option(options, value):
    scores = gaussian(0, 16, 16)
    scores[9, 10] = value
    with pytest.raises(ValueError, match="at row 9, column 10"):
        maskopt.balance(scores, width=3, **options)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"window": 3}, "with window 3, row 3 must keep 7 keys, but its width is 4"),
        ({"window": 1, "global_keys": 2}, "window 1 and global_keys 2, row 3 must keep 5"),
        ({"window": -1}, "window must be a whole number"),
        ({"window": 1.5}, "window must be a whole number"),
        ({"global_keys": -1}, "global_keys must be a whole number"),
        ({"block": 0}, "block is 0"),
        ({"locality": -1}, "locality must be"),
        ({"locality": np.nan}, "locality must be"),
        ({"classes": 0}, "classes is 0"),
        ({"classes": 17}, "classes is 17, but there are only 16 queries"),
        ({"classes": "rank:3"}, "classes must be"),
        ({"classes": [0, 1]}, r"classes has shape \(2,\)"),
        ({"method": "fast"}, "method must be"),
        ({"causal": True, "block": 2}, "causal cannot be combined with block"),
        ({"causal": True, "classes": 2}, "causal cannot be combined with classes"),
        ({"causal": True, "most_even": True}, "causal cannot be combined with most_even"),
        ({"causal": True, "method": "greedy"}, "causal cannot be combined with method greedy"),
        ({"causal": True, "min_load": 1}, "causal cannot be combined with min_load"),
        ({"causal": True, "max_load": 3}, "at least the width, 4, but it is 3"),
    ],
)
def test_impossible_options_are_refused_by_name(options, message):
    with pytest.raises(ValueError, match=message):
        maskopt.balance(gaussian(0, 16, 16), width=4, **options)


@pytest.mark.parametrize("shape", [(0, 5), (5, 0), (0, 0), (0, 3, 3)])
@pytest.mark.parametrize(
    "options", [{"window": 1, "locality": 1}, {"classes": 1}, {"block": 2}, {"most_even": True}]
)
@pytest.mark.parametrize("method", ["exact", "greedy"])
def test_empty_problems(shape, options, method):
    assert maskopt.balance(np.zeros(shape), width=0, method=method, **options).mask.nnz == 0


@pytest.mark.parametrize(
    "options", [{"classes": 3}, {"locality": 2, "window": 2}, {"method": "greedy"}], ids=str
)
def test_long_factors_match_their_scores_at_any_thread_count(options):
    """Too long for the product to be kept, so every pass computes it again."""
    queries, keys = gaussian(0, 1500, 8), gaussian(1, 1500, 8)
    alone = maskopt.balance(queries=queries, keys=keys, width=16, threads=1, **options)
    shared = maskopt.balance(queries=queries, keys=keys, width=16, threads=2, **options)
    assert_same_mask(shared, alone)
    dense = maskopt.balance(factor_scores(queries, keys), width=16, **options)
    assert alone.objective == pytest.approx(
        dense.objective, rel=1e-2 if "method" in options else 1e-12
    )


def test_classes_when_every_pair_is_forced():
    for seed in range(20):
        scores = gaussian(seed, 2, 10)
        result = maskopt.balance(scores, width=1, window=0, classes=[0, 1])
        assert result.objective == result.bound == scores[0, 0] + scores[1, 5]


@pytest.mark.parametrize(
    "forcing", [{"window": 2}, {"global_keys": 2}, {"window": 0, "global_keys": 1}]
)
def test_pairs_are_forced_in_a_product_too_large_to_keep(forcing):
    queries, keys = np.random.default_rng(0).standard_normal((2, 1600, 4))
    options = {"width": 8, "locality": 1, **forcing}
    computed = maskopt.balance(queries=queries, keys=keys[:1500], **options)
    stored = maskopt.balance(queries @ keys[:1500].T / 2, **options)
    assert computed.objective == pytest.approx(stored.objective, rel=1e-12)
    assert (computed.mask != stored.mask).nnz == 0
