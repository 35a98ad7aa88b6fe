import json
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from itertools import combinations

import pytest

from snakelm.config import load_settings
from snakelm.errors import SnakelmError
from snakelm.preflight.checks import check_jobs
from snakelm.preflight.cost import service_units
from snakelm.preflight.jobs import Planned
from snakelm.runtime import site
from snakelm.runtime.paths import LIBRARY
from snakelm.runtime.site import Allocation, Site, choose_allocation
from support import (
    DELTA,
    IMPATIENT,
    ask,
    compute,
    lines_of,
    plan_of,
    prepare,
    release,
    rows_of,
    run_all,
    runs_of,
    snakelm,
    snakemake,
    tiny,
    wait_for,
)

STABLE_PATHS = [
    *(f"dna/runs/one_motif/evolen/lr0.001/seed1/{n}" for n in ("result.json", "model/config.json")),
    *(f"dna/runs/one_motif/evolen/lr0.001/seed2/predictions-{n}.csv" for n in ("dev", "test")),
    "dna/selected/one_motif/model/model.safetensors",
    *(f"collab/runs/default/vanilla/seed0/{name}.jsonl" for name in ("sessions", "grades")),
    *(f"collab/reflector/seed0/{name}/model/config.json" for name in ("sft", "grpo")),
    *(
        f"webshop/runs/default/topk25/seed0/{n}"
        for n in ("result.json", "model", "metrics.jsonl", "episodes")
    ),
]
on_slurm = pytest.mark.xdist_group("slurm")


def test_the_allocation_is_found_or_named():
    one, two = ["ab-delta-cpu", "ab-delta-gpu", "noalloc"], ["ab-delta-gpu", "cd-delta-gpu"]
    assert choose_allocation(one, None) == Allocation("ab-delta-gpu", "ab-delta-cpu")
    assert (
        choose_allocation(two, "cd")
        == choose_allocation(two, "cd-delta-gpu")
        == Allocation("cd-delta-gpu")
    )
    assert choose_allocation(["lab"], None) == Allocation("lab", "lab")
    with pytest.raises(SnakelmError, match=r"account: must be set.*yours: ab, cd"):
        choose_allocation(two, None)


def test_without_a_cpu_account_cpu_rules_take_a_spare_gpu(tmp_path, monkeypatch):
    monkeypatch.setattr(site, "_own_accounts", lambda: ["ab-delta-gpu"])
    place = Site(None, "cpu", {"slurm_partition": "cpu", "spare_gpu_partition": "a40"}, False)
    expected = {"gres": "gpu:1", "slurm_account": "ab-delta-gpu", "slurm_partition": "a40"}
    assert place.cpu_job().items() >= expected.items()


def test_the_largest_share_is_charged():
    job = {
        "slurm_partition": "gpuA100x4-preempt",
        "gpu": 1,
        "threads": 8,
        "mem_mb": 125_000,
        "runtime": 180,
    }
    assert service_units(job, 1) == 2 * 0.5 * 3


def test_models_that_cannot_fit_are_refused_before_submission(tmp_path):
    collab = {"methods": "vanilla", "user": {"model": "hf://a/70b", "tensor_parallel": 4}}
    plan = plan_of(
        config := tiny(tmp_path, "collab", device="cuda", engine="embedded", collab=collab)
    )
    due = [Planned(run.order, True, {"gpu": 4}, None, []) for run in runs_of(plan, "run_sessions")]
    with pytest.raises(SnakelmError, match="need 5 GPUs, and the rule run_sessions gets 4"):
        check_jobs(load_settings(config, True), Site(None, "cuda", {}, inside_job=True), due)


