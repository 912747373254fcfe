"""Numbers and shapes that are known to break solvers of this kind."""

import numpy as np
import pytest
from bench.kinds import scores_of
from scipy import sparse

import maskopt
from balance_oracles import (
    assert_optimal,
    assert_same_mask,
    factor_scores,
    gaussian,
    hot_scores,
    lp_optimum,
    refute_and_check,
    solve_and_check,
)

# The solver hands a small problem to the exact flow whole, and estimates prices for a larger one.
both_sizes = pytest.mark.parametrize("size", [20, 300])
both_types = pytest.mark.parametrize("dtype", [np.float32, np.float64])


@both_sizes
@pytest.mark.parametrize(
    ("factor", "offset"),
    [(1e-12, 0), (1e-200, 0), (1e16, 2e17), (1e200, 0), (1, -100), (1, 1e6)],
)
def test_scale_and_offset_keep_the_mask(size, factor, offset):
    scores = hot_scores(0, size, size)
    scaled = solve_and_check(scores * factor + offset, width=5)
    assert_same_mask(scaled, maskopt.balance(scores, width=5))


@both_sizes
@pytest.mark.parametrize("factor", [2.0**-100, 2.0**100])
def test_float32_far_from_one_keeps_the_mask(size, factor):
    scores = hot_scores(0, size, size, np.float32)
    scaled = solve_and_check(scores * np.float32(factor), width=5)
    assert_same_mask(scaled, maskopt.balance(scores, width=5))


@both_sizes
@both_types
@pytest.mark.parametrize("stand_in", [-1e9, -1e30, "lowest"])
@pytest.mark.parametrize("share", [0.01, 0.3])
def test_unused_stand_ins_cost_no_precision(size, dtype, stand_in, share):
    scores = hot_scores(0, size, size, dtype)
    barred = np.random.default_rng(2).random(scores.shape) < share
    scores[barred] = np.finfo(dtype).min if stand_in == "lowest" else stand_in
    assert_same_mask(
        solve_and_check(scores, width=5), maskopt.balance(scores, allowed=~barred, width=5)
    )


@both_sizes
def test_a_stand_in_is_chosen_when_it_must_be(size):
    scores = hot_scores(0, size, size)
    scores[2:, 0] = -1e9
    assert solve_and_check(scores, width=3).mask.toarray()[:2, 0].all()


@both_sizes
@both_types
def test_forbidden_pairs_are_never_chosen(size, dtype):
    scores = hot_scores(0, size, size, dtype)
    favourites = maskopt.balance(scores, width=4).mask.toarray()
    scores[favourites] = -np.inf
    assert not solve_and_check(scores, width=4).mask.toarray()[favourites].any()


@both_sizes
@both_types
@pytest.mark.parametrize("value", [np.nan, np.inf])
@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array, sparse.coo_array])
def test_the_first_bad_number_is_named(size, dtype, value, form):
    scores = hot_scores(0, size, size, dtype)
    scores[[13, 13, 19], [17, 18, 2]] = value
    with pytest.raises(ValueError, match=r"\b13\b.*\b17\b"):
        maskopt.balance(form(scores), width=3)


def test_all_nan_names_the_first_pair():
    with pytest.raises(ValueError, match=r"\b0\b.*\b0\b"):
        maskopt.balance(np.full((40, 40), np.nan), width=3)


@pytest.mark.parametrize("side", ["queries", "keys"])
@pytest.mark.parametrize("value", [np.nan, np.inf])
def test_a_bad_number_in_a_factor_is_named(side, value):
    factors = {"queries": gaussian(0, 40, 8), "keys": gaussian(1, 40, 8)}
    factors[side][23, 5] = value
    with pytest.raises(ValueError, match=r"\b23\b"):
        maskopt.balance(**factors, width=3)


