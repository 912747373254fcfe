"""`maskopt verify` accepts true results, however scaled, and rejects forged ones."""

from typing import Any

import numpy as np
import pytest
from scipy import sparse

from program import Program, gaussian, optimum

SCORES = gaussian(8, 8)
INPUTS = "--scores s.npy --width 2"
VALID_BUT_POOR = np.eye(8, dtype=bool) | np.roll(np.eye(8, dtype=bool), 1, axis=1)


def forge(mask: Any, prices: Any, version: int = 1) -> None:
    sparse.save_npz("forged.npz", sparse.csr_array(mask))
    np.savez("forged.npz", **np.load("forged.npz"), key_prices=prices, maskopt_format=version)


@pytest.mark.parametrize(("scale", "offset"), [(1e-12, 0), (1e16, 0), (1, -50), (1, 1e6), (0, 0)])
def test_scale_hides_nothing(cli: Program, scale: float, offset: float) -> None:
    np.save("s.npy", SCORES * scale + offset)
    cli.solves(INPUTS, optimum(SCORES, 2) * scale + 16 * offset)
    forge(VALID_BUT_POOR, np.load("mask.npz")["key_prices"])
    report = cli.report(f"verify forged.npz {INPUTS}", status=1 if scale else 0)
    assert report["gap"] == pytest.approx(
        scale * (optimum(SCORES, 2) - SCORES[VALID_BUT_POOR].sum()), rel=1e-6, abs=0
    )


@pytest.mark.parametrize("bounds", ["", "--min-load 1", "--max-load 3"])
def test_the_bound_is_the_dual_objective(cli: Program, bounds: str) -> None:
    np.save("s.npy", SCORES)
    prices = gaussian(8, seed=1)
    forge(VALID_BUT_POOR, prices)
    least, most = {"": (2, 2), "--min-load 1": (1, 8), "--max-load 3": (0, 3)}[bounds]
    bound = np.sort(SCORES - prices)[:, -2:].sum() + prices @ np.where(prices > 0, most, least)
    report = cli.report(f"verify forged.npz {INPUTS} {bounds}", status=1)
    assert (report["status"], report["bound"]) == ("feasible", pytest.approx(bound))


@pytest.mark.parametrize("price", [1e18, -1e30, 1.7e308])
def test_huge_prices_hide_nothing(cli: Program, price: float) -> None:
    np.save("s.npy", SCORES)
    forge(VALID_BUT_POOR, np.full(8, price))
    report = cli.report(f"verify forged.npz {INPUTS}", status=1)
    assert report["bound"] == pytest.approx(np.sort(SCORES)[:, -2:].sum())


def test_unused_outliers_hide_nothing(cli: Program) -> None:
    scores = SCORES.copy()
    scores[0, 4] = -1e30
    np.save("s.npy", scores)
    forge(VALID_BUT_POOR, np.zeros(8))
    assert cli.report(f"verify forged.npz {INPUTS}", status=1)["tolerance"] < 1e-6


def test_one_item_cannot_borrow_tolerance_from_another(cli: Program) -> None:
    np.save("s.npy", [SCORES * 1e15, SCORES])
    mask = cli.solves(INPUTS, optimum(SCORES, 2) * (1e15 + 1))
    mask[8:] = VALID_BUT_POOR
    forge(mask, np.load("mask.npz")["key_prices"])
    assert "item 1: the gap" in cli.report(f"verify forged.npz {INPUTS}", status=1)["reason"]


@pytest.mark.parametrize(
    ("mask", "prices", "reason"),
    [
        (np.eye(8), np.zeros(8), "row 0 keeps 1 keys, but its width is 2"),
        (np.tile(np.arange(8) < 2, (8, 1)), np.zeros(8), "key 0 has load 8, outside 2 to 2"),
        (VALID_BUT_POOR[::-1], np.zeros(8), "row 0 keeps key 7, which is forbidden"),
        (VALID_BUT_POOR.T[::-1], np.zeros(8), "row 0 keeps key 6, which is forbidden"),
        (VALID_BUT_POOR[:7], np.zeros(8), "the mask is 7 x 8, but the scores are 8 x 8"),
        (VALID_BUT_POOR, np.zeros(7), "there are 7 prices for 8 keys"),
        (VALID_BUT_POOR, np.full(8, np.nan), "a price is not finite"),
    ],
)
def test_invalid_results(cli: Program, mask: Any, prices: Any, reason: str) -> None:
    scores, allowed = SCORES.copy(), np.ones((8, 8), dtype=bool)
    scores[0, 7], allowed[0, 6] = -np.inf, False
    np.save("s.npy", scores)
    np.save("allowed.npy", allowed)
    forge(mask, prices)
    report = cli.report(f"verify forged.npz {INPUTS} --allowed allowed.npy", status=1)
    assert (report["status"], report["reason"]) == ("invalid", reason)


def test_a_later_format_is_refused(cli: Program) -> None:
    np.save("s.npy", SCORES)
    forge(VALID_BUT_POOR, np.zeros(8), version=2)
    assert "maskopt_format 2" in cli.refusal(f"verify forged.npz {INPUTS}")