def test_concurrent_local_jobs_get_distinct_visible_devices(tmp_path):
    (tmp_path / "nvidia-smi").write_text("#!/bin/sh\nfor n in 0 1 2 3; do echo $n, Card; done\n")
    (tmp_path / "nvidia-smi").chmod(0o755)
    environment = os.environ | {
        "PATH": f"{tmp_path}:{os.environ['PATH']}",
        "PYTHONPATH": str(LIBRARY),
    }
    environment |= {"CUDA_VISIBLE_DEVICES": "1,2,3", "TMPDIR": str(tmp_path)}
    script = "import sys; from snakelm.runtime.devices import claim_gpus\n"
    script += "with claim_gpus(int(sys.argv[1]), 2) as own:\n"
    script += "    print(*own, flush=True); sys.stdin.read()"

    def claim(count):
        return subprocess.Popen(
            [sys.executable, "-c", script, str(count)],
            env=environment,
            text=True,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
        )

    with claim(2) as first:
        assert first.stdout.readline() == "1 2\n"
        with claim(1) as second, claim(2) as third:
            assert second.stdout.readline() == "3\n"
            first.stdin.close()
            assert third.stdout.readline() == "1 2\n"
    with claim(2) as whole:
        assert whole.stdout.readline() == "1 2\n"
        with claim(0) as one, claim(0) as other:
            assert one.stdout.readline() == other.stdout.readline() == "3\n"


def test_a_job_that_asked_for_a_gpu_and_sees_none_fails(tmp_path):
    config = tiny(tmp_path / "r", "webshop", device="cuda")
    hidden = os.environ | {"CUDA_VISIBLE_DEVICES": ""}
    status, output = snakemake("--no-hooks", config=config, env=hidden)
    assert status == 1 and "asked for 1 GPU(s) and sees 0" in output


@on_slurm
@pytest.mark.slurm
def test_a_wrong_account_or_partition_submits_nothing(slurm, tmp_path):
    config, before = tiny(tmp_path / "r"), ask(slurm, "sacct", "-nX")
    assert (
        "account: typo is not one of your allocations; allowed: test"
        in snakemake(*DELTA, config=config | {"account": "typo"}, env=slurm)[1]
    )
    assert (
        "has no partition gpu;"
        in snakemake("--profile", "profiles/slurm", config=config, env=slurm)[1]
    )
    assert ask(slurm, "sacct", "-nX") == before


@on_slurm
@pytest.mark.slurm
def test_the_tiny_config_runs_through_the_delta_profile(slurm, tmp_path):
    config = tiny(tmp_path / "r", wandb={"mode": "offline"})
    plan = plan_of(config)
    # Each of these has a twin of the same rule, which the cluster runs.
    for run in [*runs_of(plan, "learn_merges")[:2], runs_of(plan, "judge_sessions")[-1]]:
        compute(plan, run)
    status, output = snakemake(*IMPATIENT, config=config, env=slurm, timeout=1200)
    assert status == 0, output
    for path in STABLE_PATHS:
        assert (tmp_path / "r" / path).exists(), path
    assert len(list(tmp_path.glob("r/store/train_shopper/*/wandb/offline-run-*/*.wandb"))) == 2
    assert "Nothing to be done" in snakemake(*IMPATIENT, config=config, env=slurm)[1]
    assert [
        len(rows_of(tmp_path / "r" / t))
        for t in ("dna/runs.csv", "collab/summary.csv", "webshop/runs.csv")
    ] == [2] * 3
    first, second = (
        json.loads(file.read_text())["attempts"][0]
        for file in tmp_path.glob("r/store/train_shopper/*/result.json")
    )
    fields = "account,partition,alloctres%99,start,end"
    jobs = [
        ask(slurm, "sacct", "-nXP", "-j", one["job_id"], "-o", fields).strip().split("|")
        for one in (first, second)
    ]
    for account, partition, granted, *_ in jobs:
        assert (account, partition) == ("test-delta-gpu", "gpuH200x8")
        assert {"cpu=12", "gres/gpu=1", "node=1"} <= set(granted.split(","))
    attempts = [
        json.loads(file.read_text())["attempts"][0]
        for file in tmp_path.glob("r/store/*/*/result.json")
    ]
    spans = {
        a["job_id"]: ask(slurm, "sacct", "-nXP", "-j", a["job_id"], "-o", "start,end")
        .strip()
        .split("|")
        for a in attempts
        if a["job_id"]
    }
    together = [
        (a, b)
        for a, b in combinations([a for a in attempts if a["job_id"] and a["visible_devices"]], 2)
        if a["node"] == b["node"]
        and a["job_id"] != b["job_id"]
        and max(spans[a["job_id"]][0], spans[b["job_id"]][0])
        < min(spans[a["job_id"]][1], spans[b["job_id"]][1])
    ]
    assert together
    assert not any(
        set(a["visible_devices"].split(",")) & set(b["visible_devices"].split(","))
        for a, b in together
    )


