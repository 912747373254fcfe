"""Masked linear attention on tensors, and its gradients, against the dense formula."""

import pytest

import maskopt
from block_masks import noise

torch = pytest.importorskip("torch")


def test_outputs_and_gradients() -> None:
    from maskopt.torch import masked_linear_attention

    mask = noise(14, 11, 0.5)
    mask[3] = False
    torch.manual_seed(0)
    shapes = ((2, 3, 14, 4), (2, 1, 11, 4), (2, 1, 11, 5))
    q, k, v = (torch.rand(shape, dtype=torch.float64, requires_grad=True) for shape in shapes)
    weights = torch.from_numpy(mask) * (q @ k.mT)
    expected = weights @ v / weights.sum(-1, keepdim=True).clamp(min=1e-30)
    plan = maskopt.decompose(mask)
    out = masked_linear_attention(q, k, v, plan)
    torch.testing.assert_close(out, expected)
    ours, dense = (torch.autograd.grad(each.square().sum(), (q, k, v)) for each in (out, expected))
    torch.testing.assert_close(ours, dense)
    narrow = masked_linear_attention(q.bfloat16(), k.bfloat16(), v.bfloat16(), plan)
    torch.testing.assert_close(narrow, expected.bfloat16())
