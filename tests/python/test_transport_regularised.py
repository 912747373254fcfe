"""Entropic and quadratic plans, their cap on density, and their gradients."""

import numpy as np
import pytest
from scipy.spatial.distance import cdist

import maskopt
from transport_oracles import (
    assert_marginals,
    assert_stationary,
    marginal_error,
    sinkhorn_plan,
    uneven,
    uniform,
)


def example(rows, cols, zeros=0.0, seed=0):
    rng = np.random.default_rng(seed)
    return rng.random((rows, cols)), uneven(rng, rows, zeros), uneven(rng, cols, zeros)


@pytest.mark.parametrize("entropy", [10, 0.3, 0.02])
def test_entropic_plans_match_plain_sinkhorn(entropy):
    cost, source, target = example(30, 45)
    result = maskopt.transport(cost, source=source, target=target, entropy=entropy)
    plan = sinkhorn_plan(cost, source, target, entropy)
    assert result.status == "optimal"
    assert np.abs(result.plan.toarray() - plan).sum() < 1e-8
    assert result.transport_cost == pytest.approx((plan * cost).sum())
    penalty = entropy * (plan * (np.log(plan) - 1)).sum()
    assert result.objective == pytest.approx((plan * cost).sum() + penalty)
    assert result.bound == pytest.approx(result.objective)


@pytest.mark.parametrize("seed", range(12))
@pytest.mark.parametrize("kind", ["entropy", "quadratic"])
def test_weak_regularisers_meet_the_optimality_conditions(kind, seed):
    cost, source, target = example(120, 120 - 10 * (seed % 4), zeros=0.1, seed=seed)
    rng = np.random.default_rng(seed)
    if seed % 4 == 0:
        source = target = uniform(120)
    if seed % 3 == 1:
        cost = cdist(rng.random((120, 2)), rng.random((len(target), 2)), "sqeuclidean")
    weight = 1e-3 * np.ptp(cost)
    if seed % 3 == 2:
        cost[rng.random(cost.shape) < 0.5] = np.inf if seed % 2 else 1e30
    result = maskopt.transport(cost, source=source, target=target, **{kind: weight})
    assert_stationary(result, cost, source, target, kind, weight)


@pytest.mark.parametrize("kind", ["entropy", "quadratic"])
@pytest.mark.parametrize("weight", [1e-3, 1])
def test_heavy_tails_take_few_newton_steps(kind, weight):
    cost = np.random.default_rng(0).standard_cauchy((200, 200))
    result = maskopt.transport(cost, **{kind: 100 * weight if kind == "quadratic" else weight})
    assert result.status == "optimal"
    assert_marginals(result.plan.toarray(), uniform(200), uniform(200))
    assert result.bound == pytest.approx(result.objective, rel=1e-9)
    assert result.iterations < 50


@pytest.mark.parametrize("kind", ["entropy", "quadratic"])
def test_no_tolerance_at_all_still_gives_each_row_its_mass(kind):
    plan = maskopt.transport(example(9, 7)[0], tolerance=np.inf, **{kind: 0.1}).plan
    assert plan.sum(axis=1) == pytest.approx(uniform(9))


def test_newton_steps_follow_sweeps_that_stall():
    stages = [row["stage"] for row in maskopt.transport(example(90, 90)[0], entropy=1e-3).trace]
    assert (stages[0], stages[-1]) == ("sweep", "newton")


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("entropy", [1, 0.05])
def test_a_loose_tolerance_holds_for_the_plan_as_written(entropy, dtype):
    cost, source, target = example(37, 53)
    cost = (cost + np.arange(53) / 4).astype(dtype)
    result = maskopt.transport(cost, source=source, target=target, entropy=entropy, tolerance=1e-6)
    plan = result.plan.toarray()
    assert marginal_error(plan, source, target) == pytest.approx(
        result.marginal_residual, abs=1e-14
    )
    assert result.marginal_residual <= 1e-6
    assert np.abs(plan - np.exp((result.f[:, None] + result.g - cost) / entropy)).sum() < 1e-6
    best = maskopt.transport(cost, source=source, target=target, entropy=entropy).objective
    assert best - 1e-4 < result.bound < best + 1e-8


def test_a_kernel_too_large_to_keep_gives_the_same_plan():
    """Repeating the keys changes nothing but the size."""
    queries, keys = np.random.default_rng(3).normal(size=(2, 60, 2))
    small = maskopt.transport(queries=queries, keys=keys, entropy=1)
    large = maskopt.transport(queries=queries, keys=np.tile(keys, (1300, 1)), entropy=1)
    assert large.status == "optimal"
    assert np.abs(1300 * large.plan[:, -60:] - small.plan).sum() < 1e-8


