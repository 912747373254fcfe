"""Transport attention beside dense and top-k attention, in a small classifier of images."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import torch
from torch import Tensor

import maskopt.torch as mt

from . import measure
from .attention import Dense, Top, Transport, sinkhorn, written_out
from .data import digest
from .folder import Folder
from .model import PATCHES, Attend, attention_inputs
from .report import Report, curves, dots, log_scale, percent_change
from .request import Request
from .solver_steps import steps_by_start
from .tasks import Pictures
from .training import SEEDS, Schedule, Trainer, new_optimizer, step_to_time, take_step


@dataclass(frozen=True)
class Settings:
    schedule: Schedule
    dim: int
    batch: int
    sparsity: int
    """The reciprocal of the density."""
    valid_images: int
    test_images: int
    enlargements: tuple[int, ...]
    """Of an image's side, for the costs at more tokens."""


FULL = Settings(
    Schedule(shared_steps=12000, shared_rate=2e-3, steps=1000, rates=(2e-4, 1e-3)),
    dim=128,
    batch=32,
    sparsity=8,
    valid_images=512,
    test_images=5000,
    enlargements=(1, 2, 4),
)
QUICK = Settings(
    Schedule(shared_steps=15, shared_rate=1e-2, steps=1, rates=(1e-3,)),
    dim=32,
    batch=4,
    sparsity=8,
    valid_images=4,
    test_images=12,
    enlargements=(1,),
)


class Method(NamedTuple):
    attend: Attend | None
    after_sinkhorn: bool = False
    """Whether the shared stage has Sinkhorn's attention in place of softmax."""

    def for_seed(self, _: int) -> Attend | None:
        return self.attend


def methods(sparsity: int) -> dict[str, Method]:
    return {
        "no attention": Method(None),
        "dense": Method(Dense()),
        "top-k": Method(Top(PATCHES // sparsity)),
        "transport": Method(Transport(1 / sparsity)),
        "transport, Sinkhorn start": Method(Transport(1 / sparsity), after_sinkhorn=True),
        "transport, own masses": Method(Transport(1 / sparsity, own_masses=PATCHES)),
    }


def study(request: Request) -> Report:
    settings = request.settings(FULL, QUICK)
    images = request.images()
    folder = request.folder(settings, digest(*images["train"], *images["test"]))
    plain = Pictures(images, settings.dim, settings.batch, settings.valid_images)
    scaled = replace(plain, name="images, Sinkhorn start", start=sinkhorn)
    results, costs, steps = [], [], []
    for seed in SEEDS:
        for name, method in methods(settings.sparsity).items():
            task = scaled if method.after_sinkhorn else plain
            trainer = Trainer(folder, task, settings.schedule)
            model = trainer.adapted(name, method.for_seed, seed)
            rate = trainer.best_rate(name, method.for_seed)
            label = f"{name}, seed {seed}"
            accuracy = folder.once(label, partial(task.accuracy, model, settings.test_images))
            figures = folder.once(f"{label}, figures", partial(_figures, task, model))
            results.append(
                {"method": name, "seed": seed, "rate": rate, "accuracy %": accuracy, **figures}
            )
            if method.after_sinkhorn:
                costs += folder.once(f"costs {seed}", partial(_costs, task, model, settings))
                steps += folder.once(f"steps {seed}", partial(_steps, task, model, rate))
    return _report(folder, *map(pd.DataFrame, (results, costs, steps)))


def _figures(task: Pictures, model: Any) -> dict[str, float]:
    figures = {"ms a step": measure.milliseconds(step_to_time(model, task.loss))}
    attend = model.attention
    if attend is None:
        return figures
    layers = _heads(task, model, slice(task.batch))
    calls = [partial(measure.forward_and_backward, attend, heads) for heads in layers]
    figures["peak MB"] = max(map(measure.peak_megabytes, calls))
    query, key = (torch.cat(each) for each in list(zip(*layers, strict=True))[:2])
    if isinstance(attend, Transport):
        target = attend.target(query, key)
        plan = mt.transport_weights(query, key, density=attend.density, target=target)
        figures["edges kept %"] = _share_kept(plan.mask)
        figures["mass left out %"] = 100 * float(plan.omitted_mass)
        figures["marginal residual"] = float(plan.marginal_residual)
    else:
        figures["edges kept %"] = (
            _share_kept(attend.mask(query, key)) if isinstance(attend, Top) else 100.0
        )
    return figures


def _share_kept(mask: mt.SparseMask) -> float:
    return 100 * float(mask.row_start[..., -1].double().mean()) / mask.keys**2


def _heads(task: Pictures, model: Any, at: slice, enlargement: int = 1) -> list[list[Tensor]]:
    pixels, _ = task.examples("test", at)
    larger = torch.nn.functional.interpolate(pixels, scale_factor=enlargement, mode="bilinear")
    return attention_inputs(model, larger)


def _costs(task: Pictures, model: Any, settings: Settings) -> list[dict[str, Any]]:
    """Of the last layer, with as many tokens in the batch at every size."""
    rows = []
    for enlargement in settings.enlargements:
        tokens = PATCHES * enlargement**2
        heads = _heads(task, model, slice(task.batch // enlargement**2), enlargement)[-1]
        kinds: dict[str, Attend] = {
            "dense, fused": Dense(),
            "dense, written out": written_out,
            "top-k": Top(tokens // settings.sparsity),
            "transport": model.attention,
        }
        for method, attend in kinds.items():
            call = partial(measure.forward_and_backward, attend, heads)
            time, peak = measure.milliseconds(call), measure.peak_megabytes(call)
            rows.append({"tokens": tokens, "method": method, "ms": time, "peak MB": peak})
    return rows


def _steps(task: Pictures, model: Any, rate: float) -> list[dict[str, Any]]:
    """This takes a training step, and so changes the model."""
    count = task.batch // 4
    same, others = slice(count), slice(count, 2 * count)
    earlier = _heads(task, model, same)[-1], _heads(task, model, others)[-1]
    take_step(model, new_optimizer(model, rate), task.loss, np.random.default_rng(0))
    # At 64 tokens an exact plan takes no Newton steps.
    enlarged = _heads(task, model, slice(1), enlargement=2)[-1]
    return steps_by_start(
        _heads(task, model, same)[-1], *earlier, enlarged, model.attention.density
    )


def _report(folder: Folder, results: Any, costs: Any, steps: Any) -> Report:
    report = Report(folder)
    results["change %"] = percent_change(results, "accuracy %", "dense", [])
    cells = {
        "accuracy %": ".1f±",
        "change %": "+.1f±",
        "edges kept %": ".1f",
        "mass left out %": ".1f",
        "marginal residual": ".0e",
        "peak MB": ".1f",
        "ms a step": ".0f±",
        "rate": "g",
    }
    report.table("Classifiers", results, ["method"], cells)
    cells = {"peak MB": ".1f±", "ms": ".0f±"}
    report.table("One layer, forward and backward", costs, ["tokens", "method"], cells)
    cells = {"Newton steps": ".1f±", "sweeps": ".1f±", "ms": ".2f"}
    report.table("One head's solve", steps, ["plan", "start"], cells)
    with report.plot("transport", 2) as (accuracy, memory):
        dots(accuracy, results, "accuracy %")
        curves(memory, costs, "tokens", "peak MB")
        log_scale(memory)
        # Room for the legend.
        memory.set_ylim(top=2 * memory.get_ylim()[1])
        memory.legend(fontsize="small")
    return report
