"""The rules of timing, which are the same for the solvers and their peers."""

import multiprocessing
import re
import sys
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Generic, TypeVar

Value = TypeVar("Value")

THREADS = 2
# Short runs are repeated to shed noise. A run of a second or more has little to shed.
MOST_RUNS = 25
ENOUGH_SECONDS = 1.0


@dataclass(frozen=True)
class Timed(Generic[Value]):
    seconds: float
    value: Value


def timed(work: Callable[[], Value]) -> Timed[Value]:
    start = time.perf_counter()
    value = work()
    return Timed(time.perf_counter() - start, value)


def fastest_run(run: Callable[[], Timed[Value]]) -> Timed[Value]:
    runs = [run()]
    while len(runs) < MOST_RUNS and sum(each.seconds for each in runs) < ENOUGH_SECONDS:
        runs.append(run())
    return min(runs, key=lambda each: each.seconds)


def best_time(work: Callable[[], Value]) -> Timed[Value]:
    return fastest_run(lambda: timed(work))


def in_new_process(function: Callable[..., Value], *arguments: Any) -> Value:
    """Calls the function in a fresh interpreter, which shares no memory or threads with this."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def peak_megabytes() -> float:
    """The most memory that this process has held. getrusage would count its parent's too."""
    kibibytes = re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[0]
    return int(kibibytes) * 1024 / 1e6


def report(activity: str) -> None:
    print(f"... {activity}", file=sys.stderr, flush=True)
