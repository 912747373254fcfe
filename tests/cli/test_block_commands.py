"""decompose, aggregate and gamma2 from files to files, and verify on what they write."""

from pathlib import Path
from typing import Any

import numpy as np
import pytest
from scipy import io, sparse

import maskopt
from program import Program, gaussian

MASK = np.tri(24, 20, dtype=bool) ^ (gaussian(24, 20) > 1.5)


@pytest.fixture(autouse=True)
def inputs(cli: Program) -> None:
    np.save("mask.npy", MASK)
    np.save("v.npy", gaussian(2, 20, 3))


def rewrite(path: str, **changes: Any) -> None:
    with np.load(path) as archive:
        members = dict(archive)
    np.savez(path, **{**members, **changes})


@pytest.mark.parametrize("name", ["mask.npy", "m.npz", "m.mtx", "m.csv", "edges.csv", "pairs.txt"])
def test_every_kind_of_mask_file(cli: Program, name: str) -> None:
    sparse.save_npz("m.npz", sparse.csc_array(MASK))
    io.mmwrite("m.mtx", sparse.coo_array(MASK.astype(int)))
    np.savetxt("m.csv", MASK, "%d", ",")
    pairs = np.tile(np.argwhere(MASK), (2, 1))
    np.savetxt("edges.csv", pairs, "%d", ",", header="row,column", comments="")
    np.savetxt("pairs.txt", pairs[::-1], "%d")
    report = cli.report(f"decompose {name} -o plan.npz --plot plan.png --trace trace.csv")
    assert report["entries"] == MASK.sum() > report["row_reads"]
    assert cli.report("verify plan.npz mask.npy")["terms"] == report["terms"]
    assert len(Path("trace.csv").read_text().splitlines()) == report["terms"] + 3
    assert Path("plan.png").read_bytes().startswith(b"\x89PNG")


def test_products(cli: Program) -> None:
    def result(arguments: str) -> Any:
        assert cli.report(f"aggregate plan.npz {arguments} -o out.npy")["method"] == "shared"
        return np.load("out.npy")

    cli.report("decompose mask.npy -o plan.npz")
    values, q, k = np.load("v.npy"), np.exp(gaussian(2, 24, 4)), np.exp(gaussian(2, 20, 4))
    np.savez("more.npz", q=q, k=k, ones=np.ones(24, np.float32))
    assert np.allclose(result("v.npy"), MASK @ values)
    assert np.allclose(result("v.npy --mean"), MASK @ values / MASK.sum(axis=1)[:, None])
    counts = result("more.npz:ones --transpose")
    assert counts.dtype == np.float32 and np.array_equal(counts, MASK.sum(axis=0))
    weights = MASK * (q @ k.swapaxes(1, 2))
    attention = weights @ values / weights.sum(axis=2, keepdims=True)
    assert np.allclose(result("v.npy --queries more.npz:q --keys more.npz:k"), attention)
    assert np.array_equal(maskopt.BlockPlan.load("plan.npz") @ np.eye(20), MASK)


def test_approximate_reports_its_error(cli: Program) -> None:
    plan = maskopt.decompose(MASK, max_terms=2)
    plan.save("plan.npz")
    report = cli.report("aggregate plan.npz v.npy --approximate -o out.npy")
    exact = MASK @ np.load("v.npy")
    error = np.linalg.norm(np.load("out.npy") - exact) / np.linalg.norm(exact)
    assert report["error"] == pytest.approx(error) and error > 0
    assert report["mask_error"] == pytest.approx(np.linalg.norm(plan.members()["residual_values"]))


def test_verify_rejects_a_wrong_plan(cli: Program) -> None:
    cli.report("decompose mask.npy -o plan.npz")
    np.save("other.npy", np.tri(24, 20))
    assert "differ in row" in cli.report("verify plan.npz other.npy", 1)["reason"]
    rewrite("plan.npz", signs=-np.load("plan.npz")["signs"])
    assert "disagree" in cli.report("verify plan.npz mask.npy", 1)["reason"]
    assert "plan.npz: the schedule and the terms" in cli.refusal("aggregate plan.npz v.npy")


@pytest.mark.parametrize("flags", ["", "--rank 3"])
def test_gamma2_and_its_certificates(cli: Program, flags: str) -> None:
    np.save("tri.npy", np.tri(16))
    report = cli.report(f"gamma2 tri.npy -o factors.npz --plot factors.png {flags}")
    assert report["lower"] - 1e-7 <= 1.7044803 <= report["upper"] and report["min_terms"] == 2
    assert ("fit_error" in report) == bool(flags)
    assert cli.report("verify factors.npz tri.npy")["status"] == report["status"]
    assert cli.report("verify factors.npz tri.npy --tolerance 0")["status"] == "feasible"
    assert cli.report("verify factors.npz tri.npy --tolerance 1e9")["status"] == "optimal"
    assert "does not fit" in cli.report("verify factors.npz mask.npy", 1)["reason"]
    rewrite("factors.npz", upper=1.7)
    assert "upper bound of only" in cli.report("verify factors.npz tri.npy", 1)["reason"]
    rewrite("factors.npz", lower=1.71)
    assert "lower bound of only" in cli.report("verify factors.npz tri.npy", 1)["reason"]


@pytest.mark.parametrize("shape", [(3, 4), (0, 4)])
def test_an_empty_mask(cli: Program, shape: tuple[int, int]) -> None:
    np.save("zero.npy", np.zeros(shape))
    assert cli.report("decompose zero.npy -o a.npz --plot a.png")["terms"] == 0
    assert cli.report("gamma2 zero.npy -o b.npz --plot b.png")["upper"] == 0
    assert cli.report("verify a.npz zero.npy")["row_reads"] == 0
    assert cli.report("verify b.npz zero.npy")["upper"] == 0


def test_refusals_and_limits(cli: Program) -> None:
    np.save("soft.npy", [[0, 0.25]])
    assert "entry (0, 1) is 0.25" in cli.refusal("decompose soft.npy")
    assert "3 axes" in cli.refusal("gamma2 v.npy")
    assert "must end in .npz" in cli.refusal("decompose mask.npy -o plan.csv")
    for command in ("decompose", "gamma2"):
        report = cli.report(f"{command} mask.npy -o plan.npz --time-limit 0", 4)
        assert report["status"] == "time_limit" and not Path("plan.npz").exists()
    cli.report("decompose mask.npy -o plan.npz")
    assert "the plan needs 20 x 20" in cli.refusal("aggregate plan.npz mask.npy")
    assert "already an input" in cli.refusal("aggregate plan.npz v.npy -o v.npy")
    rewrite("plan.npz", maskopt_format=2)
    assert "reads format 1" in cli.refusal("aggregate plan.npz v.npy")


def test_demo(cli: Program) -> None:
    report = cli.report("demo")["blocks"]
    i, j = np.indices((256, 256))
    assert report["entries"] == ((j <= i) & ((i - j < 64) | (j < 8))).sum()
    assert report["gamma2"] <= report["terms"] and Path(report["picture"]).exists()
