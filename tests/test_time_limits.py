"""Real time limits and a killed Snakemake, on a real SLURM."""

import json
import math
import re
import shlex
import subprocess
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st

from snakelm.runtime.deadline import slurm_seconds
from snakelm.runtime.paths import LIBRARY, PROJECT, script_of
from snakelm.runtime.signals import SUBMITTED
from support import (
    IMPATIENT,
    ask,
    lines_of,
    plan_of,
    prepare,
    release,
    runs_of,
    snakemake,
    tiny,
    wait_for,
)

on_slurm = pytest.mark.xdist_group("slurm")
ENDLESS = {"seeds": [1], "epochs": 10_000, "batch_size": 2, "baselines": False}


@given(st.integers(0, 10**7))
def test_times_are_read_as_squeue_prints_them(total):
    days, hours, minutes, seconds = (
        total // 86_400,
        total // 3600 % 24,
        total // 60 % 60,
        total % 60,
    )
    clock = f"{hours}:{minutes:02}:{seconds:02}" if hours else f"{minutes}:{seconds:02}"
    printed = f"{days}-{hours:02}:{minutes:02}:{seconds:02}" if days else clock
    assert slurm_seconds(printed) == total
    assert slurm_seconds("UNLIMITED") == slurm_seconds("NOT_SET") == math.inf


def attempts(folder):
    return lines_of(folder / "attempts.jsonl") if (folder / "attempts.jsonl").exists() else []


def text_of(file):
    return file.read_text() if file.exists() else ""


@on_slurm
@pytest.mark.slurm
def test_stages_save_by_the_clock_go_on_and_are_not_submitted_twice(slurm, tmp_path):
    """Fine-tuning, sessions and a sharded run, each with more work than its two minutes allow."""
    collab = {"methods": ["reflection"], "n_sessions": 2, "n_profiles": 5000, "max_turns": 1}
    config = tiny(tmp_path / "r", "dna", "collab", dna=ENDLESS, collab=collab, max_requests=2)
    shop = {"filters": "nofilter", "warm_start": None, "steps": 10**5, "early_stops": False}
    plan, by_hand = plan_of(config), plan_of(tiny(tmp_path / "s", "webshop", webshop=shop))
    tuning, sessions = (
        prepare(plan, *runs_of(plan, s)) for s in ("finetune_encoder", "run_sessions")
    )
    sharded = prepare(by_hand, *runs_of(by_hand, "train_shopper"))
    logs = {tuning: "metrics.jsonl", sessions: "sessions.jsonl", sharded: "metrics.jsonl"}

    def lines(folder):
        return text_of(folder / logs[folder]).count("\n")

    (file := tmp_path / "config.json").write_text(json.dumps(config))
    limits = "--set-resources", "finetune_encoder:runtime=2", "run_sessions:runtime=2"
    command = [*map(str, IMPATIENT), "--retries=0", *limits, "--configfile", file, "--nolock"]
    # Without Snakemake's launcher, which starts several ranks only on GPUs.
    torchrun = [sys.executable, "-m", "torch.distributed.run", "--standalone", "--nproc-per-node=2"]
    wrapped = shlex.join([*torchrun, str(script_of("train_shopper")), str(sharded)])
    options = "--account=test-delta-cpu", "--partition=cpu", "--time=2", "--requeue"
    submitted = slurm | {SUBMITTED: "1", "PYTHONPATH": str(LIBRARY)}
    with subprocess.Popen(
        [sys.executable, "-m", "snakemake", *command], cwd=PROJECT, env=slurm
    ) as workflow:
        try:
            ask(submitted, "sbatch", *options, f"--output={tmp_path}/%j.log", "--wrap", wrapped)
            wait_for(lambda: all(map(attempts, logs)))
            jobs = {folder: attempts(folder)[0]["job_id"] for folder in logs}
            saved = {folder: lines(folder) for folder in logs}
            for job in jobs.values():
                release(slurm, job)
            wait_for(lambda: all(lines(folder) > saved[folder] > 0 for folder in logs))
            assert workflow.poll() is None
            workflow.kill()

            status, output = snakemake(*IMPATIENT, config=config, env=slurm)
            assert status == 1 and "Nothing was started" in output
            assert f"SLURM job {jobs[tuning]} is computing finetune_encoder" in output
            assert f"SLURM job {jobs[sessions]} is computing run_sessions" in output
            assert set(ask(slurm, "squeue", "-h", "-o", "%i").split()) == set(jobs.values())
        finally:
            workflow.kill()
            ask(slurm, "scancel", "--me")
    for folder in logs:
        assert not attempts(folder)[0].get("killed")
    log = (tmp_path / "r/logs/finetune_encoder/one_motif/evolen/lr0.001-seed1.log").read_text()
    step = re.search(r"saved step (\d+)", log)[1]
    assert f"resuming after step {step}\n" in log
    assert f"resuming after step {saved[sharded] - 1}\n" in (sharded / "train.log").read_text()
    played = [row for row in lines_of(sessions / "sessions.jsonl") if row["status"] == "completed"]
    assert len({(row["profile"], row["index"]) for row in played}) == len(played)
