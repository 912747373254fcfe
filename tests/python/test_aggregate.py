"""Products and linear attention against dense algebra, and what must not reach an output."""

from typing import Any

import numpy as np
import pytest
from scipy import sparse

import maskopt
from block_masks import MASKS, noise, window


def gaussian(*shape: int) -> Any:
    return np.random.default_rng(sum(shape)).standard_normal(shape)


def ratio(top: Any, bottom: Any) -> Any:
    return top / np.where(bottom == 0, 1, bottom)


@pytest.mark.parametrize("name", MASKS)
def test_sums_and_means(name: str) -> None:
    forward = maskopt.decompose(MASKS[name])
    for plan, mask in ((forward, MASKS[name]), (forward.T, MASKS[name].T)):
        for width, real in (
            (0, float),
            (1, float),
            (64, np.float32),
            (247, np.float32),
            (21, float),
        ):
            # Whole numbers add up exactly in any order.
            values = (8 * gaussian(2, 3, mask.shape[1], width)).round().astype(real)
            product = plan @ values
            assert product.dtype == real and np.array_equal(product, mask @ values)
        means = ratio(product, mask.sum(axis=1, keepdims=True))
        assert np.array_equal(plan.aggregate(values, mean=True), means)
        assert np.array_equal(plan @ values[0, 0, :, 0], product[0, 0, :, 0])


@pytest.mark.parametrize("name", [name for name, mask in MASKS.items() if mask.size])
@pytest.mark.parametrize("poison", [np.nan, np.inf, 1e30])
def test_a_value_reaches_only_the_rows_that_attend_to_it(name: str, poison: float) -> None:
    forward = maskopt.decompose(MASKS[name])
    for plan, mask in ((forward, MASKS[name]), (forward.T, MASKS[name].T)):
        # Column j of the values is poisoned in row j.
        values = gaussian(mask.shape[1], mask.shape[1]).astype(np.float32)
        clean = plan @ values
        np.fill_diagonal(values, poison)
        assert np.array_equal((plan @ values) == clean, ~mask)


@pytest.mark.parametrize("constant", [False, True])
def test_float32_stays_accurate_on_a_long_causal_mask(constant: bool) -> None:
    size = 65536
    plan = maskopt.decompose(intervals=(0, np.arange(size) + 1))
    assert plan.row_reads <= 2 * size and plan.residual_entries == 0
    values = (np.full((size, 5), 0.1) if constant else gaussian(size, 5)).astype(np.float32)
    wide = values.astype(float)
    assert np.allclose(plan @ values, wide.cumsum(axis=0), rtol=1e-6, atol=0)
    assert np.allclose(plan.T @ values, wide[::-1].cumsum(axis=0)[::-1], rtol=1e-6, atol=0)


@pytest.mark.parametrize("mask", [window(900, 30), np.tri(900), noise(900, 900, 0.004)])
def test_threads_and_layout_change_no_bit(mask: Any) -> None:
    plan, values = maskopt.decompose(mask), gaussian(900, 333).astype(np.float32)
    alone = plan.aggregate(values, threads=1)
    assert np.allclose(alone, mask @ values.astype(float), atol=1e-4)
    part = np.pad(values, ((0, 0), (3, 176)), constant_values=np.nan)[:, 3:336]
    for other in (values, np.asfortranarray(values), values.astype(">f4"), part):
        assert np.array_equal(plan.aggregate(other, threads=2), alone)


@pytest.mark.parametrize("name", MASKS)
def test_linear_attention(name: str) -> None:
    mask = MASKS[name]
    rows, cols = mask.shape
    q, k, v = np.exp(gaussian(2, rows, 5)), np.exp(gaussian(cols, 5)), gaussian(2, cols, 7)
    weights = mask * (q @ k.T)
    plan = maskopt.decompose(mask)
    expected = ratio(weights @ v, weights.sum(axis=-1, keepdims=True))
    assert np.allclose(plan.linear_attention(q, k, v), expected)
    assert np.allclose(plan.linear_attention(q, k, v, normalize=False), weights @ v)


def test_slices_of_one_array_and_of_a_batch() -> None:
    mask = noise(100, 100, 0.5)
    plan, fused = maskopt.decompose(mask), np.exp(gaussian(2, 3, 100, 48))
    for whole in (fused, fused[:, :2], fused[:, :, ::-1]):
        q, k, v = np.split(whole, 3, axis=-1)
        assert np.allclose(plan @ v, mask @ v)
        expected = mask * (q @ k.swapaxes(-1, -2)) @ v
        assert np.allclose(plan.linear_attention(q, k, v, normalize=False), expected)


