"""Write head.npy, the attention head that `maskopt demo` balances.

The file holds float16 [2, tokens, 64]: the queries, then the keys, that GPT-2 (OpenAI, MIT licence,
https://huggingface.co/openai-community/gpt2) computes for text.txt. Needs torch and transformers.

The demo scores all pairs, but GPT-2 was trained under a causal mask, and most of its heads give
their highest scores to the future keys that they never saw. So that the demo's hot keys are not
that artefact, the head chosen is the one whose best keys lie most evenly in past and future.
"""

import importlib
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

MODEL = "openai-community/gpt2"
TOKENS = 1024
WIDTH = 64
HERE = Path(__file__).parent


def attention_heads(text: str) -> NDArray[np.float16]:
    """Return the queries and keys of every head as [layer, head, 2, token, dim]."""
    # Imported by name so that type checking the repository does not need this large package.
    transformers = importlib.import_module("transformers")
    tokenizer = transformers.AutoTokenizer.from_pretrained(MODEL)
    model = transformers.AutoModel.from_pretrained(MODEL).eval().requires_grad_(False)
    tokens = tokenizer(text, return_tensors="pt", truncation=True, max_length=TOKENS).input_ids
    states = model(tokens, output_hidden_states=True).hidden_states
    layers = []
    for block, state in zip(model.h, states[:-1], strict=True):
        projected = block.attn.c_attn(block.ln_1(state[0])).numpy()
        by_head = projected.reshape(TOKENS, 3, model.config.n_head, -1).transpose(2, 1, 0, 3)
        layers.append(by_head[:, :2])
    return np.array(layers, dtype=np.float16)


def lopsidedness(head: NDArray[np.float16]) -> float:
    """Return the share of the queries' best keys that lie in their future, as a gap from 1/2."""
    queries, keys = head.astype(np.float32)
    best = np.argpartition(-queries @ keys.T, WIDTH, axis=1)[:, :WIDTH]
    return abs(float(np.mean(best > np.arange(TOKENS)[:, None])) - 0.5)


def main() -> None:
    """Choose the head and save it."""
    heads = attention_heads((HERE / "text.txt").read_text(encoding="utf-8"))
    layer, head = min(np.ndindex(heads.shape[:2]), key=lambda at: lopsidedness(heads[at]))
    np.save(HERE / "head.npy", np.ascontiguousarray(heads[layer, head]))
    print(f"layer {layer}, head {head}")


if __name__ == "__main__":
    main()
