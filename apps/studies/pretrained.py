"""Masks and transport swapped into GPT-2 and BERT, with the remedies for what that costs."""

import math
from dataclasses import dataclass
from functools import cache, partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import torch
import transformers
from torch import Tensor
from tqdm import tqdm

from .attention import Balanced, Dense, Fixed, Sparse, Top, Transport, load_figures, logits
from .data import digest, number_words
from .device import DEVICE
from .folder import Folder
from .model import Attend, attention_inputs
from .pretrained_models import Bert, Gpt2, Pretrained, tokenised
from .report import DENSE_LINE, Report, curves, log_scale, percent_change
from .request import Request
from .tasks import Words
from .training import SEEDS, Schedule, Trainer

# All of WikiText-2's validation and test texts, and more of the training text than is drawn.
_CHARACTERS = 1_300_000
# Masks are inspected in every so-manyth layer.
_LAYER_STRIDE = 3
# Sampled key masses come from every so-manyth query.
_QUERY_SAMPLE = 8
_SWEPT_BY_DENSITY = ("sliding window", "top-w", "transport", "transport, own masses")


@dataclass(frozen=True)
class Settings:
    schedule: Schedule
    width: int
    tokens: dict[str, int]
    windows: dict[str, int]
    """For each seed, which has windows of its own."""
    caps: tuple[int, ...]
    """In multiples of the width. The first is the causal rule's default."""
    sparsities: tuple[int, ...]
    """The reciprocals of densities. The first is the layer's default."""


FULL = Settings(
    Schedule(shared_steps=0, shared_rate=0.0, steps=16, rates=(3e-3,)),
    width=64,
    tokens={"GPT-2": 1024, "BERT": 512},
    windows={"GPT-2": 4, "BERT": 4},
    caps=(2, 4, 8, 16),
    sparsities=(8, 4, 16),
)
QUICK = Settings(
    Schedule(shared_steps=0, shared_rate=0.0, steps=2, rates=(3e-3,)),
    width=8,
    tokens={"GPT-2": 32, "BERT": 32},
    windows={"GPT-2": 1, "BERT": 1},
    caps=(2,),
    sparsities=(4,),
)


class Case(NamedTuple):
    method: str
    attend: Attend
    cap: int | None = None
    """In multiples of the width."""
    sparsity: int | None = None
    tuned: bool = False

    @property
    def name(self) -> str:
        cap = "" if self.cap is None else f", cap {self.cap}w"
        density = "" if self.sparsity is None else f", density 1/{self.sparsity}"
        return self.method + cap + density + (", fine-tuned" if self.tuned else "")


