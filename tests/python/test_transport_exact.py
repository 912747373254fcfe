"""Exact plans for every form of cost, against linear programming and duality."""

import numpy as np
import pytest
from scipy import optimize, sparse
from scipy.spatial.distance import cdist

import maskopt
from transport_oracles import assert_proved, linear_optimum, uneven, uniform


@pytest.mark.parametrize("seed", range(120))
def test_random_problems_match_linear_programming(seed):
    rng = np.random.default_rng(seed)
    rows, cols = rng.integers(1, 40, 2)
    cost = rng.integers(0, 4, (rows, cols)) * 1.0 if seed % 2 else rng.normal(size=(rows, cols))
    cost[rng.random(cost.shape) < rng.choice([0, 0.3, 0.8])] = np.inf
    source, target = uneven(rng, rows, 0.2), uneven(rng, cols, 0.2)
    if seed % 3 == 0:
        source, target = uniform(rows), uniform(cols)
    best = linear_optimum(cost, source, target)
    if best is None:
        with pytest.raises(maskopt.Infeasible) as caught:
            maskopt.transport(cost, source=source, target=target)
        proof = caught.value
        reached = np.isfinite(cost[proof.rows]).any(0)
        assert proof.need == pytest.approx(source[proof.rows].sum())
        assert proof.room == pytest.approx(target[reached].sum())
        assert proof.need > proof.room
        return
    result = maskopt.transport(cost, source=source, target=target)
    assert_proved(result, cost, source, target)
    assert result.objective == pytest.approx(best, abs=1e-7)


@pytest.mark.parametrize("hierarchy", ["auto", "consecutive", "none", "tree"])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_queries_and_keys_match_an_assignment(hierarchy, dtype):
    queries, keys = np.random.default_rng(1).normal(size=(2, 300, 16)).astype(dtype)
    cost = -(queries.astype(float) @ keys.astype(float).T) / 4
    best = cost[optimize.linear_sum_assignment(cost)].mean()
    for form in ({"queries": queries, "keys": keys}, {"cost": cost}):
        result = maskopt.transport(**form, hierarchy=hierarchy)
        assert_proved(result, cost)
        assert result.objective == pytest.approx(best, abs=1e-9)
        grouped = hierarchy == "consecutive" or (hierarchy == "tree" and "keys" in form)
        assert (max(row["level"] for row in result.trace) > 0) == grouped


def test_a_tree_finds_the_clusters_of_shuffled_embeddings():
    """Its lifted edges are then the cheap pairs, which pricing would add anyway."""
    rng = np.random.default_rng(7)
    centres = rng.normal(size=(64, 12))
    x, y = (
        rng.permutation(np.repeat(centres, 4, 0)) + rng.normal(0, 0.01, (256, 12)) for _ in "xy"
    )
    results = {
        name: maskopt.transport(points=(x, y), hierarchy=name) for name in ("tree", "consecutive")
    }
    assert_proved(results["tree"], cdist(x, y, "sqeuclidean"))
    edges = {
        name: next(
            row["active_edges"]
            for row in result.trace
            if row["level"] == 0 and row["stage"] == "newton"
        )
        for name, result in results.items()
    }
    assert edges["tree"] < 0.7 * edges["consecutive"]


@pytest.mark.parametrize("metric", ["sqeuclidean", "euclidean", "cityblock"])
@pytest.mark.parametrize("dimension", [1, 2, 3, 5])
def test_points(metric, dimension):
    rng = np.random.default_rng(dimension)
    x, y = rng.normal(size=(500, dimension)), 3 + rng.random((370, dimension))
    source, target = uneven(rng, 500, 0.1), uneven(rng, 370, 0.1)
    result = maskopt.transport(points=(x, y), source=source, target=target, metric=metric)
    assert_proved(result, cdist(x, y, metric), source, target)


