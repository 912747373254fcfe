"""A small Transformer whose attention can be swapped, for words and for image patches."""

from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import torch
from torch import Tensor, nn

from .data import CLASSES, IMAGE_SIDE
from .device import mixed_precision

Attend: TypeAlias = Callable[[Tensor, Tensor, Tensor], Tensor]
"""From queries, keys and values, each float32 [batch, heads, tokens, dim], to the output."""
Layers: TypeAlias = Attend | Sequence[Attend] | None
"""One attention for all layers, one for each, or none."""

LAYERS = 2
HEADS = 8
PATCH_SIDE = 4
PATCHES = (IMAGE_SIDE // PATCH_SIDE) ** 2


class Layer(nn.Module):  # type: ignore[misc]
    def __init__(self, dim: int) -> None:
        super().__init__()
        self.project = nn.Sequential(nn.LayerNorm(dim), nn.Linear(dim, 3 * dim))
        self.merge = nn.Linear(dim, dim)
        self.feed_forward = nn.Sequential(
            nn.LayerNorm(dim), nn.Linear(dim, 2 * dim), nn.ReLU(), nn.Linear(2 * dim, dim)
        )

    def forward(self, tokens: Tensor, turns: Tensor, attend: Attend | None) -> Tensor:
        if attend is not None:
            heads = self.project(tokens).float().unflatten(2, (3, HEADS, -1))
            query, key, value = heads.permute(2, 0, 3, 1, 4)
            with mixed_precision(False):
                mixed = attend(_rotated(query, turns), _rotated(key, turns), value)
            tokens = tokens + self.merge(mixed.transpose(1, 2).flatten(2))
        return tokens + self.feed_forward(tokens)


def _rotated(vectors: Tensor, turns: Tensor) -> Tensor:
    pairs = torch.view_as_complex(vectors.unflatten(3, (-1, 2)))
    return torch.view_as_real(pairs * turns).flatten(3)


class Transformer(nn.Module):  # type: ignore[misc]
    """Positions are rotary, because a short training learns those far sooner than a table."""

    def __init__(self, dim: int) -> None:
        super().__init__()
        self.layers = nn.ModuleList(Layer(dim) for _ in range(LAYERS))
        self.norm = nn.LayerNorm(dim)
        self.pairs = dim // HEADS // 2
        self.attention: Layers = None

    def encode(self, tokens: Tensor, angles: Tensor) -> Tensor:
        """`angles` is [tokens, pairs of a head's coordinates]."""
        turns = torch.polar(torch.ones_like(angles), angles)
        kinds = (
            self.attention if isinstance(self.attention, Sequence) else [self.attention] * LAYERS
        )
        for layer, attend in zip(self.layers, kinds, strict=True):
            tokens = layer(tokens, turns, attend)
        return self.norm(tokens)


class WordModel(Transformer):
    def __init__(self, dim: int, vocabulary: int) -> None:
        super().__init__(dim)
        self.embed = nn.Embedding(vocabulary, dim)
        nn.init.normal_(self.embed.weight, std=dim**-0.5)
        self.bias = nn.Parameter(torch.zeros(vocabulary))

    def forward(self, words: Tensor, predicted: Tensor) -> Tensor:
        """The logits at the positions that `predicted` marks."""
        frequencies = 1e4 ** -(torch.arange(self.pairs, device=words.device) / self.pairs)
        angles = torch.arange(words.shape[1], device=words.device)[:, None] * frequencies
        tokens = self.encode(self.embed(words), angles)
        return nn.functional.linear(tokens[predicted], self.embed.weight, self.bias)


class PatchModel(Transformer):
    """Gives logits for each patch. The patches of an enlarged image lie closer together."""

    def __init__(self, dim: int) -> None:
        super().__init__(dim)
        self.embed = nn.Linear(3 * PATCH_SIDE**2, dim)
        self.place = nn.Linear(2 * self.pairs, dim)
        self.classify = nn.Linear(dim, len(CLASSES))

    def forward(self, images: Tensor) -> Tensor:
        patches = nn.functional.pixel_unshuffle(images, PATCH_SIDE)
        side = patches.shape[2]
        steps = torch.arange(side, device=images.device) * (IMAGE_SIDE / PATCH_SIDE / side)
        frequencies = torch.logspace(0, -0.7, self.pairs // 2, device=images.device)
        angles = (torch.cartesian_prod(steps, steps)[..., None] * frequencies).flatten(1)
        places = self.place(torch.cat([angles.sin(), angles.cos()], 1))
        tokens = self.embed(patches.flatten(2).mT).float() + places
        return self.classify(self.encode(tokens, angles))


def attention_inputs(model: Any, *inputs: Tensor) -> list[list[Tensor]]:
    """Each layer's queries, keys and values in one forward pass."""
    seen = []

    def recording(attend: Attend) -> Attend:
        def record(*heads: Tensor) -> Tensor:
            seen.append([each.contiguous() for each in heads])
            return attend(*heads)

        return record

    before = model.attention
    by_layer = isinstance(before, Sequence)
    model.attention = list(map(recording, before)) if by_layer else recording(before)
    with torch.no_grad(), mixed_precision():
        model(*inputs)
    model.attention = before
    return seen
