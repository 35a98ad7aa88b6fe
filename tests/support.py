"""Run a config's jobs in this process, which spares each its imports; or by Snakemake."""

import csv
import json
import os
import re
import runpy
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack, chdir
from dataclasses import dataclass
from pathlib import Path
from unittest.mock import patch

import yaml

import warm_snakemake
from snakelm.config import merge
from snakelm.preflight import jobs
from snakelm.runtime.job import Job, execute
from snakelm.runtime.launch import locate, open_run
from snakelm.runtime.paths import LIBRARY, PROJECT, script_of, searching_first
from snakelm.runtime.store import publish, read_result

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


@dataclass(eq=False)
class Run:
    order: dict
    due: bool

    @property
    def folder(self):
        """In the store. The jobs before it must have run."""
        return locate(self.order)[0]

    @property
    def inputs(self):
        return {name: Path(path) for name, path in self.order["paths"].items()}


def plan_of(config):
    """The jobs of a dry run, each after those that it needs."""
    with tempfile.TemporaryDirectory() as scratch:
        (file := Path(scratch, "config.json")).write_text(json.dumps(config))
        with chdir(scratch), patch.object(jobs, "subprocess", warm_snakemake):
            return [
                Run(job.order, job.due) for job in jobs.read_graph(["--configfile", str(file)]).jobs
            ]


def runs_of(plan, stage):
    runs = (run for run in plan if run.order["stage"] == stage)
    return sorted(runs, key=lambda run: run.order["label"])


def stage_of(run):
    return runpy.run_path(str(script_of(run.order["stage"])))[run.order["stage"]]


def _compute_inputs(plan, run):
    paths = run.order["declared"].values()
    wanted = {file for files in paths for file in ([files] if isinstance(files, str) else files)}
    for earlier in plan:
        if earlier.due and wanted.intersection(earlier.order["outputs"].values()):
            compute(plan, earlier)


def prepare(plan, run):
    """Compute all that `run` needs, and write its spec."""
    _compute_inputs(plan, run)
    return open_run(run.order, ExitStack())


def compute(plan, run):
    _compute_inputs(plan, run)
    with ExitStack() as scratch:
        folder = open_run(run.order, scratch)
        if not (folder / "result.json").exists():
            execute(Job(folder), stage_of(run))
        publish(folder, run.order)
        run.due = False
        return read_result(folder)["summary"]


def run_all(config):
    plan = plan_of(config)
    for run in sorted(plan, key=lambda run: not run.order["stage"].startswith("check_")):
        if run.due:
            compute(plan, run)
    return plan


def launch(folder, *command, threads=1, **options):
    """Start a prepared run in a process of its own."""
    stage = json.loads((folder / "spec.json").read_text())["stage"]
    environment = searching_first(LIBRARY) | {"OMP_NUM_THREADS": str(threads)}
    arguments = [sys.executable, *command, script_of(stage), folder]
    return subprocess.Popen(arguments, env=environment, **options)


def snakemake(*arguments, config=None, cwd=PROJECT, env=None, timeout=900):
    """Snakemake's exit status, and all that it printed."""
    command = [sys.executable, "-m", "snakemake", *map(str, arguments), "--nolock"]
    if config:
        file = Path(config["results"]).with_suffix(".json")
        file.write_text(json.dumps(config))
        command += ["--configfile", str(file)]
    # A cluster's tests wait for it in a thread, and a warm one serves one caller at a time.
    done = (subprocess if env and "SLURM_CONF" in env else warm_snakemake).run(
        command,
        cwd=cwd,
        env=env,
        text=True,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        timeout=timeout,
    )
    return done.returncode, done.stdout


def job_counts(output):
    table = output.rpartition("Job stats:")[2].partition("total")[0]
    return {name: int(count) for name, count in re.findall(r"^(\w+) +(\d+)$", table, re.MULTILINE)}


def snakelm(*arguments, answer="", cwd=PROJECT, env=None):
    command = [sys.executable, "-m", "snakelm.cli", *map(str, arguments)]
    environment = searching_first(LIBRARY, environment=env or os.environ)
    done = subprocess.run(
        command, cwd=cwd, env=environment, input=answer, text=True, capture_output=True
    )
    return done.returncode, done.stdout + done.stderr


def rows_of(path):
    with Path(path).open(newline="", encoding="utf-8") as stream:
        return list(csv.DictReader(stream))


def lines_of(path):
    return [json.loads(line) for line in Path(path).read_text().split("\n") if line.strip()]


def wait_for(condition, seconds=240):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def ask(slurm, *command):
    return subprocess.run(command, env=slurm, text=True, capture_output=True, check=True).stdout


def release(slurm, job):
    """SLURM holds a requeued job for two minutes. Within the same second, it cannot start."""
    wait_for(lambda: ask(slurm, "squeue", "-h", "-j", job, "-o", "%t").strip() == "PD")
    ask(slurm, "scontrol", "update", f"job={job}", "starttime=now+3")