def tied_scores(kind, size):
    rng = np.random.default_rng(0)
    tokens = gaussian(1, 6, 8)[rng.integers(0, 6, size)]
    return {
        "zero": np.zeros((size, size)),
        "constant": np.full((size, size), 0.1, np.float32),
        "integers": rng.integers(0, 4, (size, size)),
        "equal rows": np.tile(gaussian(2, size), (size, 1)),
        "repeated tokens": factor_scores(tokens, tokens),
        "float16": hot_scores(0, size, size, np.float16),
    }[kind]


@both_sizes
@pytest.mark.parametrize(
    "kind", ["zero", "constant", "integers", "equal rows", "repeated tokens", "float16"]
)
def test_ties_are_optimal_and_repeatable(size, kind):
    scores = tied_scores(kind, size)
    assert_same_mask(solve_and_check(scores, width=7), maskopt.balance(scores, width=7, threads=1))


@pytest.mark.parametrize("noise", [1e-3, 1e-5, 1e-8])
@pytest.mark.parametrize("kind", ["clusters", "rounded"])
def test_ties_broken_by_noise_are_parted_by_prices(kind, noise):
    rng = np.random.default_rng(0)
    clusters = gaussian(0, 4, 4)[np.ix_(*rng.integers(4, size=(2, 400)))]
    tied = clusters if kind == "clusters" else np.round(hot_scores(0, 400, 400))
    scores = tied + noise * gaussian(2, 400, 400)
    result = solve_and_check(scores, width=25)
    assert_same_mask(result, maskopt.balance(scores, width=25, threads=1))
    # The ties alone hold about 40,000 pairs, which a core without good prices takes in.
    assert (
        max(row["edges"] for row in result.trace if row["stage"] in ("paths", "simplex")) < 15_000
    )


def test_copies_of_a_key_that_rounding_parts():
    scores = hot_scores(0, 2048, 64).astype(np.float32)
    scores[:, :32] = scores[:, :1]
    steps = np.random.default_rng(0).integers(-1, 2, (2048, 1))
    scores[:, :8] += (steps * np.spacing(scores[:, :1])).astype(np.float32)
    result = solve_and_check(scores, width=8)
    assert min(row["band_width"] for row in result.trace if row["stage"] == "newton") < 1e-6


@pytest.mark.parametrize("barred", [-np.inf, -1e9])
def test_a_long_chain_of_swaps_takes_few_rounds(barred):
    scores = np.where(np.tri(512, dtype=bool), hot_scores(0, 512, 512), barred)
    widths = np.minimum(np.arange(512) + 1, 16)
    result = solve_and_check(scores, width=widths, max_load=16)
    window = np.tri(512, dtype=bool) & ~np.tri(512, k=-16, dtype=bool)
    np.testing.assert_array_equal(result.mask.toarray(), window)
    assert sum(row["stage"] == "paths" for row in result.trace) < 40


@pytest.mark.parametrize("seed", range(24))
def test_repeated_tokens_are_merged(seed):
    rng = np.random.default_rng(seed)
    rows, cols = rng.integers(260, 500, 2)
    table = rng.standard_normal(rng.integers(1, 40, 2)).astype([np.float32, np.float64][seed % 2])
    if seed % 3 == 0:
        table = np.round(table)
    kinds = rng.integers(len(table), size=rows), rng.integers(table.shape[1], size=cols)
    widths = rng.integers(0, 40, len(table))[kinds[0]] + 1
    mean = widths.sum() // cols
    loads = [{}, {"max_load": mean + 3}, {"min_load": max(mean - 2, 0)}, {}][seed % 4]
    result = solve_and_check(table[np.ix_(*kinds)], width=widths, **loads)
    assert [row["stage"] for row in result.trace] == ["merged", "certificate"]


@pytest.mark.parametrize("flaw", ["stand-ins", "forbidden", "infeasible", "nearly equal"])
def test_merged_tokens_with_a_flaw(flaw):
    table = gaussian(0, 10, 10)
    table[np.eye(10, k=1, dtype=bool)] = -1e30 if flaw == "stand-ins" else -np.inf
    if flaw == "infeasible":
        table[1:, 0] = table[0, 2:] = table[2:, 2] = table[1:, 3] = -np.inf
    scores = table[np.ix_(np.arange(300) % 10, np.arange(300) % 10)]
    if flaw == "nearly equal":
        scores[::7, ::3] += 1e-7
    (refute_and_check if flaw == "infeasible" else solve_and_check)(scores, width=7)


