"""Shapes, types, masks and scales that break attention layers."""

import subprocess
import sys
from functools import partial

import numpy as np
import pytest

import maskopt
from torch_oracles import assert_same_with_gradients, dense, sdpa, tokens, torch, with_gradients

layers = pytest.importorskip("maskopt.torch")

LAYERS = {
    "balanced": partial(layers.balanced_attention, width=3),
    "transport": partial(layers.transport_attention, density=0.5),
}
each_layer = pytest.mark.parametrize("layer", LAYERS.values(), ids=LAYERS)


def random_call(seed):
    """Inputs, a mask that broadcasts along any of its axes, and its allowed pairs."""
    chance = np.random.default_rng(seed)
    batch, key_heads, group = chance.integers(1, 3, 3).tolist()
    queries, keys, dim = chance.integers(1, 9, 3).tolist()
    keys = queries if seed % 3 else keys
    shape = (batch, key_heads * group, queries, keys)
    pairs = chance.random(np.where(chance.random(4) < 0.6, shape, 1)) < chance.choice([0.4, 0.9])
    if seed % 3 == 1:
        pairs = (pairs | np.eye(keys, dtype=bool)) & (chance.random((batch, 1, 1, keys)) < 0.7)
    bias = np.where(pairs, chance.standard_normal(pairs.shape), -np.inf)
    mask = torch.from_numpy(bias if seed % 2 else pairs)
    return tokens(*shape, dim, key_heads, seed), mask, torch.from_numpy(pairs).expand(shape)


def test_at_full_width_any_call_is_dense_attention():
    for seed in range(150):
        inputs, mask, pairs = random_call(seed)
        for choice in ({"width": 8}, {"mask": torch.ones_like(pairs)}):
            out = layers.balanced_attention(*inputs, mask, enable_gqa=True, **choice)
            assert_same_with_gradients(out, sdpa(*inputs, mask, enable_gqa=True), inputs)


def test_under_any_mask_each_query_keeps_its_width_of_allowed_keys():
    for seed in range(150):
        (q, k, _), mask, pairs = random_call(seed)
        table = dense(layers.balanced_mask(q, k, mask, enable_gqa=True, width=2, max_load=8))
        assert not (table & ~pairs).any()
        assert torch.equal(table.sum(3), pairs.sum(3).clamp(max=2))


@each_layer
@pytest.mark.parametrize(
    "shape",
    [{"batch": 0}, {"heads": 0}, {"queries": 0}, {"queries": 0, "keys": 3}, {"keys": 0}, {}],
)
def test_nothing_to_attend_to_gives_zeros(layer, shape):
    inputs = tokens(**shape)
    out = layer(*inputs, torch.zeros(inputs[1].shape[2], dtype=torch.bool))
    assert out.shape == (*inputs[0].shape[:3], 5)
    assert not any(each.any() for each in with_gradients(out, inputs))


def test_tiles_of_an_empty_batch():
    assert layers.block_mask(*tokens(batch=0)[:2], width=1, block=4).shape[2:] == (12, 12)


@each_layer
@pytest.mark.parametrize("real", [torch.float16, torch.bfloat16])
def test_narrow_types_autocast_and_fewer_axes(layer, real):
    inputs, keys = tokens(real=real), torch.arange(12) < 9
    wide = [each.float() for each in inputs]
    expected = layer(*wide, keys).to(real)
    lowest = torch.zeros(12, dtype=real).masked_fill(~keys, torch.finfo(real).min)
    with torch.autocast("cpu", real):
        assert torch.equal(layer(*wide, keys), expected)
        assert layer(*wide).dtype == sdpa(*wide).dtype
    for index in (0, (1, 1)):
        assert torch.equal(layer(*(each[index] for each in inputs), lowest), expected[index])
    assert_same_with_gradients(layer(*inputs, lowest), expected, inputs)


@each_layer
def test_the_order_of_the_tokens_does_not_matter(layer):
    q, k, v = tokens()
    rows, columns = (torch.randperm(12, generator=torch.manual_seed(seed)) for seed in (0, 1))
    out = layer(q[:, :, rows], k[:, :, columns], v[:, :, columns])
    torch.testing.assert_close(out, layer(q, k, v)[:, :, rows])


@pytest.mark.parametrize("scale", [1e-12, 1e15])
def test_the_mask_does_not_depend_on_the_scale(scale):
    q, k, _ = tokens()
    masks = (layers.balanced_mask(q, k, scale=each, width=3) for each in (scale, None))
    assert torch.equal(*map(dense, masks))


@each_layer
@pytest.mark.parametrize("sharpness", [0, 1e6])
def test_ties_and_sharp_scores_give_weights_that_sum_to_one(layer, sharpness):
    q, k, v = tokens(1, 1, 40, real=torch.float32)
    out = layer(sharpness * q, k, torch.ones_like(v), torch.arange(40) < 30)
    torch.testing.assert_close(out, torch.ones_like(out), atol=1e-4, rtol=0)
    assert all(each.isfinite().all() for each in with_gradients(out, (q, k)))


def test_transport_between_too_few_allowed_pairs_has_a_proof():
    pairs = torch.ones(6, 9, dtype=torch.bool)
    pairs[:3, 1:] = False
    with pytest.raises(maskopt.Infeasible) as proof:
        layers.transport_attention(*tokens(queries=6, keys=9), pairs)
    assert proof.value.rows.tolist() == [0, 1, 2] and proof.value.keys.tolist() == [0]


TOO_LARGE = """
import resource, torch, maskopt.torch as layers
x = torch.ones(1, 64, 100_000, 1)
resource.setrlimit(resource.RLIMIT_AS, (1 << 35, 1 << 35))
for call in (
    lambda: layers.balanced_attention(x, x, x, width=50_000),
    lambda: layers.transport_attention(x, x, x),
    lambda: layers.transport_cost(x, x, entropy=1),
):
    try:
        call()
    except MemoryError as refusal:
        print(refusal)
"""


def test_more_edges_than_memory_are_refused_before_the_solve():
    printed = subprocess.check_output([sys.executable, "-c", TOO_LARGE], text=True, timeout=300)
    assert printed.count("the layer's edges") == 3
