"""Balanced masks beside top-w and random ones, in small language models at equal non-zeros."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from torch import Tensor

import maskopt.torch as mt

from . import measure
from .attention import Balanced, Dense, Fixed, Sparse, Top, load_figures
from .data import digest, number_words
from .folder import Folder
from .model import Attend, WordModel, attention_inputs
from .report import Report, dots, percent_change
from .request import Request
from .tasks import Words
from .training import SEEDS, Schedule, Trainer, step_to_time


@dataclass(frozen=True)
class Settings:
    schedule: Schedule
    vocabulary: int
    dim: int
    tokens: int
    width: int
    window: int
    global_keys: int
    valid_windows: int
    test_windows: int
    measured_windows: int


FULL = Settings(
    Schedule(shared_steps=15000, shared_rate=3e-3, steps=1000, rates=(1e-4, 5e-4)),
    vocabulary=2048,
    dim=128,
    tokens=1024,
    width=64,
    window=8,
    global_keys=2,
    valid_windows=24,
    test_windows=120,
    measured_windows=3,
)
QUICK = Settings(
    Schedule(shared_steps=60, shared_rate=1e-2, steps=2, rates=(1e-3,)),
    vocabulary=32,
    dim=32,
    tokens=128,
    width=16,
    window=2,
    global_keys=1,
    valid_windows=1,
    test_windows=4,
    measured_windows=1,
)


def methods(settings: Settings, causal: bool, seed: int) -> dict[str, Attend | None]:
    form = (settings.width, causal, settings.window, settings.global_keys)
    looser = 4 if causal else 2
    return {
        "no attention": None,
        "dense": Dense(causal),
        "sliding window": Fixed(*form),
        "random": Fixed(*form, seed=seed),
        "top-w": Top(*form),
        "balanced": Balanced(*form),
        f"balanced, cap {looser}w": Balanced(*form, cap=looser * settings.width),
    }


def study(request: Request) -> Report:
    settings = request.settings(FULL, QUICK)
    words = number_words(request.texts(), settings.vocabulary)
    folder = request.folder(settings, digest(*words.values()))
    # The mask is one more word.
    build = partial(WordModel, settings.dim, settings.vocabulary + 1)
    shared = (words, settings.vocabulary, build, settings.tokens, settings.valid_windows)
    tasks = (Words("masked token", False, *shared), Words("next token", True, *shared))
    rows = [
        _compare(folder, task, settings, method, seed)
        for seed in SEEDS
        for task in tasks
        for method in methods(settings, task.causal, seed)
    ]
    return _report(folder, pd.DataFrame(rows))


def _compare(
    folder: Folder, task: Words, settings: Settings, method: str, seed: int
) -> dict[str, Any]:
    def attention(seed: int) -> Attend | None:
        return methods(settings, task.causal, seed)[method]

    trainer = Trainer(folder, task, settings.schedule)
    model = trainer.adapted(method, attention, seed)
    name = f"{task.name}, {method}, seed {seed}"
    speeds = folder.once(
        f"{task.name}, speeds, seed {seed}", lambda: _speeds(trainer, task, settings, seed)
    )
    windows = task.windows("test", settings.test_windows)
    loss = folder.once(name, lambda: task.mean_loss(model, windows))
    return {
        "task": task.name,
        "method": method,
        "seed": seed,
        "rate": trainer.best_rate(method, attention),
        "perplexity": math.exp(loss),
        **folder.once(f"{name}, costs", lambda: _costs(task, model, settings.measured_windows)),
        **speeds[method],
    }


def _layer_inputs(task: Words, model: Any, windows: int) -> list[list[Tensor]]:
    rng = np.random.default_rng(0)
    examples = [task.example(each[None], rng)[:2] for each in task.windows("test", windows)]
    return [heads for each in examples for heads in attention_inputs(model, *each)]


def _costs(task: Words, model: Any, windows: int) -> dict[str, float]:
    rule = model.attention
    if rule is None:
        return {}
    inputs = _layer_inputs(task, model, windows)
    calls = [partial(measure.forward_and_backward, rule, each) for each in inputs]
    peaks = list(map(measure.peak_megabytes, calls))
    costs = {"peak MB": max(peaks), "spike MB": max(peaks) - float(np.median(peaks))}
    if isinstance(rule, Sparse):
        costs |= load_figures([rule.mask(query, key) for query, key, _ in inputs], rule.global_keys)
    return costs


def _speeds(
    trainer: Trainer, task: Words, settings: Settings, seed: int
) -> dict[str, dict[str, float]]:
    """All methods take turns on the first stage's weights, as a machine's speed drifts."""
    inputs = _layer_inputs(task, trainer.shared(seed), settings.measured_windows)
    rules = methods(settings, task.causal, seed)
    steps: dict[str, Callable[[], object]] = {}
    for method, rule in rules.items():
        model = trainer.shared(seed, attends=rule is not None)
        model.attention = rule
        steps[method] = step_to_time(model, task.loss)
    turns = pd.DataFrame(
        {
            "method": method,
            "tokens/s": 1e3 * task.tokens / measure.milliseconds(steps[method]),
            "ms on the mask": _time_on_mask(rule, heads) if isinstance(rule, Sparse) else math.nan,
        }
        for heads in inputs
        for method, rule in rules.items()
    )
    return dict(turns.groupby("method").median().to_dict("index"))


def _time_on_mask(rule: Sparse, heads: list[Tensor]) -> float:
    attend = partial(mt.balanced_attention, mask=rule.mask(*heads[:2]))
    return measure.milliseconds(partial(measure.forward_and_backward, attend, heads))


def _report(folder: Folder, results: Any) -> Report:
    report = Report(folder)
    results["over top-w %"] = percent_change(results, "perplexity", "top-w", ["task"])
    cells = {
        "perplexity": ".2f±",
        "over top-w %": "+.1f±",
        "non-zeros": ".0f",
        "largest fan-in": ".0f±",
        "fan-in variance": ".1f±",
        "peak MB": ".1f",
        "spike MB": ".1f",
        "ms on the mask": ".1f±",
        "tokens/s": ".0f±",
        "rate": "g",
    }
    with report.plot("balanced", 2) as panels:
        for axes, (task, rows) in zip(panels, results.groupby("task", sort=False), strict=True):
            report.table(task.capitalize(), rows, ["method"], cells)
            # The control lies far off the scale.
            dots(axes, rows[rows["method"] != "no attention"], "over top-w %")
            axes.set(title=task, xlabel="perplexity over top-w's, %")
    return report
