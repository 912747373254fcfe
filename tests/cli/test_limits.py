"""Too little memory, time or disk, and Ctrl-C: a quick, clear end that harms no file."""

import contextlib
import gzip
import os
import pty
import resource
import signal
import struct
import subprocess
import zipfile
from pathlib import Path

import numpy as np
import pytest

from program import Program, gaussian

# The processor's time, unlike the clock's, does not depend on what else the machine is doing.
CAPS = {resource.RLIMIT_AS: 300 << 20, resource.RLIMIT_CPU: 2}
# Each command, and the extensions that its -o takes.
EVERY_FORMAT = [".npz", ".npy", ".mtx", ".csv.gz"]
COMMANDS = {
    "balance --scores s.npy --width 3": EVERY_FORMAT,
    "regular --rows 60 --cols 20 --width 3": EVERY_FORMAT,
    "partition --points 12 --width 3 --sizes 4x55": EVERY_FORMAT,
    "transport --cost s.npy": EVERY_FORMAT,
    "stats mask.npy --scores s.npy": EVERY_FORMAT,
    "decompose mask.npy": [".npz"],
    "aggregate plan.npz values.npy": [".npy"],
    "gamma2 mask.npy": [".npz"],
}


def contents() -> dict[str, bytes]:
    return {path.name: path.read_bytes() for path in Path().iterdir()}


@pytest.fixture
def inputs(cli: Program) -> None:
    np.save("s.npy", gaussian(60, 20))
    np.save("mask.npy", gaussian(60, 20) > 0)
    np.save("values.npy", gaussian(20, 4))
    cli.report("decompose mask.npy -o plan.npz")


@pytest.mark.usefixtures("inputs")
@pytest.mark.parametrize("command", COMMANDS)
def test_a_full_disk(cli: Program, command: str) -> None:
    outputs = [f"-o old{extension}" for extension in COMMANDS[command]] + ["--plot old.png"]
    if not command.startswith("stats"):
        outputs.append("--trace old.tsv")
    for output in outputs:
        name = Path(output.split()[1])
        cli.report(f"{command} {output}")
        # A trace holds times, so its length varies.
        nearly_all = 10 if "trace" in output else name.stat().st_size - 1
        name.write_text("precious")
        before = contents()
        for room in (0, nearly_all):
            done = cli.run(f"{command} {output}", {resource.RLIMIT_FSIZE: room})
            assert (done.returncode, done.stdout) == (1, ""), done.stderr
            assert f"{name}: cannot be written" in done.stderr
            assert contents() == before


@pytest.mark.usefixtures("inputs")
def test_outputs_appear_together_or_not_at_all(cli: Program) -> None:
    Path("old.csv").write_text("precious")
    before = contents()
    for command in ("balance --scores s.npy --width 3 -o old.csv --plot new.png", "demo ."):
        assert cli.run(command, {resource.RLIMIT_FSIZE: 5000}).returncode == 1
        assert contents() == before


def test_an_output_larger_than_the_disk(cli: Program) -> None:
    done = cli.run(
        "regular --rows 4000000 --cols 9000000 --width 0 -o m.npy", {resource.RLIMIT_FSIZE: 1000}
    )
    assert "m.npy: cannot be written: it takes 36000.00 GB" in done.stderr
    assert not contents()


@pytest.mark.usefixtures("inputs")
@pytest.mark.parametrize("command", COMMANDS)
def test_a_time_limit(cli: Program, command: str) -> None:
    output = f"old{COMMANDS[command][0]}"
    for name in (output, "old.png"):
        Path(name).write_text("precious")
    before = contents()
    report = cli.report(f"{command} -o {output} --plot old.png --time-limit 0", status=4)
    assert report["status"] == "time_limit"
    assert contents() == before


@pytest.mark.usefixtures("inputs")
@pytest.mark.parametrize("command", COMMANDS)
def test_ctrl_c_that_is_already_waiting(cli: Program, command: str) -> None:
    """The signal then meets the command at any stage, so every outcome must be a whole one."""
    arguments = f"{command} -o old{COMMANDS[command][0]} --plot old.png"
    cli.report(arguments)
    finished = contents()
    for path in Path().glob("old.*"):
        path.write_text("precious")
    before = contents()

    def interrupt() -> None:
        signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
        os.kill(os.getpid(), signal.SIGINT)

    status = subprocess.run(
        [cli.path, *arguments.split()], preexec_fn=interrupt, capture_output=True, check=False
    ).returncode
    assert (status, contents()) in [(130, before), (0, finished)]


def test_ctrl_c_after_the_progress_bar_appears(cli: Program) -> None:
    np.save("q.npy", gaussian(300_000, 8).astype(np.float32))
    Path("m.npz").write_text("precious")
    before = contents()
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
    assert contents() == before


