"""What every test needs when `./run sanitize` runs it. Otherwise this does nothing.

The sanitizers write their reports to files, so one fails its test even if it came from a child
process whose exit status the test does not look at.
"""

import os
import re
from collections.abc import Generator
from pathlib import Path

import pytest

REPORTS = os.environ.get("MASKOPT_SANITIZER_REPORTS")
# A sanitizer reserves terabytes of addresses, and ends the process where `new` would throw.
UNDER_A_CAP = re.compile(
    r"ulimit -v|Sanitizer:? (failed to allocate|out of memory|requested allocation size)"
    r"|allocator is out of memory|Failed to mmap|setrlimit\(\) failed|_range\.Init\(TotalSpaceSize"
)


def own_folder(shared: str, worker: str) -> str:
    """Sends the reports of this worker's children where no other worker looks."""
    folder = Path(shared, worker)
    folder.mkdir()
    for name in ("ASAN_OPTIONS", "TSAN_OPTIONS", "UBSAN_OPTIONS"):
        os.environ[name] = os.environ[name].replace(shared, str(folder))
    return str(folder)


if REPORTS and (WORKER := os.environ.get("PYTEST_XDIST_WORKER")):
    REPORTS = own_folder(REPORTS, WORKER)


def take_reports(folder: Path) -> str:
    text = ""
    for report in folder.iterdir():
        text += report.read_text(errors="replace")
        report.unlink()
    return text


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call() -> Generator[None, None, None]:
    failure = ""
    try:
        return (yield)
    except AssertionError as error:
        failure = str(error)
        raise
    finally:
        reports = take_reports(Path(REPORTS)) if REPORTS else ""
        if REPORTS and UNDER_A_CAP.search(reports + failure):
            pytest.skip("a sanitized build cannot run under this cap on memory")
        if reports:
            pytest.fail(reports, pytrace=False)