@pytest.mark.parametrize("size", [300, 1600])
@pytest.mark.parametrize("alike", [True, False])
def test_merged_queries_and_keys_keep_off_forbidden_pairs(size, alike):
    kinds = np.arange(size) % 10
    tokens = gaussian(0, 10, 4)[kinds]
    allowed = kinds[:, None] != kinds if alike else ~np.eye(size, dtype=bool)
    result = maskopt.balance(queries=tokens, keys=tokens, allowed=allowed, width=size // 12)
    scores = np.where(allowed, factor_scores(tokens, tokens), -np.inf)
    assert_optimal(result, scores, width=size // 12)


@pytest.mark.parametrize("kind", ["Cauchy", "softmax", "uneven scales"])
@pytest.mark.parametrize(
    ("rows", "cols", "width"), [(600, 600, 1), (600, 600, 24), (32, 2000, 125)]
)
def test_rows_and_keys_on_many_scales(kind, rows, cols, width):
    scores = scores_of(kind, rows, cols)
    result = solve_and_check(scores, width=width)
    assert_same_mask(result, maskopt.balance(scores, width=width, threads=1))


@both_sizes
def test_order_does_not_change_the_objective(size):
    scores = hot_scores(0, size, size + 7)
    rng = np.random.default_rng(1)
    shuffled = rng.permutation(rng.permutation(scores, axis=0), axis=1)
    expected = maskopt.balance(scores, width=6).objective
    assert solve_and_check(shuffled, width=6).objective == pytest.approx(expected, rel=1e-9)


@both_sizes
def test_a_row_with_too_few_keys_is_named(size):
    scores = hot_scores(0, size, size)
    scores[11, 2:] = -np.inf
    proof = refute_and_check(scores, width=3)
    assert (proof.rows.tolist(), proof.need, proof.room) == ([11], 3, 2)


def test_forty_rows_confined_to_room_for_thirty_nine():
    scores = hot_scores(0, 300, 200)
    scores[100:140, 13:] = -np.inf
    proof = refute_and_check(scores, width=1, max_load=3)
    assert (proof.rows.tolist(), proof.keys.tolist()) == (list(range(100, 140)), list(range(13)))
    assert "40" in str(proof) and "39" in str(proof)


@both_sizes
def test_a_key_that_too_few_may_choose_is_named(size):
    scores = hot_scores(0, size, size)
    scores[1:, 7] = -np.inf
    proof = refute_and_check(scores, width=4, min_load=2)
    assert (proof.short_side, proof.keys.tolist()) == ("keys", [7])


@pytest.mark.parametrize(
    "limits", [{"width": 11}, {"width": 3, "max_load": 2}, {"width": 3, "min_load": 4}]
)
def test_totals_that_cannot_agree_are_infeasible(limits):
    refute_and_check(gaussian(0, 10, 10), **limits)


def test_a_proof_counts_maximum_loads_as_they_were_given():
    refute_and_check(gaussian(0, 1, 5), width=3, max_load=[0, 2, 1, 0, 0])


def test_a_causal_mask_cannot_have_equal_loads():
    scores = np.where(np.tri(200, dtype=bool), gaussian(0, 200, 200), -np.inf)
    refute_and_check(scores, width=np.minimum(np.arange(1, 201), 8))


def test_a_causal_mask_capped_at_its_width():
    scores = np.where(np.tri(200, dtype=bool), gaussian(0, 200, 200), -np.inf)
    solve_and_check(scores, width=np.minimum(np.arange(1, 201), 8), max_load=8)


@pytest.mark.parametrize("size", [20, 120])
def test_a_key_that_nobody_wants_gets_its_minimum(size):
    scores = gaussian(0, size, size)
    scores[:, 5] -= 1000
    result = solve_and_check(scores, width=4, min_load=3)
    assert result.mask.toarray()[:, 5].sum() == 3
    assert result.objective == pytest.approx(lp_optimum(scores, width=4, min_load=3), abs=1e-6)


@pytest.mark.parametrize(
    ("rows", "cols", "width"),
    [(101, 37, 5), (5, 960, 64), (960, 5, 2), (1, 1, 1), (1, 50, 3), (50, 1, 1), (90, 70, 70)],
)
def test_uneven_sizes(rows, cols, width):
    solve_and_check(hot_scores(0, rows, cols), width=width)


def test_a_wide_row_of_equal_scores_sums_without_drift():
    solve_and_check(np.full((2, 4000), 3e-13), width=2000)


def test_a_hundred_thousand_rows():
    solve_and_check(hot_scores(0, 100_000, 256, np.float32), width=2)


@pytest.mark.parametrize(("shape", "width"), [((0, 9), 3), ((0, 0), 0), ((6, 9), 0), ((6, 0), 0)])
def test_nothing_to_choose(shape, width):
    result = maskopt.balance(np.zeros(shape), width=width)
    assert (result.status, result.objective, result.mask.nnz) == ("optimal", 0, 0)
    assert (result.mask.shape, result.indices.shape) == (shape, (shape[0], width))
    assert result.key_prices.shape == shape[1:]


@both_sizes
@pytest.mark.parametrize(("dtype", "top"), [(np.int32, 2**31 - 1), (np.int64, 2**40)])
def test_large_integers_keep_their_last_digit(size, dtype, top):
    small = np.random.default_rng(0).integers(0, 100, (size, size))
    result = solve_and_check((top - small).astype(dtype), width=4)
    assert result.objective == top * 4 * size + maskopt.balance(-small, width=4).objective


def test_a_sparse_problem_of_more_than_two_billion_pairs():
    size = 70_000
    row = np.repeat(np.arange(size), 2)
    column = (row + np.tile([0, 1], size)) % size
    values = gaussian(0, 2 * size)
    result = maskopt.balance(edges=(row, column, values), width=1)
    # A cycle has just two perfect matchings.
    assert result.objective == pytest.approx(max(values[0::2].sum(), values[1::2].sum()))


def test_loads_beyond_32_bits_are_no_bound():
    scores = hot_scores(0, 40, 30)
    result = maskopt.balance(scores, width=3, max_load=2**40)
    assert_optimal(result, scores, width=3, max_load=40)


def test_zeros_of_both_signs_are_tied():
    scores = 0 * gaussian(0, 200, 200)
    scores[:, 0] = -0.0
    assert solve_and_check(scores, width=9).objective == 0


@pytest.mark.parametrize("seed", range(8))
@pytest.mark.parametrize("side", ["earlier", "later"])
def test_forced_stand_ins_that_overflow_are_refused(side, seed):
    allowed = np.tri(150, dtype=bool) if side == "earlier" else ~np.tri(150, k=-1, dtype=bool)
    scores = 1e-200 * np.random.default_rng(seed).integers(3, size=(150, 150))
    with pytest.raises(ValueError, match="overflow"):
        maskopt.balance(np.where(allowed, scores, np.finfo(float).min), width=5 + 3 * seed)


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize(("unit", "price"), [(1, 1e100), (1e-200, 1), (1e-30, 1e60)])
def test_a_warm_start_that_dwarfs_tied_scores(unit, price, seed):
    scores = unit * np.random.default_rng(seed).integers(3, size=(70, 21))
    result = maskopt.balance(scores, width=1 + seed % 2, warm_start=price * gaussian(seed, 21))
    assert_optimal(result, scores, width=1 + seed % 2)


def test_thousands_of_keys_with_no_way_out_are_refuted():
    scores = np.zeros((5, 20_000), np.float32)
    scores[0, 5_000:] = -np.inf
    least = (np.arange(20_000) >= 5_000) * 1
    refute_and_check(scores, width=[5_000, *[3_000] * 4], min_load=least, max_load=least + 1)