@pytest.mark.skipif(not Path("/proc/self/maps").exists(), reason="watches the program's memory")
def test_ctrl_c_while_reading(cli: Program) -> None:
    Path("long.csv.gz").write_bytes(gzip.compress(b"1,1\n" * 2**20) * 500)
    arguments = "balance --scores long.csv.gz --width 1 -o m.npz"
    with subprocess.Popen([cli.path, *arguments.split()], stderr=subprocess.PIPE) as process:
        maps = Path(f"/proc/{process.pid}/maps")
        while process.poll() is None and "long.csv.gz" not in maps.read_text():
            pass
        process.send_signal(signal.SIGINT)
        assert b"interrupted" in process.communicate()[1]
    assert process.returncode == 130
    assert list(contents()) == ["long.csv.gz"]


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_while_writing(cli: Program, ending: int) -> None:
    Path("m.csv.gz").write_text("precious")
    arguments = "regular --rows 65536 --cols 65536 --width 128 --threads 1 -o m.csv.gz"
    with subprocess.Popen([cli.path, *arguments.split()], stderr=subprocess.DEVNULL) as process:
        while len(os.listdir()) == 1:
            with contextlib.suppress(subprocess.TimeoutExpired):
                process.wait(0.002)
                break
        process.send_signal(ending)
    assert process.returncode == 130
    assert contents() == {"m.csv.gz": b"precious"}


def write_large_input(name: str) -> None:
    if name == "tall.mtx":
        Path(name).write_text("%%MatrixMarket matrix coordinate real general\n2000000000 5 0\n")
    elif name == "bomb.csv.gz":
        Path(name).write_bytes(gzip.compress(b"1,1\n" * 2**20) * 1000)
    elif name == "bomb.npz":
        archive = zipfile.ZipFile(name, "w", zipfile.ZIP_DEFLATED, compresslevel=1)
        with archive, archive.open("zeros.npy", "w") as member:
            header = {"descr": "|u1", "fortran_order": False, "shape": (320, 1 << 20)}
            np.lib.format.write_array_header_1_0(member, header)
            member.writelines(bytes(1 << 20) for _ in range(320))
    else:
        rows = 1 << 12 if name == "narrow.npy" else 1 << 15
        np.lib.format.open_memmap(name, "w+", np.uint8, (rows, 1 << 14))


@pytest.mark.parametrize("name", ["tall.mtx", "bomb.csv.gz", "bomb.npz", "narrow.npy", "long.npy"])
def test_an_input_too_large_for_memory(cli: Program, name: str) -> None:
    write_large_input(name)
    done = cli.run(f"balance --scores {name} --width 1 --threads 1 -o mask.npz", CAPS)
    assert done.returncode == 2
    assert done.stderr.startswith(f"maskopt: {name}: ")
    assert "GB of memory, but only" in done.stderr
    assert os.listdir() == [name]


@pytest.mark.parametrize(
    "arguments",
    [
        "balance --queries q.npy --keys q.npy --width 20000",
        "regular --rows 1000000 --cols 1000000 --width 1000",
    ],
)
def test_a_result_too_large_for_memory(cli: Program, arguments: str) -> None:
    np.save("q.npy", gaussian(40_000, 1))
    done = cli.run(f"{arguments} --threads 1 -o mask.npz", CAPS | {resource.RLIMIT_CPU: 20})
    assert done.returncode == 1
    assert "memory" in done.stderr
    assert os.listdir() == ["q.npy"]


def test_a_small_file_that_unpacks_to_a_huge_one(cli: Program) -> None:
    write_large_input("bomb.csv.gz")
    refusal = cli.refusal("balance --scores bomb.csv.gz --width 1")
    assert "bomb.csv.gz: unpacks to more than" in refusal


def test_a_member_that_claims_more_than_the_archive_holds(cli: Program) -> None:
    with zipfile.ZipFile("s.npz", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("s.npy", bytes(12345))
    true, false = (struct.pack("<I", size) for size in (12345, 4_000_000_000))
    Path("s.npz").write_bytes(Path("s.npz").read_bytes().replace(true, false))
    done = cli.run("balance --scores s.npz --width 1", CAPS)
    assert done.returncode == 2
    assert "s.npz: member 's' is damaged: it claims 4000000000 bytes" in done.stderr


@pytest.mark.usefixtures("inputs")
def test_a_small_plan_with_a_huge_shape(cli: Program) -> None:
    np.savez("plan.npz", **dict(np.load("plan.npz")) | {"shape": [6_000_000, 20]})
    done = cli.run("aggregate plan.npz values.npy", CAPS)
    assert done.returncode == 2
    assert "plan.npz: a shape of 6000000 x 20 needs" in done.stderr
