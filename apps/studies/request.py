"""What the command line asks of a study."""

from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any, TypeVar

from .data import Images, generated_images, generated_text, read_cifar, read_wikitext
from .folder import Folder

Settings = TypeVar("Settings", bound=Any)


@dataclass(frozen=True)
class Request:
    data: Path | None
    """None for the quick form, which generates its data."""
    out: Path
    scale: float = 1.0

    def settings(self, full: Settings, quick: Settings) -> Settings:
        """Each is a dataclass with a `schedule`."""
        chosen = quick if self.data is None else full
        scaled: Settings = replace(chosen, schedule=chosen.schedule.scaled(self.scale))
        return scaled

    def texts(self) -> dict[str, str]:
        return generated_text() if self.data is None else read_wikitext(self.data)

    def images(self) -> dict[str, Images]:
        return generated_images() if self.data is None else read_cifar(self.data)

    def folder(self, settings: Any, data_digest: str) -> Folder:
        return Folder(self.out, {**asdict(settings), "data": data_digest})
