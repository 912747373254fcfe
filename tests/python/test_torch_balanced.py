"""Balanced attention against dense attention on the mask that `balance` gives."""

import time
import tracemalloc

import numpy as np
import pytest
from scipy import sparse

import maskopt
from torch_oracles import (
    assert_padding_changes_nothing,
    assert_same_with_gradients,
    dense,
    padding_forms,
    real_tokens,
    sdpa,
    tokens,
    torch,
)

layers = pytest.importorskip("maskopt.torch")

BAND = np.abs(np.arange(12)[:, None] - np.arange(12)) % 9 < 5
OPTIONS = {
    "plain": {},
    "widths": {"width": np.arange(12) % 5},
    "loads": {"min_load": 1, "max_load": np.arange(12) % 3 + 4},
    "most_even": {"max_load": 9, "most_even": True},
    "score classes": {"classes": 3},
    "position classes": {"classes": "position:2"},
    "labels": {"classes": np.arange(12) % 2},
    "local and global": {"locality": 3.0, "window": 0, "global_keys": 1},
    "greedy": {"method": "greedy"},
    "causal": {"causal": True, "max_load": 5},
    "tiles": {"block": 5, "width": 2},
    "allowed": {"allowed": BAND},
    "sparse allowed": {"allowed": sparse.csr_array(BAND)},
    "hosting": {"threads": 1, "time_limit": 60.0, "progress": lambda _: None},
}


def token_table(result, length):
    tiles = torch.from_numpy(result.mask.toarray()).reshape(result.shape)
    places = torch.arange(length) // result.block
    return tiles[..., places[:, None], places]


@pytest.mark.parametrize("name", OPTIONS)
def test_every_option_of_balance(name):
    q, k, v = inputs = tokens()
    options = {"width": 4, **OPTIONS[name]}
    result = maskopt.balance(queries=q, keys=k, **options)
    table = token_table(result, 12)
    out = layers.balanced_attention(q, k, v, **options)
    assert_same_with_gradients(out, sdpa(q, k, v, table), inputs)
    assert torch.equal(layers.balanced_attention(q, k, v, mask=result), out)
    if name not in ("greedy", "causal"):
        for start in (result, layers.balanced_mask(q, k, **options)):
            assert torch.equal(
                dense(layers.balanced_mask(q, k, warm_start=start, **options)), table
            )


@pytest.mark.parametrize("allowed", [BAND, sparse.csr_array(BAND)])
def test_tiles_keep_only_allowed_pairs(allowed):
    q, k, _ = tokens()
    options = {"width": 2, "block": 4, "allowed": allowed}
    tiles = token_table(maskopt.balance(queries=q, keys=k, **options), 12)
    assert torch.equal(dense(layers.balanced_mask(q, k, **options)), tiles & torch.tensor(BAND))


@pytest.mark.parametrize("real", [torch.float32, torch.float64])
@pytest.mark.parametrize("dim", [1, 7, 64, 119])
def test_kernels_at_any_size_and_thread_count(real, dim):
    q, k, v = inputs = tokens(1, 3, 150, 170, dim, key_heads=1, real=real)
    table = torch.rand(3, 150, 170) < torch.linspace(0, 1, 150)[:, None]
    threads = torch.get_num_threads()
    runs = []
    for count in (1, 2):
        torch.set_num_threads(count)
        out = layers.balanced_attention(q, k, v, mask=table)
        runs.append((out, *torch.autograd.grad(out.sum(), inputs, retain_graph=True)))
    torch.set_num_threads(threads)
    torch.testing.assert_close(*runs, rtol=0, atol=0)
    tolerance = 1e-4 if real == torch.float32 else 1e-11
    assert_same_with_gradients(out, sdpa(q, k, v, table), inputs, rtol=0, atol=tolerance)


@pytest.mark.parametrize("causal", [False, True])
def test_gradcheck_with_groups_a_bias_and_dropout(causal):
    bias = torch.randn(4, 6, 6, dtype=torch.float64, generator=torch.manual_seed(1))

    def layer(q, k, v, bias):
        torch.manual_seed(0)
        return layers.balanced_attention(q, k, v, bias, 0.3, causal, enable_gqa=True, width=3)

    inputs = (*tokens(1, 4, 6, dim=2, key_heads=2), bias.requires_grad_())
    assert torch.autograd.gradcheck(layer, inputs, fast_mode=True)


@pytest.mark.parametrize("shape", [(2, 1, 1, 9), (4, 6, 9), (6, 9), (6, 1)])
def test_scale_and_bias_enter_the_choice(shape):
    q, k, v = tokens(2, 4, 6, 9, key_heads=2)
    bias = (3 * torch.randn(shape, dtype=torch.float64)).requires_grad_()
    scores = -0.7 * q @ k.repeat_interleave(2, 1).mT + bias
    table = torch.from_numpy(maskopt.balance(scores, width=3).mask.toarray()).reshape(scores.shape)
    shared = {"scale": -0.7, "enable_gqa": True}
    out = layers.balanced_attention(q, k, v, bias, width=3, **shared)
    expected = sdpa(q, k, v, bias.where(table, -torch.inf), **shared)
    assert_same_with_gradients(out, expected, (q, k, v, bias))


