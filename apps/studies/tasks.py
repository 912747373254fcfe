"""What the small models learn: to predict words, and to classify images."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import cross_entropy

from .attention import Dense
from .data import Images
from .device import DEVICE, mixed_precision
from .folder import StudyError
from .model import Attend, PatchModel

# BERT's share.
MASKED_SHARE = 0.15
# Short sequences are cheap, but a model that has seen no long one is lost among far keys.
_SHORT_SEQUENCES = 16
_LONG_SHARE = 0.25


def spaced_windows(words: Tensor, count: int, length: int) -> Tensor:
    """Disjoint windows, spread evenly over a text."""
    if len(words) < count * length:
        raise StudyError(f"a text has {len(words)} tokens, but {count * length} are needed")
    return words.unfold(0, length, len(words) // count)[:count]


def drawn_windows(words: Tensor, count: int, length: int, rng: np.random.Generator) -> Tensor:
    starts = rng.integers(len(words) - length + 1, size=count)
    return words.unfold(0, length, 1)[torch.from_numpy(starts)]


def hidden_places(words: Tensor, share: float, rng: np.random.Generator) -> Tensor:
    """The same number in each window."""
    ranks = rng.random(words.shape).argsort(1)
    return torch.from_numpy(ranks < max(round(share * words.shape[1]), 1))


@dataclass(frozen=True)
class Words:
    """Next-token prediction if causal, and otherwise masked-token prediction."""

    name: str
    causal: bool
    words: dict[str, Tensor]
    mask_word: int
    build: Callable[[], Any]
    """Makes a model that takes words and where to predict, and gives the logits there."""
    tokens: int
    """In a step."""
    valid_windows: int

    def new_model(self) -> Any:
        model = self.build()
        model.attention = Dense(self.causal)
        return model

    def shared_loss(self, model: Any, rng: np.random.Generator) -> Tensor:
        count = 1 if rng.random() < _LONG_SHARE else _SHORT_SEQUENCES
        length = self.tokens // count
        return self._loss(model, drawn_windows(self.words["train"], count, length + 1, rng), rng)

    def loss(self, model: Any, rng: np.random.Generator) -> Tensor:
        return self._loss(model, drawn_windows(self.words["train"], 1, self.tokens + 1, rng), rng)

    def validation_loss(self, model: Any) -> float:
        return self.mean_loss(model, self.windows("valid", self.valid_windows))

    def mean_loss(self, model: Any, windows: Tensor) -> float:
        """Every model gets the same hidden words."""
        rng = np.random.default_rng(0)
        with torch.no_grad(), mixed_precision():
            losses = [self._loss(model, each[None], rng) for each in windows]
        return float(torch.stack(losses).mean())

    def windows(self, split: str, count: int) -> Tensor:
        return spaced_windows(self.words[split], count, self.tokens + 1)

    def example(self, windows: Tensor, rng: np.random.Generator) -> list[Tensor]:
        """The model's words, where it predicts, and the answers."""
        words = windows[:, :-1]
        if self.causal:
            parts = words, torch.ones_like(words, dtype=torch.bool), windows[:, 1:].flatten()
        else:
            hidden = hidden_places(words, MASKED_SHARE, rng)
            parts = words.masked_fill(hidden, self.mask_word), hidden, words[hidden]
        return [each.to(DEVICE) for each in parts]

    def _loss(self, model: Any, windows: Tensor, rng: np.random.Generator) -> Tensor:
        words, predicted, answers = self.example(windows, rng)
        return cross_entropy(model(words, predicted), answers)


@dataclass(frozen=True)
class Pictures:
    """Each patch learns to name the image's class, and the patches' mean logits decide.

    A model that is trained on that mean does nearly as well without attention.
    """

    images: dict[str, Images]
    dim: int
    batch: int
    valid_images: int
    name: str = "images"
    start: Attend = Dense()  # noqa: RUF009
    """The attention of the shared stage."""

    def new_model(self) -> PatchModel:
        model = PatchModel(self.dim)
        model.attention = self.start
        return model

    def loss(self, model: Any, rng: np.random.Generator) -> Tensor:
        """Every other image is mirrored."""
        drawn = rng.integers(len(self.images["train"].labels), size=self.batch)
        pixels, labels = self.examples("train", torch.from_numpy(drawn))
        pixels[::2] = pixels[::2].flip(3)
        return _loss_by_patch(model(pixels), labels)

    shared_loss = loss

    def validation_loss(self, model: Any) -> float:
        return float(_loss_by_patch(*self._predictions(model, "valid", self.valid_images)))

    def accuracy(self, model: Any, count: int) -> float:
        """In per cent, on the first test images."""
        scores, labels = self._predictions(model, "test", count)
        return 100 * float((scores.mean(1).argmax(1) == labels).double().mean())

    def examples(self, split: str, at: Tensor | slice) -> tuple[Tensor, Tensor]:
        """Pixels from −2 to 2, and labels."""
        pixels, labels = (each[at].to(DEVICE) for each in self.images[split])
        return pixels / 64 - 2, labels

    def _predictions(self, model: Any, split: str, count: int) -> tuple[Tensor, Tensor]:
        pixels, labels = self.examples(split, slice(count))
        if len(labels) < count:
            raise StudyError(f"there are {len(labels)} {split} images, but {count} are needed")
        with torch.no_grad(), mixed_precision():
            return torch.cat([model(each) for each in pixels.split(self.batch)]).float(), labels


def _loss_by_patch(scores: Tensor, labels: Tensor) -> Tensor:
    return cross_entropy(scores.flatten(0, 1), labels.repeat_interleave(scores.shape[1]))
