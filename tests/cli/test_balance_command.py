"""The flags of `maskopt balance`, its reports and its exit statuses."""

from pathlib import Path
from typing import Any

import numpy as np
import pytest
from scipy import sparse

from program import Program, gaussian, optimum

SCORES = gaussian(12, 8)


def test_the_report_and_the_result_file(cli: Program) -> None:
    np.save("s.npy", SCORES)
    report = cli.report("balance --scores s.npy --width 3 -o mask.npz")
    keys = {"status", "seconds", "objective", "bound", "min_load", "max_load", "iterations"}
    assert set(report) == keys
    assert (report["min_load"], report["max_load"]) == (4, 5)
    assert report["bound"] == pytest.approx(optimum(SCORES, 3))
    result = np.load("mask.npz")
    assert result["maskopt_format"] == 1
    assert result["key_prices"].shape == (8,)
    mask = sparse.load_npz("mask.npz").toarray()
    reduced = SCORES - result["key_prices"]
    worst_kept = np.where(mask, reduced, np.inf).min(axis=1)
    assert np.all(worst_kept >= np.where(mask, -np.inf, reduced).max(axis=1) - 1e-9)
    lines = cli.run("balance --scores s.npy --width 3").stdout.splitlines()
    assert lines[0].split() == ["status", "optimal"]
    assert float(lines[1].split()[1]) == pytest.approx(report["objective"])


def test_load_bounds(cli: Program) -> None:
    np.save("s.npy", SCORES)
    most = np.array([0, 9, 2, 9, 3, 9, 9, 9])
    np.save("most.npy", most)
    inputs = "--scores s.npy --width 3"
    cli.solves(f"{inputs} --min-load 4", optimum(SCORES, 3, least=4))
    cli.solves(f"{inputs} --max-load 5", optimum(SCORES, 3, most=5))
    cli.solves(f"{inputs} --max-load most.npy", optimum(SCORES, 3, most=most))
    cli.solves(f"{inputs} --min-load 3 --max-load 6", optimum(SCORES, 3, 3, 6))


@pytest.mark.parametrize("key_axes", [(2, 4), (2, 2), (2, 1), (4,), ()])
def test_batches_share_keys(cli: Program, key_axes: tuple[int, ...]) -> None:
    queries, keys = gaussian(2, 4, 19, 3), gaussian(*key_axes, 9, 3, seed=1).astype(np.float32)
    np.savez("qk.npz", q=queries, k=keys)
    if key_axes == (2, 2):
        keys = keys.repeat(2, axis=1)
    scores = queries @ keys.swapaxes(-1, -2) / np.sqrt(3)
    mask = cli.solves("--queries qk.npz:q --keys qk.npz:k --width 2", optimum(scores, 2))
    assert scores.reshape(-1, 9)[mask].sum() == pytest.approx(optimum(scores, 2))
    assert np.load("mask.npz")["key_prices"].shape == (2, 4, 9)


@pytest.mark.parametrize("shape", [(5, 8), (3, 5, 8), (2, 1, 5, 8), (2, 1, 1, 8), (8,), (5, 1)])
def test_a_mask_is_broadcast(cli: Program, shape: tuple[int, ...]) -> None:
    queries, keys = gaussian(2, 3, 5, 4), gaussian(2, 3, 8, 4, seed=1)
    scores = queries @ keys.swapaxes(-1, -2) / 2
    allowed = np.arange(1, np.prod(shape) + 1).reshape(shape) % 7 != 0
    np.savez("in.npz", q=queries, k=keys, s=scores, allowed=allowed)
    stacked = np.broadcast_to(allowed, scores.shape).reshape(-1, 8)
    sparse.save_npz("stacked.npz", sparse.csr_array(stacked))
    best = optimum(np.where(allowed, scores, -np.inf), 2, most=2)
    for source in ("--scores in.npz:s", "--queries in.npz:q --keys in.npz:k"):
        for mask in ("in.npz:allowed", "stacked.npz"):
            cli.solves(f"{source} --allowed {mask} --width 2 --max-load 2", best)


@pytest.mark.parametrize("shape", [(0, 4), (1, 1), (2, 50)])
def test_extreme_shapes(cli: Program, shape: tuple[int, int]) -> None:
    scores = gaussian(*shape)
    np.save("s.npy", scores)
    mask = cli.solves(f"--scores s.npy --width {shape[1]}", scores.sum())
    assert mask.shape == shape
    assert cli.run(f"balance --scores s.npy --width {shape[1]} --plot p.png").returncode == 0