@pytest.mark.parametrize("kind", ["noise", "identical", "empty cells", "other shape"])
def test_grids(kind):
    rng = np.random.default_rng(2)
    first = rng.integers(1, 100, (24, 20))
    if kind == "empty cells":
        first[5:19] = 0
    second = first if kind == "identical" else rng.permutation(first.ravel()).reshape(24, 20)
    if kind == "other shape":
        second = second.reshape(8, 60)
    cells = [np.argwhere(np.ones(grid.shape)) for grid in (first, second)]
    result = maskopt.transport(grids=(first, second))
    assert_proved(result, cdist(*cells, "sqeuclidean"), first.ravel(), second.ravel())
    assert (result.plan.data == np.round(result.plan.data)).all()


@pytest.mark.parametrize("as_list", [False, True])
def test_allowed_pairs_for_every_form(as_list):
    rng = np.random.default_rng(3)
    x, y = rng.normal(size=(2, 90, 4))
    mask = (rng.random((90, 90)) < 0.2) | np.eye(90, dtype=bool)
    allowed = sparse.csr_array(mask) if as_list else mask
    products = -x @ y.T / 2
    forms = [
        ({"cost": np.where(mask, products, np.nan)}, products),
        ({"queries": x, "keys": y}, products),
        ({"points": (x, y)}, cdist(x, y, "sqeuclidean")),
    ]
    for form, cost in forms:
        for hierarchy in ("auto", "consecutive", "tree"):
            result = maskopt.transport(**form, allowed=allowed, hierarchy=hierarchy)
            assert_proved(result, np.where(mask, cost, np.inf))


def test_a_stored_zero_is_a_candidate_and_an_absent_pair_is_not():
    cost = sparse.csr_array(([0.0, 5, 7], ([0, 0, 1], [0, 1, 1])))
    assert maskopt.transport(cost).objective == 3.5
    assert maskopt.transport(edges=[[0, 0, 0], [0, 1, 5], [1, 1, 7]]).objective == 3.5


def test_groups_warm_starts_and_threads_leave_the_optimum():
    rng = np.random.default_rng(4)
    cost = rng.random((400, 300))
    first = maskopt.transport(cost, threads=1)
    assert (maskopt.transport(cost, threads=2).plan != first.plan).nnz == 0
    groups = (rng.integers(-5, 30, 400), rng.integers(0, 20, 300))
    for options in ({"groups": groups}, {"warm_start": first}, {"warm_start": 1e12 * cost[0]}):
        assert_proved(maskopt.transport(cost, **options), cost)


def test_a_batch_stacks_its_items():
    rng = np.random.default_rng(5)
    cost, source = rng.random((2, 3, 9, 7)), rng.dirichlet(np.ones(9), (2, 3))
    result = maskopt.transport(cost, source=source)
    best = [linear_optimum(cost[at], source[at], uniform(7)) for at in np.ndindex(2, 3)]
    assert result.objectives.ravel() == pytest.approx(best)
    assert result.plan.toarray().ravel() @ cost.ravel() == pytest.approx(sum(best))
    assert (result.f.shape, result.g.shape) == ((2, 3, 9), (2, 3, 7))


def test_lifting_saves_newton_steps_and_the_trace_shows_each():
    points = tuple(np.random.default_rng(6).random((2, 2000, 2)))
    lifted, cold = (maskopt.transport(points=points, lift=lift) for lift in (True, False))
    assert lifted.objective == pytest.approx(cold.objective, rel=1e-9)
    steps = [[row for row in run.trace if row["stage"] == "newton"] for run in (lifted, cold)]
    assert len(steps[0]) == lifted.iterations
    assert sum(row["level"] == 0 for row in steps[0]) < sum(row["level"] == 0 for row in steps[1])
    assert all(0 < row["sigma_max"] <= 1 and 0 < row["step"] <= 1 for row in steps[0])
    assert sum(row["added"] for row in steps[0]) > 0 < sum(row["pruned"] for row in steps[0])


def stages(result):
    return {row["stage"] for row in result.trace}


