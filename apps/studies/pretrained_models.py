"""GPT-2 and BERT as models of words whose attention can be swapped."""

from typing import Any

import torch
import transformers
from torch import Tensor, nn

from .device import mixed_precision
from .model import Attend

_INTERFACE = "study"
_TINY = {"hidden_size": 16, "num_hidden_layers": 2, "num_attention_heads": 2}


def _call(_: Any, *heads: Any, attend: Attend, **others: Any) -> tuple[Tensor, None]:
    with mixed_precision(False):
        return attend(*(each.float() for each in heads[:3])).transpose(1, 2).contiguous(), None


transformers.AttentionInterface.register(_INTERFACE, _call)


class Pretrained(nn.Module):  # type: ignore[misc]
    """Only biases and norms learn, which halves a step's products and keeps checkpoints small."""

    repository: str
    causal: bool
    markers: tuple[int, ...]
    """The tokens that go before the words."""
    sinks: int
    """So many leading tokens draw the attention of heads that have nothing to find."""

    def __init__(self, network: Any) -> None:
        super().__init__()
        self.network = network.eval()
        network.set_attn_implementation(_INTERFACE)
        for parameter in network.parameters():
            parameter.requires_grad_(parameter.ndim == 1)
        self.attention: Any = None


class Gpt2(Pretrained):
    repository = "openai-community/gpt2"
    causal = True
    markers = ()
    sinks = 1

    def __init__(self, tiny: bool) -> None:
        kind = transformers.GPT2Model
        # The same function as the model's own, in one kernel.
        gelu = {"activation_function": "gelu_pytorch_tanh"}
        config = transformers.GPT2Config(**_TINY, vocab_size=128, bos_token_id=0, eos_token_id=0)
        super().__init__(kind(config) if tiny else kind.from_pretrained(self.repository, **gelu))
        # Logits near −100 would lose their digits in bfloat16, and a common shift changes nothing.
        words = self.network.wte.weight
        self.register_buffer("centred_words", words - words.mean(0))

    def forward(self, words: Tensor, predicted: Tensor) -> Tensor:
        tokens = self.network(words, use_cache=False, attend=self.attention).last_hidden_state
        return nn.functional.linear(tokens[predicted], self.centred_words)


class Bert(Pretrained):
    """[SEP] comes second, so that `global_keys` can name it, but keeps the last position."""

    repository = "google-bert/bert-base-uncased"
    causal = False
    markers = (101, 102)
    mask_word = 103
    sinks = 2

    def __init__(self, tiny: bool) -> None:
        kind = transformers.BertForMaskedLM
        config = transformers.BertConfig(**_TINY, vocab_size=128, intermediate_size=16)
        super().__init__(kind(config) if tiny else kind.from_pretrained(self.repository))

    def forward(self, words: Tensor, predicted: Tensor) -> Tensor:
        count, length = words.shape
        tokens = self.network.bert(
            torch.cat([words.new_tensor(self.markers).expand(count, -1), words], 1),
            position_ids=words.new_tensor([[0, length + 1, *range(1, length + 1)]]),
            attend=self.attention,
        ).last_hidden_state
        return self.network.cls(tokens[:, len(self.markers) :][predicted])


def tokenised(texts: dict[str, str], repository: str, characters: int) -> dict[str, Tensor]:
    tokenizer = transformers.AutoTokenizer.from_pretrained(repository)
    return {
        split: torch.tensor(
            tokenizer(text[:characters], add_special_tokens=False, verbose=False).input_ids
        )
        for split, text in texts.items()
    }
