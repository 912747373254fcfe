"""With as many queries as keys, a query at the position of a padded key may be real, or not."""

import numpy as np
import pytest
from scipy import sparse

import maskopt
from torch_oracles import (
    assert_same_with_gradients,
    dense,
    padding_forms,
    real_tokens,
    sdpa,
    sinkhorn,
    tokens,
    torch,
    with_gradients,
)

layers = pytest.importorskip("maskopt.torch")

REAL = real_tokens(16)
KEYS = REAL[:, None, None]
ROWS = REAL[:, None, :, None]
NEAR = (torch.arange(16)[:, None] - torch.arange(16)).abs() < 7
LAYERS = {
    "balanced": lambda *x, **more: layers.balanced_attention(*x, width=3, **more),
    "tiles": lambda *x, **more: layers.balanced_attention(*x, width=1, block=3, **more),
    "entropic": lambda *x, **more: layers.transport_attention(*x, density=0.4, **more),
    "quadratic": lambda *x, **more: layers.transport_attention(*x, quadratic=2.0, **more),
}


def best(values, width):
    """The largest of each row, as a table."""
    chosen = torch.zeros_like(values, dtype=torch.bool)
    top = values.topk(min(width, values.shape[-1])).indices
    return chosen.scatter(-1, top, True) & (values > -torch.inf)


@pytest.mark.parametrize("form", ["keys", "repeated", "infinite", "stand-in"])
def test_at_full_width_cross_attention_is_dense_attention(form):
    inputs = tokens(4, queries=16)
    out = layers.balanced_attention(*inputs, padding_forms(REAL)[form], width=16)
    assert_same_with_gradients(out, sdpa(*inputs, KEYS), inputs)


@pytest.mark.parametrize("pattern", [True, NEAR])
@pytest.mark.parametrize("name", LAYERS)
def test_it_is_served_but_changes_no_other_output(name, pattern):
    inputs = tokens(4, 4, 16, key_heads=2)
    pairs, shared = KEYS & pattern, {"enable_gqa": True}
    out = LAYERS[name](*inputs, pairs, **shared)
    known = LAYERS[name](*inputs, pairs, query_mask=REAL, **shared)
    assert_same_with_gradients(out.where(ROWS, 0), known, inputs)
    ones = LAYERS[name](*inputs[:2], torch.ones_like(inputs[2]), pairs, **shared)
    torch.testing.assert_close(ones, pairs.any(3, keepdim=True).expand_as(ones).double())


@pytest.mark.parametrize("pattern", [NEAR, NEAR.tril()])
def test_in_a_causal_pattern_it_takes_no_load_and_sees_no_later_key(pattern):
    q, k, _ = tokens(4, queries=16)
    options = {"is_causal": pattern is NEAR, "width": 2, "max_load": 2}
    table = dense(layers.balanced_mask(q, k, KEYS & pattern, **options))
    known = dense(layers.balanced_mask(q, k, KEYS & pattern, query_mask=REAL, **options))
    earlier = best((q @ k.mT).where(KEYS & NEAR.tril(), -torch.inf), 2)
    assert torch.equal(table, known.where(ROWS, earlier))


def test_a_lone_one_may_have_forbidden_pairs_and_a_bias():
    inputs = tokens(queries=4)
    bias = torch.tensor([[1, 2, 3, 0], [3, 1, 2, 0], [2, 3, 1, 0], [0, 2, 3, 0]]).double().log()
    out = layers.balanced_attention(*inputs, bias, width=4)
    assert_same_with_gradients(out, sdpa(*inputs, bias), inputs)


@pytest.mark.parametrize("junk", [torch.nan, torch.inf, 1e30, 3e38])
@pytest.mark.parametrize("name", [*LAYERS, "given", "linear"])
def test_junk_in_padding_reaches_no_real_output_or_gradient(name, junk):
    plan = maskopt.decompose(NEAR)
    layer = {
        **LAYERS,
        "given": lambda *x: layers.balanced_attention(*x, mask=NEAR),
        "linear": lambda q, k, v, keys: layers.masked_linear_attention(q, k, v, plan, keys),
    }[name]
    inputs = [each.abs() for each in tokens(4, queries=16, real=torch.float32)]
    out = layer(*(each.where(ROWS, junk) for each in inputs), KEYS)
    assert_same_with_gradients(out, layer(*inputs, KEYS).where(ROWS, 0), inputs)


