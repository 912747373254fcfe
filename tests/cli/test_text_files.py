"""Tables as people save them give the same numbers, or a message with the line and the cause."""

import gzip
from collections.abc import Callable, Iterable
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from program import Program, gaussian, optimum

SCORES = gaussian(6, 4).round(4)
BEST = optimum(SCORES, 2)
FRAME = pd.DataFrame(SCORES)
NAMED = pd.DataFrame(SCORES, columns=list("abcd"), index=[f"row {i}" for i in range(6)])
CLEAN = FRAME.to_csv(header=False, index=False)
LINES = CLEAN.splitlines()


def each_line(change: Callable[[str], str]) -> str:
    return "".join(change(line) + "\n" for line in LINES)


def numbered(label: str, delimiter: str, numbers: Iterable[int] = range(1, 7)) -> str:
    rows = zip(numbers, LINES, strict=True)
    return "".join(label.format(i) + line.replace(",", delimiter) + "\n" for i, line in rows)


def with_line(number: int, text: str) -> str:
    return "\n".join([*LINES[: number - 1], text, *LINES[number:]])


SAME_NUMBERS = {
    "clean": CLEAN,
    "no final newline": CLEAN.strip(),
    "byte-order mark": "\ufeff" + CLEAN,
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "blank lines": "\n" + CLEAN.replace("\n", "\n \n"),
    "comments": "# scores, 6 by 4\n" + CLEAN + "% end 1\n",
    "tabs": CLEAN.replace(",", "\t"),
    "aligned with spaces": each_line(lambda line: "  " + line.replace(",", "   ")),
    "padded": CLEAN.replace(",", " , "),
    "quoted": each_line(lambda line: '"' + line.replace(",", '","') + '"'),
    "trailing delimiter": each_line(lambda line: line + ","),
    "empty margins": ",,,,,,\n" + each_line(lambda line: f",{line},,") + ",,,,,,\n",
    "decimal commas": FRAME.to_csv(header=False, index=False, sep=";", decimal=","),
    "decimal commas and tabs": NAMED.to_csv(sep="\t", decimal=","),
    "quoted decimal commas": NAMED.to_csv(decimal=","),
    "exponents": FRAME.to_csv(header=False, index=False, float_format="%+.6E"),
    "minus sign": CLEAN.replace("-", "\u2212"),
    "header": NAMED.to_csv(index=False),
    "title": "Scores for 2024,,,\n\n" + NAMED.to_csv(index=False),
    "separator hint": "sep=;\n" + CLEAN.replace(",", ";"),
    "pandas' defaults": FRAME.to_csv(),
    "pandas twice": FRAME.to_csv(index_label="Unnamed: 0"),
    "labels": NAMED.to_csv(),
    "labels and empty rows": NAMED.to_csv().replace("\n", "\n,,,,\n"),
    "wrapped header": NAMED.rename(columns={"a": "first\nkey"}).to_csv(),
    "labels alone": NAMED.to_csv(header=False),
    "R's write.table": '"a" "b" "c" "d"\n'
    + "".join(f'"{i + 1}" {line.replace(",", " ")}\n' for i, line in enumerate(LINES)),
    "R's write.csv": '"","V1","V2","V3","V4"\n' + numbered('"{}",', ","),
    "R's write.csv2": '"";"V1";"V2";"V3";"V4"\n' + numbered('"{}";', ";").replace(".", ","),
    "R without quotes": "V1 V2 V3 V4\n" + numbered("{} ", " "),
    "R with tabs": "V1\tV2\tV3\tV4\n" + numbered("{}\t", "\t"),
    "MATLAB's save -ascii": "".join("".join(f"{x:16.7e}" for x in row) + "\n" for row in SCORES),
    "MATLAB's -tabs": "".join("".join(f"{x:16.7e}\t" for x in row) + "\r\n" for row in SCORES),
    "Fortran": FRAME.to_csv(header=False, index=False, float_format="%.6E").replace("E", "D"),
    "pandas read back and saved": FRAME.rename_axis("Unnamed: 0").reset_index().to_csv(),
    "pandas' reset_index": FRAME.reset_index().to_csv(index=False),
    "pandas' two levels": NAMED.set_axis(pd.MultiIndex.from_product([[0, 1], [3, 5, 7]])).to_csv(),
    "quoted tokens": ",a,b,c,d\n" + numbered('"##{}",', ","),
    "title as wide as a header": "Three short words\n" + CLEAN.replace(",", " "),
}


