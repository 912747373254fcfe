"""Entropic and quadratic plans, their cap on density, and their gradients."""

import numpy as np
import pytest
from scipy.spatial.distance import cdist

import maskopt
from transport_oracles import assert_marginals, sinkhorn_plan, uneven, uniform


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
    gain = (result.f[:, None] + result.g - cost) / weight
    plan = np.exp(gain) if kind == "entropy" else np.maximum(gain, 0)
    assert result.status == "optimal"
    assert np.abs(result.plan.toarray() - plan).sum() < 1e-9
    assert_marginals(result.plan.toarray(), source, target)
    assert result.iterations > 0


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