@pytest.mark.parametrize("bias_shape", [None, (4, 1, 1, 16), (2, 16, 16)])
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"method": "greedy"},
        {"classes": 2, "locality": 1.0},
        {"global_keys": 1},
        {"width": np.arange(16) % 2 + 2},
        {"allowed": ~np.eye(16, k=1, dtype=bool), "most_even": True},
        {"allowed": sparse.csr_array(~np.eye(16, k=1, dtype=bool)), "most_even": True},
    ],
)
def test_it_takes_its_best_keys_by_score_less_price(options, bias_shape):
    q, k, _ = tokens(4, queries=16)
    options = {"width": 2, **options}
    bias = 0 if bias_shape is None else torch.randn(bias_shape, generator=torch.manual_seed(0))
    mask = layers.balanced_mask(q, k, KEYS.log() + bias, scale=0.7, **options)
    gains = 0.7 * q @ k.mT + KEYS.log() + bias - mask.key_prices.mean(2, keepdim=True)
    if "allowed" in options:
        gains = gains.masked_fill(torch.ones(15, dtype=torch.bool).diag(1), -torch.inf)
    table, widths = dense(mask), np.broadcast_to(options["width"], 16)
    for item, row in (~REAL).nonzero():
        own = gains[item, :, row].clone()
        own[:, REAL[item].nonzero()[: options.get("global_keys", 0)]] = torch.inf
        assert torch.equal(table[item, :, row], best(own, widths[row]))


def test_a_given_mask_keeps_its_edges():
    inputs = tokens(4, queries=16)
    out = layers.balanced_attention(*inputs, KEYS, mask=NEAR)
    assert_same_with_gradients(out, sdpa(*inputs, KEYS & NEAR), inputs)


@pytest.mark.parametrize("options", [{"entropy": 0.7}, {"quadratic": 3.0}])
def test_the_copy_of_a_solved_query_gets_its_weights(options):
    q, k, _ = (each.detach() for each in tokens(queries=10))
    q[:, :, 7:] = q[:, :, :3]
    shares = torch.tensor([0.0, 1, 2, 1, 2, 1, 2, 9, 9, 9])
    plan = layers.transport_weights(q, k, torch.arange(10) < 7, density=1, target=shares, **options)
    weights = dense(plan.mask, plan.weights)
    torch.testing.assert_close(weights[:, :, 7:], weights[:, :, :3])


def test_transport_against_unrolled_sweeps():
    q, k, v = inputs = tokens(queries=10)
    keys = torch.arange(10) < 8
    support = dense(layers.transport_weights(q, k, keys, density=0.75).mask)[..., :8]
    scores = q @ k[:, :, :8].mT / 2
    plan = sinkhorn(scores[:, :, :8].where(support[:, :, :8], -1e4))
    # On the edges, log(plan) − score is a row's potential plus a key's.
    sums = (plan.where(support[:, :, :8], 1).log() - scores[:, :, :8]).flatten(2)
    ends = torch.cat([torch.eye(8).repeat_interleave(8, 0), torch.eye(8).repeat(8, 1)], 1).double()
    ends = ends * support[:, :, :8].flatten(2)[..., None]
    gains = scores[:, :, 8:] + (torch.linalg.pinv(ends) @ sums[..., None])[:, :, 8:].mT
    assert torch.equal(support[:, :, 8:], best(gains, 6))
    weights = torch.cat([plan, gains.where(support[:, :, 8:], -torch.inf).softmax(3)], dim=2)
    out = layers.transport_attention(q, k, v, keys, density=0.75)
    assert_same_with_gradients(out, weights @ v[:, :, :8], inputs, atol=1e-5, rtol=1e-5)


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize("options", [{}, {"density": 0.6}, {"density": 1.0, "quadratic": 2.0}])
def test_gradcheck_of_transport_whether_or_not_the_plan_is_connected(options, seed):
    target = 1 + torch.rand(8, dtype=torch.float64, generator=torch.manual_seed(seed))
    inputs = tokens(2, 1, 8, dim=2, seed=seed) + [target.requires_grad_()] * seed

    def layer(q, k, v, target=None):
        keys = real_tokens(8)[1:3, None, None]
        return layers.transport_attention(q, k, v, keys, target=target, **options)

    assert torch.autograd.gradcheck(layer, inputs, fast_mode=True)


def test_sharp_scores_give_tame_gradients():
    q, k, v = inputs = tokens(1, 2, 96, dim=8, real=torch.float32)
    out = layers.transport_attention(12 * q, k, v, torch.arange(96) < 70)
    assert all(each.abs().max() < 1e3 for each in with_gradients(out, inputs))


@pytest.mark.filterwarnings("ignore:flex_attention called without torch.compile")
def test_flex_attention_serves_it_too():
    from torch.nn.attention.flex_attention import flex_attention

    q, k, v = (each.detach() for each in tokens(4, queries=16, real=torch.float32))
    tiles = layers.block_mask(q, k, KEYS, width=4, block=4)
    torch.testing.assert_close(flex_attention(q, k, v, block_mask=tiles), sdpa(q, k, v, KEYS))
