"""A study's folder, which keeps each finished part so that a later run can go on from there."""

import json
import re
import time
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, TypeVar

import torch

from .device import DEVICE

Kept = TypeVar("Kept")


class StudyError(Exception):
    """A mistake in the data or the output folder, which the user can put right."""


class Folder:
    """Every file appears whole or not at all."""

    def __init__(self, path: Path, settings: Mapping[str, Any]) -> None:
        self.path = path
        self._claim(json.loads(json.dumps(settings)))
        self._clock = path / "cpu-seconds.txt"
        spent = float(self._clock.read_text()) if self._clock.exists() else 0.0
        self._began = time.process_time() - spent

    def _claim(self, settings: dict[str, Any]) -> None:
        file = self.path / "settings.json"
        if file.exists():
            found = json.loads(file.read_text())
            differing = [name for name in found | settings if found.get(name) != settings.get(name)]
            if differing:
                raise StudyError(
                    f"{self.path} was made with other settings ({', '.join(differing)}): "
                    "remove it, or give another --out"
                )
        elif any(each.suffix != ".part" for each in self.path.glob("*")):
            raise StudyError(f"{self.path} holds files that are not a study's: give another --out")
        else:
            _replace(file, lambda draft: draft.write_text(json.dumps(settings, indent=2)))

    def cpu_seconds(self) -> float:
        """Of this run and the earlier ones, over all threads."""
        return time.process_time() - self._began

    def once(self, name: str, compute: Callable[[], Kept]) -> Kept:
        """The result of `compute` as JSON holds it, from an earlier run if there was one."""
        file = self._file("results", name, ".json")
        if not file.exists():
            text = json.dumps(compute())
            self._write(file, lambda draft: draft.write_text(text))
        kept: Kept = json.loads(file.read_text())
        return kept

    def save_checkpoint(self, name: str, state: dict[str, Any]) -> None:
        self._write(self._file("checkpoints", name, ".pt"), lambda draft: torch.save(state, draft))

    def checkpoint(self, name: str) -> Any:
        """None if there is none."""
        file = self._file("checkpoints", name, ".pt")
        return torch.load(file, DEVICE, weights_only=True) if file.exists() else None

    def _file(self, kind: str, name: str, suffix: str) -> Path:
        return self.path / kind / (re.sub(r"[^\w.]+", "-", name) + suffix)

    def _write(self, file: Path, fill: Callable[[Path], object]) -> None:
        _replace(file, fill)
        _replace(self._clock, lambda draft: draft.write_text(str(self.cpu_seconds())))


def _replace(file: Path, fill: Callable[[Path], object]) -> None:
    file.parent.mkdir(parents=True, exist_ok=True)
    draft = file.with_suffix(".part")
    fill(draft)
    draft.replace(file)