# These are computed entry by entry, from states, and in tiles.
@pytest.mark.parametrize("mask", [window(300, 17), np.tri(300), np.tril(noise(300, 300, 0.8))])
@pytest.mark.parametrize("poison", [np.nan, np.inf, 1e30])
def test_causal_attention_ignores_later_tokens(mask: Any, poison: float) -> None:
    plan = maskopt.decompose(mask, max_terms=0)
    tokens = np.exp(gaussian(3, 300, 40)).astype(np.float32)
    before = plan.linear_attention(*tokens)
    tokens[:, 170:] = poison
    assert np.array_equal(plan.linear_attention(*tokens)[:170], before[:170])


def test_long_causal_attention_stays_accurate_in_float32() -> None:
    # The states are deep, and too many to hold all features at once.
    size = 32768
    plan = maskopt.decompose(intervals=(0, np.arange(size) + 1))
    features = np.tile(np.linspace(0.1, 1, 40, dtype=np.float32), (size, 1))
    values = np.full((size, 16), 0.3, np.float32)
    assert np.allclose(plan.linear_attention(features, features, values), values, 1e-5, 0)
    expected = np.arange(1, size + 1)[:, None] * (features[0] @ features[0]) * values
    sums = plan.linear_attention(features, features, values, normalize=False)
    assert np.allclose(sums, expected, 1e-5, 0)


def test_long_rows_are_summed_accurately() -> None:
    hubs = noise(2, 60_000, 0.5)
    values = np.full((60_000, 3), 0.1, np.float32)
    expected = hubs.sum(axis=1, keepdims=True) * float(values[0, 0])
    assert np.allclose(maskopt.decompose(hubs, max_terms=0) @ values, expected, 1e-5, 0)


@pytest.mark.parametrize("mask", [np.tri(700), window(700, 9), noise(90, 650, 0.6)])
def test_attention_is_accurate_and_repeatable_in_float32(mask: Any) -> None:
    rows, cols = mask.shape
    q, k, v = np.exp(gaussian(rows, 24)), np.exp(gaussian(cols, 24)), gaussian(cols, 65)
    weights = mask * (q @ k.T)
    narrow = [each.astype(np.float32) for each in (q, k, v)]
    plan = maskopt.decompose(mask, max_terms=0)
    alone = plan.linear_attention(*narrow, threads=1)
    assert np.allclose(alone, weights @ v / weights.sum(axis=1, keepdims=True), atol=1e-5)
    assert np.array_equal(plan.linear_attention(*narrow, threads=2), alone)


def test_a_plan_without_its_residual_applies_the_terms() -> None:
    mask = MASKS["rectangles"]
    plan = maskopt.decompose(mask, max_terms=7, rectangle_penalty=0)
    members, rough = plan.members(), plan.without_residual()
    terms = mask.astype(float)
    terms[members["residual_rows"], members["residual_cols"]] -= members["residual_values"]
    assert -1 in members["signs"] and plan.mask_error == np.linalg.norm(mask - terms) > 0
    q, k, v = np.exp(gaussian(3, 150, 4))
    assert np.allclose(rough.T @ v, terms.T @ v)
    assert np.allclose(rough.aggregate(v, mean=True), ratio(terms @ v, terms.sum(1, keepdims=True)))
    assert np.allclose(rough.linear_attention(q, k, v, normalize=False), terms * (q @ k.T) @ v)
    assert np.allclose(plan @ v, mask @ v)
    saved = ("signs", "term_ptr", "row_ptr", "rows", "col_ptr", "cols")
    last = plan.trace[plan.terms]
    assert rough.plan_bytes == last["bytes"] == 4 * sum(members[name].size for name in saved)
    assert rough.row_reads == last["row_reads"] - last["residual_entries"]


def test_an_output_larger_than_the_cache() -> None:
    mask = sparse.csr_array(noise(9000, 300, 0.02))
    values = (8 * gaussian(300, 1024)).round().astype(np.float32)
    assert np.array_equal(maskopt.decompose(mask, max_terms=0) @ values, mask @ values)


def test_shapes_that_do_not_fit_are_refused() -> None:
    plan, values = maskopt.decompose(np.tri(4)), np.ones((4, 2))
    with pytest.raises(ValueError, match="values are 3 x 2, but the plan needs 4 x 2"):
        plan @ values[:3]
    with pytest.raises(ValueError, match="overlaps"):
        plan.aggregate(values, out=values)
    frozen = np.ones((4, 2))
    frozen.flags.writeable = False
    for out in (np.ones((4, 2), np.float32), np.ones((2, 4)).T, np.ones((1, 4, 2)), frozen):
        with pytest.raises(ValueError, match="out must be"):
            plan.aggregate(values, out=out)
    with pytest.raises(ValueError, match="outputs are 4 x 3"):
        plan.aggregate(values, out=np.ones((4, 3)))
    with pytest.raises(ValueError, match="keys are 4 x 1"):
        plan.linear_attention(values, values[:, :1], values)