def test_a_warm_start_keeps_the_optimum(cli: Program) -> None:
    np.savez("s.npz", old=SCORES, new=SCORES + gaussian(12, 8, seed=1) / 10, other=SCORES.T)
    cli.report("balance --scores s.npz:old --width 3 -o mask.npz")
    warm = "--width 3 --warm-start mask.npz"
    report = cli.report(f"balance --scores s.npz:new {warm} -o mask.npz")
    assert report["objective"] == pytest.approx(optimum(np.load("s.npz")["new"], 3))
    assert "prices for 8 keys" in cli.refusal(f"balance --scores s.npz:other {warm}")


def test_threads_do_not_change_the_file(cli: Program) -> None:
    np.save("s.npy", gaussian(300, 200).round())
    for threads in (1, 3):
        cli.report(f"balance --scores s.npy --width 7 --threads {threads} -o {threads}.npz")
    assert Path("1.npz").read_bytes() == Path("3.npz").read_bytes()


def test_infeasible(cli: Program) -> None:
    scores = gaussian(4, 4)
    scores[:3, 2:] = -np.inf
    np.save("s.npy", scores)
    command = "balance --scores s.npy --width 1 --max-load 1 -o mask.npz --plot p.png"
    report = cli.report(command, status=3)
    assert (report["status"], report["objective"]) == ("infeasible", None)
    assert (report["proof"]["rows"], report["proof"]["keys"]) == ([0, 1, 2], [0, 1])
    assert (report["proof"]["need"], report["proof"]["room"]) == (3, 2)
    assert report["proof"]["message"] in cli.run(command).stderr
    assert [path.name for path in Path().iterdir()] == ["s.npy"]


def test_time_limit(cli: Program) -> None:
    np.save("q.npy", gaussian(4000, 8))
    command = "balance --queries q.npy --keys q.npy --width 8 --time-limit 1e-9 -o mask.npz"
    assert cli.report(command, status=4)["status"] == "time_limit"
    assert not Path("mask.npz").exists()


@pytest.mark.parametrize("value", [np.nan, np.inf])
def test_a_score_that_is_not_a_number(cli: Program, value: Any) -> None:
    np.save("s.npy", SCORES)
    cli.report("balance --scores s.npy --width 3 -o mask.npz")
    scores = SCORES.copy()
    scores[7, 5] = scores[9, 1] = value
    np.save("s.npy", scores)
    for command in ("balance", "verify mask.npz"):
        refusal = cli.refusal(f"{command} --scores s.npy --width 3")
        assert "s.npy: " in refusal
        assert "row 7, column 5" in refusal


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("--scores s.npy", "--width"),
        ("--width 1", "exactly one of"),
        ("--scores s.npy --edges s.npy --width 1", "exactly one of"),
        ("--queries s.npy --width 1", "--keys"),
        ("--queries s.npy --keys t.npy --width 1", "12 x 8 do not fit keys of 8 x 12"),
        ("--scores s.npy --width 1.5", "whole number"),
        ("--scores s.npy --width -1", "whole number"),
        ("--scores s.npy --width w.npy", "w.npy: holds 3 numbers"),
        ("--scores s.npy --width 1 --min-load 3 --max-load 2", "exceeds"),
        ("--scores s.npy --width 1 --allowed t.npy", "the mask is 8 x 12"),
        ("--scores s.npy --width 1 --time-limit -1", "--time-limit"),
        ("--scores s.npy --width 1 --header maybe", "--header"),
        ("--scores absent.npy --width 1", "absent.npy: cannot be read"),
        ("--scores s.xlsx --width 1", "must end in"),
    ],
)
def test_bad_arguments(cli: Program, arguments: str, message: str) -> None:
    np.save("s.npy", SCORES)
    np.save("t.npy", np.ones((8, 12)))
    np.save("w.npy", [1, 2, 3])
    assert message in cli.refusal(f"balance {arguments}")


def test_demo(cli: Program) -> None:
    report = cli.report("demo")
    head = np.load(Path(__file__).parents[2] / "apps/cli/demo/head.npy").astype(np.float64)
    scores = head[0] @ head[1].T / 8
    top = np.argsort(-scores)[:, :64]
    chance = 64 * scores.mean(axis=1).sum()
    lead = np.take_along_axis(scores, top, axis=1).sum() - chance
    assert (report["max_load_before"], report["max_load"]) == (np.bincount(top.ravel()).max(), 64)
    assert report["score_kept"] == pytest.approx((report["objective"] - chance) / lead)
    np.savez("head.npz", q=head[0], k=head[1])
    cli.solves("--queries head.npz:q --keys head.npz:k --width 64", report["objective"])
    assert Path("maskopt-demo/balance.png").read_bytes().startswith(b"\x89PNG")
    assert "busiest key" in cli.run("demo other/folder").stdout
    assert Path("other/folder/balance.png").exists()
