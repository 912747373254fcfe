"""The greedy method, the causal rule and its stream."""

import numpy as np
import pytest
from scipy import sparse

import maskopt
from balance_oracles import assert_same_mask, factor_scores, gaussian, hot_scores
from option_oracles import TRIALS, Model


def clustered(seed, size):
    rng = np.random.default_rng(seed)
    centres = rng.standard_normal((6, 16))
    queries, keys = (
        centres[rng.choice(6, size, p=rng.dirichlet(np.ones(6)))] + rng.normal(0, 0.5, (size, 16))
        for _ in range(2)
    )
    return factor_scores(queries, keys)


FAMILIES = {
    "gaussian": gaussian(0, 400, 400, dtype=np.float32),
    "hot": hot_scores(1, 400, 400),
    "clustered": clustered(2, 400),
    "integers": np.random.default_rng(3).integers(0, 4, (400, 400)),
    "tiny": 1e-12 * hot_scores(4, 400, 400),
    "offset": 1e6 + hot_scores(5, 400, 400),
    "tall": hot_scores(6, 4000, 100),
    "wide": hot_scores(7, 150, 1000),
}


@pytest.mark.parametrize("family", FAMILIES)
def test_greedy_is_close_and_its_bound_is_true(family):
    scores = FAMILIES[family]
    exact = maskopt.balance(scores, width=32)
    greedy = maskopt.balance(scores, width=32, method="greedy")
    chosen = greedy.mask.toarray()
    assert greedy.status == "feasible" and greedy.trace[-1]["stage"] == "repair"
    assert (chosen.sum(axis=1) == 32).all() and np.ptp(chosen.sum(axis=0)) <= 1
    assert greedy.objective == pytest.approx(scores[chosen].sum(dtype=float), rel=1e-12)
    assert greedy.objective <= exact.objective <= greedy.bound
    span = exact.objective - scores.mean(dtype=float) * chosen.sum()
    assert greedy.bound - greedy.objective < 0.2 * span
    assert exact.objective - greedy.objective < 0.1 * span


def test_greedy_leaves_stand_ins_alone():
    scores = gaussian(0, 200, 200, dtype=np.float32)
    scores[np.random.default_rng(0).random(scores.shape) < 0.6] = -1e9
    assert maskopt.balance(scores, width=30, method="greedy").objective > 0


def test_greedy_hands_over_where_no_swap_helps():
    """Only the diagonal fits, and every row prefers the key before it."""
    scores = sparse.diags_array([np.zeros(50), np.ones(49)], offsets=[0, -1]).todia()
    result = maskopt.balance(scores, width=1, method="greedy")
    np.testing.assert_array_equal(result.indices.ravel(), np.arange(50))
    assert result.status == "feasible" and result.trace[-1]["stage"] == "certificate"


def causal_options(rng, width):
    choices = {
        "max_load": width + int(rng.integers(0, 5)),
        "locality": 5.0,
        "window": int(rng.integers(0, 3)),
        "global_keys": int(rng.integers(1, 3)),
    }
    return {"width": width} | {name: value for name, value in choices.items() if rng.random() < 0.5}


@pytest.mark.parametrize("seed", range(12 * TRIALS))
def test_causal_rows_keep_their_rules_and_match_the_stream(seed):
    rng = np.random.default_rng(seed)
    size, dtype = int(rng.integers(1, 200)), rng.choice([np.float32, np.float64])
    options = causal_options(rng, int(rng.integers(5, 24)))
    queries, keys = (
        1 + gaussian(seed, size, 8, dtype=dtype),
        gaussian(seed + 1, size, 8, dtype=dtype),
    )
    if seed % 3 == 0:
        keys = keys[rng.integers(0, min(size, 10), size)]
    scores = factor_scores(queries, keys)
    result = maskopt.balance(queries=queries, keys=keys, causal=True, **options)

    past = np.where(np.tri(size, dtype=bool), scores, -np.inf)
    widths = np.minimum(options["width"], np.arange(size) + 1)
    cap = options.get("max_load", 2 * options["width"])
    model = Model(past, **options | {"width": widths, "max_load": cap})
    model.check(result)
    best = np.sort(model.scores)[:, ::-1][np.arange(size) < widths[:, np.newaxis]].sum()
    assert result.status == "feasible" and result.bound >= best - 1e-9

    stream = maskopt.CausalStream(length=size, **options)
    for i in range(size):
        np.testing.assert_array_equal(
            stream.push(query=queries[i], key=keys[i]), result.mask[[i]].indices
        )
    np.testing.assert_array_equal(stream.loads, result.mask.sum(axis=0))
    scores = scores.astype(dtype)
    dense = maskopt.balance(scores, causal=True, **options)
    stream = maskopt.CausalStream(length=size, **options)
    for i in range(size):
        np.testing.assert_array_equal(stream.push(scores[i, : i + 1]), dense.mask[[i]].indices)


