"""The help, the version, complaints about flags, and completion in real shells."""

import os
import pty
import re
import select
import shutil
import subprocess
from collections.abc import Callable
from pathlib import Path

import pytest

from program import Program

SOLVERS = ["balance", "regular", "partition", "stats", "transport", "decompose", "aggregate"]
COMMANDS = [*SOLVERS, "gamma2", "verify", "demo", "completion"]


@pytest.mark.parametrize("command", ["", *COMMANDS])
def test_help_fits_and_has_an_example(cli: Program, command: str) -> None:
    done = cli.run(f"{command} --help")
    assert done.returncode == 0
    assert f"maskopt {command}" in done.stdout.split("Example")[1]
    assert max(map(len, done.stdout.splitlines())) <= 100


def test_version_and_no_command(cli: Program) -> None:
    assert re.fullmatch(r"maskopt \d+\.\d+\.\d+\n", cli.run("--version").stdout)
    assert "balance" in cli.refusal("")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("balanse", "balanse\nSee `maskopt --help`"),
        ("balance --width 1 --score s.npy", "See `maskopt balance --help`"),
        ("completion ksh", "ksh"),
        ("decompose m.npy --max-terms 0x10", "--max-terms must be a whole number"),
        ("transport --cost c.npy --entropy 0,5", "--entropy must be a number"),
        ("transport --cost c.npy --entropy 1 --quadratic 1", "excludes"),
        ("verify m.npz", "give the inputs"),
        ("verify m.npz --scores s.npy", "--width is needed"),
        ("verify m.npz --scores s.npy --width 1 --entropy 1", "--entropy has no meaning"),
        ("verify plan.npz m.npz --allowed a.npy", "--allowed has no meaning"),
    ],
)
def test_complaints(cli: Program, arguments: str, message: str) -> None:
    refusal = cli.refusal(arguments)
    assert refusal.startswith("maskopt: ")
    assert message in refusal


def typed_into(shell: list[str], setup: str) -> Callable[[str], str]:
    """Types a line and a tab into the shell, and gives the arguments that maskopt then gets."""

    def complete(line: str) -> str:
        Path("got").unlink(missing_ok=True)
        keyboard, terminal = pty.openpty()
        with subprocess.Popen(
            shell,
            stdin=terminal,
            stdout=terminal,
            stderr=terminal,
            env={"PATH": os.environ["PATH"], "HOME": str(Path.cwd()), "TERM": "dumb"},
            start_new_session=True,
        ) as process:
            os.close(terminal)
            record = 'maskopt() { echo "$*" > got; echo "fin""ished"; }'
            os.write(keyboard, f"{setup}; {record}\nmaskopt {line}\t\n".encode())
            shown = b""
            while b"finished" not in shown and select.select([keyboard], [], [], 60)[0]:
                shown += os.read(keyboard, 1000)
            process.kill()
        os.close(keyboard)
        return Path("got").read_text().strip()

    return complete


def asked_of_fish(line: str) -> str:
    script = f"source script; complete -C 'maskopt {line}'"
    offers = subprocess.check_output(["fish", "--no-config", "-c", script], text=True).splitlines()
    if len(offers) != 1:
        return line
    return line[: line.rfind(" ") + 1] + offers[0].split("\t")[0]


SHELLS = {
    "bash": typed_into(["bash", "--norc", "-i"], "source ./script"),
    "zsh": typed_into(["zsh", "-fi"], "autoload compinit; compinit -u; source ./script"),
    "fish": asked_of_fish,
}


@pytest.mark.parametrize("shell", SHELLS)
def test_completion(cli: Program, shell: str) -> None:
    if not shutil.which(shell):
        pytest.skip(f"{shell} is not installed")
    Path("script").write_text(cli.run(f"completion {shell}").stdout)
    Path("tokens.npy").touch()
    for marked in [
        "bal|ance",
        "--ver|sion",
        "balance --most|-even",
        "balance --scores tok|ens.npy",
        "balance --json --method g|reedy",
        "balance --window tok|",
        "transport --metric c|ityblock",
        "transport --grids a.csv tok|ens.npy",
        "decompose tok|ens.npy",
        "completion z|sh",
    ]:
        assert SHELLS[shell](marked.split("|")[0]) == marked.replace("|", "")
