"""The PyTorch layers, forward plus backward, beside dense `scaled_dot_product_attention`."""

import os
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple
from unittest import mock

from .families import Factors, Family, iid
from .measure import ENOUGH_SECONDS, THREADS, best_time, in_new_process, report, timed
from .table import Case, Row, Table, Target, duration

HEADS = 8
WIDTH = 64
GIVEN_TARGETS = {1024: 2, 4096: 8}
LENGTHS = (128, 256, 512, 1024, 2048, 4096, 8192)
METHODS: dict[str, dict[str, Any]] = {
    "exact": {},
    "greedy": {"method": "greedy"},
    "causal": {"is_causal": True},
}
TRANSPORT_LENGTHS = (256, 1024)
# Fewer than elsewhere, as there are a hundred solves to time.
RUNS_WITH_SOLVE = 3


class Call(NamedTuple):
    batch: int
    heads: int
    queries: int
    keys: int
    dim: int
    width: int
    key_heads: int | None = None
    padded: bool = False
    """To lengths from a quarter of the keys up."""
    causal: bool = False
    real: str = "float32"


CALLS = {
    "tiny": Call(1, 2, 16, 16, 16, 4),
    "short, padded": Call(64, 4, 32, 32, 32, 8, padded=True),
    "short, padded, causal": Call(64, 4, 32, 32, 32, 8, padded=True, causal=True),
    "padded": Call(16, 4, 128, 128, 64, 16, padded=True),
    "few queries": Call(2, 4, 64, 2048, 64, 64),
    "few keys": Call(2, 4, 2048, 77, 40, 16),
    "narrow heads": Call(1, 4, 1024, 1024, 13, 64),
    "odd heads": Call(1, 4, 1024, 1024, 119, 64),
    "grouped, causal": Call(1, 8, 1024, 1024, 128, 32, key_heads=2, causal=True),
    "bfloat16": Call(1, 4, 512, 512, 64, 32, real="bfloat16"),
}
PROMPTS = (64, 1024, 4096)
DECODED = 12


def _pinned(rows: Callable[..., list[Row]], *arguments: Any) -> list[Row]:
    """Left alone, the system may keep both of PyTorch's threads on one core for many seconds."""
    with mock.patch.dict(os.environ, OMP_PROC_BIND="true", OMP_PLACES="cores"):
        return in_new_process(rows, *arguments)


def _step(layer: Callable[..., Any], head: Factors, real: str = "float32") -> Callable[[], Any]:
    """One forward and backward pass, in which every head is a copy of this one."""
    import torch

    queries, keys = (torch.from_numpy(each).repeat(1, HEADS, 1, 1) for each in head)
    return _pass_over(layer, (queries, keys, torch.randn_like(keys)), real)


def _pass_over(layer: Callable[..., Any], tensors: Sequence[Any], real: str) -> Callable[[], Any]:
    import torch

    torch.set_num_threads(THREADS)
    inputs = [each.detach().to(getattr(torch, real)).requires_grad_() for each in tensors]
    upstream = torch.randn_like(inputs[0])
    return lambda: torch.autograd.grad(layer(*inputs), inputs, upstream)


def _dense_seconds(length: int, causal: bool = False, real: str = "float32") -> float:
    """On Gaussian inputs, whose weights are never denormal and so cost it least."""
    from torch.nn.functional import scaled_dot_product_attention

    layer = partial(scaled_dot_product_attention, is_causal=causal)
    return best_time(_step(layer, iid(length, length), real)).seconds


def _few_runs(step: Callable[[], Any]) -> float:
    runs = [timed(step).seconds]
    while len(runs) < RUNS_WITH_SOLVE and sum(runs) < ENOUGH_SECONDS / 2:
        runs.append(timed(step).seconds)
    return min(runs)


def _given_rows(heads: dict[str, Factors], length: int) -> list[Row]:
    import maskopt
    from maskopt.torch import SparseMask, balanced_attention

    dense = {real: _dense_seconds(length, real=real) for real in ("float32", "bfloat16")}
    rows = []
    for name, (queries, keys) in heads.items():
        mask = SparseMask.of(maskopt.balance(queries=queries, keys=keys, width=WIDTH))
        # Each head reads a mask of its own, as it would in a model.
        own = SparseMask(
            mask.row_start.repeat(1, HEADS, 1), mask.columns.repeat(1, HEADS, 1), length
        )
        for real, peer in dense.items():
            ours = best_time(
                _step(partial(balanced_attention, mask=own), heads[name], real)
            ).seconds
            details = {"type": real, "maskopt": duration(ours), "dense": duration(peer)}
            rows.append(Row(name, peer / ours, details))
    return rows


def _solved_rows(heads: dict[str, list[Factors]]) -> list[Row]:
    from maskopt.torch import balanced_attention

    dense = {c: [_dense_seconds(length, c) for length in LENGTHS] for c in (False, True)}
    rows = []
    for method, options in METHODS.items():
        layer = partial(balanced_attention, width=WIDTH, **options)
        for name, by_length in heads.items():
            report(f"{method} attention on {name}")
            ours = [_few_runs(_step(layer, head)) for head in by_length]
            gains = [peer / own for peer, own in zip(dense[method == "causal"], ours, strict=True)]
            cells = zip(LENGTHS, ours, gains, strict=True)
            details = {str(length): f"{duration(own)}, {gain:.2f}×" for length, own, gain in cells}
            wins = (str(length) for at, length in enumerate(LENGTHS) if min(gains[at:]) > 1)
            details = {"method": method, **details, "wins from": next(wins, "none")}
            rows.append(Row(name, gains[-1], details))
    return rows


