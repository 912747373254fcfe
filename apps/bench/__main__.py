"""Times the solvers beside their peers and prints Markdown tables."""

import argparse
import importlib.metadata
import os
import platform
import re
from pathlib import Path

from . import (
    balance_cases,
    balance_survey,
    block_cases,
    file_cases,
    hypergraph_cases,
    interface_survey,
    layer_cases,
    option_cases,
    scaling,
    transport_cases,
    transport_survey,
)
from .families import SYNTHETIC, Family
from .measure import THREADS
from .real_heads import real_families
from .table import Case, Table, summary


def all_cases(data: Path | None = None, plot: Path | None = None) -> dict[str, Case]:
    cases = (
        *balance_cases.CASES,
        *option_cases.CASES,
        *balance_survey.CASES,
        *transport_cases.CASES,
        *transport_survey.CASES,
        *interface_survey.CASES,
        *block_cases.cases(data),
        *hypergraph_cases.CASES,
        *layer_cases.CASES,
        *file_cases.CASES,
        scaling.case(plot),
    )
    return {case.name: case for case in cases}


def parse_arguments() -> argparse.Namespace:
    cases = all_cases()
    parser = argparse.ArgumentParser(
        prog="./run bench",
        description=__doc__,
        epilog="cases:\n" + "\n".join(f"  {case.name:24}{case.title}" for case in cases.values()),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("cases", nargs="*", metavar="case", help="by default, all")
    parser.add_argument(
        "--data",
        type=Path,
        metavar="FOLDER",
        help="a folder that holds wikitext2/valid.txt.gz, or any English .txt or .txt.gz file of "
        "50,000 words, on which real heads of GPT-2 and BERT are computed; the folder may also "
        "hold dotmark/<class>.npz",
    )
    parser.add_argument(
        "--cache", type=Path, required=True, metavar="FOLDER", help="where real heads are kept"
    )
    parser.add_argument("--family", default="", help="only families whose name contains this")
    parser.add_argument("--plot", type=Path, metavar="FILE.png", help="where `scaling` draws")
    arguments = parser.parse_args()
    if unknown := set(arguments.cases) - set(cases):
        parser.error(f"no case is named {min(unknown)}; choose from {', '.join(cases)}")
    return arguments


def describe_machine() -> str:
    model = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    versions = (
        f"{name} {importlib.metadata.version(name)}" for name in ("ortools", "pot", "numpy")
    )
    return (
        f"{model[1] if model else platform.machine()}, {len(os.sched_getaffinity(0))} cores; "
        f"maskopt on {THREADS} threads; {', '.join(versions)}."
    )


def main() -> None:
    arguments = parse_arguments()
    families: list[Family] = list(SYNTHETIC)
    print(describe_machine(), end="\n\n")
    if arguments.data is None:
        print("**Real heads are skipped**: give `--data FOLDER` to include them.\n")
    else:
        families += real_families(arguments.data, arguments.cache)
    families = [family for family in families if arguments.family in family.name]

    transport_cases.DOTMARK.folder = arguments.data
    cases = all_cases(arguments.data, arguments.plot)
    tables: list[Table] = []
    for name in arguments.cases or cases:
        case = cases[name]
        chosen = [family for family in families if family.always or case.every_head]
        for table in case.run(case.title, chosen) if chosen else []:
            print(table.markdown(), flush=True)
            tables.append(table)
    if not tables:
        raise SystemExit(f"these cases have no family whose name contains {arguments.family!r}")
    print(summary(tables))


if __name__ == "__main__":
    main()