@pytest.mark.parametrize("options", [{"entropy": 1}, {"entropy": 0.01}, {"quadratic": 50}])
def test_a_batch_holds_the_plans_of_its_items_on_any_threads(options):
    rng = np.random.default_rng(4)
    cost = rng.random((300, 30, 35))
    cost[::7, :10, :5] = np.inf
    plans = [maskopt.transport(cost, **options, threads=threads).plan for threads in (1, 2)]
    assert (plans[0] != plans[1]).nnz == 0
    for item in (0, 1, 150, 299):
        alone = maskopt.transport(cost[item], **options).plan
        assert (plans[0][30 * item : 30 * (item + 1)] != alone).nnz == 0


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("orders", [0, 12, 40])
@pytest.mark.parametrize("kind", ["entropy", "quadratic"])
def test_masses_far_apart_take_few_steps(kind, orders, seed):
    rng = np.random.default_rng(seed)
    cost = cdist(rng.normal(size=(120, 2)), rng.standard_cauchy((120, 2)), "cityblock")
    source, target = (mass / mass.sum() for mass in 10 ** rng.uniform(-orders, 0, (2, 120)))
    weight = 10.0 ** (seed - 3) * np.ptp(cost)
    result = maskopt.transport(cost, source=source, target=target, **{kind: weight})
    assert_stationary(result, cost, source, target, kind, weight)
    assert result.iterations < 300


@pytest.mark.parametrize("density", [1, 0.2])
@pytest.mark.parametrize("kind", ["entropy", "quadratic"])
@pytest.mark.parametrize("barred", [np.inf, 1e30])
@pytest.mark.parametrize("levels", [1, 2])
@pytest.mark.parametrize("scale", [1e-150, 1e-15, 1, 1e15])
def test_tied_costs_give_one_plan_at_every_scale(scale, levels, barred, kind, density):
    rng = np.random.default_rng(5)
    source, target = uneven(rng, 40), uneven(rng, 50)
    cost = np.where(rng.random((40, 50)) < 0.3, np.inf, rng.integers(0, levels, (40, 50)))
    problem = {"source": source, "target": target, "density": density}
    usual = maskopt.transport(cost, **problem, **{kind: 0.1})
    scaled = np.where(np.isinf(cost), barred, cost * scale)
    result = maskopt.transport(scaled, **problem, **{kind: 0.1 * scale})
    assert_marginals(result.plan.toarray(), source, target)
    assert result.bound / scale == pytest.approx(usual.bound, abs=1e-5)
    if density == 1:
        assert np.abs(result.plan - usual.plan).sum() < 1e-8


@pytest.mark.parametrize("kind", ["entropy", "quadratic"])
def test_a_wild_warm_start_costs_no_precision(kind):
    cost = np.where(np.kron(np.eye(3), np.ones((5, 5))), example(15, 15)[0], np.inf)
    start = 1e12 * np.repeat([1, -2, 3], 5)
    result = maskopt.transport(cost, warm_start=start, **{kind: 0.5})
    assert_stationary(result, cost, uniform(15), uniform(15), kind, 0.5)


def test_sweeps_that_repeat_their_step_keep_the_potentials_in_range():
    cost = np.array([[0, 0, 1], [np.inf, np.inf, 1], [np.inf, np.inf, 1]])
    target = np.array([7e-18, 1e-30, 1])
    for weight in np.geomspace(1e-3, 1e-2, 20):
        result = maskopt.transport(cost, target=target, entropy=weight)
        assert_stationary(result, cost, uniform(3), target, "entropy", weight)


def test_a_support_with_no_interior_still_converges():
    cost = np.where(np.tri(40), example(40, 40)[0], np.inf)
    plan = maskopt.transport(cost, entropy=1).plan.toarray()
    assert_marginals(plan, uniform(40), uniform(40))


def test_vectors_give_the_plan_of_their_costs():
    x, y = np.random.default_rng(1).normal(size=(2, 50, 4)).astype(np.float32)
    forms = [({"queries": x, "keys": y}, -(x.astype(float) @ y.T) / 2)]
    forms += [({"points": (x, y)}, cdist(x, y, "sqeuclidean"))]
    for form, cost in forms:
        result = maskopt.transport(**form, entropy=1)
        assert np.abs(result.plan - sinkhorn_plan(cost, uniform(50), uniform(50), 1)).sum() < 1e-8
        again = maskopt.transport(**form, entropy=1, warm_start=result)
        assert len(again.trace) < len(result.trace)


