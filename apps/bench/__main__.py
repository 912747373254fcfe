"""Times the solvers beside their peers and prints Markdown tables."""

import argparse
import importlib.metadata
import os
import platform
import re
from pathlib import Path

from . import (
    balance_cases,
    block_cases,
    hypergraph_cases,
    layer_cases,
    option_cases,
    transport_cases,
    transport_survey,
)
from .families import SYNTHETIC, Family
from .measure import THREADS
from .real_heads import real_families
from .table import Table, summary

CASES = {
    case.name: case for case in (*balance_cases.CASES, *option_cases.CASES, *transport_cases.CASES)
}
CASES |= {case.name: case for case in block_cases.cases(None)}
CASES |= {case.name: case for case in (*hypergraph_cases.CASES, *layer_cases.CASES)}
CASES |= {case.name: case for case in transport_survey.CASES}


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="./run bench",
        description=__doc__,
        epilog="cases:\n" + "\n".join(f"  {case.name:22}{case.title}" for case in CASES.values()),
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
    arguments = parser.parse_args()
    if unknown := set(arguments.cases) - set(CASES):
        parser.error(f"no case is named {min(unknown)}; choose from {', '.join(CASES)}")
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
    CASES.update({case.name: case for case in block_cases.cases(arguments.data)})
    tables: list[Table] = []
    for name in arguments.cases or CASES:
        case = CASES[name]
        chosen = [family for family in families if family.always or case.every_head]
        for table in case.run(case.title, chosen) if chosen else []:
            print(table.markdown(), flush=True)
            tables.append(table)
    if not tables:
        raise SystemExit(f"these cases have no family whose name contains {arguments.family!r}")
    print(summary(tables))


if __name__ == "__main__":
    main()