@pytest.mark.parametrize("size", [300, 2200])
def test_causal_rows_ignore_later_tokens(size):
    queries, keys = (
        1 + gaussian(0, size, 8, dtype=np.float32),
        gaussian(1, size, 8, dtype=np.float32),
    )
    options = {"width": 16, "causal": True}
    whole = maskopt.balance(queries=queries, keys=keys, **options)
    prefix = maskopt.balance(queries=queries[:170], keys=keys[:170], **options)
    np.testing.assert_array_equal(prefix.indices, whole.indices[:170])
    keys[170:] *= 1e20
    queries[170:] = 0
    changed = maskopt.balance(queries=queries, keys=keys, **options)
    np.testing.assert_array_equal(changed.indices[:170], whole.indices[:170])


def test_causal_never_reads_above_the_diagonal():
    scores = hot_scores(0, 90, 90)
    expected = maskopt.balance(scores, width=8, causal=True)
    scores[np.triu_indices(90, 1)] = np.nan
    assert_same_mask(maskopt.balance(scores, width=8, causal=True), expected)
    scores[40, 3] = np.nan
    with pytest.raises(ValueError, match="NaN at row 40, column 3"):
        maskopt.balance(scores, width=8, causal=True)


def test_a_cap_of_the_width_is_the_sliding_window():
    chosen = maskopt.balance(gaussian(0, 60, 60), width=7, max_load=7, causal=True).mask.toarray()
    np.testing.assert_array_equal(chosen, np.tri(60) - np.tri(60, k=-7))


@pytest.mark.parametrize("family", ["gaussian", "hot", "clustered", "tiny", "offset"])
def test_causal_prices_even_out_capped_top_w(family):
    scores = FAMILIES[family]
    loads = np.zeros(400)
    for i, row in enumerate(scores):
        loads[np.argsort(np.where(loads < 64, -row, np.inf)[: i + 1])[:32]] += 1
    result = maskopt.balance(scores, width=32, causal=True)
    assert result.mask.sum(axis=0).var() < 0.95 * loads.var()


def test_causal_rows_clip_to_their_allowed_keys():
    document = np.arange(50) // 20
    allowed = document[:, np.newaxis] == document
    result = maskopt.balance(gaussian(0, 50, 50), width=6, causal=True, allowed=allowed)
    chosen = result.mask.toarray()
    assert (chosen <= allowed).all()
    np.testing.assert_array_equal(chosen.sum(axis=1), np.minimum(np.arange(50) % 20 + 1, 6))


def test_a_causal_warm_start_sets_the_least_prices():
    prices = np.where(np.arange(80) % 4 == 0, 100.0, 0.0)
    result = maskopt.balance(gaussian(0, 80, 80), width=4, causal=True, warm_start=prices)
    assert not result.mask.toarray()[:, 8::4].any()


@pytest.mark.parametrize("seed", range(12))
def test_a_resumed_stream_goes_on_as_the_whole_sequence_does(seed):
    rng = np.random.default_rng(seed)
    size = 300
    cut = int(rng.integers(260)) if seed else 0
    options = causal_options(rng, int(rng.integers(5, 24))) | {"locality": 0}
    queries, keys = 1 + gaussian(seed, size, 8), gaussian(seed + 1, size, 8)
    scores = factor_scores(queries, keys)
    whole = maskopt.balance(queries=queries, keys=keys, causal=True, **options).mask
    prompt = {"queries": queries[:cut], "keys": keys[:cut]}
    stream = maskopt.CausalStream(**options)
    stream.resume(whole[:cut, :cut], **(prompt if seed % 2 else {"scores": scores[:cut, :cut]}))
    assert len(stream) == cut
    for i in range(cut, size):
        np.testing.assert_array_equal(stream.push(scores[i]), whole[[i]].indices)
    np.testing.assert_array_equal(stream.loads, whole.sum(axis=0))


def test_a_stream_resumes_only_when_empty_and_from_a_mask_that_fits():
    scores = hot_scores(0, 40, 40)
    prompt = maskopt.balance(scores, width=4, causal=True)
    stream = maskopt.CausalStream(4)
    for mask, given, fault in (
        (prompt, scores[:39, :39], "of one size"),
        (prompt, scores[np.newaxis], "one head"),
        (np.tri(40), scores, "row 4 of the mask"),
        (np.eye(40, k=1), scores, "row 0 of the mask"),
    ):
        with pytest.raises(ValueError, match=fault):
            stream.resume(mask, given)
    stream.resume(prompt, scores)
    with pytest.raises(ValueError, match="only an empty stream"):
        stream.resume(prompt, scores)
    assert len(stream) == 40


def test_a_refused_token_leaves_the_stream_whole():
    scores = hot_scores(0, 40, 40)
    expected = maskopt.balance(scores, width=4, causal=True)
    stream = maskopt.CausalStream(4)
    for i in range(40):
        for wrong in (np.full(i + 1, np.nan), scores[i, :i]):
            with pytest.raises(ValueError, match=r"NaN|needs"):
                stream.push(wrong)
        np.testing.assert_array_equal(stream.push(scores[i]), expected.mask[[i]].indices)
    assert len(stream) == 40
    with pytest.raises(ValueError, match="lacks the earlier keys"):
        stream.push(query=[1.0], key=[1.0])
    with pytest.raises(ValueError, match="locality needs the length"):
        maskopt.CausalStream(4, locality=1)
