"""Every layer on CUDA tensors against itself on the CPU, with the GPU module and without."""

import pytest

import maskopt
from block_masks import noise
from torch_oracles import real_tokens, tokens, torch, with_gradients

layers = pytest.importorskip("maskopt.torch")
pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="no CUDA device")

PLAN = maskopt.decompose(noise(12, 12, 0.6))


def padding(like):
    return real_tokens(12)[1:3, None, None].to(like.device)


def second_call(module, *inputs, **options):
    module(*inputs, **options)
    return module(*inputs, **options)


CASES = {
    "padded": lambda *x: layers.balanced_attention(*x, padding(x[0]), width=4),
    "causal": lambda *x: layers.balanced_attention(*x, padding(x[0]), is_causal=True, width=3),
    "options": lambda *x: layers.balanced_attention(*x, width=6, window=1, global_keys=1),
    "widths": lambda *x: layers.balanced_attention(
        *x, width=torch.arange(12, device=x[0].device) % 3 + 1
    ),
    "refreshed": lambda *x: second_call(layers.BalancedAttention(4, refresh_every=2), *x),
    "warm": lambda *x: second_call(layers.TransportAttention(0.5, warm_start=True), *x),
    "guests": lambda *x: layers.transport_attention(*x, padding(x[0]), density=0.5),
    "masses": lambda *x: layers.transport_attention(
        *x, density=0.5, target=layers.key_masses(*x[:2])
    ),
    "cost": lambda q, k, v: layers.transport_cost(q[0], k[0], entropy=0.5) * v.mean(),
    "linear": lambda q, k, v: layers.masked_linear_attention(q.exp(), k.exp(), v, PLAN, padding(q)),
    "messages": lambda q, k, v: layers.MessagePassing(PLAN).to(q.device)(q + k + v[..., 1:]),
}


@pytest.fixture(autouse=True, params=["kernels", "host"])
def route(request, monkeypatch):
    if request.param == "kernels":
        pytest.importorskip("maskopt._cuda")
    else:
        monkeypatch.setattr("maskopt.torch._device.kernels", None)


@pytest.mark.parametrize("real", [torch.float64, torch.float32, torch.float16])
@pytest.mark.parametrize("name", CASES)
def test_the_same_outputs_and_gradients(name, real):
    inputs = tokens(real=real)
    out = CASES[name](*(each.cuda() for each in inputs))
    assert out.is_cuda
    tolerance = 0.01 if real == torch.float16 else 1e-4
    torch.testing.assert_close(
        with_gradients(out, inputs),
        with_gradients(CASES[name](*inputs), inputs),
        atol=tolerance,
        rtol=tolerance,
        check_device=False,
    )


def test_compiled_flex_attention_takes_the_block_mask():
    from torch.nn.attention.flex_attention import flex_attention

    q, k, _ = (each.detach().cuda() for each in tokens(1, 2, 500, dim=32, real=torch.float32))
    real = torch.arange(500, device="cuda")[None] < 450
    shared = {"attn_mask": real[:, None, None], "query_mask": real, "width": 2, "block": 128}
    out = torch.compile(flex_attention)(q, k, k, block_mask=layers.block_mask(q, k, **shared))
    torch.testing.assert_close(out, layers.balanced_attention(q, k, k, **shared), atol=1e-4, rtol=0)


def test_a_hugging_face_model_generates_the_same_tokens():
    transformers = pytest.importorskip("transformers")
    torch.manual_seed(0)
    sizes = {"vocab_size": 50, "n_embd": 16, "n_layer": 2, "n_head": 4, "initializer_range": 0.3}
    model = transformers.GPT2LMHeadModel(transformers.GPT2Config(**sizes)).eval()
    layers.use_balanced_attention(model, width=3, global_keys=1)
    text = torch.randint(3, 50, (2, 14))
    settings = {"max_new_tokens": 8, "pad_token_id": 0, "eos_token_id": None}
    expected = model.generate(text, **settings)
    assert model.cuda().generate(text.cuda(), **settings).tolist() == expected.tolist()
