"""Every option of `balance` on the command line, and what `verify` makes of its results."""

import numpy as np
import pytest
from scipy import sparse

import maskopt
from program import gaussian

LABELS = np.arange(36) % 3 * 5
CASES = {
    "--classes 4": {"classes": 4},
    "--classes position:5": {"classes": "position:5"},
    "--classes labels.csv --max-load 12": {"classes": LABELS, "max_load": 12},
    "--locality 6": {"locality": 6},
    "--window 1 --global-keys 2": {"window": 1, "global_keys": 2},
    "--window 0 --classes 3 --locality 2": {"window": 0, "classes": 3, "locality": 2},
    "--block 3 --window 1": {"block": 3, "window": 1},
    "--most-even --min-load 0": {"most_even": True, "min_load": 0},
    "--method greedy --classes 2": {"method": "greedy", "classes": 2},
    "--method greedy": {"method": "greedy"},
    "--causal": {"causal": True},
    "--causal --max-load 9 --window 1 --global-keys 1 --locality 3": {
        "causal": True,
        "max_load": 9,
        "window": 1,
        "global_keys": 1,
        "locality": 3,
    },
}


def rewrite(path, mask):
    members = dict(np.load(path)) | {"indptr": mask.indptr, "indices": mask.indices}
    np.savez(path, **members | {"data": np.ones(mask.nnz, bool)})


@pytest.mark.parametrize("flags", CASES)
@pytest.mark.parametrize("form", ["--scores s.npy", "--queries q.npy --keys k.npy"])
def test_flags_match_keywords_and_verify(cli, flags, form):
    queries, keys = gaussian(2, 36, 4), gaussian(2, 36, 4, seed=1)
    scores = queries @ keys.swapaxes(1, 2) / 2
    for name, array in {"q": queries, "k": keys, "s": scores}.items():
        np.save(name, array)
    np.savetxt("labels.csv", LABELS, "%d")
    expected = maskopt.balance(scores, width=7, **CASES[flags])
    inputs = f"{form} --width 7 {flags}"
    report = cli.report(f"balance {inputs} -o mask.npz --plot mask.png")
    assert report["status"] == expected.status
    assert (sparse.load_npz("mask.npz") != expected.mask).nnz == 0
    assert np.load("mask.npz")["key_prices"].shape == expected.key_prices.shape

    verdict = cli.report(f"verify mask.npz {inputs}")
    assert verdict["status"] in (expected.status, "optimal")
    assert verdict["objective"] == pytest.approx(expected.objective, rel=1e-12)
    assert (verdict["min_load"], verdict["max_load"]) == (expected.min_load, expected.max_load)
    warm = cli.report(f"balance {inputs} --warm-start mask.npz")
    assert warm["bound"] >= expected.objective - 1e-9


@pytest.mark.parametrize(
    ("flags", "reason"),
    [
        ("--classes 3", "prices"),
        ("--window 1", "which is forced"),
        ("--locality 50", "gap"),
        ("--causal", "forbidden"),
    ],
)
def test_a_plain_mask_fails_under_an_option(cli, flags, reason):
    np.save("s", gaussian(30, 30))
    cli.report("balance --scores s.npy --width 6 -o mask.npz")
    assert reason in cli.report(f"verify mask.npz --scores s.npy --width 6 {flags}", 1)["reason"]


def test_verify_counts_the_loads_in_each_class(cli):
    np.save("s", gaussian(30, 30))
    inputs = "--scores s.npy --width 6 --classes position:3"
    cli.report(f"balance {inputs} -o mask.npz")
    assert np.load("mask.npz")["query_classes"].tolist() == [0] * 10 + [1] * 10 + [2] * 10
    rewrite("mask.npz", maskopt.balance(np.load("s.npy"), width=6).mask)
    assert "in class" in cli.report(f"verify mask.npz {inputs}", 1)["reason"]


@pytest.mark.parametrize("classes", ["", "--classes position:2"])
def test_verify_rejects_a_mask_that_is_not_most_even(cli, classes):
    scores = gaussian(24, 12)
    scores[:15, 3:] = -np.inf
    np.save("s", scores)
    inputs = f"--scores s.npy --width 2 {classes}"
    cli.report(f"balance {inputs}", 3)
    assert cli.report(f"balance {inputs} --most-even -o mask.npz")["max_load"] == 10
    assert cli.report(f"verify mask.npz {inputs} --most-even")["status"] == "optimal"
    rewrite("mask.npz", maskopt.balance(scores, width=2, max_load=11).mask)
    assert "outside" in cli.report(f"verify mask.npz {inputs} --most-even", 1)["reason"]


def test_a_greedy_result_is_accepted_as_feasible(cli):
    np.save("s", gaussian(200, 200))
    report = cli.report("balance --scores s.npy --width 16 --method greedy -o mask.npz")
    verdict = cli.report("verify mask.npz --scores s.npy --width 16")
    assert verdict["status"] == "feasible"
    assert report["objective"] < verdict["bound"] <= report["bound"]


def test_tiles_come_with_their_transpose(cli):
    np.save("s", gaussian(30, 45))
    cli.report("balance --scores s.npy --width 3 --block 4 -o mask.npz")
    saved, by_key = np.load("mask.npz"), sparse.load_npz("mask.npz").T.tocsr()
    assert by_key.shape == (12, 8) and saved["block"] == 4
    for name in ("indptr", "indices"):
        assert saved[name].dtype == saved[f"transpose_{name}"].dtype == np.int32
        np.testing.assert_array_equal(saved[f"transpose_{name}"], getattr(by_key, name))


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--causal --block 2", "--causal cannot be combined with --block"),
        ("--causal --classes 2", "--causal cannot be combined with --classes"),
        ("--causal --most-even", "--causal cannot be combined with --most-even"),
        ("--causal --method greedy", "--causal cannot be combined with --method greedy"),
        ("--window 3", "with --window 3, row 3 must keep 7 keys, but its width is 4"),
        ("--global-keys 5", "with --global-keys 5, row 0 must keep 5 keys"),
        ("--window -1", "--window"),
        ("--block 0", "block is 0"),
        ("--locality nan", "--locality must be"),
        ("--classes position:x", "K in --classes must be a whole number"),
        ("--classes 2.5", "K in --classes must be a whole number"),
        ("--method fast", "--method"),
    ],
)
def test_clashes_are_refused_by_name(cli, flags, message):
    np.save("s", gaussian(16, 16))
    assert message in cli.refusal(f"balance --scores s.npy --width 4 {flags}")


def test_the_proof_names_the_window_and_the_class(cli):
    np.save("s", gaussian(32, 32))
    proof = cli.report("balance --scores s.npy --width 8 --window 3 --classes position:4", 3)[
        "proof"
    ]
    assert "window 3" in proof["message"] and "class" in proof["message"]