@pytest.mark.parametrize("form", SAME_NUMBERS)
def test_forms_of_one_table(cli: Program, form: str) -> None:
    Path("s.csv").write_bytes(SAME_NUMBERS[form].encode())
    assert cli.solves("--scores s.csv --width 2", BEST).shape == SCORES.shape


def test_utf16_gzip_and_upper_case_names(cli: Program) -> None:
    Path("s.txt").write_text(CLEAN, encoding="utf-16")
    Path("S.CSV.GZ").write_bytes(gzip.compress(CLEAN.encode()))
    cli.solves("--scores s.txt --width 2", BEST)
    cli.solves("--scores S.CSV.GZ --width 2", BEST)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (with_line(3, "1,2,x,4"), "line 3, cell 3: 'x' is not a number"),
        (with_line(1, "1,2,3o,4"), "line 1, cell 3: '3o' is not a number"),
        (with_line(1, "l.5,2,3,4"), "line 2 starts with a number, but line 1 starts with text"),
        (with_line(1, ",0.5,2,3"), "line 1: row 0, column 0 is empty"),
        (with_line(2, "#DIV/0!,2,3,4"), "line 2, cell 1"),
        (with_line(4, "1,2,3"), "line 4: expected 4 cells, found 3"),
        (with_line(4, "1,2,3,4,5"), "line 4: expected 4 cells, found 5"),
        (",1,1,0\n1,0,1,1\n", "line 1: row 0, column 0 is empty"),
        ("a,b\n#REF!,#REF!\n1,2\n", "line 2, cell 1: '#REF!'"),
        (NAMED.to_csv() + "Total,1,2,3,4\n", "'Total', holds totals"),
        (NAMED.rename(index={"row 0": "row\n0"}).to_csv(), "line 2: a quote is not closed"),
        ("\n# note\n" + with_line(2, "\n1,NA,3,4"), "line 5: row 1, column 1 is empty"),
        (with_line(2, ",,,"), "line 2: row 1, column 0 is empty"),
        (CLEAN + "Total,1,2,3\n", "line 7, cell 1: 'Total'"),
        ("1,5;2\n1.5;3\n", "line 2, cell 1: '1.5' is not a number; use one decimal mark"),
        ("1,250\t2\n7\t12,000\n", "line 1: '1,250' is ambiguous"),
        (CLEAN + "0.12", "line 7: expected 4 cells, found 1"),
        (CLEAN + "Saved 2024\n", "line 7: expected 4 cells, found 1"),
        (with_line(1, "1;2;3;4"), "line 1"),
        (NAMED.rename(index={"row 0": "##ing"}).to_csv(), "line 2 is ambiguous"),
        (NAMED.rename(index={"row 3": "%"}).to_csv(), "line 5 is ambiguous"),
        ('"","a","b"\n"x",NA,NA\n"y",1,2\n', "line 2: row 0, column 0 is empty"),
        (",a,b\nx,,\ny,1,2\n", "line 2: row 0, column 0 is empty"),
        (with_line(1, "$1.50,$2.00,$3.00,$4.00"), "line 1, cell 1: '$1.50' is not a number; save"),
        (with_line(1, "1%,2%,3%,4%"), "line 1, cell 1: '1%'"),
        (CLEAN + "NA,NA,NA,NA\n", "line 7: row 6, column 0 is empty or missing; give it"),
        (each_line(lambda line: line + ",NA"), "line 1: row 0, column 4 is empty or missing"),
        ("10,20,30,40\n" + CLEAN, "line 1 is ambiguous"),
        ('"x"\n0,5\n7,25\n', "line 2 is ambiguous"),
        (with_line(2, "1,\x1b[2J,3,4"), "line 2, cell 2: ' [2J'"),
        ("a,b\n", "no line of numbers"),
        ("", "is empty"),
    ],
)
def test_flaws_are_named(cli: Program, text: str, message: str) -> None:
    Path("s.csv").write_text(text)
    refusal = cli.refusal("balance --scores s.csv --width 1")
    assert "s.csv: " in refusal
    assert message in refusal


