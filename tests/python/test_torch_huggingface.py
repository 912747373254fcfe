"""The one-line switch, on tiny models with random weights."""

import copy
import pickle

import pytest

torch = pytest.importorskip("torch")
transformers = pytest.importorskip("transformers")
layers = pytest.importorskip("maskopt.torch")

SIZES = {
    "vocab_size": 50,
    "hidden_size": 16,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "initializer_range": 0.3,
}
GROUPS = {"intermediate_size": 16, "num_key_value_heads": 2}
EXTRAS = {
    "bert": {"intermediate_size": 16},
    "gpt2": {"bos_token_id": 0, "eos_token_id": None},
    "llama": GROUPS,
    "mistral": {**GROUPS, "sliding_window": 6},
}
TEXT = torch.randint(3, 50, (2, 14), generator=torch.Generator().manual_seed(0))
REAL = torch.arange(14) < torch.tensor([[14], [9]])


def tiny(name, kind="AutoModel", **changes):
    torch.manual_seed(0)
    config = transformers.AutoConfig.for_model(name, **SIZES, **EXTRAS[name], **changes)
    return getattr(transformers, kind).from_config(config).double().eval()


@pytest.mark.parametrize("name", EXTRAS)
def test_full_width_is_the_model_itself(name):
    model = tiny(name)
    expected = model(TEXT, attention_mask=REAL)[0][REAL]
    layers.use_balanced_attention(model, width=14)
    torch.testing.assert_close(model(TEXT, attention_mask=REAL)[0][REAL], expected)
    layers.use_balanced_attention(model, width=3)
    assert not torch.allclose(model(TEXT, attention_mask=REAL)[0][REAL], expected)
    model.set_attn_implementation("sdpa")
    torch.testing.assert_close(model(TEXT, attention_mask=REAL)[0][REAL], expected)


@pytest.mark.parametrize("name", [*EXTRAS, "transport"])
def test_padding_changes_no_real_token_and_gradients_flow(name):
    if name == "transport":
        model = layers.use_transport_attention(tiny("bert"), density=0.5)
    else:
        model = layers.use_balanced_attention(tiny(name), width=3)
    out = model(TEXT, attention_mask=REAL)[0]
    torch.testing.assert_close(out[1:, :9], model(TEXT[1:, :9])[0])
    out[REAL][:, 0].sum().backward()
    gradient = model.get_input_embeddings().weight.grad
    assert gradient.isfinite().all() and gradient.any()


@pytest.mark.parametrize(("name", "beams"), [("gpt2", 1), ("llama", 1), ("llama", 3)])
def test_a_cache_changes_no_generated_token(name, beams):
    model = tiny(name, "AutoModelForCausalLM")
    layers.use_balanced_attention(model, width=3, max_load=4, global_keys=1)
    settings = {"max_new_tokens": 8, "num_beams": beams, "pad_token_id": 0, "eos_token_id": None}
    settings |= {"output_logits": True, "return_dict_in_generate": True}
    cached, whole = (
        model.generate(TEXT, attention_mask=REAL.flip(1).long(), use_cache=each, **settings)
        for each in (True, False)
    )
    assert torch.equal(cached.sequences, whole.sequences)
    torch.testing.assert_close(cached.logits, whole.logits)


def test_a_cache_may_be_copied_cropped_and_fed_in_chunks():
    model = layers.use_balanced_attention(tiny("llama"), width=3, window=0)
    expected = model(TEXT)[0]
    cache = model(TEXT[:, :5]).past_key_values
    torch.testing.assert_close(model(TEXT[:, 5:11], cache=cache)[0], expected[:, 5:11])
    with torch.no_grad():
        cache = model(TEXT[:, :5]).past_key_values
        model(TEXT[:, 5:11], cache=cache)
    for each in (copy.deepcopy(cache), cache):
        each.crop(-3)
        torch.testing.assert_close(model(TEXT[:, 8:], cache=each)[0], expected[:, 8:])