@pytest.mark.parametrize("form", padding_forms(real_tokens(8)))
@pytest.mark.parametrize(
    "options",
    [
        {"width": 5, "locality": 2.0, "classes": 4, "min_load": 4},
        {"width": 5, "is_causal": True, "window": 1, "global_keys": 1},
        {"width": 2, "block": 3},
    ],
)
def test_padding_changes_no_real_output(form, options):
    assert_padding_changes_nothing(
        lambda *given: layers.balanced_attention(*given, **options), form
    )


@pytest.mark.parametrize("causal", [False, True])
def test_at_full_width_any_mask_gives_dense_attention(causal):
    inputs = tokens(30, 2, 3)
    pairs = torch.rand(30, 2, 3, 3, generator=torch.manual_seed(0)) < 0.4
    if causal:
        # A mask that repeats one row would pad the queries.
        pairs[:, :, 0, 0] = ~pairs[:, :, 1, 0]
    out = layers.balanced_attention(*inputs, pairs, is_causal=causal, width=3)
    assert_same_with_gradients(out, sdpa(*inputs, pairs.tril() if causal else pairs), inputs)


def test_padding_in_cross_attention():
    q, k, v = tokens(4, queries=16)
    keys = real_tokens(16)
    for queries in (keys.flip(0), torch.ones_like(keys)):
        mask = queries if not queries.all() else True
        out = layers.balanced_attention(q, k, v, keys[:, None, None], query_mask=mask, width=4)
        for item in range(4):
            rows, columns = queries[item], keys[item]
            alone = (q[item][:, rows], k[item][:, columns], v[item][:, columns])
            assert torch.equal(out[item][:, rows], layers.balanced_attention(*alone, width=4))
            assert not out[item][:, ~rows].any()


def test_documents_of_uneven_length_and_an_empty_sequence():
    q, k, _ = tokens()
    document = torch.tensor([0] * 2 + [1] * 10)
    pairs = torch.stack([document[:, None] == document, torch.zeros(12, 12).bool()])[:, None]
    table = dense(layers.balanced_mask(q, k, pairs, width=4))
    assert not (table & ~pairs).any()
    for axis in (1, 2):
        assert (table[0].sum(axis) == torch.tensor([2] * 2 + [4] * 10)).all()


@pytest.mark.parametrize("real", [torch.float32, torch.bfloat16])
@pytest.mark.parametrize("change", [3.0, 1e30, torch.nan, torch.inf])
def test_later_tokens_change_no_bit(real, change):
    inputs = tokens(1, 2, 200, dim=16, real=real)
    before = layers.balanced_attention(*inputs, is_causal=True, width=8)
    later = torch.arange(200)[:, None] > 130
    changed = [each.where(~later, each * change) for each in inputs]
    for causality in ({"is_causal": True}, {"attn_mask": torch.ones(200, 200).bool().tril()}):
        after = layers.balanced_attention(*changed, width=8, **causality)
        assert torch.equal(after[:, :, :131], before[:, :, :131])


@pytest.mark.parametrize("poison", [torch.nan, torch.inf])
@pytest.mark.parametrize("which", [1, 2])
def test_a_bad_row_reaches_only_those_who_attend(poison, which):
    inputs = [each.detach() for each in tokens(1, 1)]
    inputs[which][0, 0, 5] = poison
    attends = dense(layers.balanced_mask(*inputs[:2], width=4))[0, 0, :, 5]
    q = inputs[0].requires_grad_()
    out = layers.balanced_attention(*inputs, width=4)
    assert out[0, 0, ~attends].isfinite().all() and not out[0, 0, attends].isfinite().all()
    assert torch.autograd.grad(out.sum(), q)[0][0, 0, ~attends].isfinite().all()


@pytest.mark.parametrize("form", ["keys", "pairs", "stand-in"])
def test_a_given_mask_loses_what_the_call_forbids(form):
    real = real_tokens(16)
    inputs = tokens(4, queries=16)
    result = maskopt.regular(rows=16, cols=16, width=7, heads=2)
    table = torch.from_numpy(result.mask.toarray()).reshape(2, 16, 16)
    expected = sdpa(*inputs, (table & padding_forms(real)["pairs"]).tril())
    spoilt = [each.where(real[:, None, :, None], torch.nan) for each in inputs]
    for mask in (result, result.mask, table, layers.SparseMask.of(result)):
        out = layers.balanced_attention(
            *spoilt, padding_forms(real)[form], is_causal=True, mask=mask
        )
        torch.testing.assert_close(out, expected)
    assert_same_with_gradients(out, expected, inputs)


