"""Training in two stages: one that all methods share, then the same steps under each method."""

import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Protocol, TypeAlias

import numpy as np
import torch
from torch import Tensor
from tqdm import tqdm

from .device import DEVICE, mixed_precision
from .folder import Folder
from .model import Layers

SEEDS = (0, 1, 2)
# An interruption loses at most this much work.
CHECKPOINT_SECONDS = 20.0
# A learning rate is tried for this share of the steps.
_TRIAL_SHARE = 0.2
_WARM_UP_SHARE = 0.1

Loss: TypeAlias = Callable[[Any, np.random.Generator], Tensor]
"""Of a model, on a batch that it draws with the generator."""


@dataclass(frozen=True)
class Schedule:
    shared_steps: int
    shared_rate: float
    steps: int
    """Under each method."""
    rates: tuple[float, ...]
    """Each method takes the one that validates best."""

    def scaled(self, factor: float) -> "Schedule":
        shared_steps, steps = round(factor * self.shared_steps), round(factor * self.steps)
        return replace(self, shared_steps=shared_steps, steps=max(steps, 1))


class Task(Protocol):
    @property
    def name(self) -> str: ...

    def new_model(self) -> Any:
        """With dense attention, which its member `attention` can replace."""

    def shared_loss(self, model: Any, rng: np.random.Generator) -> Tensor: ...

    def loss(self, model: Any, rng: np.random.Generator) -> Tensor: ...

    def validation_loss(self, model: Any) -> float: ...


@dataclass(frozen=True)
class Trainer:
    """Gives trained models, from their checkpoints where it can."""

    folder: Folder
    task: Task
    schedule: Schedule

    def shared(self, seed: int, attends: bool = True) -> Any:
        """After the first stage, which the control takes without attention."""
        torch.manual_seed(seed)
        model = self.task.new_model().to(DEVICE)
        if not attends:
            model.attention = None
        name = f"{self.task.name}, {'shared' if attends else 'control'} stage, seed {seed}"
        steps, rate = self.schedule.shared_steps, self.schedule.shared_rate
        train(self.folder, name, model, self.task.shared_loss, steps, rate, (seed, 0))
        return model

    def adapted(self, method: str, attention: Callable[[int], Layers], seed: int) -> Any:
        """After both stages. `attention` takes a seed."""
        rate = self.best_rate(method, attention)
        return self._adapt(f"{method}, seed {seed}", attention, seed, self.schedule.steps, rate)

    def best_rate(self, method: str, attention: Callable[[int], Layers]) -> float:
        steps = max(round(_TRIAL_SHARE * self.schedule.steps), 1)

        def validated(rate: float) -> float:
            name = f"{method}, rate {rate:g}"
            return self.folder.once(
                f"{self.task.name}, {name}",
                lambda: self.task.validation_loss(
                    self._adapt(name, attention, SEEDS[0], steps, rate)
                ),
            )

        rates = self.schedule.rates
        return rates[0] if len(rates) == 1 else min(rates, key=validated)

    def _adapt(
        self, name: str, attention: Callable[[int], Layers], seed: int, steps: int, rate: float
    ) -> Any:
        layers = attention(seed)
        model = self.shared(seed, attends=layers is not None)
        model.attention = layers
        name = f"{self.task.name}, {name}"
        train(self.folder, name, model, self.task.loss, steps, rate, (seed, 1))
        return model


def train(
    folder: Folder,
    name: str,
    model: Any,
    loss_of: Loss,
    steps: int,
    rate: float,
    seed: tuple[int, ...],
) -> None:
    """A batch depends on the seed and the step alone, so a resumed run ends in the same weights."""
    learnt = {key: each for key, each in model.named_parameters() if each.requires_grad}
    optimizer = new_optimizer(model, rate)
    done = 0
    if (kept := folder.checkpoint(name)) is not None:
        done = kept["steps"]
        model.load_state_dict(kept["weights"], strict=False)
        if done < steps:
            optimizer.load_state_dict(kept["optimizer"])
    if done == steps:
        return
    saved_at = time.monotonic()
    progress = tqdm(range(done, steps), name, steps, initial=done, mininterval=1)
    for step in progress:
        rise, fall = (step + 1) / (_WARM_UP_SHARE * steps), 1 - step / steps
        optimizer.param_groups[0]["lr"] = rate * min(rise, fall)
        loss = take_step(model, optimizer, loss_of, np.random.default_rng((*seed, step)))
        progress.set_postfix(loss=f"{loss:.3f}", refresh=False)
        last = step + 1 == steps
        if last or time.monotonic() - saved_at >= CHECKPOINT_SECONDS:
            moments = None if last else optimizer.state_dict()
            folder.save_checkpoint(
                name, {"steps": step + 1, "weights": learnt, "optimizer": moments}
            )
            saved_at = time.monotonic()


def new_optimizer(model: Any, rate: float) -> Any:
    learnt = [each for each in model.parameters() if each.requires_grad]
    return torch.optim.AdamW(learnt, rate, betas=(0.9, 0.98), fused=True)


def step_to_time(model: Any, loss_of: Loss) -> Callable[[], float]:
    """A whole training step at a rate of 0, which leaves the model as it is."""
    return partial(take_step, model, new_optimizer(model, 0.0), loss_of, np.random.default_rng(0))


def take_step(model: Any, optimizer: Any, loss_of: Loss, rng: np.random.Generator) -> float:
    with mixed_precision():
        loss = loss_of(model, rng)
    optimizer.zero_grad()
    loss.backward()
    torch.nn.utils.clip_grad_norm_(optimizer.param_groups[0]["params"], 1.0)
    optimizer.step()
    return float(loss.detach())
