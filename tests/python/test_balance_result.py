"""What a result and a proof offer."""

import doctest
import gc
import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import maskopt
from balance_oracles import assert_optimal, assert_same_mask, hot_scores, refute_and_check

SCORES = hot_scores(0, 200, 160)


def test_mask_and_indices_are_one_set_of_columns():
    result = maskopt.balance(SCORES, width=6)
    assert isinstance(result.mask, sparse.csr_array)
    assert result.mask.has_canonical_format
    np.testing.assert_array_equal(result.indices, result.mask.nonzero()[1].reshape(200, 6))
    assert np.shares_memory(result.indices, result.mask.indices)


def test_arrays_outlive_their_result():
    expected = maskopt.balance(SCORES, width=6).indices.copy()
    indices = maskopt.balance(SCORES.copy(), width=6).indices
    gc.collect()
    maskopt.balance(-SCORES, width=6)
    np.testing.assert_array_equal(indices, expected)


def test_shorter_rows_of_indices_end_in_minus_one():
    result = maskopt.balance([[3, 2, 1], [1, 2, 3], [1, 1, 1]], width=[2, 1, 0])
    assert result.indices.tolist() == [[0, 1], [2, -1], [-1, -1]]


def test_the_trace_is_a_table_of_the_iterations():
    result = maskopt.balance(SCORES, width=6)
    trace = pd.DataFrame(result.trace)
    assert list(trace.columns[:3]) == ["item", "stage", "seconds"]
    assert len(trace) >= result.iterations > 0
    assert trace.seconds.is_monotonic_increasing
    assert 0 < trace.seconds.iloc[-1] <= result.seconds


@pytest.mark.parametrize("options", [{}, {"window": 1}, {"classes": 3}, {"max_load": 9}])
@pytest.mark.parametrize("keys", [160, 3000])
def test_traced_bounds_fall_to_the_optimum(options, keys):
    scores = hot_scores(0, 200, keys)
    plain = maskopt.balance(scores, width=6, **options)
    result = maskopt.balance(scores, width=6, trace_bounds=True, **options)
    assert_same_mask(result, plain)
    assert pd.DataFrame(plain.trace).bound.isna().all()
    bounds = pd.DataFrame(result.trace).bound
    assert (bounds >= result.objective - 1e-4).all()
    assert bounds.iloc[-1] == pytest.approx(result.bound)
    assert bounds.iloc[-2] - result.objective < (bounds.iloc[0] - result.objective) / 10


def test_a_result_pickles():
    result = maskopt.balance(SCORES, width=6)
    restored = pickle.loads(pickle.dumps(result))
    assert_optimal(restored, SCORES, width=6)
    pd.testing.assert_frame_equal(pd.DataFrame(restored.trace), pd.DataFrame(result.trace))
    assert_same_mask(maskopt.balance(SCORES, width=6, warm_start=restored), result)


def test_a_proof_pickles():
    proof = refute_and_check(SCORES, width=6, max_load=1)
    restored = pickle.loads(pickle.dumps(proof))
    assert str(restored) == str(proof)
    np.testing.assert_equal(vars(restored), vars(proof))


def test_the_repr_is_one_short_line():
    text = repr(maskopt.balance(SCORES, width=6))
    assert text.startswith("BalanceResult(status='optimal', shape=(200, 160), ")
    assert len(text) < 120


def test_the_package_carries_its_types():
    folder = Path(maskopt.__file__).parent
    assert (folder / "py.typed").exists() and (folder / "_core.pyi").exists()


@pytest.mark.parametrize("page", ["python.md", "balance-options.md"])
def test_the_examples_of_the_manual(page):
    text = (Path(__file__).parents[2] / "docs" / page).read_text().replace("```", "")
    examples = doctest.DocTestParser().get_doctest(text, {}, page, page, 0)
    failed, attempted = doctest.DocTestRunner().run(examples)
    assert failed == 0 < attempted
