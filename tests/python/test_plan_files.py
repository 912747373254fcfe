"""Plans as Python saves and loads them."""

import itertools
import pickle
import resource
import zipfile

import numpy as np
import pytest

import maskopt
from block_masks import MASKS, rectangles


@pytest.fixture
def path(tmp_path):
    """That of a saved plan."""
    maskopt.decompose(np.tri(5)).save(tmp_path / "plan.npz")
    return tmp_path / "plan.npz"


def test_plans_save_load_and_pickle(path):
    mask = MASKS["rectangles"]
    plan = maskopt.decompose(mask, max_terms=3)
    plan.save(path)
    assert np.array_equal(maskopt.BlockPlan.load(path) @ np.eye(150), mask)
    assert np.array_equal(pickle.loads(pickle.dumps(plan.T)) @ np.eye(150), mask.T)
    # The terms alone are enough, as when a later release has written the schedule.
    np.savez(path, **{**plan.members(), "schedule_format": 2, "step_ptr": [-5]})
    assert np.array_equal(maskopt.BlockPlan.load(path) @ np.eye(150), mask)
    path.write_bytes(path.read_bytes()[:500])
    with pytest.raises(ValueError, match=r"plan\.npz"):
        maskopt.BlockPlan.load(path)


def test_a_damaged_plan_is_refused_or_harmless(path):
    mask = rectangles(30, 5)
    members = maskopt.decompose(mask, max_terms=2).members()
    del members["maskopt_format"]
    rng = np.random.default_rng(0)
    refused = 0
    for name, change in itertools.product(members, (-(2**31), -1, 1, 7, 2**30, 2**40, None)):
        damaged = members[name].astype(np.int64)
        damaged[rng.integers(damaged.size)] += change or 0
        np.savez(path, **{**members, name: damaged if change else damaged[:0]})
        try:
            plan = maskopt.BlockPlan.load(path)
        except ValueError:
            refused += 1
        else:
            assert np.array_equal((plan @ np.eye(plan.shape[1], 30))[:30], mask[: plan.shape[0]])
    assert refused > 80


def test_damaged_bytes_are_refused_or_harmless(path):
    np.savez_compressed(path, **maskopt.BlockPlan.load(path).members())
    whole = path.read_bytes()
    for at in range(0, len(whole), 11):
        path.write_bytes(whole[:at] + bytes([whole[at] ^ 1 << at % 8]) + whole[at + 1 :])
        try:
            plan = maskopt.BlockPlan.load(path)
        except ValueError as error:
            assert "plan.npz" in str(error)
        else:
            assert np.array_equal(plan @ np.eye(5), np.tri(5))


def test_false_headers_pickles_and_later_formats_are_refused(path):
    members = maskopt.BlockPlan.load(path).members()
    np.savez(path, **{**members, "rows": np.array([None])})
    with pytest.raises(ValueError, match="Object arrays"):
        maskopt.BlockPlan.load(path)
    np.savez(path, **{**members, "maskopt_format": 2})
    with pytest.raises(ValueError, match="reads format 1"):
        maskopt.BlockPlan.load(path)
    with zipfile.ZipFile(path, "w") as archive, archive.open("rows.npy", "w") as member:
        header = {"descr": "<i4", "fortran_order": False, "shape": (10**12,)}
        np.lib.format.write_array_header_1_0(member, header)
    with pytest.raises(ValueError, match=r"plan\.npz"):
        maskopt.BlockPlan.load(path)


def test_a_small_file_that_unpacks_to_a_huge_one_is_refused(path):
    with (
        zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive,
        archive.open("rows.npy", "w") as member,
    ):
        np.lib.format.write_array(member, np.zeros(2**25 + 1, np.int64))
    with pytest.raises(ValueError, match=r"plan\.npz: unpacks to \d+ bytes"):
        maskopt.BlockPlan.load(path)
    with zipfile.ZipFile(path, "w", zipfile.ZIP_BZIP2) as archive:
        archive.writestr("rows.npy", bytes(100))
    with pytest.raises(ValueError, match="method"):
        maskopt.BlockPlan.load(path)


def test_a_failed_save_leaves_the_old_file_whole(path, monkeypatch):
    before, plan = path.read_bytes(), maskopt.decompose(np.tri(300))
    # To the writer, this is a full disk.
    usual = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (5000, usual[1]))
    try:
        with pytest.raises(OSError, match="too large"):
            plan.save(path)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, usual)

    def press_ctrl_c(*_, **__):
        raise KeyboardInterrupt

    monkeypatch.setattr(np.lib.format, "write_array", press_ctrl_c)
    with pytest.raises(KeyboardInterrupt):
        plan.save(path)
    assert list(path.parent.iterdir()) == [path] and path.read_bytes() == before


def test_saving_keeps_a_file_private(path):
    path.chmod(0o600)
    maskopt.decompose(np.tri(3)).save(path)
    assert path.stat().st_mode & 0o777 == 0o600 and maskopt.BlockPlan.load(path).shape == (3, 3)
