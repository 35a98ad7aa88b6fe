"""Run plans in this process, which spares each stage its seconds of imports; or by Snakemake."""

import csv
import inspect
import json
import os
import runpy
import subprocess
import sys
import time
from pathlib import Path

import yaml

from snakelm.plan.paths import PROJECT, script_of
from snakelm.plan.planner import load_settings, make_plan, merge
from snakelm.plan.site import Site
from snakelm.runtime.job import Job, execute
from snakelm.runtime.store import read_result

SHARED = Path(os.environ.get("SNAKELM_SHARED", PROJECT.parent / "shared")).resolve()
TINY = PROJECT / "tests/configs/tiny.yaml"
DELTA = "--profile", "profiles/delta"
IMPATIENT = (
    *DELTA,
    "--slurm-init-seconds-before-status-checks",
    2,
    "--seconds-between-status-checks",
    2,
)


def tiny(results, *studies, **changes):
    """tests/configs/tiny.yaml with only `studies` (none: all), and with `changes` merged in."""
    config = yaml.safe_load(TINY.read_text())
    for study in {"dna", "collab", "webshop"} - set(studies) if studies else ():
        del config[study]
    return merge(config | {"results": str(results)}, changes)


def plan_of(config):
    settings = load_settings(config, from_file=True)
    return make_plan(settings, Site(settings, {}, inside_job=False))


def runs_of(plan, stage):
    return [run for run in plan.runs.values() if run.spec["stage"] == stage]


def stage_of(run):
    names = runpy.run_path(str(script_of(run.spec["stage"])))
    return next(
        f
        for name, f in names.items()
        if inspect.isfunction(f) and name not in ("run_stage", "write_tiny_model", "vocabulary")
    )


def prepare(plan, run):
    """Compute all that `run` needs, and write its spec."""
    for earlier in run.upstream():
        compute(plan, earlier)
    plan.write_spec(run)
    return Path(run.folder)


def compute(plan, run):
    if not Path(run.done).exists():
        execute(Job(prepare(plan, run)), stage_of(run))
    return read_result(Path(run.folder))["summary"]


def run_all(config):
    plan = plan_of(config)
    compute(plan, plan.tables["report"])
    return plan


def launch(folder, *command, threads=1, **options):
    """Start a prepared run in a process of its own."""
    stage = json.loads((folder / "spec.json").read_text())["stage"]
    environment = os.environ | {
        "PYTHONPATH": str(PROJECT / "workflow/lib"),
        "OMP_NUM_THREADS": str(threads),
    }
    arguments = [sys.executable, *command, script_of(stage), folder]
    return subprocess.Popen(arguments, env=environment, **options)


def snakemake(*arguments, config=None, cwd=PROJECT, env=None, timeout=900):
    """Snakemake's exit status, and all that it printed."""
    command = [sys.executable, "-m", "snakemake", *map(str, arguments), "--nolock"]
    if config:
        file = Path(config["results"]).with_suffix(".json")
        file.write_text(json.dumps(config))
        command += ["--configfile", str(file)]
    done = subprocess.run(
        command,
        cwd=cwd,
        env=env,
        text=True,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        timeout=timeout,
    )
    return done.returncode, done.stdout


def rows_of(path):
    with Path(path).open(newline="", encoding="utf-8") as stream:
        return list(csv.DictReader(stream))


def lines_of(path):
    return [json.loads(line) for line in Path(path).read_text().split("\n") if line.strip()]


def wait_for(condition, seconds=240):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def ask(slurm, *command):
    return subprocess.run(command, env=slurm, text=True, capture_output=True, check=True).stdout


def release(slurm, job):
    """SLURM holds a requeued job for two minutes."""
    wait_for(lambda: ask(slurm, "squeue", "-h", "-j", job, "-o", "%t").strip() == "PD")
    ask(slurm, "scontrol", "update", f"job={job}", "starttime=now")
