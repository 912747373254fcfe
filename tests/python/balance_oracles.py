"""Checks of a result or a proof that share no code with the solver."""

import math

import numpy as np
import pytest
from scipy import optimize, sparse

import maskopt


def gaussian(seed, *shape, dtype=np.float64):
    return np.random.default_rng(seed).standard_normal(shape).astype(dtype)


def hot_scores(seed, rows, cols, dtype=np.float64):
    """Scores on which plain top-w piles the queries onto a few keys."""
    return gaussian(seed, rows, cols, dtype=dtype) + 2 * gaussian(seed + 1, cols, dtype=dtype)


def factor_scores(queries, keys):
    queries, keys = queries.astype(np.float64), keys.astype(np.float64)
    return queries @ keys.swapaxes(-1, -2) / math.sqrt(queries.shape[-1])


def degrees(shape, width, min_load=None, max_load=None):
    """Each row's width and each key's least and greatest load, with the defaults filled in."""
    rows, cols = shape
    widths = np.broadcast_to(width, rows)
    if min_load is None and max_load is None:
        min_load, max_load = widths.sum() // cols, -(-widths.sum() // cols)
    least = np.broadcast_to(0 if min_load is None else min_load, cols)
    most = np.broadcast_to(np.maximum(rows, least) if max_load is None else max_load, cols)
    return widths, least, most


def lp_optimum(scores, **limits):
    """The optimum by HiGHS, or None if infeasible. The constraints are totally unimodular."""
    widths, least, most = degrees(scores.shape, **limits)
    row, column = np.nonzero(np.isfinite(scores))
    if row.size == 0:
        return None if widths.any() or least.any() else 0.0
    pair, ones = np.arange(row.size), np.ones(row.size)
    by_row = sparse.csr_array((ones, (row, pair)), shape=(scores.shape[0], row.size))
    by_key = sparse.csr_array((ones, (column, pair)), shape=(scores.shape[1], row.size))
    solution = optimize.linprog(
        -scores[row, column].astype(np.float64),
        A_ub=sparse.vstack([by_key, -by_key]),
        b_ub=np.concatenate([most, -least]),
        A_eq=by_row,
        b_eq=widths,
        bounds=(0, 1),
        options={"dual_feasibility_tolerance": 1e-10},
    )
    assert solution.status in (0, 2), solution.message
    return -solution.fun if solution.status == 0 else None


def assert_certified(scores, chosen, prices, **limits):
    """The mask has the degrees, and the prices prove that no other scores more.

    Returns the mask's score and the error that "optimal" allows in it.
    """
    scores = np.asarray(scores, np.float64)
    widths, least, most = degrees(scores.shape, **limits)
    loads = chosen.sum(axis=0)
    np.testing.assert_array_equal(chosen.sum(axis=1), widths)
    assert (least <= loads).all() and (loads <= most).all()
    picked = scores[chosen]
    assert np.isfinite(picked).all() and np.isfinite(prices).all()
    if picked.size == 0:
        return 0.0, 0.0

    # Weak duality, summed as differences so that a large common offset costs no precision.
    reduced = scores - prices
    best = np.sort(reduced, axis=1)[:, ::-1]
    kept = np.sort(np.where(chosen, reduced, -np.inf), axis=1)[:, ::-1]
    top = np.arange(scores.shape[1]) < widths[:, np.newaxis]
    row_gap = np.sum(best[top] - kept[top])
    key_gap = np.sum(prices * (np.where(prices > 0, most, least) - loads))
    rounding = 16 * np.finfo(np.float64).eps * np.abs(picked).max()
    tolerance = picked.size * (1e-9 * np.ptp(picked) + rounding)
    assert row_gap + key_gap <= tolerance
    return math.fsum(picked), tolerance


def assert_optimal(result, scores, **limits):
    """The result is proven optimal on dense `scores` and reports its own mask's figures."""
    assert result.status == "optimal"
    chosen = result.mask.toarray()
    objective, tolerance = assert_certified(scores, chosen, result.key_prices, **limits)
    assert result.objective == pytest.approx(objective, rel=0, abs=tolerance)
    assert result.bound == pytest.approx(objective, rel=0, abs=2 * tolerance)
    loads = chosen.sum(axis=0)
    assert (result.min_load, result.max_load) == (loads.min(), loads.max())


def solve_and_check(scores, **limits):
    result = maskopt.balance(scores, **limits)
    assert_optimal(result, scores, **limits)
    return result


def assert_proves_infeasible(proof, scores, **limits):
    widths, least, most = degrees(scores.shape, **limits)
    allowed = np.isfinite(scores)
    rows = np.isin(np.arange(scores.shape[0]), proof.rows)
    keys = np.isin(np.arange(scores.shape[1]), proof.keys)
    if proof.short_side == "rows":
        need, room = widths[rows].sum(), most[keys].sum() + allowed[rows][:, ~keys].sum()
    else:
        need, room = least[keys].sum(), widths[rows].sum() + allowed[~rows][:, keys].sum()
    assert (proof.need, proof.room) == (need, room)
    assert need > room


def refute_and_check(scores, **limits):
    with pytest.raises(maskopt.Infeasible) as raised:
        maskopt.balance(scores, **limits)
    assert_proves_infeasible(raised.value, scores, **limits)
    return raised.value


def assert_same_mask(result, expected):
    assert result.mask.shape == expected.mask.shape
    np.testing.assert_array_equal(result.indices, expected.indices)