def test_a_first_line_that_counts_is_ambiguous(cli: Program) -> None:
    FRAME.to_csv("s.csv", index=False)
    assert "line 1 is ambiguous" in cli.refusal("balance --scores s.csv --width 2")
    cli.solves("--scores s.csv --width 2 --header yes", BEST)
    cli.solves("--scores s.csv --width 2 --header no", optimum([range(4), *SCORES], 2))


@pytest.mark.parametrize(
    ("header", "numbers"),
    [
        ("", range(6)),
        ("token a b c d\n", [9, 0, 4, 17, 2, 3]),
        ("V1 V2 V3 V4\n", [2, 3, 5, 8, 9, 11]),
    ],
)
def test_a_first_column_of_numbers_is_ambiguous(cli: Program, header: str, numbers: range) -> None:
    Path("s.csv").write_text(header + numbered("{} ", " ", numbers))
    assert "--row-labels yes" in cli.refusal("balance --scores s.csv --width 2")
    cli.solves("--scores s.csv --width 2 --row-labels yes", BEST)
    cli.solves("--scores s.csv --width 2 --row-labels no", optimum(np.c_[numbers, SCORES], 2))


@pytest.mark.parametrize("word", ["-Inf", "-inf", "-Infinity", "NA", "NaN", ""])
def test_words_for_a_forbidden_pair(cli: Program, word: str) -> None:
    allowed = ~np.eye(6, 4, dtype=bool)
    NAMED.where(allowed).to_csv("s.csv", na_rep=word)
    Path("allowed.csv").write_text(pd.DataFrame(allowed).to_csv().upper())
    flag = "" if word.startswith("-") else "--allowed allowed.csv"
    cli.solves(f"--scores s.csv --width 2 {flag}", optimum(np.where(allowed, SCORES, -np.inf), 2))


def test_empty_cells_may_be_ruled_out(cli: Program) -> None:
    allowed = ~np.eye(6, 4, dtype=bool)
    NAMED.where(allowed).to_csv("s.csv", index=False)
    pd.DataFrame(allowed).to_csv("allowed.csv", header=False, index=False)
    best = optimum(np.where(allowed, SCORES, -np.inf), 2)
    cli.solves("--scores s.csv --allowed allowed.csv --width 2", best)


def test_a_long_file_keeps_its_order_and_line_numbers(cli: Program) -> None:
    scores = gaussian(30_000, 4)
    lines = pd.DataFrame(scores).to_csv(header=False, index=False).splitlines()
    lines[20_000] += "\n"
    Path("s.csv.gz").write_bytes(gzip.compress("\n".join(lines).encode(), 1))
    mask = cli.solves("--scores s.csv.gz --width 1 --min-load 0", scores.max(axis=1).sum())
    assert np.array_equal(mask.argmax(axis=1), scores.argmax(axis=1))
    lines[29_000] = "1,2,,4"
    Path("s.csv").write_text("\n".join(lines))
    assert "line 29002: row 29000, column 2" in cli.refusal("balance --scores s.csv --width 1")


EDGES = pd.DataFrame(
    [(i, j, SCORES[i, j]) for i, j in np.ndindex(6, 4)], columns=["row", "col", "score"]
).sample(frac=1, random_state=0, ignore_index=True)


@pytest.mark.parametrize(
    "text",
    [
        EDGES.to_csv(),
        EDGES.to_csv(index=False),
        EDGES.to_csv(header=False),
        EDGES.astype(float).to_csv(header=False, index=False, sep=" "),
        EDGES[["score", "col", "row"]].to_csv(index=False, sep=";", decimal=","),
        EDGES.reset_index(names="Unnamed: 0").to_csv(),
        EDGES[["score", "col", "row"]].set_axis(range(1, 25)).to_csv(sep=" ", index_label=False),
    ],
)
def test_forms_of_one_edge_list(cli: Program, text: str) -> None:
    Path("e.csv").write_text(text)
    assert cli.solves("--edges e.csv --width 2", BEST).shape == SCORES.shape


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("0,0,1\n0,-1,2\n", "line 2: the column is -1"),
        ("0,0,1\n0.5,1,2\n", "line 2: the row is 0.5"),
        ("0,0,1\n3000000000,1,2\n", "line 2: the row is 3000000000"),
        ("row,col,bid,rank\n0,1,5,2\n1,0,3,1\n", "has 4 columns"),
        ("0,0\n1,1\n", "has 2 columns"),
        ("0,1,2\n1,0,3\n", "--header yes"),
    ],
)
def test_flawed_edge_lists(cli: Program, text: str, message: str) -> None:
    Path("e.csv").write_text(text)
    assert message in cli.refusal("balance --edges e.csv --width 1")


