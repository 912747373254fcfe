"""Transport attention and the transport loss, against Sinkhorn's sweeps and assignment."""

import pytest
from scipy.optimize import linear_sum_assignment

from torch_oracles import (
    assert_padding_changes_nothing,
    assert_same_with_gradients,
    dense,
    sinkhorn,
    tokens,
    torch,
)

layers = pytest.importorskip("maskopt.torch")

# The implicit gradient's linear system has float32 weights.
CLOSE = {"atol": 1e-5, "rtol": 1e-5}


@pytest.mark.parametrize("density", [1.0, 0.5])
@pytest.mark.parametrize("bias_shape", [(1, 11), (4, 9, 11)])
def test_against_unrolled_sweeps(density, bias_shape):
    q, k, v = tokens(2, 4, 9, 11, key_heads=2)
    bias = torch.randn(bias_shape, dtype=torch.float64).requires_grad_()
    target = (1 + torch.rand(4, 11, dtype=torch.float64)).requires_grad_()
    options = {
        "scale": 0.3,
        "enable_gqa": True,
        "density": density,
        "entropy": 2.0,
        "target": target,
    }
    support = dense(layers.transport_weights(q, k, bias, **options).mask)
    assert (support.sum((2, 3)) == int(density * 99)).all()
    scores = (0.3 * q @ k.repeat_interleave(2, 1).mT + bias).where(support, -1e4) / 2
    expected = sinkhorn(scores, target) @ v.repeat_interleave(2, 1)
    out = layers.transport_attention(q, k, v, bias, **options)
    assert_same_with_gradients(out, expected, (q, k, v, bias, target), **CLOSE)


def with_own_masses(q, k, v, mask=None, density=1.0, **options):
    target = layers.key_masses(q, k, mask, **options)
    return layers.transport_attention(q, k, v, mask, target=target, density=density, **options)


@pytest.mark.parametrize("bias_shape", [(1, 11), (4, 150, 11)])
def test_own_masses_on_all_pairs_give_softmax(bias_shape):
    q, k, v = tokens(2, 4, 150, 11, key_heads=2)
    bias = torch.randn(bias_shape, dtype=torch.float64).requires_grad_()
    options = {"scale": 0.3, "enable_gqa": True}
    weights = (0.3 * q @ k.repeat_interleave(2, 1).mT + bias).softmax(3)
    torch.testing.assert_close(layers.key_masses(q, k, bias, **options), weights.sum(2))
    out = with_own_masses(q, k, v, bias, **options)
    assert_same_with_gradients(out, weights @ v.repeat_interleave(2, 1), (q, k, v, bias), **CLOSE)


def test_own_masses_suit_a_mask_that_parts_the_tokens():
    q, k, v = tokens(1, 2, 40, 40, real=torch.float32)
    document = torch.arange(40) // 7
    mask = document[:, None] == document
    expected = torch.nn.functional.scaled_dot_product_attention(q, k, v, mask)
    torch.testing.assert_close(with_own_masses(q, k, v, mask), expected, atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize("junk", [torch.nan, 1e30])
@pytest.mark.parametrize("marked", [False, True])
def test_padding_has_no_part_in_own_masses(junk, marked):
    q, k, _ = tokens(1, 2, 12, 12, real=torch.float32)
    real = torch.arange(12) < 9
    padded = (each.where(real[:, None], junk) for each in (q, k))
    masses = layers.key_masses(*padded, real[None], query_mask=real[None] if marked else None)
    expected = torch.nn.functional.pad(layers.key_masses(q[:, :, :9], k[:, :, :9]), (0, 3))
    assert_same_with_gradients(masses, expected, (q, k), **CLOSE)


@pytest.mark.parametrize("options", [{"density": 0.5}, {"density": 1.0, "quadratic": 2.0}, {}])
def test_gradcheck(options):
    inputs = tokens(1, 1, 7, 6, dim=2)
    assert torch.autograd.gradcheck(lambda *x: layers.transport_attention(*x, **options), inputs)


@pytest.mark.parametrize("real", [torch.float32, torch.bfloat16])
def test_default_marginals_and_a_warm_start(real):
    q, k, v = tokens(1, 2, 64, 96, 16, real=real)
    plan = layers.transport_weights(q, k)
    weights = dense(plan.mask, plan.weights)
    assert (weights.count_nonzero((2, 3)) == 64 * 96 // 8).all()
    torch.testing.assert_close(weights.sum(3), torch.ones(1, 2, 64), atol=1e-4, rtol=0)
    torch.testing.assert_close(weights.sum(2), torch.full((1, 2, 96), 2 / 3), atol=1e-4, rtol=0)
    outside = sinkhorn((q.float() @ k.float().mT / 4).detach(), sweeps=30)[weights == 0].sum() / 128
    assert plan.omitted_mass.item() == pytest.approx(outside.item(), abs=1e-3)
    out = layers.transport_attention(q.mT.contiguous().mT, k, v, warm_start=plan)
    torch.testing.assert_close(out, (weights @ v.float()).to(real), atol=1e-4, rtol=1e-2)


@pytest.mark.parametrize("form", ["keys", "pairs", "stand-in"])
def test_padding_has_no_mass(form):
    assert_padding_changes_nothing(
        lambda *x: layers.transport_attention(*x, density=0.4), form, **CLOSE
    )


def test_what_is_not_finite_shows_and_goes_no_further():
    q, k, v = (each.detach() for each in tokens(1, 1))
    k[0, 0, 3] = v[0, 0, 5] = torch.nan
    reached = dense(layers.transport_weights(q, k, density=0.3).mask)[0, 0][:, [3, 5]].any(1)
    out = layers.transport_attention(q.requires_grad_(), k, v, density=0.3)
    assert torch.equal(out[0, 0].isnan().any(1), reached)
    assert torch.autograd.grad(out.sum(), q)[0].isnan().any()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"is_causal": True}, "the only plan is the identity"),
        ({"attn_mask": torch.ones(12, 12).tril().log()}, "the only plan is the identity"),
        ({"entropy": 0}, "no gradient"),
        ({"density": 0}, "density"),
        ({"target": torch.zeros(12)}, "target"),
    ],
)
def test_refusals(arguments, message):
    with pytest.raises(ValueError, match=message):
        layers.transport_attention(*tokens(), **arguments)


