"""What the command line writes, and what it leaves behind when it cannot finish."""

import contextlib
import gzip
import os
import pty
import resource
import signal
import subprocess
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import io, sparse

from program import Program, gaussian, optimum

SCORES = gaussian(2, 60, 20)
INPUTS = "--scores s.npy --width 3"


@pytest.fixture(autouse=True)
def scores_file(cli: Program) -> None:
    np.save("s.npy", SCORES)


def files() -> list[str]:
    return sorted(path.name for path in Path().iterdir())


@pytest.mark.parametrize("name", ["m.npy", "m.mtx", "m.mtx.gz", "m.csv", "m.tsv.gz", "m.txt"])
def test_every_format_holds_the_mask(cli: Program, name: str) -> None:
    best = optimum(SCORES, 3)
    expected = cli.solves(INPUTS, best)
    cli.report(f"balance {INPUTS} -o {name}")
    if name == "m.npy":
        assert np.array_equal(np.load(name), expected.reshape(SCORES.shape))
    elif ".mtx" in name:
        assert np.array_equal(sparse.coo_array(io.mmread(name)).toarray(), expected)
    else:
        edges = pd.read_csv(name, sep={"csv": ",", "tsv": "\t", "txt": " "}[name[2:5]])
        assert np.array_equal(edges[["row", "column"]], np.argwhere(expected))
    assert np.array_equal(cli.solves(f"{INPUTS} --allowed {name}", best), expected)
    unproved = cli.report(f"verify {name} {INPUTS}", status=1)
    assert (unproved["status"], unproved["objective"]) == ("feasible", pytest.approx(best))


def test_trace_and_plot(cli: Program) -> None:
    report = cli.report(f"balance {INPUTS} --trace t.csv --plot p.png")
    trace = pd.read_csv("t.csv")
    assert list(trace.columns[:3]) == ["item", "stage", "seconds"]
    assert set(trace["item"]) == {0, 1}
    assert len(trace) >= report["iterations"]
    assert Path("p.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize(
    ("outputs", "message"),
    [
        ("-o m.xlsx", "must end in"),
        ("-o m.npy.gz", "must end in"),
        ("--plot p.svg", "must end in .png"),
        ("--trace t.npz", "must end in .csv"),
        ("-o absent/m.npz", "folder does not exist"),
        ("-o folder.npz", "not a regular file"),
        ("-o ./absent.npy", "already an input"),
        ("-o m.csv --trace m.csv", "already an input or an output"),
    ],
)
def test_outputs_are_checked_before_inputs(cli: Program, outputs: str, message: str) -> None:
    Path("folder.npz").mkdir()
    assert message in cli.refusal(f"balance --scores absent.npy --width 3 {outputs}")


@pytest.mark.parametrize(
    ("outputs", "room"),
    [("-o m.npz", 500), ("-o m.csv", 500), ("-o m.npy", 500), ("-o m.csv --plot p.png", 5000)],
)
def test_a_full_disk_harms_nothing(cli: Program, outputs: str, room: int) -> None:
    existing = Path(outputs.split()[1])
    existing.write_text("precious")
    done = cli.run(f"balance {INPUTS} {outputs}", {resource.RLIMIT_FSIZE: room})
    assert done.returncode == 1
    assert "cannot be written" in done.stderr
    assert existing.read_text() == "precious"
    assert files() == [existing.name, "s.npy"]


def test_replacing_keeps_the_link_and_the_permissions(cli: Program) -> None:
    Path("real.csv").touch(mode=0o600)
    Path("link.csv").symlink_to("real.csv")
    cli.report(f"balance {INPUTS} -o link.csv")
    assert Path("real.csv").read_text().startswith("row,column\n")
    assert Path("real.csv").stat().st_mode & 0o777 == 0o600


def test_ctrl_c_after_the_progress_bar_appears(cli: Program) -> None:
    np.save("q.npy", gaussian(300_000, 8).astype(np.float32))
    Path("m.npz").write_text("precious")
    arguments = "balance --queries q.npy --keys q.npy --width 4 --threads 1 -o m.npz --json"
    screen, terminal = pty.openpty()
    with subprocess.Popen(
        [cli.path, *arguments.split()], stdout=subprocess.PIPE, stderr=terminal
    ) as process:
        os.close(terminal)
        shown = b""
        while b"%" not in shown:
            shown += os.read(screen, 1000)
        process.send_signal(signal.SIGINT)
        assert process.communicate()[0] == b""
    os.close(screen)
    assert process.returncode == 130
    assert Path("m.npz").read_text() == "precious"
    assert files() == ["m.npz", "q.npy", "s.npy"]


def test_success_is_quiet(cli: Program) -> None:
    done = cli.run(f"balance {INPUTS}")
    assert (done.returncode, done.stderr) == (0, "")


@pytest.mark.skipif(not Path("/proc/self/fd").exists(), reason="watches the program's open files")
def test_ctrl_c_while_reading(cli: Program) -> None:
    Path("long.csv.gz").write_bytes(gzip.compress(b"1,1\n" * 2**20) * 500)
    arguments = "balance --scores long.csv.gz --width 1 -o m.npz"
    with subprocess.Popen([cli.path, *arguments.split()], stderr=subprocess.PIPE) as process:
        first_file = Path(f"/proc/{process.pid}/fd/3")
        while process.poll() is None:
            with contextlib.suppress(OSError):
                if first_file.readlink().name == "long.csv.gz":
                    break
        process.send_signal(signal.SIGINT)
        assert b"interrupted" in process.communicate()[1]
    assert process.returncode == 130
    assert files() == ["long.csv.gz", "s.npy"]
