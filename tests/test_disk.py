"""Keep little, say how much, and name a full disk."""

import os
import shutil
import subprocess

import pytest

from conftest import lacking
from snakelm.errors import SnakelmError
from snakelm.preflight.disk import disk_needed, weights_in_name
from snakelm.preflight.jobs import Planned
from snakelm.runtime import checkpoints
from snakelm.runtime.inventory import Stored
from support import compute, plan_of, prepare, runs_of, snakemake, tiny


@pytest.mark.parametrize(("spare", "kept"), [(10, [2, 3]), (9, [3])])
def test_only_a_small_checkpoint_keeps_the_one_before(tmp_path, monkeypatch, spare, kept):
    monkeypatch.setattr(checkpoints, "SPARE_BYTES", spare * 1000)
    saved = checkpoints.Checkpoints(tmp_path)
    for step in (1, 2, 3):
        saved.folder(step).mkdir(parents=True)
        (saved.folder(step) / "weights").write_bytes(bytes(9500))
        saved.seal(step, {})
    assert sorted(saved.root.iterdir()) == list(map(saved.folder, kept))


def test_sizes_are_read_from_names():
    names = [
        "Qwen/Qwen2.5-3B-Instruct",
        "a/Llama-3.1-8B",
        "a/SmolLM2-135M",
        "a/Qwen3-30B-A3B",
        "a/b-100k",
    ]
    assert list(map(weights_in_name, names)) == [3e9, 8e9, 135e6, 30e9, 1e8]


def test_the_estimate_is_what_a_run_leaves(tmp_path, tiny_model):
    shop = {"model": str(tiny_model), "warm_start": None, "filters": "nofilter", "steps": 1}
    plan = plan_of(tiny(tmp_path, "webshop", webshop=shop))
    (run,) = runs_of(plan, "train_shopper")
    expected = disk_needed([Planned(run.order, True, {}, None, [])]).lasting
    compute(plan, run)
    assert Stored(run.folder).size == pytest.approx(expected, rel=0.1)


def test_a_study_that_cannot_fit_is_refused_before_any_job(tmp_path):
    config = tiny(tmp_path / "r", "webshop", webshop={"model": "hf://a/huge-9000000B"})
    status, output = snakemake(config=config)
    assert status == 1 and "GB free" in output and not list(tmp_path.glob("r/store/*/"))


@pytest.fixture
def small_disk(tmp_path):
    if not shutil.which("mount") or subprocess.call(
        ["mount", "-t", "tmpfs", "-o", "size=40m", "none", tmp_path]
    ):
        lacking("a small disk needs the right to mount")
    yield tmp_path
    subprocess.run(["umount", "--lazy", tmp_path], check=True)


@pytest.mark.parametrize("stage", ["warm_start_shopper", "train_shopper"])
def test_a_full_disk_is_named_leaves_no_half_model_and_loses_nothing(small_disk, stage):
    """The first fails as it writes its model, and the second at its checkpoint."""
    plan = plan_of(tiny(small_disk, "webshop", webshop={"filters": "nofilter"}))
    (run,) = runs_of(plan, stage)
    folder, filler = prepare(plan, run), small_disk / "filler"
    with filler.open("wb") as stream:
        os.posix_fallocate(stream.fileno(), 0, shutil.disk_usage(small_disk).free - 500_000)
    with pytest.raises(SnakelmError, match="A disk is full"):
        compute(plan, run)
    assert not (folder / "model").exists() and "disk is full" in Stored(folder).detail
    filler.unlink()
    compute(plan, run)
    assert (folder / "model/model.safetensors").exists()
