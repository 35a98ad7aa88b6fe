"""Jobs of an earlier Snakemake go on when it is killed, and must not be submitted again."""

import getpass
import subprocess
from collections.abc import Collection, Iterator
from pathlib import Path

from snakelm.errors import SnakelmError
from snakelm.plan.runs import Plan, Run
from snakelm.runtime.inventory import Stored
from snakelm.runtime.store import SPEC, read_versioned


def _queued(results: str) -> Iterator[tuple[str, str]]:
    """The name of each run that a waiting or running SLURM job computes, and that job's id."""
    query = ["squeue", "--noheader", f"--user={getpass.getuser()}", "--format=%i %k"]
    listing = subprocess.run(query, capture_output=True, text=True)
    if listing.returncode:
        raise SnakelmError(f"`squeue` cannot list your jobs: {listing.stderr.strip()}")
    stages = list(Path(results, "store").glob("*/"))
    for line in listing.stdout.splitlines():
        # The SLURM plugin's comment on a job is rule_RULE_wildcards_RUN.
        job_id, name = line.split()[0], line.partition("_wildcards_")[2].strip()
        for spec in filter(Path.exists, (stage / name / SPEC for stage in stages)):
            members = read_versioned(spec)["paths"] if spec.parts[-3].endswith("_pack") else {}
            for folder in (name, *members.values()):
                yield Path(folder).name, job_id


def require_no_living_job(plan: Plan, due: Collection[Run], on_cluster: bool) -> None:
    job_ids = dict(_queued(plan.results)) if on_cluster else {}
    living: dict[str, str] = {}
    for run in due:
        folder = Path(run.folder)
        if folder.name in job_ids or Stored(folder).state == "running":
            holder = f"SLURM job {job_ids[folder.name]}" if folder.name in job_ids else "a process"
            living.setdefault(holder, f"{holder} is computing {run.spec['stage']} {folder.name}")
    if living:
        advice = "Nothing was started. Wait for that to end, or cancel it, and start again."
        raise SnakelmError("\n".join([*living.values(), advice]))
