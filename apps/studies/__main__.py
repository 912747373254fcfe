"""The command line: python -m studies."""

import argparse
import importlib
import math
import sys
from collections.abc import Sequence
from pathlib import Path

STUDIES = {
    "balanced": "balanced masks in small language models, on WikiText-2",
    "blocks": "block aggregation, on rectangle unions and on CIFAR-10",
    "transport": "transport attention in a small classifier, on CIFAR-10",
    "pretrained": "both kinds of attention in GPT-2 and BERT, on WikiText-2",
}


def _parse(arguments: Sequence[str] | None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        "./run study",
        description="Runs an experiment of docs/experiments.md. Run it again to resume.",
    )
    parser.add_argument(
        "study", choices=STUDIES, help="; ".join(f"{name}: {job}" for name, job in STUDIES.items())
    )
    parser.add_argument("--data", type=Path, metavar="FOLDER", help="holds the data, at any depth")
    parser.add_argument(
        "--out",
        type=Path,
        metavar="FOLDER",
        default=Path(__file__).parents[2] / "build" / "studies",
        help="each study has a folder of its own in this one (default: build/studies)",
    )
    parser.add_argument("--quick", action="store_true", help="a tiny form, on generated data")
    parser.add_argument(
        "--scale", type=float, metavar="X", default=1.0, help="train for X times as many steps"
    )
    options = parser.parse_args(arguments)
    if options.data is None and not options.quick:
        parser.error("give --data or --quick")
    if not 0 < options.scale < math.inf:
        parser.error("--scale must be above 0")
    return options


def main(arguments: Sequence[str] | None = None) -> None:
    options = _parse(arguments)
    # PyTorch takes seconds to load, which --help and a mistyped flag need not wait for.
    from .folder import StudyError
    from .request import Request

    out = options.out / (f"{options.study}-quick" if options.quick else options.study)
    request = Request(None if options.quick else options.data, out, options.scale)
    try:
        report = importlib.import_module(f"studies.{options.study}").study(request)
        print(report.write())
    except (StudyError, OSError) as error:
        sys.exit(f"study: {error}")
    except KeyboardInterrupt:
        sys.exit("study: interrupted; the same command resumes")
    print(f"The tables and plots are in {out}", file=sys.stderr)


if __name__ == "__main__":
    main()
