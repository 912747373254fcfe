"""Calls the kernels of the GPU module on CUDA tensors, if its extension was built."""

import importlib
import importlib.util
import weakref
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple, TypeVar

import numpy as np
import torch
from torch import Tensor
from torch.utils.weak import WeakIdKeyDictionary

from .._plan import BlockPlan
from ._mask import SparseMask, edge_rows, in_use, stack_heads
from ._tensors import to_host

kernels: Any = importlib.util.find_spec("maskopt._cuda") and importlib.import_module(
    "maskopt._cuda"
)
device_type = "cuda"

# In the order of the GPU module's enumeration.
_TYPES = (torch.float32, torch.float16, torch.bfloat16)
_WIDEST_HEAD = 128

Made = TypeVar("Made")


def serves(tensor: Tensor) -> bool:
    on_device = kernels is not None and tensor.device.type == device_type
    return on_device and tensor.dtype in _TYPES and tensor.numel() > 0


def serves_heads(*tensors: Tensor) -> bool:
    """The same for the kernels on a mask, of which numbers on edges have no width."""
    return all(
        serves(each) and (each.ndim < 4 or each.shape[3] <= _WIDEST_HEAD) for each in tensors
    )


class _Queue:
    """A stream, and the memory that calls on it have asked for."""

    def __init__(self, device: torch.device) -> None:
        self.device = device
        self.stream = torch.cuda.current_stream(device).cuda_stream if device.type == "cuda" else 0
        self.memory: list[Tensor] = []

    def allocate(self, size: int) -> int:
        self.memory.append(torch.empty(size, dtype=torch.uint8, device=self.device))
        return int(self.memory[-1].data_ptr())

    def describe(self, tensor: Tensor) -> tuple[int, int, tuple[int, ...]]:
        self.memory.append(tensor.contiguous())
        return self.memory[-1].data_ptr(), _TYPES.index(tensor.dtype), tuple(tensor.shape)


@contextmanager
def _queue_for(tensor: Tensor) -> Iterator[_Queue]:
    """PyTorch reuses freed memory in the stream's order, so a workspace may go once queued."""
    with torch.cuda.device_of(tensor):
        yield _Queue(tensor.device)


class _Uploaded(NamedTuple):
    handle: Any
    memory: list[Tensor]


class _Derived(NamedTuple):
    row_start: Tensor
    version: tuple[int, ...]
    copies: list[Tensor]
    """Of the tensors that were made in inference mode, which count no changes."""
    by_purpose: dict[Hashable, Any]


# By a mask's `columns`.
_DERIVED = WeakIdKeyDictionary()
_PLANS: "weakref.WeakKeyDictionary[BlockPlan, dict[Any, _Uploaded]]" = weakref.WeakKeyDictionary()


def remembered(mask: SparseMask, purpose: Hashable, make: Callable[[], Made]) -> Made:
    """What `make` gave, for as long as the mask lasts unchanged. It must not hold `columns`."""
    version = (mask.keys, *(each._version for each in mask[:2] if not each.is_inference()))
    uncounted = [each for each in mask[:2] if each.is_inference()]
    known: _Derived | None = _DERIVED.get(mask.columns)
    if (
        known is None
        or known.row_start is not mask.row_start
        or known.version != version
        or not all(map(torch.equal, known.copies, uncounted))
    ):
        copies = [each.clone() for each in uncounted]
        _DERIVED[mask.columns] = known = _Derived(mask.row_start, version, copies, {})
    if purpose not in known.by_purpose:
        # What is made in inference mode could not be saved for a later call's backward pass.
        with torch.inference_mode(False):
            known.by_purpose[purpose] = make()
    made: Made = known.by_purpose[purpose]
    return made


def _upload(mask: SparseMask) -> _Uploaded:
    row_start, columns = mask[:2]
    if row_start.shape[:2] != columns.shape[:2]:
        raise ValueError("a mask's row_start and columns must have the same batch and heads")
    stacked, used = stack_heads(to_host(row_start), columns.shape[2])
    if stacked[-1] != np.count_nonzero(used):
        raise ValueError("a mask's row offsets must rise from 0 to at most its capacity")
    shape = (*columns.shape[:2], row_start.shape[2] - 1, mask.keys)
    with _queue_for(columns) as queue:
        handle = kernels.upload_mask(queue, shape, stacked, to_host(columns[in_use(mask)]))
    return _Uploaded(handle, queue.memory)


def _handle(mask: SparseMask) -> Any:
    return remembered(mask, "upload", lambda: _upload(mask)).handle