@pytest.mark.parametrize("options", [{"entropy": 0.1}, {"quadratic": 300}])
@pytest.mark.parametrize("density", [1e-6, 0.05, 0.25])
@pytest.mark.parametrize("tied", [False, True])
def test_a_capped_plan_keeps_its_marginals(density, options, tied):
    cost, source, target = example(60, 80)
    problem = {"cost": cost * (not tied), "source": source, "target": target, **options}
    full, capped = maskopt.transport(**problem), maskopt.transport(**problem, density=density)
    plan = capped.plan.toarray()
    assert capped.status == "feasible"
    assert capped.edges <= max(int(density * 4800), 139)
    assert_marginals(plan, source, target)
    assert capped.bound <= full.objective + 1e-9 <= capped.objective + 2e-9
    if "entropy" in options:
        assert capped.omitted_mass == pytest.approx(full.plan.toarray()[plan == 0].sum(), abs=1e-4)


@pytest.mark.parametrize("size", [24, 200])
def test_a_capped_plan_keeps_the_heaviest_pairs(size):
    cost = example(size, size)[0]
    full = maskopt.transport(cost, entropy=0.1).plan.toarray()
    kept = maskopt.transport(cost, entropy=0.1, density=0.25).plan.toarray() > 0
    others = kept & (maskopt.transport(cost).plan.toarray() == 0)
    assert kept.sum() == size * size // 4
    assert full[others].min() > 0.999 * full[~kept].max()


@pytest.mark.parametrize(
    "options", [{"entropy": 0.2}, {"quadratic": 5}, {"entropy": 0.2, "density": 0.6}]
)
def test_gradients_match_finite_differences(options):
    rng = np.random.default_rng(2)
    inputs = {
        "cost": rng.random((2, 7, 9)),
        "source": rng.dirichlet(np.full(7, 9), 2),
        "target": rng.dirichlet(np.full(9, 9), 2),
    }
    upstream = rng.normal(size=(2, 7, 9))

    def solve(**changed):
        return maskopt.transport(**inputs | changed, **options, tolerance=1e-14)

    gradient = solve().gradient(upstream)._asdict()
    gradient["cost"] = gradient["cost"].toarray()
    for name, value in inputs.items():
        step = rng.normal(size=value.shape)
        step = 1e-6 * (step - step.mean(-1, keepdims=True))
        rise = solve(**{name: value + step}).plan - solve(**{name: value - step}).plan
        expected = rise.toarray().ravel() @ upstream.ravel() / 2
        assert gradient[name].ravel() @ step.ravel() == pytest.approx(expected, rel=1e-4)


def test_an_exact_plan_has_no_gradient():
    with pytest.raises(ValueError, match="regularised"):
        maskopt.transport(np.eye(3)).gradient(np.eye(3))


@pytest.mark.parametrize("seed", range(5))
def test_an_offset_leaves_a_weak_quadratic_plan(seed):
    cost, source, target = example(19, 19, seed=seed)
    cost = np.floor(cost * 2**20) / 2**20
    plans = [
        maskopt.transport(cost + offset, source=source, target=target, quadratic=2e-3)
        for offset in (0, 1e6)
    ]
    assert [result.status for result in plans] == ["optimal"] * 2
    assert np.abs(plans[0].plan - plans[1].plan).sum() < 1e-8


@pytest.mark.parametrize("entropy", [1e-3, 1, 100])
def test_a_forced_stand_in_beyond_float64_is_refused(entropy):
    rng = np.random.default_rng(0)
    cost = np.where(np.tri(8, dtype=bool), rng.random((8, 8)), 1e30)
    source = np.arange(8, 0, -1) / 36
    with pytest.raises(ValueError, match="too weak"):
        maskopt.transport(cost, source=source, entropy=entropy, time_limit=60)


@pytest.mark.parametrize("warm", [False, True])
@pytest.mark.parametrize("density", [None, 0.5])
@pytest.mark.parametrize("weight", [1e-4, 3])
@pytest.mark.parametrize("kind", ["entropy", "quadratic"])
def test_only_sides_without_mass_have_infinite_potentials(kind, weight, density, warm):
    cost, source, target = example(12, 9)
    earlier = maskopt.transport(cost, source=source, target=target, **{kind: weight})
    source[2] = target[4] = 0
    result = maskopt.transport(
        cost,
        source=source / source.sum(),
        target=target / target.sum(),
        density=density,
        warm_start=earlier if warm else None,
        **{kind: weight},
    )
    assert np.array_equal(result.f == -np.inf, source == 0)
    assert np.array_equal(result.g == -np.inf, target == 0)
