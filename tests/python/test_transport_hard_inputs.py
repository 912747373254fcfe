"""Inputs that break transport solvers: odd scales, outliers, ties, and masses above all."""

import numpy as np
import pytest
from scipy import linalg, special
from scipy.spatial.distance import cdist

import maskopt
from transport_oracles import assert_proved, uneven

COST = np.random.default_rng(0).random((150, 150))


@pytest.mark.parametrize(
    ("factor", "offset"), [(1e-12, 0), (1e18, 0), (1e-200, 0), (1e200, 0), (1, -5), (1, 1e6)]
)
def test_scale_and_offset_leave_the_plan(factor, offset):
    assert (maskopt.transport(COST * factor + offset).plan != maskopt.transport(COST).plan).nnz == 0


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("share", [0.01, 0.6, 0.97])
@pytest.mark.parametrize("outlier", [1e9, 1e30, None])
def test_unused_outliers_cost_no_precision(outlier, share, dtype):
    barred = (np.random.default_rng(1).random(COST.shape) < share) & ~np.eye(150, dtype=bool)
    cost = np.where(barred, outlier or np.finfo(dtype).max, COST).astype(dtype)
    result = maskopt.transport(cost)
    assert_proved(result, cost)
    forbidden = maskopt.transport(np.where(barred, np.inf, cost))
    assert result.objective == pytest.approx(forbidden.objective, abs=1e-9)


@pytest.mark.parametrize("seed", range(10))
def test_costs_many_orders_apart_survive_swollen_potentials(seed):
    rng = np.random.default_rng(seed)
    cost = 1e-15 * np.exp(5 * rng.normal(size=(150, 150)))
    source, target = uneven(rng, 150), uneven(rng, 150)
    result = maskopt.transport(cost, source=source, target=target, warm_start=1e20 * COST[seed])
    assert_proved(result, cost, source, target)


def test_an_outlier_that_must_be_used_is():
    cost = COST.copy()
    cost[:2, 1:] = 1e30
    assert maskopt.transport(cost).objective == pytest.approx(1e30 / 150)


@pytest.mark.parametrize(
    "cost",
    [
        np.zeros((200, 200)),
        np.full((130, 70), 3.5),
        np.floor(4 * COST).astype(int),
        COST.astype(np.float16),
        np.repeat(np.repeat(COST[:10, :10], 15, 0), 15, 1),
        np.add.outer(COST[0], COST[1]),
        np.where(np.tri(150), COST, np.inf),
        np.where(linalg.block_diag(*[np.ones((30, 30))] * 5), COST, np.inf),
        np.asfortranarray(COST)[::2, ::-1].astype(">f8"),
        COST[:1, :1],
        COST.reshape(5, -1),
        COST.reshape(-1, 5),
    ],
)
def test_ties_components_layouts_and_shapes(cost):
    assert_proved(maskopt.transport(cost), cost)


def test_repeated_and_distant_points():
    x, y = np.random.default_rng(2).integers(0, 3, (2, 300, 2)) * 1.0
    for first, second in ((x, y), (x, x), (0 * x, 0 * y), (x + 1e6, y + 1e6), (x * 1e-9, y * 1e9)):
        result = maskopt.transport(points=(first, second))
        assert_proved(result, cdist(first, second, "sqeuclidean"))


def test_totals_within_rounding_are_equal():
    fifths = np.full(5, 0.2)
    assert_proved(maskopt.transport(COST[:5, :5], target=fifths.astype(np.float32)), COST[:5, :5])
    softmax = special.softmax(COST[0].astype(np.float32) * 9)
    assert maskopt.transport(COST, source=softmax).marginal_residual < 1e-9


@pytest.mark.parametrize("total", [1e-150, 1, 1e150])
def test_zeros_and_masses_far_apart(total):
    rng = np.random.default_rng(3)
    source, target = (uneven(rng, 150, 0.2) * 10.0 ** rng.uniform(-12, 0, 150) for _ in range(2))
    source, target = source / source.sum() * total, target / target.sum() * total
    assert_proved(maskopt.transport(COST, source=source, target=target), COST, source, target)


def test_integer_masses_past_32_bits():
    mass = np.arange(1, 151) * 2**33
    result = maskopt.transport(COST, source=mass, target=mass[::-1])
    assert (result.plan.sum(1) == mass).all() and (result.plan.sum(0) == mass[::-1]).all()


def test_nothing_to_move():
    assert maskopt.transport(np.zeros((0, 4))).plan.shape == (0, 4)
    result = maskopt.transport(-COST, source=np.zeros(150), target=np.zeros(150))
    assert result.edges == 0 and (result.f[:, None] + result.g <= -COST).all()


def test_confined_sources_are_named():
    cost = COST.copy()
    cost[:40, 39:] = np.inf
    for options in ({}, {"entropy": 1}):
        with pytest.raises(maskopt.Infeasible, match=r"40 sources .* 39 targets"):
            maskopt.transport(cost, **options)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"cost": [[0, 1], [np.nan, 2]]}, "row 1, column 0 is NaN"),
        ({"cost": [[0, -np.inf], [1, 2]]}, "row 0, column 1 is -inf"),
        ({"cost": np.eye(2), "source": [1, 2], "target": [1, 1]}, "total 3 .* 2"),
        ({"cost": np.eye(2), "source": [2, -1]}, "source mass 1 is -1"),
        ({"cost": np.eye(2), "target": [np.nan, 1]}, "target mass 0"),
        ({"cost": np.eye(2), "source": [0, 0], "normalize": True}, "total 0"),
        ({"cost": np.eye(2), "source": [1, 2, 3]}, "source has shape"),
        ({"cost": np.eye(2), "entropy": 1, "quadratic": 1}, "not both"),
        ({"cost": np.eye(2), "entropy": -1}, "at least 0"),
        ({"cost": np.eye(2), "entropy": 1, "density": 0}, "density"),
        ({"cost": np.eye(2), "groups": ([0], [0, 1])}, "groups label"),
        ({"points": ([[0, np.inf]], [[0, 0]])}, "row 0, column 1"),
        ({"edges": [[0, 0, 1], [0, 0, 2]]}, "more than once"),
        ({}, "exactly one"),
    ],
)
def test_bad_input_is_named(arguments, message):
    with pytest.raises(ValueError, match=message):
        maskopt.transport(**arguments)


def test_normalize_and_time_limit():
    result = maskopt.transport(1 - np.eye(2), source=[1, 3], target=[1, 1], normalize=True)
    assert result.objective == 0.25
    late = maskopt.transport(COST, time_limit=0)
    assert late.status == "time_limit"
    with pytest.raises(TimeoutError):
        _ = late.plan


@pytest.mark.parametrize("seed", range(8))
def test_huge_costs_beside_stand_ins_at_the_limit(seed):
    rng = np.random.default_rng(seed)
    cost = 1e270 * rng.random((66, 66)) * 10 ** rng.uniform(-20, 20, 66)
    cost[np.tri(66, k=-1, dtype=bool)] = np.finfo(float).max
    source = 10 ** rng.uniform(-12, 0, 66)
    try:
        result = maskopt.transport(cost, source=source / source.sum(), time_limit=60)
    except ValueError as error:
        assert "too large" in str(error)
    else:
        assert result.status == "optimal" and result.marginal_residual < 1e-9
