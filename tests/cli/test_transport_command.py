"""`transport` and `verify` from the command line."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import io, optimize, sparse
from scipy.spatial.distance import cdist

from program import Program, gaussian


def assignment(cost: np.ndarray) -> float:
    return float(cost[optimize.linear_sum_assignment(cost)].mean())


def solves(cli: Program, inputs: str, objective: float, extra: str = "") -> None:
    for command in (f"transport -o plan.npz {extra}", "verify plan.npz"):
        report = cli.report(f"{command} {inputs}")
        assert report["status"] == "optimal"
        assert report["objective"] == pytest.approx(objective, rel=1e-9)


def test_every_form_of_cost(cli: Program) -> None:
    x, y = gaussian(2, 80, 3)
    cost = cdist(x, y, "sqeuclidean")
    mask = (gaussian(80, 80, seed=1) > 0) | np.eye(80, dtype=bool)
    for name, array in {"x": x, "y": y, "c": cost, "m": mask, "l": np.arange(80) % 9}.items():
        np.save(name, array)
    np.savetxt("e.csv", np.c_[np.argwhere(mask), cost[mask]], delimiter=",")
    solves(cli, "--cost c.npy", assignment(cost), "--groups l.npy l.npy")
    solves(cli, "--cost c.npy", assignment(cost), "--warm-start plan.npz")
    for hierarchy in ("consecutive", "tree"):
        solves(cli, "--points x.npy y.npy", assignment(cost), f"--hierarchy {hierarchy}")
    solves(cli, "--points x.npy y.npy --metric cityblock", assignment(cdist(x, y, "cityblock")))
    solves(cli, "--queries x.npy --keys y.npy", assignment(-x @ y.T / np.sqrt(3)))
    masked = assignment(np.where(mask, cost, np.inf))
    for inputs in ("--edges e.csv", "--points x.npy y.npy --allowed m.npy"):
        solves(cli, inputs, masked)


def test_a_batch_of_grids_with_empty_cells(cli: Program) -> None:
    grids = np.zeros((2, 12, 12), np.int32)
    grids[:, :5, :6] = np.arange(30).reshape(5, 6)
    np.save("a", grids)
    np.save("b", np.roll(grids, (3, 4), (1, 2)))
    solves(cli, "--grids a.npy b.npy", 25 * grids.sum())
    solves(cli, "--grids a.npy b.npy --normalize", 50)
    assert np.load("plan.npz")["f"].shape == (2, 144)


def test_every_output(cli: Program) -> None:
    np.save("c", gaussian(7, 5))
    np.savetxt("a.txt", np.arange(1, 8) / 28)
    for name in ("p.npz", "p.npy", "p.mtx", "p.csv"):
        cli.report(f"transport --cost c.npy --source a.txt -o {name} --trace t.csv --plot p.png")
    plan = sparse.load_npz("p.npz").toarray()
    assert plan.sum(1) == pytest.approx(np.arange(1, 8) / 28)
    assert (np.load("p.npy") == plan).all() and (io.mmread("p.mtx").toarray() == plan).all()
    table = pd.read_csv("p.csv")
    assert plan[table["row"], table["column"]] == pytest.approx(table["mass"])
    assert {"level", "cg_steps", "sigma_max", "gap"} <= set(pd.read_csv("t.csv").columns)
    assert Path("p.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize("term", ["--entropy 0.05", "--quadratic 20"])
def test_regularised_plans(cli: Program, term: str) -> None:
    np.save("c", gaussian(30, 40))
    inputs = f"--cost c.npy {term}"
    solves(cli, inputs, cli.report(f"transport {inputs}")["bound"])
    assert cli.report("verify plan.npz --cost c.npy --entropy 1", 1)["status"] == "feasible"
    assert cli.report(f"verify plan.npz {inputs} --density 0.01", 1)["status"] == "invalid"
    for command in ("transport -o plan.npz", "verify plan.npz"):
        assert cli.report(f"{command} {inputs} --density 0.01")["status"] == "feasible"


@pytest.mark.parametrize(
    ("member", "change", "reason"),
    [
        ("data", lambda mass: mass * 1.001, "marginals"),
        ("data", lambda mass: -mass, "holds a mass"),
        ("indices", lambda columns: np.roll(columns, 1), "gap"),
        ("f", lambda f: f + 0.01 * np.cos(np.arange(f.size)), "gap"),
        ("g", lambda g: g * np.nan, "not finite"),
        ("g", lambda g: g[1:], "do not fit"),
    ],
)
def test_verify_rejects_a_changed_result(cli: Program, member, change, reason) -> None:
    np.save("c", gaussian(20, 20))
    cli.report("transport --cost c.npy -o plan.npz")
    members = dict(np.load("plan.npz"))
    np.savez("plan.npz", **members | {member: change(members[member])})
    assert reason in cli.report("verify plan.npz --cost c.npy", 1)["reason"]


def test_outcomes_other_than_a_plan(cli: Program) -> None:
    np.save("c", [[1, np.inf, np.inf], [2, np.inf, np.inf], [3, 4, 5]])
    np.save("a", [1, 1, 1])
    proof = cli.report("transport --cost c.npy -o plan.npz", 3)["proof"]
    assert (proof["sources"], proof["targets"]) == ([0, 1], [0])
    assert cli.report("transport --cost c.npy --time-limit 0", 4)["objective"] is None
    unequal = cli.refusal("transport --cost c.npy --source a.npy")
    assert "total 3" in unequal and "a.npy" in unequal
    assert "exactly one" in cli.refusal("transport --cost c.npy --points c.npy c.npy")
    assert "already an input" in cli.refusal("transport --points c.npy c.npy -o c.npy")
    assert not Path("plan.npz").exists()


def test_demo_transports_its_head(cli: Program) -> None:
    queries, keys = np.load(Path(__file__).parents[2] / "apps/cli/demo/head.npy").astype(float)
    report = cli.report("demo")["transport"]
    assert report["objective"] == pytest.approx(assignment(-queries @ keys.T / 8))
    assert Path(report["picture"]).exists()


@pytest.mark.parametrize("term", ["--entropy 1 --tolerance 1e-6", "--quadratic 0.01"])
def test_verify_accepts_rough_and_weak_regularised_plans(cli: Program, term: str) -> None:
    np.save("c", gaussian(90, 70))
    solved = cli.report(f"transport -o plan.npz --cost c.npy {term}")
    checked = cli.report(f"verify plan.npz --cost c.npy {term}")
    assert checked["status"] == solved["status"]
    assert checked["objective"] == pytest.approx(solved["objective"], rel=1e-7)
    assert checked["marginal_residual"] == pytest.approx(solved["marginal_residual"], abs=1e-13)


@pytest.mark.parametrize("metric", ["sqeuclidean", "euclidean", "cityblock"])
@pytest.mark.parametrize("term", ["", "--entropy 0.02", "--quadratic 50"])
def test_verify_skips_no_pair_of_points_that_matters(cli: Program, metric: str, term: str) -> None:
    x, y = gaussian(300, 2), gaussian(200, 2, seed=1) + 1
    for name, array in {"x": x, "y": y, "c": cdist(x, y, metric)}.items():
        np.save(name, array)
    points = f"--points x.npy y.npy --metric {metric} {term}"
    solves(cli, points, cli.report(f"transport --cost c.npy {term}")["objective"])
    members = dict(np.load("plan.npz"))
    np.savez("plan.npz", **members | {"g": members["g"] + 0.1 * gaussian(200, seed=2)})
    by_boxes = cli.report(f"verify plan.npz {points}", 1)
    by_pairs = cli.report(f"verify plan.npz --cost c.npy {term}", 1)
    assert by_boxes["gap"] == pytest.approx(by_pairs["gap"], rel=1e-10)
    assert cli.report(f"verify plan.npz {points} --threads 1", 1)["gap"] == by_boxes["gap"]