def test_an_edge_list_that_counts_from_one(cli: Program) -> None:
    EDGES.add([1, 1, 0]).to_csv("e.csv", index=False)
    done = cli.run("balance --edges e.csv --width 1")
    assert (done.returncode, "counts from 1" in done.stderr) == (3, True)
    np.save("s.npy", SCORES)
    assert "counts from 1" in cli.refusal("balance --scores s.npy --allowed e.csv --width 1")


def test_an_edge_list_is_not_taken_for_a_matrix(cli: Program) -> None:
    EDGES.to_csv("e.csv", index=False)
    assert "--edges" in cli.refusal("balance --scores e.csv --width 1")


WIDTHS = pd.Series([0, 1, 2, 3, 2, 1])


@pytest.mark.parametrize(
    "text",
    [
        "0 1 2 3 2 1",
        WIDTHS.to_csv(),
        WIDTHS.to_csv(header=False),
        WIDTHS.to_csv(header=False, index=False),
        WIDTHS.astype(float).to_csv(header=["width"], index=False),
    ],
)
def test_forms_of_one_list(cli: Program, text: str) -> None:
    np.save("s.npy", SCORES)
    Path("w.csv").write_text(text)
    mask = cli.solves("--scores s.npy --width w.csv", optimum(SCORES, WIDTHS))
    assert list(mask.sum(axis=1)) == list(WIDTHS)


def test_a_list_headed_by_zero_is_ambiguous(cli: Program) -> None:
    np.save("s.npy", SCORES)
    WIDTHS.to_csv("w.csv", index=False)
    assert "--header yes" in cli.refusal("balance --scores s.npy --width w.csv")
    cli.solves("--scores s.npy --width w.csv --header yes", optimum(SCORES, WIDTHS))


MASSES = [0.25, 1.5, 2, 0.125, 3, 1.75]


def masses_read(cli: Program, flags: str = "") -> list[float]:
    np.save("c.npy", SCORES)
    cli.report(f"transport --cost c.npy --source a.csv --normalize -o plan.npy {flags}")
    return list(np.load("plan.npy").sum(axis=1))


@pytest.mark.parametrize(
    "text",
    [
        '"x"\n0,25\n1,5\n2\n0,125\n3\n1,75\n',
        "0,25\r\n1,5\r\n2\r\n0,125\r\n3\r\n1,75\r\n",
        "0,25;1,5;2;0,125;3;1,75\n",
        pd.Series(MASSES).to_csv(),
        pd.Series(MASSES).to_csv(header=False),
        pd.Series(MASSES, name="x").to_csv(sep=";", decimal=","),
    ],
)
def test_forms_of_one_list_of_masses(cli: Program, text: str) -> None:
    Path("a.csv").write_bytes(text.encode())
    assert masses_read(cli) == pytest.approx(np.divide(MASSES, sum(MASSES)))


def test_masses_that_may_be_numbered_or_have_decimal_commas(cli: Program) -> None:
    Path("a.csv").write_text("".join(f"{i},5\n" for i in range(6)))
    np.save("c.npy", SCORES)
    assert "line 1 is ambiguous" in cli.refusal("transport --cost c.npy --source a.csv")
    assert masses_read(cli, "--row-labels yes") == pytest.approx([1 / 6] * 6)
    assert masses_read(cli, "--row-labels no") == pytest.approx((np.arange(6) + 0.5) / 18)


def test_lists_side_by_side_are_not_lists_in_turn(cli: Program) -> None:
    np.save("s.npy", [SCORES, SCORES])
    Path("w.csv").write_text("2,1\n" * 6)
    assert "w.csv: is 6 x 2" in cli.refusal("balance --scores s.npy --width w.csv")
