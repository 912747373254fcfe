"""The route to the GPU module against the CPU kernels: in the emulator, and on a card if any."""

import pytest

import maskopt
from block_masks import noise
from torch_oracles import (
    assert_operators_follow_the_rules,
    real_tokens,
    recorded_operators,
    tokens,
    torch,
    with_gradients,
)

layers = pytest.importorskip("maskopt.torch")

PADDING = real_tokens(12)[2:, None, None]
SHARED = torch.from_numpy(noise(24, 12, 0.4)).reshape(2, 12, 12)
PLAN = maskopt.decompose(noise(12, 7, 0.6)).T


def balanced(q, k, v, attn_mask=None, **options):
    attn_mask = None if attn_mask is None else attn_mask.to(q.device)
    return layers.balanced_attention(q, k, v, attn_mask, enable_gqa=True, **options)


CASES = {
    "fused": (lambda *x: balanced(*x, PADDING, width=5), "attention_backward"),
    "shared": (lambda *x: balanced(*x, mask=SHARED[0], is_causal=True), "attention_backward"),
    "bias": (
        lambda *x: balanced(*x, PADDING * torch.arange(12.0) + PADDING.log(), width=5),
        "weighted_product",
    ),
    "transport": (
        lambda *x: layers.transport_attention(*x, enable_gqa=True, density=0.4),
        "sampled_product",
    ),
    "plan": (
        lambda q, k, v: layers.message_passing(q * k.sum() + v.sum(), PLAN, "mean"),
        "plan_product",
    ),
}


class Spy:
    def __init__(self, kernels):
        self.kernels, self.used = kernels, set()

    def __getattr__(self, name):
        self.used.add(name)
        return getattr(self.kernels, name)


@pytest.fixture(params=["cpu", "cuda"])
def route(request, monkeypatch):
    """Switches the kernels on, and returns them with their device."""
    if request.param == "cuda" and not torch.cuda.is_available():
        pytest.skip("no CUDA device")
    spy = Spy(
        pytest.importorskip(
            "maskopt._cuda" if request.param == "cuda" else "maskopt_emulated._cuda"
        )
    )

    def switch():
        monkeypatch.setattr("maskopt.torch._device.kernels", spy)
        monkeypatch.setattr("maskopt.torch._device.device_type", request.param)
        return spy, request.param

    return switch


@pytest.mark.parametrize("real", [torch.float32, torch.bfloat16])
@pytest.mark.parametrize("name", CASES)
def test_the_same_outputs_and_gradients(route, name, real):
    layer, kernel = CASES[name]
    inputs = tokens(heads=4, key_heads=2, real=real)
    expected = with_gradients(layer(*inputs), inputs)
    spy, device = route()
    ours = with_gradients(layer(*(each.to(device) for each in inputs)), inputs)
    tolerance = 1e-4 if real == torch.float32 else 0.03
    torch.testing.assert_close(ours, expected, atol=tolerance, rtol=tolerance, check_device=False)
    assert kernel in spy.used


@pytest.mark.parametrize("axes", [(1, 1), (2, 1), (1, 2)])
def test_a_shared_mask_is_prepared_again_only_when_it_changes(route, axes):
    table = SHARED[: axes[0] * axes[1]].reshape(*axes, 12, 12)
    inputs = tokens(real=torch.float32)
    expected = with_gradients(balanced(*inputs, mask=table), inputs)
    spy, device = route()
    mask = layers.SparseMask.of(table).to(device)

    def run():
        from maskopt.torch import _edges

        q, k, v = (each.to(device) for each in inputs)
        weights = _edges.softmax(*mask[:2], _edges.sample(*mask[:2], q, k, 0.5))
        spy.used.clear()
        return with_gradients(_edges.gather(*mask[:2], weights, v, 1.0), inputs)

    torch.testing.assert_close(run(), expected, check_device=False)
    assert "upload_mask" not in spy.used
    mask.row_start.zero_()
    assert not run()[0].any()


def test_a_causal_view_of_a_mask_is_prepared_once_and_follows_changes(route):
    inputs = tokens(real=torch.float32)
    expected = with_gradients(balanced(*inputs, mask=SHARED, is_causal=True), inputs)
    spy, device = route()
    mask = layers.SparseMask.of(SHARED)

    def run():
        return balanced(*(each.to(device) for each in inputs), mask=mask, is_causal=True)

    with torch.inference_mode():
        run()
    spy.used.clear()
    torch.testing.assert_close(with_gradients(run(), inputs), expected, check_device=False)
    assert "upload_mask" not in spy.used
    mask.row_start.zero_()
    assert not run().any()


@pytest.mark.parametrize("causal", [False, True])
def test_a_mask_that_changes_in_inference_mode_is_prepared_again(route, causal):
    spy, device = route()
    with torch.inference_mode():
        inputs = [each.to(device) for each in tokens(real=torch.float32)]
        made = layers.SparseMask.of(SHARED).to(device)
        mask = layers.SparseMask(made.row_start.clone(), made.columns.clone(), made.keys)
        expected = balanced(*inputs, mask=mask, is_causal=causal)
        spy.used.clear()
        assert torch.equal(balanced(*inputs, mask=mask, is_causal=causal), expected)
        assert expected.any() and "upload_mask" not in spy.used
        mask.row_start.zero_()
        assert not balanced(*inputs, mask=mask, is_causal=causal).any()


def test_a_module_prepares_its_kept_mask_once(route):
    spy, device = route()
    inputs = [each.to(device) for each in tokens(real=torch.bfloat16)]
    module = layers.BalancedAttention(3, refresh_every=3)
    expected, _ = module(*inputs), module(*inputs)
    spy.used.clear()
    assert torch.equal(module(*inputs), expected)
    assert spy.used == {"attention_forward"}


def test_the_fused_operator_compiles(route):
    inputs = tokens(real=torch.float32)
    expected = with_gradients(balanced(*inputs, width=3), inputs)
    _, device = route()
    layer = torch.compile(lambda *x: balanced(*x, width=3), backend="aot_eager", fullgraph=True)
    ours = with_gradients(layer(*(each.to(device) for each in inputs)), inputs)
    torch.testing.assert_close(ours, expected, check_device=False)


def test_the_fused_operators_follow_the_rules(route):
    _, device = route()
    inputs = [each.to(device) for each in tokens(real=torch.float32)]
    with recorded_operators() as calls:
        balanced(*inputs, mask=SHARED).sum().backward()
    assert len(calls) == 2
    assert_operators_follow_the_rules(calls)
