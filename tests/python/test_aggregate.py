"""Products and linear attention against dense algebra, and what must not reach an output."""

from typing import Any

import numpy as np
import pytest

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
    for other in (values, np.asfortranarray(values), values.astype(">f4")):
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


def test_causal_attention_ignores_later_tokens() -> None:
    plan = maskopt.decompose(window(100, 17))
    tokens = np.exp(gaussian(3, 100, 8)).astype(np.float32)
    before = plan.linear_attention(*tokens)
    tokens[:, 60:] = np.nan
    assert np.array_equal(plan.linear_attention(*tokens)[:60], before[:60])


def test_shapes_that_do_not_fit_are_refused() -> None:
    plan, values = maskopt.decompose(np.tri(4)), np.ones((4, 2))
    with pytest.raises(ValueError, match="values are 3 x 2, but the plan needs 4 x 2"):
        plan @ values[:3]
    with pytest.raises(ValueError, match="overlaps"):
        plan.aggregate(values, out=values)
    with pytest.raises(ValueError, match="out must be"):
        plan.aggregate(values, out=np.ones((4, 2), np.float32))
    with pytest.raises(ValueError, match="keys are 4 x 1"):
        plan.linear_attention(values, values[:, :1], values)
