"""Gives each test the program and an empty working folder."""

import os
from pathlib import Path

import pytest

from program import Program


@pytest.fixture
def cli(tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> Program:
    default = Path(__file__).parents[2] / "build" / "maskopt"
    program = Program(Path(os.environ.get("MASKOPT_CLI", default)).resolve())
    monkeypatch.chdir(tmp_path)
    return program