@pytest.mark.parametrize(("prompt", "kept"), [(1, 1), (140, 140), (140, 90)])
def test_decoding_resumes_from_a_padded_or_cropped_prompt(prompt, kept):
    model = layers.use_balanced_attention(tiny("llama"), width=4, max_load=6)
    text = torch.randint(3, 50, (2, 160), generator=torch.manual_seed(0))
    real = torch.ones_like(text)
    real[1, :20] = real[1, 50:60] = 0
    with torch.no_grad():
        expected = model(text, attention_mask=real, use_cache=False)[0]
        cache = model(text[:, :prompt], attention_mask=real[:, :prompt]).past_key_values
        if kept < prompt:
            cache.crop(kept - prompt)
        rest = model(text[:, kept:], attention_mask=real, cache=cache)[0]
    shown = real[:, kept:].bool()
    torch.testing.assert_close(rest[shown], expected[:, kept:][shown])


@pytest.mark.parametrize(
    ("name", "options", "settings"),
    [
        ("llama", {"locality": 1.0}, {}),
        ("mistral", {}, {}),
        ("llama", {}, {"cache_implementation": "static"}),
    ],
)
def test_a_cache_that_the_rule_cannot_follow_is_refused(name, options, settings):
    model = layers.use_balanced_attention(tiny(name, "AutoModelForCausalLM"), width=3, **options)
    with pytest.raises(ValueError, match="KV cache"):
        model.generate(TEXT[:, :4], max_new_tokens=6, pad_token_id=0, eos_token_id=None, **settings)


@pytest.mark.parametrize(
    ("name", "options", "exempt"),
    [
        ("llama", {"width": 3}, 1),
        ("llama", {"width": 1}, 0),
        ("llama", {"width": 3, "window": 2}, 0),
        ("bert", {"width": 3}, 0),
    ],
)
def test_the_caps_are_looser_and_a_decoder_exempts_a_key_if_there_is_room(name, options, exempt):
    model = tiny(name)
    text = torch.randint(3, 50, (1, 80), generator=torch.manual_seed(0))

    def out(**more):
        return layers.use_balanced_attention(model, **options, **more)(text)[0]

    cap = 4 * options["width"]
    assert torch.equal(out(), out(global_keys=exempt, max_load=cap))
    assert "window" in options or not torch.equal(out(), out(max_load=None))


def test_an_unpickled_model_registers_the_interface(monkeypatch):
    model = layers.use_balanced_attention(tiny("llama"), width=3)
    expected, saved = model(TEXT, attention_mask=REAL)[0], pickle.dumps(model)
    for interface in (transformers.AttentionInterface, transformers.AttentionMaskInterface):
        monkeypatch.delitem(interface._global_mapping, "maskopt")
    assert torch.equal(pickle.loads(saved)(TEXT, attention_mask=REAL)[0], expected)


@pytest.mark.parametrize("real", [torch.float32, torch.bfloat16])
def test_a_long_prompt_is_followed_under_autocast(real):
    model = layers.use_balanced_attention(tiny("gpt2", n_layer=1).float(), width=4)
    text = torch.randint(3, 50, (2, 150), generator=torch.manual_seed(0))
    with torch.inference_mode(), torch.autocast("cpu", enabled=real == torch.bfloat16):
        cache = model(text[:, :-1]).past_key_values
        last = model(text[:, -1:], cache=cache)[0]
        torch.testing.assert_close(last, model(text)[0][:, -1:], atol=0.02, rtol=0)


def test_transport_on_all_pairs_keeps_an_encoder_as_it_was():
    model = tiny("bert")
    expected = model(TEXT, attention_mask=REAL)[0][REAL]
    layers.use_transport_attention(model, density=1)
    torch.testing.assert_close(model(TEXT, attention_mask=REAL)[0][REAL], expected)
    layers.use_transport_attention(model, density=1, target=None)
    assert not torch.equal(model(TEXT, attention_mask=REAL)[0][REAL], expected)


def test_what_would_leak_is_refused():
    with pytest.raises(ValueError, match="cannot be causal"):
        layers.use_transport_attention(tiny("gpt2"))(TEXT)
    with pytest.raises(ValueError, match="cross-attention"):
        layers.use_balanced_attention(tiny("gpt2", add_cross_attention=True), width=3)
