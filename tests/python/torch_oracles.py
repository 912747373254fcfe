"""Inputs for the PyTorch layers, and dense formulas to hold them against."""

from contextlib import contextmanager
from functools import partial

import pytest

torch = pytest.importorskip("torch")
sdpa = torch.nn.functional.scaled_dot_product_attention


def tokens(batch=2, heads=2, queries=12, keys=None, dim=4, key_heads=None, seed=0, real=None):
    """A query, a key and a value, in float64 unless told."""
    chance = torch.Generator().manual_seed(seed)
    key_shape = (batch, key_heads or heads, queries if keys is None else keys)
    shapes = ((batch, heads, queries, dim), (*key_shape, dim), (*key_shape, dim + 1))
    drawn = (torch.randn(shape, generator=chance, dtype=torch.float64) for shape in shapes)
    return [each.to(real or torch.float64).requires_grad_() for each in drawn]


def dense(mask, values=None):
    """A SparseMask, or numbers on its edges, as [batch, heads, queries, keys]."""
    table = torch.from_numpy(mask.to_scipy(values).toarray())
    return table.reshape(*mask.columns.shape[:2], -1, mask.keys)


def with_gradients(out, inputs):
    upstream = torch.arange(out.numel(), dtype=out.dtype).cos().reshape(out.shape)
    return out, *torch.autograd.grad(out, inputs, upstream.to(out.device))


def assert_same_with_gradients(ours, expected, inputs, **tolerances):
    pair = (with_gradients(each, inputs) for each in (ours, expected))
    torch.testing.assert_close(*pair, **tolerances)


def sinkhorn(scores, target=None, sweeps=600):
    """Weights whose rows sum to 1 and whose columns share the total as `target` does."""
    target = torch.ones_like(scores[..., 0, :]) if target is None else target
    share = (scores.shape[-2] * target / target.sum(-1, keepdim=True)).log().unsqueeze(-2)
    for _ in range(sweeps):
        scores = (scores.log_softmax(-2) + share).log_softmax(-1)
    return scores.exp()


def real_tokens(length):
    """Four sequences: whole, padded on the right, on the left, and short with a gap."""
    real = torch.ones(4, length, dtype=torch.bool)
    real[1, length - 3 :] = real[2, :4] = real[3, 4:] = real[3, 1] = False
    return real


def padding_forms(real):
    """The ways in which callers mark padding."""
    keys = real[:, None, None]
    return {
        "keys": keys,
        "repeated": keys.repeat(1, 1, real.shape[1], 1),
        "pairs": keys & keys.mT,
        "infinite": torch.where(keys, 0, -torch.inf),
        "stand-in": torch.where(keys, 0, -1e4).bfloat16(),
    }


def assert_padding_changes_nothing(layer, form, **tolerances):
    """Padding that is NaN gets no edges, whether or not the mask tells that it is padding."""
    real = real_tokens(16)
    inputs = tokens(4, queries=16)
    spoilt = [each.where(real[:, None, :, None], torch.nan) for each in inputs]
    out = layer(*spoilt, padding_forms(real)[form])
    expected = torch.zeros_like(out)
    for item, kept in enumerate(real):
        expected[item, :, kept] = layer(*(each[item][:, kept] for each in inputs))
    assert_same_with_gradients(out, expected, inputs, **tolerances)


@contextmanager
def recorded_operators():
    """The arguments with which each of the library's operators was last called."""
    from torch.utils._python_dispatch import TorchDispatchMode

    calls = {}

    class Recorder(TorchDispatchMode):
        def __torch_dispatch__(self, operator, types, arguments=(), keywords=None):
            if operator.namespace == "maskopt":
                calls[operator] = arguments
            return operator(*arguments, **(keywords or {}))

    with Recorder():
        yield calls


def assert_operators_follow_the_rules(calls):
    """Schemas, aliasing, fake kernels, autograd and dynamic shapes, also on other strides."""
    from torch.utils._pytree import tree_map_only

    def strided(tensor, differentiable):
        turned = tensor.detach().mT.contiguous().mT if tensor.ndim > 1 else tensor.detach()
        return turned.requires_grad_(tensor.requires_grad and differentiable)

    for operator, arguments in calls.items():
        turn = partial(strided, differentiable="gradient" not in operator.name())
        torch.library.opcheck(operator, tree_map_only(torch.Tensor, turn, arguments))