def _transport_rows(heads: dict[str, list[Factors]]) -> list[Row]:
    from maskopt.torch import transport_attention

    dense = [_dense_seconds(length) for length in TRANSPORT_LENGTHS]
    rows = []
    for name, by_length in heads.items():
        for length, peer, head in zip(TRANSPORT_LENGTHS, dense, by_length, strict=True):
            ours = _few_runs(_step(transport_attention, head))
            details = {"tokens": str(length), "maskopt": duration(ours), "dense": duration(peer)}
            rows.append(Row(name, peer / ours, details))
    return rows


def _call_row(name: str, call: Call) -> Row:
    import torch
    from torch.nn.functional import scaled_dot_product_attention

    import maskopt
    from maskopt import torch as layers

    torch.manual_seed(0)
    q = torch.randn(call.batch, call.heads, call.queries, call.dim)
    k, v = torch.randn(2, call.batch, call.key_heads or call.heads, call.keys, call.dim)
    lengths = torch.randint(call.keys // 4, call.keys + 1, (call.batch, 1))
    real = (torch.arange(call.keys) < lengths)[:, None, None] if call.padded else None
    shared: dict[str, Any] = {"attn_mask": real, "is_causal": call.causal, "enable_gqa": True}

    def seconds(layer: Callable[..., Any], **options: Any) -> float:
        step = _pass_over(partial(layer, **{**shared, **options}), (q, k, v), call.real)
        return best_time(step).seconds

    # Padding on the right needs no mask beside `is_causal`, and dense attention takes only one.
    dense = seconds(scaled_dot_product_attention, attn_mask=None if call.causal else real)
    mask = layers.balanced_mask(q, k, width=call.width, **shared)
    given = seconds(layers.balanced_attention, mask=mask)
    solved = seconds(layers.balanced_attention, width=call.width)
    k = k.repeat_interleave(call.heads // k.shape[1], dim=1)
    items = [(q[b, :, :n], k[b, :, :n]) for b, n in enumerate(lengths)] if call.padded else [(q, k)]
    solve = partial(maskopt.balance, width=call.width, causal=call.causal, threads=THREADS)
    bare = sum(
        min(solve(queries=a, keys=b).seconds for _ in range(RUNS_WITH_SOLVE)) for a, b in items
    )
    details = {
        "batch × heads × queries × keys, d, w": "{} × {} × {} × {}, {}, {}".format(*call),
        "dense": duration(dense),
        "given mask": f"{dense / given:.2f}×",
        "transport": "" if call.causal else f"{dense / seconds(layers.transport_attention):.2f}×",
        "with the solve": duration(solved),
        "solver alone": duration(bare),
    }
    return Row(name, dense / solved, details)


def _call_rows() -> list[Row]:
    return [_call_row(name, call) for name, call in CALLS.items()]


def _decoding_rows() -> list[Row]:
    import torch
    import transformers

    from maskopt.torch import use_balanced_attention

    torch.set_num_threads(THREADS)
    torch.manual_seed(0)
    torch.set_grad_enabled(False)
    sizes = {"vocab_size": 64, "hidden_size": 512, "intermediate_size": 64, "num_hidden_layers": 1}
    config = transformers.LlamaConfig(num_attention_heads=HEADS, num_key_value_heads=2, **sizes)
    model = transformers.LlamaModel(config).eval()

    def seconds(prompt: int) -> list[float]:
        """For the prompt, the first token after it, and a later one."""
        cache = transformers.DynamicCache()
        pieces = torch.randint(64, (1, prompt + DECODED)).split([prompt] + [1] * DECODED, dim=1)
        whole, first, *later = (timed(partial(model, each, cache=cache)).seconds for each in pieces)
        return [whole, first, min(later)]

    def best(prompt: int) -> list[float]:
        return list(map(min, *(seconds(prompt) for _ in range(RUNS_WITH_SOLVE))))

    dense = [best(prompt) for prompt in PROMPTS]
    use_balanced_attention(model, WIDTH)
    rows = []
    for prompt, peer in zip(PROMPTS, dense, strict=True):
        ours = best(prompt)
        cells = zip(("prompt", "first token", "later token"), ours, peer, strict=True)
        details = {name: f"{duration(own)} / {duration(other)}" for name, own, other in cells}
        rows.append(Row(f"{prompt} tokens", peer[2] / ours[2], details))
    return rows


def _on_own_inputs(rows: Callable[[], list[Row]], title: str, _: Sequence[Family]) -> list[Table]:
    return [Table(title, Target("speed-up", 1), _pinned(rows))]


def given_mask(title: str, families: Sequence[Family]) -> list[Table]:
    tables = []
    for length, target in GIVEN_TARGETS.items():
        heads = {family.name: family.draw(length, length) for family in families}
        rows = _pinned(_given_rows, heads, length)
        tables.append(Table(f"{title}, {length} tokens", Target("speed-up", target), rows))
    return tables


def _with_solve(
    rows: Callable[..., list[Row]], lengths: Sequence[int], title: str, families: Sequence[Family]
) -> list[Table]:
    heads = {each.name: [each.draw(length, length) for length in lengths] for each in families}
    return [Table(title, Target("speed-up", 1), _pinned(rows, heads))]


CASES = (
    Case("attention-given", "Attention on a given mask", given_mask, every_head=False),
    Case(
        "attention-solved",
        "Balanced attention with its solve",
        partial(_with_solve, _solved_rows, LENGTHS),
        every_head=False,
    ),
    Case(
        "attention-transport",
        "Transport attention with its solve",
        partial(_with_solve, _transport_rows, TRANSPORT_LENGTHS),
        every_head=False,
    ),
    Case("attention-shapes", "Attention in other shapes", partial(_on_own_inputs, _call_rows)),
    Case(
        "attention-decoding",
        "Decoding with a cache, balanced / dense",
        partial(_on_own_inputs, _decoding_rows),
    ),
)
