"""Block plans beside dense and CSR products, on rectangle unions and on a classifier's masks."""

import math
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor
from tqdm import tqdm

import maskopt.torch as mt

from .aggregation import Masks, compare, first_terms, joined
from .attention import Dense, logits
from .data import digest
from .folder import Folder
from .model import LAYERS, Layers, attention_inputs
from .report import Report, curves
from .request import Request
from .tasks import Pictures
from .training import SEEDS, Schedule, Trainer

# The share of the rows, and of the columns, in a scattered rectangle.
_SCATTERED_SIDE = 0.2
# The usual width of a head.
_SYNTHETIC_DIM = 64
_PER_IMAGE, _FIXED = "CIFAR-10, per image", "CIFAR-10, fixed"


@dataclass(frozen=True)
class Settings:
    schedule: Schedule
    terms: tuple[int, ...]
    size: int
    unions: tuple[tuple[int, str], ...]
    dim: int
    batch: int
    valid_images: int
    test_images: int
    decomposed_images: int
    """Those on which each image's own masks are decomposed, at every L."""


FULL = Settings(
    Schedule(shared_steps=12000, shared_rate=2e-3, steps=6000, rates=(2e-4, 1e-3)),
    terms=(1, 2, 4, 8, 16, 32),
    size=512,
    unions=((8, "boxes"), (32, "boxes"), (4, "scattered"), (8, "scattered"), (12, "scattered")),
    dim=128,
    batch=32,
    valid_images=500,
    test_images=5000,
    decomposed_images=400,
)
QUICK = Settings(
    Schedule(shared_steps=15, shared_rate=1e-2, steps=1, rates=(1e-3,)),
    terms=(1, 32),
    size=64,
    unions=((4, "boxes"),),
    dim=32,
    batch=4,
    valid_images=4,
    test_images=12,
    decomposed_images=1,
)


def rectangle_union(size: int, count: int, kind: str, rng: np.random.Generator) -> Masks:
    """A box has consecutive rows and columns, and a scattered rectangle has any."""
    if kind == "boxes":
        ends = np.sort(rng.integers(size + 1, size=(2, count, 2)))
        sides = (ends[..., :1] <= np.arange(size)) & (np.arange(size) < ends[..., 1:])
    else:
        sides = rng.random((2, count, size)) < _SCATTERED_SIDE
    mask: Masks = sides[0].T @ sides[1]
    return mask[np.newaxis]


def thresholded(scores: Tensor) -> Tensor:
    """The pairs to which softmax gives at least an even share."""
    return scores.log_softmax(-1) >= -math.log(scores.shape[-1])


@dataclass(frozen=True)
class MeanOverMask:
    """In place of attention, each query takes the mean of its keys' values."""

    fixed: Tensor | None = None
    """[1, heads, queries, keys]. By default each image's own logits are thresholded."""
    terms: int | None = None
    """Replaces the mask by so many terms."""

    def masks(self, query: Tensor, key: Tensor) -> Tensor:
        return thresholded(logits(query, key).detach()) if self.fixed is None else self.fixed

    def __call__(self, query: Tensor, key: Tensor, value: Tensor) -> Tensor:
        masks = self.masks(query, key)
        if self.terms is None:
            return masks.float() @ value / masks.sum(3, keepdim=True).clamp(min=1)
        plans = [first_terms(joined(each), self.terms) for each in masks.numpy(force=True)]
        groups = zip(value.flatten(1, 2).chunk(len(plans)), plans, strict=True)
        return torch.cat([mt.message_passing(*each, reduce="mean") for each in groups]).view_as(
            value
        )


def study(request: Request) -> Report:
    settings = request.settings(FULL, QUICK)
    images = request.images()
    folder = request.folder(settings, digest(*images["train"], *images["test"]))
    task = Pictures(images, settings.dim, settings.batch, settings.valid_images)
    trainer = Trainer(folder, task, settings.schedule)
    costs, accuracies = [], []
    for seed in SEEDS:
        for count, kind in tqdm(settings.unions, f"rectangle unions, seed {seed}"):
            family = f"{count} {kind}"
            rows = folder.once(f"{family} {seed}", partial(_synthetic, settings, count, kind, seed))
            costs += [{"mask": family, "seed": seed, **row} for row in rows]
        for family in ("no attention", "dense attention", _PER_IMAGE, _FIXED):
            model = trainer.adapted(family, partial(_attention, trainer, task, family), seed)
            accuracies += _accuracies(folder, task, model, settings, family, seed)
            if family in (_PER_IMAGE, _FIXED):
                rows = folder.once(f"{family} {seed}", partial(_learnt, task, model, settings))
                costs += [{"mask": family, "seed": seed, **row} for row in rows]
    return _report(folder, pd.DataFrame(costs), pd.DataFrame(accuracies))