@pytest.mark.parametrize("metric", ["sqeuclidean", "euclidean", "cityblock"])
@pytest.mark.parametrize("entropy", [None, 2.0])
def test_cost_of_points_and_of_their_table(metric, entropy):
    x, y, _ = tokens(1, 2, 7, dim=3)
    table = torch.cdist(x, y, p=1 if metric == "cityblock" else 2) ** (
        1 + (metric == "sqeuclidean")
    )
    if entropy is None:
        plan = torch.zeros_like(table)
        for item, costs in enumerate(table[0].detach()):
            plan[0, item][linear_sum_assignment(costs)] = 1
    else:
        plan = sinkhorn(-table / entropy, sweeps=200)
    expected = (plan * table).sum((2, 3)) / 7
    torch.testing.assert_close(layers.transport_cost(table, entropy=entropy), expected)
    out = layers.transport_cost(x, y, metric=metric, entropy=entropy)
    assert_same_with_gradients(out, expected, (x, y), **CLOSE)


@pytest.mark.parametrize("options", [{}, {"entropy": 0.5}, {"quadratic": 9.0}])
def test_gradcheck_of_the_cost_with_masses_and_forbidden_pairs(options):
    torch.manual_seed(0)
    inputs = [
        (0.5 + torch.rand(shape).double()).requires_grad_() for shape in ((2, 4, 5), 4, (2, 5))
    ]

    def loss(costs, a, b):
        costs = costs.masked_fill(torch.eye(4, 5).bool(), torch.inf)
        return layers.TransportCost(normalize=True, **options)(costs, source=a, target=b)

    assert torch.autograd.gradcheck(loss, inputs)


@pytest.mark.parametrize("entropy", [None, 1.0])
def test_a_point_without_mass_changes_no_cost(entropy):
    x, y, _ = tokens(1, 1, 6, real=torch.float32)
    out = layers.transport_cost(x, y, source=torch.tensor([0.25] * 4 + [0] * 2), entropy=entropy)
    expected = layers.transport_cost(x[:, :, :4], y, entropy=entropy)
    assert_same_with_gradients(out, expected, (x, y), atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize("real", [torch.float16, torch.bfloat16])
def test_narrow_masses_agree_within_their_rounding(real):
    costs, thirds = tokens(1, 1, 3)[0].float(), torch.ones(3, dtype=real) / 3
    out = layers.transport_cost(costs, source=thirds)
    torch.testing.assert_close(out, layers.transport_cost(costs), atol=0, rtol=0.01)
    with pytest.raises(ValueError, match="total"):
        layers.transport_cost(costs, source=1.1 * thirds)


def test_costs_of_nothing_and_of_batches_that_differ():
    assert layers.transport_cost(torch.ones(0, 3, 4)).shape == (0,)
    assert layers.transport_cost(torch.ones(0, 4), torch.ones(0, 4), entropy=1) == 0
    with pytest.raises(ValueError, match="broadcast"):
        layers.transport_cost(torch.ones(2, 3, 4), torch.ones(3, 3, 4))