@on_slurm
@pytest.mark.slurm
def test_a_run_outlives_a_warning_signal_a_preemption_and_a_scancel(slurm, tmp_path):
    changes = {"seeds": [1], "epochs": 3, "batch_size": 2, "baselines": False}
    config = tiny(tmp_path / "r", "dna", dna=changes)
    plan = plan_of(config)
    (run,) = runs_of(plan, "finetune_encoder")
    folder, steps = prepare(plan, run), [0]

    def job_after_progress():
        """The id of the job, once it has taken steps that no earlier attempt took."""
        log = folder / "metrics.jsonl"
        wait_for(
            lambda: (
                (log.exists() and log.read_text().count("\n") > steps[-1] + 2) or workflow.done()
            )
        )
        assert not workflow.done(), workflow.result()[1]
        return ask(slurm, "squeue", "-h", "-t", "R", "-p", "gpuA100x4-preempt", "-o", "%i").strip()

    def stopped(job):
        wait_for(
            lambda: (
                len((folder / "attempts.jsonl").read_text().splitlines()) == len(steps)
                if (folder / "attempts.jsonl").exists()
                else False
            )
        )
        steps.append((folder / "metrics.jsonl").read_text().count("\n"))

    resources = "--set-resources", "finetune_encoder:slurm_partition=gpuA100x4-preempt"
    with ThreadPoolExecutor(1) as thread:
        workflow = thread.submit(
            snakemake,
            run.order["outputs"]["result"],
            *IMPATIENT,
            "--retries",
            1,
            *resources,
            config=config,
            env=slurm,
        )
        job = job_after_progress()
        ask(slurm, "scancel", "--signal=URG", job)
        stopped(job)
        assert "Another Snakemake" in snakelm("prune", "--configfile", tmp_path / "r.json")[1]
        release(slurm, job)
        assert job_after_progress() == job
        every_gpu = "--partition=gpuA100x4", "--nodes=2", "--gres=gpu:4", "--output=/dev/null"
        ask(slurm, "sbatch", "--account=test-delta-gpu", *every_gpu, "--wrap", "true")
        release(slurm, job)
        steps.append((folder / "metrics.jsonl").read_text().count("\n"))
        assert job_after_progress() == job
        ask(slurm, "scancel", job)
        status, output = workflow.result()
    assert status == 0, output
    whole = plan_of(config | {"results": str(tmp_path / "whole")})
    compute(whole, unbroken := runs_of(whole, "finetune_encoder")[0])
    weights = "model/model.safetensors"
    assert (folder / weights).read_bytes() == (tmp_path / unbroken.folder / weights).read_bytes()


@on_slurm
@pytest.mark.slurm
def test_a_pack_is_one_job_whose_failed_member_costs_its_siblings_nothing(slurm, tmp_path):
    dna = {"seeds": [1, 2, 3, 4], "baselines": False, "phylop": None, "mutagenesis": 0}
    dna["models"] = {"evolen": {"tokenizer": {"kind": "bpe"}}}
    plan = plan_of(config := tiny(tmp_path / "r", "dna", dna=dna))
    folders = healthy, *broken = [prepare(plan, run) for run in runs_of(plan, "finetune_encoder")]
    # So many that, in whichever order they start, one is still waiting when the first fails.
    for folder in broken:
        (folder / "results").touch()
    assert snakemake(*IMPATIENT, "--retries=0", config=config, env=slurm)[0] == 1
    assert [folder for folder in folders if (folder / "result.json").exists()] == [healthy]
    (job,) = {lines_of(folder / "attempts.jsonl")[0]["job_id"] for folder in folders}
    granted = ask(slurm, "sacct", "-nXP", "-j", job, "-o", "alloctres%99").strip().split(",")
    assert {"cpu=3", "gres/gpu=1"} <= set(granted)
    for folder in broken:
        (folder / "results").unlink()
    status, output = snakemake(*IMPATIENT, config=config, env=slurm)
    assert status == 0, output
    assert [len(lines_of(folder / "attempts.jsonl")) for folder in folders] == [1, 2, 2, 2]
    alone = runs_of(run_all(config | {"results": str(tmp_path / "alone")}), "finetune_encoder")[0]
    weights = "model/model.safetensors"
    assert (alone.folder / weights).read_bytes() == (healthy / weights).read_bytes()
