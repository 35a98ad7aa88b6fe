"""Snakemake's jobs, as the code outside the Snakefile knows them."""

import os
import subprocess
import sys
import tempfile
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from snakelm.config import Settings, texts_in
from snakelm.errors import SnakelmError
from snakelm.runtime.files import read_jsonl, write_jsonl
from snakelm.runtime.paths import PROJECT, script_of
from snakelm.runtime.store import Order

# Names the file that a dry run lists its jobs in.
LISTING = "SNAKELM_LISTING"


@dataclass(frozen=True)
class Planned:
    order: Order
    due: bool
    # Of the SLURM job that it is part of, if it is due.
    resources: dict[str, Any]
    # The same for the members of one pack, and None for a job on the submitting host.
    submitted_as: str | None
    # The SLURM jobs that a killed Snakemake submitted for it, and that have not started.
    job_ids: list[str]

    @property
    def study(self) -> str:
        return script_of(self.order["stage"]).parent.name

    @property
    def gpus(self) -> int:
        return self.resources.get("gpu", 0) or int("gres" in self.resources)


@dataclass(frozen=True)
class Graph:
    results: str
    device: str
    # Every text in the config, since any may be a path.
    named: list[str]
    # Each after those that it needs.
    jobs: list[Planned]


def save_listing(settings: Settings, jobs: Iterable[Planned]) -> None:
    named = [os.path.expanduser(text) for text in texts_in(settings.model_dump())]  # noqa: PTH111
    head = {"results": settings.results, "device": settings.device, "named": named}
    write_jsonl(Path(os.environ[LISTING]), [head, *map(vars, jobs)])


def snakemake(*arguments: str) -> list[str]:
    """The command that runs the project's workflow, also from another folder."""
    own = [] if Path("Snakefile").exists() else ["--snakefile", str(PROJECT / "Snakefile")]
    return [sys.executable, "-m", "snakemake", *arguments, *own]


def read_graph(arguments: Sequence[str]) -> Graph:
    """The jobs that a config reaches. Only Snakemake knows them."""
    with tempfile.TemporaryDirectory() as scratch:
        file = Path(scratch, "jobs.jsonl")
        command = snakemake(*arguments, "--dry-run", "--rerun-incomplete", "--nolock")
        command += ["--quiet", "rules", "progress"]
        environment = os.environ | {LISTING: str(file)}
        done = subprocess.run(command, env=environment, text=True, capture_output=True)
        if done.returncode or not file.exists():
            raise SnakelmError((done.stderr or done.stdout).strip().removeprefix("error: "))
        head, *jobs = read_jsonl(file)
    return Graph(**head, jobs=[Planned(**job) for job in jobs])