def _mask_cases(settings: Settings, kind: type[Pretrained], tokens: int) -> list[Case]:
    width, causal, sinks = settings.width, kind.causal, kind.sinks
    # Under the causal rule a cap of w is the sliding window. Otherwise it is even loads.
    caps = [cap for cap in (*(() if causal else (1,)), *settings.caps) if cap * width <= tokens]

    def balanced(method: str, cap: int, **forced: Any) -> Case:
        limit = None if cap == 1 else cap * width
        return Case(method, Balanced(width, causal, cap=limit, **forced), cap)

    return [
        Case("dense", Dense(causal)),
        Case("sliding window", Fixed(width, causal)),
        Case("sliding window + sinks", Fixed(width, causal, global_keys=sinks)),
        Case("top-w", Top(width, causal)),
        *(balanced("balanced", cap) for cap in caps),
        *(balanced("balanced + sinks", cap, global_keys=sinks) for cap in caps[:3]),
        balanced("balanced + sinks + window", caps[0], global_keys=sinks, window=width // 8),
        Case("dense", Dense(causal), tuned=True),
        # Even loads cost BERT too little to need this remedy.
        *([balanced("balanced", caps[0])._replace(tuned=True)] if causal else []),
    ]


def _transport_cases(settings: Settings, sinks: int, tokens: int) -> list[Case]:
    cases = []
    for sparsity in settings.sparsities:
        cases += [
            Case("sliding window", Fixed(tokens // sparsity), sparsity=sparsity),
            Case("top-w", Top(tokens // sparsity), sparsity=sparsity),
            Case("transport", Transport(1 / sparsity), sparsity=sparsity),
            Case("transport, own masses", Transport(1 / sparsity, tokens), sparsity=sparsity),
        ]
    default = settings.sparsities[0]
    at_default = partial(Case, sparsity=default)
    return [
        *cases,
        Case("transport", Transport(1.0), sparsity=1),
        at_default("transport, sinks' own masses", Transport(1 / default, sinks)),
        at_default("transport, sampled masses", Transport(1 / default, tokens, _QUERY_SAMPLE)),
        at_default("transport", Transport(1 / default), tuned=True),
    ]


def study(request: Request) -> Report:
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    settings = request.settings(FULL, QUICK)
    texts, tiny = request.texts(), request.data is None
    numbered = number_words(texts, Bert.markers[0])
    folder = request.folder(settings, digest(*numbered.values()))
    rows = []
    for name, kind in (("GPT-2", Gpt2), ("BERT", Bert)):
        words = numbered if tiny else tokenised(texts, kind.repository, _CHARACTERS)
        tokens = settings.tokens[name]
        length = tokens - len(kind.markers)
        task = Words(name, kind.causal, words, Bert.mask_word, partial(kind, tiny), length, 0)
        cases = _mask_cases(settings, kind, tokens)
        if not kind.causal:
            cases += _transport_cases(settings, kind.sinks, tokens)
        windows = task.windows("test", len(SEEDS) * settings.windows[name])
        trainer = Trainer(folder, task, settings.schedule)
        for seed in SEEDS:
            rows += _sweep(trainer, task, cases, windows[seed :: len(SEEDS)], seed)
    return _report(folder, pd.DataFrame(rows))


def _sweep(
    trainer: Trainer, task: Words, cases: list[Case], windows: Tensor, seed: int
) -> list[dict[str, Any]]:
    untuned = cache(partial(trainer.shared, seed))

    @cache
    def dense_heads() -> list[list[Tensor]]:
        untuned().attention = Dense(task.causal)
        example = task.example(windows[:1], np.random.default_rng(0))[:2]
        return attention_inputs(untuned(), *example)[::_LAYER_STRIDE]

    def evaluate(case: Case) -> dict[str, float]:
        if case.tuned:
            model = trainer.adapted(case.name, lambda _: case.attend, seed)
            return {"perplexity": math.exp(task.mean_loss(model, windows))}
        figures = _inspect(case.attend, dense_heads(), task.causal, untuned().sinks)
        untuned().attention = case.attend
        return {"perplexity": math.exp(task.mean_loss(untuned(), windows)), **figures}

    return [
        {
            "model": task.name,
            "method": case.name,
            "kind": case.method,
            "tuned": case.tuned,
            "load cap / w": case.cap,
            "1 / density": case.sparsity,
            "seed": seed,
            **trainer.folder.once(f"{task.name} {case.name} {seed}", partial(evaluate, case)),
        }
        for case in tqdm(cases, f"{task.name}, seed {seed}")
    ]


def _inspect(attend: Attend, layers: list[list[Tensor]], causal: bool, sinks: int) -> Any:
    """Where the dense model puts its weight, and how much of that a mask keeps."""
    if not isinstance(attend, Sparse | Dense):
        return {}
    masks, kept, on_sinks = [], [], []
    for query, key, _ in layers:
        scores = logits(query, key)
        if causal:
            scores += torch.full(scores.shape[2:], -math.inf, device=DEVICE).triu(1)
        weights = scores.softmax(3)[0].numpy(force=True)
        if isinstance(attend, Sparse):
            masks.append(attend.mask(query, key))
            weights *= masks[-1].to_scipy().toarray().reshape(-1, *weights.shape[1:])
        kept.append(float(weights.sum(axis=2).mean()))
        on_sinks.append(float(weights[..., :sinks].sum(axis=2).mean()))
    figures = {"weight kept %": 100 * np.mean(kept), "on sinks %": 100 * np.mean(on_sinks)}
    return figures | (load_figures(masks, attend.global_keys) if isinstance(attend, Sparse) else {})


def _report(folder: Folder, results: Any) -> Report:
    report = Report(folder)
    results["over dense %"] = percent_change(results, "perplexity", "dense", ["model"])
    results["perplexity / dense"] = 1 + results["over dense %"] / 100
    quality = {"perplexity": ".1f±", "over dense %": "+.1f±"}
    of_masks = {"weight kept %": ".0f", "on sinks %": ".0f", "largest fan-in": ".0f"}
    by_density = results["1 / density"].notna()
    for model, rows in results[~by_density].groupby("model", sort=False):
        cells = {**quality, **of_masks, "fan-in variance": ".0f"}
        report.table(f"Masks in {model}", rows, ["method"], cells)
    ordered = results[by_density].sort_values(["tuned", "kind", "1 / density"])
    report.table("Transport in BERT", ordered, ["method"], quality)

    swapped = results[~results["tuned"]]
    with report.plot("pretrained-masks", 2) as panels:
        for axes, (model, rows) in zip(panels, swapped.groupby("model", sort=False), strict=True):
            capped = rows[rows["kind"].isin(["balanced", "balanced + sinks"])]
            curves(axes, capped, "load cap / w", "perplexity / dense", by="kind")
            for method, style in (("top-w", "C2--"), ("sliding window + sinks", "C3-.")):
                level = rows.loc[rows["method"] == method, "perplexity / dense"].mean()
                axes.axhline(level, color=style[:2], linestyle=style[2:], label=method)
            _finish(axes, model)
        panels[0].legend(fontsize="small")
    with report.plot("pretrained-transport", 1) as axes:
        rows = swapped[swapped["kind"].isin(_SWEPT_BY_DENSITY)].dropna(subset="1 / density")
        curves(axes, rows, "1 / density", "perplexity / dense", by="kind")
        _finish(axes, "BERT")
        axes.figure.set_figwidth(6.4)
        axes.figure.legend(loc="outside right center")
    return report


def _finish(axes: Any, title: str) -> None:
    axes.axhline(1, **DENSE_LINE, label="dense")
    log_scale(axes)
    axes.set_title(title)
