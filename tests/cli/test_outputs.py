"""What the command line writes, and what it leaves behind when it cannot finish."""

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


@pytest.mark.parametrize("name", ["m.csv", "m.mtx.gz", "m.npy"])
def test_long_outputs_do_not_depend_on_threads(cli: Program, name: str) -> None:
    command = "regular --rows 1500 --cols 2001 --width 170"
    cli.report(f"{command} -o m.npz")
    cli.report(f"{command} -o {name}")
    cli.report(f"{command} -o one{name} --threads 1")
    assert Path(name).read_bytes() == Path(f"one{name}").read_bytes()
    expected = sparse.load_npz("m.npz").toarray()
    if name == "m.csv":
        assert np.array_equal(pd.read_csv(name), np.argwhere(expected))
    else:
        written = np.load(name) if name == "m.npy" else io.mmread(name, spmatrix=False).toarray()
        assert np.array_equal(written, expected)


def test_replacing_keeps_the_link_and_the_permissions(cli: Program) -> None:
    Path("real.csv").touch(mode=0o600)
    Path("link.csv").symlink_to("real.csv")
    cli.report(f"balance {INPUTS} -o link.csv")
    assert Path("real.csv").read_text().startswith("row,column\n")
    assert Path("real.csv").stat().st_mode & 0o777 == 0o600


def test_success_is_quiet(cli: Program) -> None:
    done = cli.run(f"balance {INPUTS}")
    assert (done.returncode, done.stderr) == (0, "")