def test_the_forest_saves_conjugate_gradient_steps():
    points = tuple(np.random.default_rng(6).random((2, 1000, 2)))
    runs = [maskopt.transport(points=points, preconditioner=p) for p in ("diagonal", "forest")]
    steps = [[row for row in run.trace if row["stage"] == "newton"] for run in runs]
    assert runs[0].objective == pytest.approx(runs[1].objective, rel=1e-9)
    assert [{row["forest"] for row in rows} for rows in steps] == [{0}, {1}]
    diagonal, forest = (sum(row["cg_steps"] for row in rows) for rows in steps)
    assert forest < diagonal


@pytest.mark.parametrize("seed", range(24))
def test_edge_lists_with_few_costs_match_the_sparse_assignment_solver(seed):
    rng = np.random.default_rng(seed)
    size, degree = 300, (2, 8, 40)[seed % 3]
    cost = np.full((size, size), np.inf)
    for columns in (rng.permutation(size), *rng.integers(size, size=(degree, size))):
        cost[np.arange(size), columns] = rng.integers(1, 4, size)
    # No row's cheapest pairs reach these columns, and these rows have no cheap pair.
    cost[:, : seed % 4] *= 100
    cost[: seed % 5] += rng.integers(1000, size=(seed % 5, size))
    listed = sparse.csr_array(np.where(np.isfinite(cost), cost, 0))
    result = maskopt.transport(listed)
    assert degree == 2 or "paths" in stages(result)
    assert_proved(result, cost, uniform(size), uniform(size))
    best = cost[sparse.csgraph.min_weight_full_bipartite_matching(listed)].mean()
    assert result.objective == pytest.approx(best, rel=1e-12)


def test_an_edge_list_with_ties_and_no_plan_is_proved_infeasible():
    cost = np.random.default_rng(0).random((200, 200)) < 0.1
    cost[:40, 39:] = False
    with pytest.raises(maskopt.Infeasible) as caught:
        maskopt.transport(sparse.csr_array(cost * 1.0))
    assert len(caught.value.rows) > len(caught.value.keys)


def test_the_auction_goes_on_until_it_sees_the_noise_that_parts_ties():
    rng = np.random.default_rng(0)
    cost = np.round(draw("plane", rng, 600) / 4) + 1e-6 * rng.random((600, 600))
    result = maskopt.transport(cost)
    assert_proved(result, cost, uniform(600), uniform(600))
    assert min(row["gap"] for row in result.trace if row["stage"] == "auction") < 1e-6


def draw(kind, rng, size):
    x, y = rng.normal(size=(2, size, 2))
    return {
        "normal": lambda: rng.normal(size=(size, size)),
        "rank 1": lambda: np.outer(x[:, 0], y[:, 0]),
        "line": lambda: np.abs(x[:, :1] - y[:, 0]),
        "rounded line": lambda: np.abs(x[:, :1] - y[:, 0]).astype(np.float32),
        "plane": lambda: cdist(x / 4, y, "sqeuclidean"),
        "integers": lambda: rng.integers(4, size=(size, size)),
        "repeats": lambda: (x @ y.T)[np.ix_(*rng.integers(30, size=(2, size)))],
        "few pairs": lambda: np.where(rng.random((size, size)) < 0.06, x @ y.T, np.inf),
    }[kind]()


@pytest.mark.parametrize("equal", [True, False])
@pytest.mark.parametrize(
    ("kind", "stage"),
    [
        ("normal", "newton"),
        ("rank 1", "sort"),
        ("line", "sort"),
        ("rounded line", "auction"),
        ("plane", "auction"),
        ("integers", "paths"),
        ("repeats", "merge"),
        ("few pairs", "auction"),
    ],
)
def test_each_kind_of_cost_gets_the_start_that_suits_it(kind, stage, equal):
    rng = np.random.default_rng(8)
    cost = draw(kind, rng, 600)
    source, target = (uniform(600) if equal else rng.dirichlet(np.full(600, 9)) for _ in "st")
    result = maskopt.transport(cost, source=source, target=target)
    assert_proved(result, cost, source, target)
    assert stage in stages(result)
    assert sum(row["stage"] == "pivot" for row in result.trace) < 20