def test_types_layouts_and_fewer_axes():
    inputs = tokens(real=torch.bfloat16)
    expected = layers.balanced_attention(*(each.double() for each in inputs), width=4)
    out = layers.balanced_attention(*(each.mT.contiguous().mT for each in inputs), width=4)
    assert_same_with_gradients(out, expected.bfloat16(), inputs)
    for index in (0, (1, 1)):
        assert torch.equal(
            layers.balanced_attention(*(x[index] for x in inputs), width=4), out[index]
        )
    for shape in ({"batch": 0}, {"queries": 0, "keys": 3}, {"keys": 0}):
        empty = tokens(**shape)
        assert not layers.balanced_attention(*empty, width=4).any()


def test_dropout_rescales_the_weights_that_stay():
    q, k, _ = tokens(queries=40)
    whole, dropped = (
        layers.balanced_attention(q, k, torch.eye(40).double(), None, p, width=20)
        for p in (0, 0.25)
    )
    stay = dropped != 0
    torch.testing.assert_close(dropped[stay], whole[stay] / 0.75)
    assert 0.7 < stay.sum() / whole.count_nonzero() < 0.8


@pytest.mark.parametrize("causal", [False, True])
def test_no_tensor_or_array_holds_every_pair(causal):
    q, k, v = tokens(2, 1, 1200, real=torch.float32)
    padding = (torch.arange(1200) < torch.tensor([[1200], [1100]]))[:, None, None]
    masks = (padding, padding.expand(2, 1, 1200, 1200), padding.float().log())
    layers.balanced_attention(q, k, v, width=4).sum().backward()
    with torch.profiler.profile(profile_memory=True) as profile:
        tracemalloc.start()
        for mask in masks:
            layers.balanced_attention(q, k, v, mask, is_causal=causal, width=4).sum().backward()
        arrays = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
    tensors = max(event.self_cpu_memory_usage for event in profile.events())
    assert 0 < min(arrays, tensors) <= max(arrays, tensors) < 1200 * 1200 / 2


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({}, "width"),
        ({"width": -1}, "width"),
        ({"width": 2.5}, "whole"),
        ({"width": 2, "is_causal": True}, "KV cache"),
        ({"width": 2, "attn_mask": torch.ones(5, 9).bool()}, "attn_mask has shape"),
        ({"width": 2, "attn_mask": torch.ones(6, 9).long()}, "boolean or additive"),
        ({"width": 2, "classes": "all"}, "classes"),
        ({"width": 2, "mask": torch.ones(6, 9)}, "width has no use"),
        ({"mask": torch.ones(6, 8)}, "does not fit"),
        (
            {
                "mask": layers.SparseMask(
                    torch.arange(7)[None, None], torch.full((1, 1, 6), 9).int(), 9
                )
            },
            "not exist",
        ),
        (
            {"mask": layers.SparseMask(torch.arange(7)[None, None], torch.zeros(1, 1, 5).int(), 9)},
            "offsets",
        ),
    ],
)
def test_bad_input_is_named(arguments, message):
    with pytest.raises(ValueError, match=message):
        layers.balanced_attention(*tokens(queries=6, keys=9), **arguments)


def test_one_limit_and_one_count_of_progress_span_a_padded_batch():
    q, k, _ = tokens(40, 1, 300)
    real = torch.arange(300) < torch.arange(260, 300)[:, None]
    seen = []

    def watch(now):
        seen.append(now.fraction)
        time.sleep(0.02)

    with pytest.raises(TimeoutError):
        layers.balanced_mask(q, k, real[:, None, None], width=8, time_limit=0.3, progress=watch)
    assert seen == sorted(seen)


def test_groups_need_their_flag_and_infeasibility_keeps_its_proof():
    with pytest.raises(ValueError, match="enable_gqa"):
        layers.balanced_attention(*tokens(heads=4, key_heads=2), width=2)
    with pytest.raises(maskopt.Infeasible):
        layers.balanced_attention(*tokens(), width=4, max_load=3)


@pytest.mark.filterwarnings("ignore:flex_attention called without torch.compile")
@pytest.mark.parametrize("length", [22, 14])
def test_block_mask_gives_flex_attention_the_balanced_tiles(length):
    from torch.nn.attention.flex_attention import flex_attention

    q, k, v = (each.detach() for each in tokens(2, 4, 22, key_heads=2, real=torch.float32))
    padding = (
        None if length == 22 else (torch.arange(22) < torch.tensor([[22], [length]]))[:, None, None]
    )
    shared = {"width": 2, "block": 4, "enable_gqa": True}
    shared["query_mask"] = None if padding is None else padding[:, 0, 0]
    out = flex_attention(
        q, k, v, block_mask=layers.block_mask(q, k, padding, **shared), enable_gqa=True
    )
    torch.testing.assert_close(out, layers.balanced_attention(q, k, v, padding, **shared))
    with pytest.raises(ValueError, match="later tokens"):
        layers.block_mask(q, k, is_causal=True, **shared)
