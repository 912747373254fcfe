"""The time and the peak memory of a call."""

import ctypes
import multiprocessing
import pickle
import re
import statistics
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ProcessPoolExecutor
from functools import cache
from pathlib import Path

import torch
from torch import Tensor

from .device import DEVICE
from .model import Attend

# A quick call is repeated for this long, and a slow one three times.
_LEAST_SECONDS = 0.02
_LEAST_REPEATS = 3
# From glibc's malloc.h.
_M_MMAP_THRESHOLD = -3
_PAGE_BYTES = 4096


def milliseconds(call: Callable[[], object]) -> float:
    """The median after one call to warm up: CPU time on one thread, or with a GPU, wall time."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    call()
    times: list[float] = []
    while len(times) < _LEAST_REPEATS or sum(times) < _LEAST_SECONDS:
        began = _clock()
        call()
        times.append(_clock() - began)
    torch.set_num_threads(threads)
    return 1e3 * statistics.median(times)


def _clock() -> float:
    if DEVICE.type == "cpu":
        return time.thread_time()
    torch.cuda.synchronize()
    return time.perf_counter()


def forward_and_backward(attend: Attend, heads: Sequence[Tensor]) -> None:
    inputs = [each.detach().to(DEVICE).requires_grad_() for each in heads]
    out = attend(*inputs)
    out.backward(torch.ones_like(out))


def peak_megabytes(call: Callable[[], object]) -> float:
    """The most that a call adds to a process's resident memory and the GPU's, after a first call.

    That counts the solvers' C++ and NumPy arrays, which PyTorch's profiler would miss. The call
    must pickle, as it runs in a process whose heap no training has filled with holes.
    """
    # The pool's own pickler would move tensors to shared memory, from under their NumPy views.
    return _worker().submit(_peak_megabytes, pickle.dumps(call)).result()


@cache
def _worker() -> ProcessPoolExecutor:
    return ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), _prepare_worker)


def _prepare_worker() -> None:
    torch.set_num_threads(1)
    # Arrays then go back to the system when freed, so resident memory follows what is in use.
    ctypes.CDLL(None).mallopt(_M_MMAP_THRESHOLD, _PAGE_BYTES)


def _peak_megabytes(pickled: bytes) -> float:
    call = pickle.loads(pickled)
    call()
    ctypes.CDLL(None).malloc_trim(0)
    if DEVICE.type == "cuda":
        torch.cuda.reset_peak_memory_stats()
    # Lowers the peak that Linux has recorded to the present size.
    Path("/proc/self/clear_refs").write_text("5")
    before = _peak_bytes()
    call()
    return (_peak_bytes() - before) / 1e6


def _peak_bytes() -> int:
    kibibytes = re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[0]
    return 1024 * int(kibibytes) + int(torch.cuda.max_memory_allocated())
