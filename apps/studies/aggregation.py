"""What mask · values costs as a dense product, as CSR and as a block plan."""

import operator
import pickle
import warnings
from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from scipy import sparse
from torch import Tensor

import maskopt

from . import measure

Masks = NDArray[np.bool_]
"""[heads, queries, keys]"""

# Resident memory is counted in too coarse a unit for one small mask.
_COPIES = 16
_INDEX_BYTES = 4

# At import, so that it holds in the process that measures memory too.
warnings.filterwarnings("ignore", "Sparse (CSR tensor support|invariant checks)")


class Product(NamedTuple):
    multiply: Any
    """Takes the mask and the values."""
    mask: Any
    values: Any
    mask_bytes: int


def joined(masks: Masks) -> Any:
    """The heads along one diagonal, so that a single call serves them all."""
    return sparse.block_diag(list(map(sparse.csr_array, masks)), format="csr")


def first_terms(mask: Any, terms: int) -> maskopt.BlockPlan:
    """The closest plan of so many terms, without what they miss."""
    threads = torch.get_num_threads()
    plan = maskopt.decompose(mask, max_terms=terms, rectangle_penalty=0, threads=threads)
    return plan.without_residual()


def compare(masks: Masks, values: Tensor, terms: Sequence[int]) -> list[dict[str, Any]]:
    """`values` is [heads, keys, dim]. Everything runs on one thread of the CPU."""
    dense = torch.from_numpy(masks).float()
    exact = (dense.double() @ values.double()).flatten(0, 1).numpy()
    mask, rows = joined(masks), values.flatten(0, 1).contiguous()

    def measured(product: Product) -> dict[str, float]:
        call = partial(product.multiply, product.mask, product.values)
        error = np.linalg.norm(np.asarray(call()).reshape(exact.shape) - exact)
        return {
            "output error": float(error / np.linalg.norm(exact)),
            "µs": 1e3 * measure.milliseconds(call),
            "mask kB": product.mask_bytes / 1e3,
        }

    def planned(plan: maskopt.BlockPlan) -> Product:
        multiply = partial(maskopt.BlockPlan.aggregate, threads=1)
        return Product(multiply, plan, rows.numpy(), plan.plan_bytes)

    decompose = partial(maskopt.decompose, mask, threads=1)
    products = {
        "dense": Product(torch.bmm, dense, values, dense.nbytes),
        "CSR": _csr(mask, rows, dropped=0),
        "plan": planned(decompose()),
    }
    results: list[dict[str, Any]] = [
        {"method": method, **measured(product), "peak kB": _peak_kilobytes(product)}
        for method, product in products.items()
    ]
    results[-1]["set-up ms"] = measure.milliseconds(decompose)
    for count in terms:
        plan = first_terms(mask, count)
        matched = _csr(mask, rows, dropped=round(plan.mask_error**2))
        results.append({"method": "terms", "L": count, **measured(planned(plan))})
        results.append({"method": "thinned CSR", "L": count, **measured(matched)})
    return results


def _csr(mask: Any, values: Tensor, dropped: int) -> Product:
    """PyTorch's, which is faster than SciPy's. Its size is counted without the stored ones."""
    thinned = mask.astype(np.float32)
    thinned.data[np.random.default_rng(0).permutation(mask.nnz)[:dropped]] = 0
    thinned.eliminate_zeros()
    indices = [torch.from_numpy(each).int() for each in (thinned.indptr, thinned.indices)]
    csr = torch.sparse_csr_tensor(*indices, thinned.data, mask.shape, check_invariants=True)
    return Product(operator.matmul, csr, values, _INDEX_BYTES * sum(map(len, indices)))


def _peak_kilobytes(product: Product) -> float:
    held = partial(_hold, product._replace(mask=pickle.dumps(product.mask)))
    return 1e3 * measure.peak_megabytes(held) / _COPIES


def _hold(product: Product) -> list[tuple[Any, Any]]:
    """Copies of a pickled mask, each with its output."""
    masks = [pickle.loads(product.mask) for _ in range(_COPIES)]
    return [(mask, product.multiply(mask, product.values)) for mask in masks]
