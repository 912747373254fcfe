"""The compared methods and the measurements, against dense algebra and known sizes."""

from functools import partial

import numpy as np
import pytest
import torch
from studies import balanced, measure
from studies.attention import Dense, Top, Transport, logits, sinkhorn, written_out
from studies.blocks import MeanOverMask
from studies.model import WordModel
from studies.pretrained_models import Bert, Gpt2


@pytest.fixture
def heads():
    return torch.randn(3, 2, 2, 24, 8, generator=torch.Generator().manual_seed(0))


@pytest.mark.parametrize("causal", [False, True])
@pytest.mark.parametrize(("window", "global_keys"), [(None, 0), (1, 2)])
def test_top_w_keeps_the_forced_keys_and_the_best_others(heads, causal, window, global_keys):
    i, j = torch.arange(24)[:, None], torch.arange(24)
    forced = (j < global_keys) | (window is not None and (i - j).abs() <= window)
    allowed = (j <= i) | (not causal)
    ranks = (logits(*heads[:2]) + 100 * forced).masked_fill(~allowed, -torch.inf)
    chosen = torch.zeros(ranks.shape, dtype=torch.bool).scatter(3, ranks.topk(7).indices, True)
    expected = torch.nn.functional.scaled_dot_product_attention(*heads, chosen & allowed)
    torch.testing.assert_close(Top(7, causal, window, global_keys)(*heads), expected)


@pytest.mark.parametrize("method", balanced.methods(balanced.QUICK, True, 0))
def test_no_causal_method_reads_later_words(method):
    torch.manual_seed(0)
    model = WordModel(32, 20)
    model.attention = balanced.methods(balanced.QUICK, True, 0)[method]
    words = torch.randint(20, (1, 128))
    other = torch.cat([words[:, :90], (words[:, 90:] + 1) % 20], 1)
    first, second = (model(each, torch.ones(1, 128, dtype=torch.bool)) for each in (words, other))
    assert torch.equal(first[:90], second[:90])
    assert not torch.equal(first[90], second[90])


def test_transport_on_all_pairs_with_own_masses_is_softmax(heads):
    result = Transport(1.0, own_masses=24)(*heads)
    torch.testing.assert_close(result, written_out(*heads), atol=1e-4, rtol=0)


def test_sinkhorn_is_close_to_transport(heads):
    transport = Transport(1.0)(*heads)
    assert (sinkhorn(*heads) - transport).norm() < 0.1 * (written_out(*heads) - transport).norm()


@pytest.mark.parametrize("fixed", [False, True])
def test_enough_terms_give_the_mean_over_the_mask(heads, fixed):
    mask = MeanOverMask().masks(*heads[:2, :1]) if fixed else None
    torch.testing.assert_close(MeanOverMask(mask, terms=32)(*heads), MeanOverMask(mask)(*heads))


def test_the_pretrained_wrappers_compute_what_their_networks_do():
    words = torch.randint(100, (1, 12), generator=torch.Generator().manual_seed(0))
    for kind in (Gpt2, Bert):
        model = kind(tiny=True)
        model.attention = Dense(kind.causal)
        result = model(words, torch.ones(1, 12, dtype=torch.bool))
        model.network.set_attn_implementation("sdpa")
        if kind is Gpt2:
            expected = model.network(words).last_hidden_state[0] @ model.network.wte.weight.T
        else:
            marked = torch.tensor([[101, *words[0], 102]])
            expected = model.network(marked).logits[0, 1:-1]
        torch.testing.assert_close(result.log_softmax(1), expected.log_softmax(1))


def test_peak_memory_sees_an_array_that_is_gone_by_the_end():
    for megabytes in (40, 8):
        call = partial(np.ones, megabytes * 10**6, np.uint8)
        assert measure.peak_megabytes(call) == pytest.approx(megabytes, abs=1)