def _synthetic(settings: Settings, count: int, kind: str, seed: int) -> list[dict[str, Any]]:
    rng = np.random.default_rng(seed)
    masks = rectangle_union(settings.size, count, kind, rng)
    values = rng.standard_normal((1, settings.size, _SYNTHETIC_DIM), np.float32)
    return compare(masks, torch.from_numpy(values), settings.terms)


def _attention(trainer: Trainer, task: Pictures, family: str, seed: int) -> Layers:
    if family != _FIXED:
        per_image = [MeanOverMask()] * LAYERS
        return {"no attention": None, "dense attention": Dense(), _PER_IMAGE: per_image}[family]
    pixels, _ = task.examples("train", slice(task.valid_images))
    layers = attention_inputs(trainer.shared(seed), pixels)
    return [
        MeanOverMask(thresholded(logits(query, key).mean(0, keepdim=True)))
        for query, key, _ in layers
    ]


def _accuracies(
    folder: Folder, task: Pictures, model: Any, settings: Settings, family: str, seed: int
) -> list[dict[str, Any]]:
    exact = model.attention
    count = settings.decomposed_images if family == _PER_IMAGE else settings.test_images
    trials: list[tuple[int | None, int]] = [(None, settings.test_images)]
    if family in (_PER_IMAGE, _FIXED):
        trials += [(terms, count) for terms in (None, *settings.terms)]
    rows = []
    for terms, images in tqdm(dict.fromkeys(trials), f"{family}, accuracy, seed {seed}"):
        model.attention = exact if terms is None else [replace(each, terms=terms) for each in exact]
        name = f"{family}, {terms} terms, {images} images, seed {seed}"
        accuracy = folder.once(name, partial(task.accuracy, model, images))
        rows.append(
            {"mask": family, "images": images, "L": terms, "seed": seed, "accuracy %": accuracy}
        )
    model.attention = exact
    return rows


def _learnt(task: Pictures, model: Any, settings: Settings) -> list[dict[str, Any]]:
    """The last layer: one image's product, or where the mask is fixed, a whole batch's."""
    mean = model.attention[-1]
    pixels, _ = task.examples("test", slice(1 if mean.fixed is None else task.batch))
    query, key, value = attention_inputs(model, pixels)[-1]
    side_by_side = value.permute(1, 2, 0, 3).flatten(2).cpu()
    return compare(mean.masks(query, key)[0].numpy(force=True), side_by_side, settings.terms)


def _report(folder: Folder, costs: Any, accuracies: Any) -> Report:
    report = Report(folder)
    cells = {
        "output error": ".0e",
        "µs": ".0f±",
        "mask kB": ".1f±",
        "peak kB": ".0f",
        "set-up ms": ".0f",
    }
    report.table("Exact products", costs[costs["L"].isna()], ["mask", "method"], cells)

    keys = ["mask", "L", "seed"]
    terms, thinned = (costs[costs["method"] == name] for name in ("terms", "thinned CSR"))
    by_terms = terms.merge(thinned, on=keys, suffixes=("", " of CSR"))
    by_terms["speed-up"] = by_terms["µs of CSR"] / by_terms["µs"]
    by_terms["times smaller"] = by_terms["mask kB of CSR"] / by_terms["mask kB"]
    exact = accuracies[accuracies["L"].isna()].drop(columns="L")
    cut = accuracies.dropna().merge(exact, on=["mask", "images", "seed"], suffixes=("", " exact"))
    cut["accuracy change, points"] = cut["accuracy %"] - cut["accuracy % exact"]
    by_terms = by_terms.merge(cut, "left", on=keys).astype({"L": int})
    cells = {
        "output error": ".2g",
        "output error of CSR": ".2g",
        "speed-up": ".1f±",
        "times smaller": ".1f±",
        "accuracy change, points": "+.1f±",
    }
    report.table("L terms, beside CSR with as many wrong entries", by_terms, ["mask", "L"], cells)
    report.table("Classifiers", exact, ["mask", "images"], {"accuracy %": ".1f±"})

    with report.plot("blocks", 2) as (errors, accuracy):
        learnt = by_terms["mask"].isin((_PER_IMAGE, _FIXED))
        curves(errors, by_terms[~learnt], "L", "output error", by="mask")
        curves(accuracy, by_terms[learnt], "L", "accuracy change, points", by="mask")
        for axes in (errors, accuracy):
            axes.legend()
    return report
