"""Queries and keys of pretrained models on a text, computed on first use and kept on disk."""

import gzip
import hashlib
import math
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from .families import DIMENSION, Factors, Family, Matrix
from .measure import in_new_process, report


@dataclass(frozen=True)
class Model:
    name: str
    repository: str
    window: int
    """The tokens that it reads at once. Longer inputs are windows laid end to end."""
    projections: tuple[str, ...]
    """The modules of a layer whose outputs, side by side, begin with all queries, then all keys."""


MODELS = (
    Model("gpt2", "openai-community/gpt2", 1024, ("h.{}.attn.c_attn",)),
    Model(
        "bert",
        "google-bert/bert-base-uncased",
        512,
        ("encoder.layer.{}.attention.self.query", "encoder.layer.{}.attention.self.key"),
    ),
)
# Head n of layer n: spread over the 12 layers by a rule that does not look at the scores.
LAYERS = (0, 4, 7, 11)
# The one head of each model that the slowest cases keep.
MIDDLE_LAYER = 7


def real_families(data: Path, cache: Path) -> list[Family]:
    texts = [*data.rglob("valid.txt*"), *sorted(data.rglob("*.txt*"))]
    texts = [text for text in texts if text.name.endswith((".txt", ".txt.gz"))]
    if not texts:
        raise SystemExit(f"{data} holds no .txt or .txt.gz file to compute real heads on")
    digest = hashlib.sha256(texts[0].read_bytes()).hexdigest()[:12]
    return [
        Family(
            f"{model.name} {layer}.{layer}",
            partial(_draw, model, layer, texts[0], cache / f"{model.name}-{digest}.npy"),
            always=layer == MIDDLE_LAYER,
        )
        for model in MODELS
        for layer in LAYERS
    ]


def _draw(model: Model, layer: int, text: Path, file: Path, queries: int, keys: int) -> Factors:
    """The first tokens' queries, and keys spaced evenly over the same stretch of text."""
    tokens = max(queries, keys)
    if len(_cached(file)) < tokens:
        report(f"computing heads of {model.name} on {tokens} tokens of {text}")
        # Elsewhere, so that PyTorch's threads and memory disturb no measurement.
        in_new_process(_extend_cache, model, text, file, tokens)
    head = _cached(file)[:, LAYERS.index(layer)]
    return np.array(head[:queries, 0]), np.array(head[np.arange(keys) * tokens // keys, 1])


def _cached(file: Path) -> Matrix:
    """[tokens, layer, query or key, coordinate]."""
    if not file.exists():
        return np.empty((0, len(LAYERS), 2, DIMENSION), np.float32)
    vectors: Matrix = np.load(file, mmap_mode="r")
    return vectors


def _extend_cache(model: Model, text: Path, file: Path, tokens: int) -> None:
    import torch
    from transformers import AutoModel, AutoTokenizer, logging

    # It would warn that the models' prediction layers go unused.
    logging.set_verbosity_error()
    logging.disable_progress_bar()
    content = gzip.decompress(text.read_bytes()) if text.suffix == ".gz" else text.read_bytes()
    tokenizer = AutoTokenizer.from_pretrained(model.repository)
    ids = tokenizer(content.decode(), add_special_tokens=False, verbose=False).input_ids
    # BERT reads each window between two markers, on which many of its heads dwell.
    markers = (
        [] if tokenizer.cls_token is None else [tokenizer.cls_token_id, tokenizer.sep_token_id]
    )
    stride = model.window - len(markers)
    windows = math.ceil(tokens / model.window)
    if len(ids) < windows * stride:
        raise SystemExit(f"{text} has {len(ids)} tokens, but {windows * stride} are needed")

    network = AutoModel.from_pretrained(model.repository).eval()
    outputs: list[Any] = []
    for layer in LAYERS:
        for projection in model.projections:
            module = network.get_submodule(projection.format(layer))
            module.register_forward_hook(lambda _module, _input, output: outputs.append(output[0]))

    parts = [_cached(file)]
    for window in range(len(parts[0]) // model.window, windows):
        words = ids[window * stride : (window + 1) * stride]
        outputs.clear()
        with torch.inference_mode():
            network(torch.tensor([markers[:1] + words + markers[1:]]))
        shape = (model.window, len(LAYERS), -1, network.config.num_attention_heads, DIMENSION)
        heads = torch.cat(outputs, dim=1).reshape(shape).numpy()
        parts.append(np.stack([heads[:, at, :2, layer] for at, layer in enumerate(LAYERS)], axis=1))

    file.parent.mkdir(parents=True, exist_ok=True)
    unfinished = file.with_suffix(".part.npy")
    np.save(unfinished, np.concatenate(parts))
    unfinished.replace(file)
