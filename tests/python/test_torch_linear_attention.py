"""Masked linear attention and message passing on tensors, against the dense formulas."""

import copy
import gc

import pytest

import maskopt
from block_masks import noise
from torch_oracles import assert_same_with_gradients, tokens, torch

layers = pytest.importorskip("maskopt.torch")


def test_outputs_and_gradients() -> None:
    mask = noise(14, 11, 0.5)
    mask[3] = False
    torch.manual_seed(0)
    shapes = ((2, 3, 14, 4), (2, 1, 11, 4), (2, 1, 11, 5))
    q, k, v = (torch.rand(shape, dtype=torch.float64, requires_grad=True) for shape in shapes)
    weights = torch.from_numpy(mask) * (q @ k.mT)
    expected = weights @ v / weights.sum(-1, keepdim=True).clamp(min=1e-30)
    plan = maskopt.decompose(mask)
    out = layers.masked_linear_attention(q, k, v, plan)
    torch.testing.assert_close(out, expected)
    ours, dense = (torch.autograd.grad(each.square().sum(), (q, k, v)) for each in (out, expected))
    torch.testing.assert_close(ours, dense)
    narrow = layers.masked_linear_attention(q.bfloat16(), k.bfloat16(), v.bfloat16(), plan)
    torch.testing.assert_close(narrow, expected.bfloat16())


def test_groups_padding_and_a_feature_map():
    mask = noise(6, 5, 0.8)
    q, k, v = inputs = tokens(1, 4, 6, 5, dim=2, key_heads=2)
    real = torch.tensor([True, False, True, True, True])
    layer = layers.MaskedLinearAttention(maskopt.decompose(mask), torch.exp)
    weights = (torch.from_numpy(mask) & real) * (q.exp() @ k.exp().repeat_interleave(2, 1).mT)
    expected = weights @ v.repeat_interleave(2, 1) / weights.sum(-1, keepdim=True)
    out = layer(q, k, v.where(real[:, None], torch.nan), real, enable_gqa=True)
    assert_same_with_gradients(out, expected, inputs)
    assert torch.autograd.gradcheck(lambda *x: layer(*x, enable_gqa=True), inputs, fast_mode=True)
    for grouped in (False, True):
        with pytest.raises(ValueError, match="divide" if grouped else "broadcast"):
            layer(q[:, :3], k, v, enable_gqa=grouped)


@pytest.mark.parametrize("reduce", ["sum", "mean"])
def test_message_passing(reduce):
    mask = noise(9, 12, 0.5)
    mask[2] = False
    table = torch.from_numpy(mask).double()
    table = table / table.sum(1, keepdim=True).clamp(min=1) if reduce == "mean" else table
    values = tokens()[0]
    # The backward pass must keep the plan alive by itself.
    out = layers.message_passing(values.mT.contiguous().mT, maskopt.decompose(mask), reduce)
    gc.collect()
    assert_same_with_gradients(out, table @ values, [values])
    layer = layers.MessagePassing(maskopt.decompose(mask), reduce)
    assert torch.autograd.gradgradcheck(layer, values, fast_mode=True)
    narrow = values.bfloat16()
    torch.testing.assert_close(layer(narrow), (table @ narrow.double()).bfloat16())
    with pytest.raises(ValueError, match="12 rows"):
        layer(values.mT)


def test_a_module_saves_and_copies_its_plan():
    values = tokens()[0]
    first = layers.MessagePassing(maskopt.decompose(noise(12, 7, 0.5)).T)
    expected = first(values)
    loaded = layers.MessagePassing(maskopt.decompose(noise(3, 3, 0.5)))
    loaded.load_state_dict(first.state_dict())
    copied = copy.deepcopy(first)
    del first
    gc.collect()
    assert torch.equal(loaded(values), expected)
    assert torch.equal(copied(values), expected)