def _places(mask: SparseMask) -> Tensor:
    """Where the kernels' list of entries lies in [batch, heads, capacity]."""
    return remembered(mask, "places", lambda: in_use(mask).flatten().nonzero()[:, 0])


def _by_mask(edges: Tensor, columns: Tensor) -> Tensor:
    """A view with the axes along which the mask is shared first, and its own after them."""
    batch, heads, _ = columns.shape
    return edges.unflatten(1, (-1, heads)).unflatten(0, (-1, batch)).transpose(1, 2)


def sample(
    row_start: Tensor, columns: Tensor, queries: Tensor, keys: Tensor, out: Tensor, scale: float
) -> None:
    mask = SparseMask(row_start, columns, keys.shape[2])
    handle, places = _handle(mask), _places(mask)
    target = _by_mask(out, columns)
    lists = out.new_empty(*target.shape[:2], len(places))
    with _queue_for(out) as queue:
        factors = map(queue.describe, (queries, keys))
        kernels.sampled_product(queue, handle, *factors, lists.data_ptr(), scale)
    spread = out.new_zeros(*target.shape[:2], columns.numel()).index_copy_(2, places, lists)
    target.copy_(spread.view(target.shape))


def weigh(
    row_start: Tensor,
    columns: Tensor,
    edges: Tensor,
    values: Tensor,
    out: Tensor,
    scale: float,
    *,
    transposed: bool,
) -> None:
    mask = SparseMask(row_start, columns, (out if transposed else values).shape[2])
    handle, places = _handle(mask), _places(mask)
    lists = _by_mask(edges, columns).flatten(2).index_select(2, places).mul_(scale).contiguous()
    with _queue_for(out) as queue:
        sides = map(queue.describe, (values, out))
        kernels.weighted_product(queue, handle, lists.data_ptr(), *sides, transposed)


def _over_rows(mask: SparseMask, edges: Tensor, reduction: str) -> Tensor:
    """For each edge, the sum or maximum of its row."""
    offsets = mask.row_start.expand(*edges.shape[:2], -1).contiguous()
    totals = torch.segment_reduce(edges, reduction, offsets=offsets, axis=2, unsafe=True)
    return totals.gather(2, edge_rows(mask).expand_as(edges))


def softmax(row_start: Tensor, columns: Tensor, scores: Tensor, out: Tensor) -> None:
    mask = SparseMask(row_start, columns, 0)
    weights = (scores - _over_rows(mask, scores, "max")).exp_()
    out.copy_((weights / _over_rows(mask, weights, "sum")).where(in_use(mask), 0))


def softmax_gradient(
    row_start: Tensor, columns: Tensor, weights: Tensor, upstream: Tensor, out: Tensor
) -> None:
    mask = SparseMask(row_start, columns, 0)
    centred = upstream - _over_rows(mask, weights * upstream, "sum")
    out.copy_((weights * centred).where(in_use(mask), 0))


def attend(
    row_start: Tensor,
    columns: Tensor,
    tensors: tuple[Tensor, ...],
    log_sums: Tensor,
    scale: float,
    gradients: tuple[Tensor, ...] = (),
) -> None:
    """Both tuples hold queries, keys, values and output. With gradients, this goes backward."""
    mask = _handle(SparseMask(row_start, columns, tensors[1].shape[2]))
    with _queue_for(log_sums) as queue:
        call = (queue, mask, [queue.describe(each) for each in tensors], log_sums.data_ptr(), scale)
        if gradients:
            kernels.attention_backward(*call, [queue.describe(each) for each in gradients])
        else:
            kernels.attention_forward(*call)


def plan_product(plan: BlockPlan, transposed: bool, values: Tensor, out: Tensor) -> None:
    transposed = transposed != plan._transposed
    uploads = _PLANS.setdefault(plan, {})
    if (values.device, transposed) not in uploads:
        members = (plan.T if plan._transposed else plan).members()
        steps = (members[name] for name in ("step_ptr", "step_inputs", "step_rows"))
        with _queue_for(values) as queue:
            handle = kernels.upload_plan(queue, *members["shape"].tolist(), *steps, transposed)
        uploads[values.device, transposed] = _Uploaded(handle, queue.memory)
    with _queue_for(values) as queue:
        sides = (queue.describe(each.reshape(-1, 1, *each.shape[-2:])) for each in (values, out))
        kernels.plan_product(queue, uploads[values.device, transposed].handle, *sides)
