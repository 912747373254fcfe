"""Each study from its command line to its report."""

import pytest
from PIL import Image
from studies import training
from studies.__main__ import main


def run(study, out):
    """The report's tables by title, each a list of rows that map a heading to a cell."""
    main([study, "--quick", "--out", str(out)])
    folder = out / f"{study}-quick"
    report = (folder / "report.md").read_text()
    plots = list(folder.glob("*.png"))
    assert len(plots) == report.count("![") > 0
    assert all(len(Image.open(plot).getcolors(2**20)) > 20 for plot in plots)
    tables = {}
    for section in report.split("## ")[1:]:
        title, *lines = section.splitlines()
        headings, _, *rows = (line[2:-2].split(" | ") for line in lines if line.startswith("|"))
        tables[title] = [dict(zip(headings, row, strict=True)) for row in rows]
    return tables


def column(rows, heading, by="method"):
    return {row[by]: float(row[heading].split()[0]) for row in rows if row[heading]}


def test_balanced(tmp_path):
    tables = run("balanced", tmp_path)
    for task, edges, cap in (("Masked token", 128 * 16, 16), ("Next token", 128 * 16 - 120, 32)):
        rows = tables[task]
        assert list(column(rows, "non-zeros").values()) == [edges] * 5
        fan_in, variance = column(rows, "largest fan-in"), column(rows, "fan-in variance")
        assert fan_in["balanced"] <= cap < fan_in["top-w"]
        assert variance["balanced"] < variance["top-w"]
        perplexity = column(rows, "perplexity")
        assert perplexity["sliding window"] < 0.8 * perplexity["no attention"]
        assert column(rows, "tokens/s").keys() == perplexity.keys()
        assert column(rows, "ms on the mask").keys() == fan_in.keys()


def test_blocks(tmp_path):
    tables = run("blocks", tmp_path)
    assert all(float(row["output error"]) < 1e-5 for row in tables["Exact products"])
    by_terms = tables["L terms, beside CSR with as many wrong entries"]
    errors = column([row for row in by_terms if row["mask"] == "4 boxes"], "output error", by="L")
    assert errors["32"] < 1e-5 < 0.1 < errors["1"]
    changes = [row["accuracy change, points"] for row in by_terms if row["L"] == "32"]
    assert changes == ["", "+0.0 ± 0.0", "+0.0 ± 0.0"]
    assert column(tables["Classifiers"], "accuracy %", by="mask")["dense attention"] > 25


def test_transport(tmp_path):
    tables = run("transport", tmp_path)
    kept = column(tables["Classifiers"], "edges kept %")
    assert kept.pop("dense") == 100
    assert len(kept) == 4 and all(6 < share <= 12.5 for share in kept.values())
    assert max(column(tables["Classifiers"], "marginal residual").values()) < 1e-5
    exact = [row for row in tables["One head's solve"] if row["plan"] == "exact"]
    steps = column(exact, "Newton steps", by="start")
    assert 0 < steps["lifted from a coarse plan"] < steps["cold"]


def test_pretrained_and_its_resumption(tmp_path, monkeypatch):
    tables = run("pretrained", tmp_path)
    gpt2, bert = tables["Masks in GPT-2"], tables["Masks in BERT"]
    assert column(gpt2, "largest fan-in")["balanced, cap 2w"] <= 16
    assert column(bert, "fan-in variance")["balanced, cap 1w"] == 0
    on_sinks, perplexity = column(gpt2, "on sinks %"), column(gpt2, "perplexity")
    assert on_sinks["balanced + sinks, cap 2w"] == on_sinks["dense"] > on_sinks["sliding window"]
    assert perplexity["dense, fine-tuned"] < perplexity["dense"]

    # Only the lost result is computed again, and from the weights that were kept.
    next((tmp_path / "pretrained-quick" / "results").glob("BERT*fine-tuned*")).unlink()
    monkeypatch.setattr(training, "take_step", None)
    assert run("pretrained", tmp_path) == tables
    with pytest.raises(SystemExit, match=r"other settings \(schedule\)"):
        main(["pretrained", "--quick", "--out", str(tmp_path), "--scale", "2"])


@pytest.mark.parametrize(
    "arguments", [[], ["--quick", "--scale", "0"], ["--quick", "--scale", "nan"]]
)
def test_bad_arguments_are_refused(arguments, tmp_path):
    with pytest.raises(SystemExit, match="2"):
        main(["balanced", "--out", str(tmp_path), *arguments])


@pytest.mark.parametrize("study", ["balanced", "transport"])
def test_missing_data_is_named_before_anything_is_written(study, tmp_path):
    with pytest.raises(SystemExit, match="holds no"):
        main([study, "--data", str(tmp_path), "--out", str(tmp_path / "out")])
    assert not (tmp_path / "out").exists()
