"""Results that version 0.1 wrote open whole and verify. Never write these files again."""

import shutil
from pathlib import Path

import numpy as np
import pytest
from scipy import sparse

import maskopt
from program import Program, optimum

FOLDER = Path(__file__).parent / "format1"
SCORES = np.loadtxt(FOLDER / "scores.csv", delimiter=",")
WINDOW = np.loadtxt(FOLDER / "window.csv", delimiter=",")
CSR = "format shape indptr indices data _is_array"
# What each was solved from, its status, and its members besides maskopt_format.
RESULTS = {
    "mask": ("--scores scores.csv --width 2", "optimal", f"{CSR} key_prices"),
    "classes": (
        "--scores batch.npy --width 3 --classes 2",
        "optimal",
        f"{CSR} key_prices query_classes batch_shape",
    ),
    "tiles": (
        "--scores scores.csv --width 1 --block 2",
        "optimal",
        f"{CSR} key_prices block transpose_indptr transpose_indices",
    ),
    "regular": ("--rows 6 --cols 4 --width 2 --heads 2", "optimal", f"{CSR} batch_shape"),
    "plan": ("--cost scores.csv", "optimal", f"{CSR} f g"),
    "partition": ("--points 6 --width 2 --sizes 3x5", "optimal", "edges classes"),
    "blocks": (
        "window.csv",
        "feasible",
        "shape signs term_ptr row_ptr rows col_ptr cols residual_rows residual_cols "
        "residual_values",
    ),
    "gamma2": ("window.csv", "optimal", "lower upper u v row_weights col_weights"),
}


@pytest.fixture(autouse=True)
def old_files(cli: Program) -> None:
    shutil.copytree(FOLDER, ".", dirs_exist_ok=True)


@pytest.mark.parametrize("name", RESULTS)
def test_every_kind_opens_and_verifies(cli: Program, name: str) -> None:
    inputs, status, members = RESULTS[name]
    assert cli.report(f"verify {name}.npz {inputs}")["status"] == status
    whole = dict(np.load(f"{name}.npz"))
    assert whole["maskopt_format"] == 1
    assert set(members.split()) <= set(whole)


def test_a_mask(cli: Program) -> None:
    best = pytest.approx(optimum(SCORES, 2))
    assert SCORES[sparse.load_npz("mask.npz").toarray()].sum() == best
    prices = np.load("mask.npz")["key_prices"]
    assert maskopt.balance(SCORES, width=2, warm_start=prices).objective == best
    warm = cli.report("balance --scores scores.csv --width 2 --warm-start mask.npz")
    assert warm["objective"] == best


def test_a_batch_with_classes(cli: Program) -> None:
    scores, saved = np.load("batch.npy"), np.load("classes.npz")
    mask = sparse.load_npz("classes.npz").toarray().reshape(*saved["batch_shape"], 8, 6)
    again = maskopt.balance(scores, width=3, classes=2, warm_start=saved["key_prices"])
    assert scores[mask].sum() == pytest.approx(again.objective)
    for own in (0, 1):
        assert np.all((mask & (saved["query_classes"] == own)[..., None]).sum(axis=1) == 2)
    assert cli.report("stats classes.npz")["max_load"] == 4


def test_a_transport_plan(cli: Program) -> None:
    plan, saved = sparse.load_npz("plan.npz").toarray(), np.load("plan.npz")
    cost = pytest.approx((plan * SCORES).sum())
    assert (SCORES - saved["f"][:, None] - saved["g"]).min() > -1e-12
    assert saved["f"].mean() + saved["g"].mean() == cost
    assert maskopt.transport(SCORES, warm_start=saved["g"]).objective == cost
    assert cli.report("transport --cost scores.csv --warm-start plan.npz")["objective"] == cost


def test_a_partition() -> None:
    saved = np.load("partition.npz")
    assert len({frozenset(edge) for edge in saved["edges"].tolist()}) == 15
    for own in range(5):
        assert sorted(saved["edges"][saved["classes"] == own].ravel()) == list(range(6))


def test_a_block_plan(cli: Program) -> None:
    np.save("eye.npy", np.eye(12))
    cli.report("aggregate blocks.npz eye.npy -o out.npy")
    assert np.array_equal(np.load("out.npy"), WINDOW)
    assert np.array_equal(maskopt.BlockPlan.load("blocks.npz") @ np.eye(12), WINDOW)


def test_bounds_on_gamma2() -> None:
    saved = np.load("gamma2.npz")
    np.testing.assert_allclose(saved["u"] @ saved["v"].T, WINDOW, atol=1e-6)
    again = maskopt.gamma2(WINDOW)
    assert max(saved["lower"], again.lower) <= min(saved["upper"], again.upper)
