"""The fenced blocks of the manual, and the rules for those that a test cannot run."""

import os
import re
import textwrap
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).parents[2]
PROGRAM = Path(os.environ.get("MASKOPT_CLI", ROOT / "build" / "maskopt")).resolve()

# By language. A rule for `sh` is about the start of one command, and any other about a whole block.
NOT_RUN = {
    "sh": {
        "installs or builds": r"(sudo|apt-get|pip|cmake|cpack|git clone)\b",
        "runs tests, benchmarks or experiments": r"(\./run|ctest|build[\w-]*/tests/)",
        "needs CUDA": r"gpu/check",
        "only sets a variable": r"export \w+=\S+$",
    },
    "python": {"needs CUDA": r'"cuda"'},
    "cpp": {"needs CUDA": r"<maskopt/gpu/", "sketches a solver's inside": r"estimate_prices\("},
    "cmake": {"fetches the project": r"FetchContent"},
    "text": {"shows a file or an output": ""},
}

_FENCE = re.compile(r"^[ \t]*(```+|~~~+)([^\n]*)\n(.*?)^[ \t]*\1[ \t]*$", re.MULTILINE | re.DOTALL)


@dataclass(frozen=True)
class Example:
    page: str
    line: int
    language: str
    text: str

    def __str__(self):
        return f"{self.page}:{self.line}"


def _blocks(path):
    page, content = str(path.relative_to(ROOT)), path.read_text()
    for found in _FENCE.finditer(content):
        line = content.count("\n", 0, found.start(3)) + 1
        yield Example(page, line, found[2].strip(), textwrap.dedent(found[3]))


def _pieces(block):
    """The commands of a shell block, or else the block."""
    if block.language != "sh":
        yield block
        return
    for found in re.finditer(r"^[^#\n](\\\n|.)*", block.text, re.MULTILINE):
        line = block.line + block.text.count("\n", 0, found.start())
        yield Example(block.page, line, "sh", found[0])


def _is_exempt(example):
    rules = NOT_RUN.get(example.language, {}).values()
    if example.language == "sh":
        return any(re.match(rf"(\w+=\S+ )*{rule}", example.text) for rule in rules)
    return any(re.search(rule, example.text) for rule in rules)


PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
_ALL = [piece for page in PAGES for block in _blocks(page) for piece in _pieces(block)]
EXAMPLES = [example for example in _ALL if not _is_exempt(example)]


def written_in(*languages):
    return [example for example in EXAMPLES if example.language in languages]
