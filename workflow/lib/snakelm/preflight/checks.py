"""What the due jobs need of this machine or cluster, checked before the first one starts."""

import os
from collections.abc import Sequence

from snakelm.collab.grading.sandbox import require_sandbox
from snakelm.config import Settings
from snakelm.errors import SnakelmError
from snakelm.llm.api_key import api_key
from snakelm.llm.vllm_command import vllm_command
from snakelm.preflight.disk import require_disk
from snakelm.preflight.jobs import Planned
from snakelm.runtime.devices import visible_gpus
from snakelm.runtime.inventory import Stored, unfinished_runs
from snakelm.runtime.site import Site, queued_jobs


def _check_job(settings: Settings, site: Site, job: Planned) -> None:
    order = job.order
    if order["device"] == "cuda" and not site.is_cluster and not visible_gpus():
        raise SnakelmError(
            "This config needs a GPU, and this machine has none. Try `make demo` or "
            "`--configfile config/demo.yaml`, which run anywhere. On Delta, add `--profile "
            "profiles/delta`. To compute on the CPU all the same, set `device: cpu`."
        )
    if order["engine"] == "vllm":
        vllm_command(settings.vllm)
    roles = order["settings"].get("roles", {})
    for role in roles.values():
        if role["api_key_env"]:
            api_key(role["api_key_env"])
    needed = order["least_gpus"] if order["device"] == "cuda" else 0
    # On a workstation, models that each fit one GPU may share it.
    may_share = not site.is_cluster and all(role["tensor_parallel"] == 1 for role in roles.values())
    if needed > job.gpus and not may_share:
        raise SnakelmError(
            f"collab: the models of {order['label']} need {needed} GPUs, and the rule "
            f"{order['stage']} gets {job.gpus}. Lower `tensor_parallel`, let roles share a model, "
            "or raise the rule's `gpu` in the profile."
        )


def _require_sources_intact(due: Sequence[Planned]) -> None:
    """A stable path shows the latest run, so a config that reads one must not also write it."""
    named = {job.order["paths"][name] for job in due for name in job.order["outside"]}
    folders = {os.path.abspath(path): path for path in named}  # noqa: PTH100 - links are distinct
    for job in due if named else ():
        for output in map(os.path.abspath, job.order["outputs"].values()):
            if output in folders:
                raise SnakelmError(
                    f"The config names {folders[output]}, which its own {job.order['stage']} would "
                    "replace. Name the folder under `stored` in the result.json beside it."
                )


def _require_no_living_job(results: str, site: Site, due: Sequence[Planned]) -> None:
    """Jobs of an earlier Snakemake go on when it is killed, and must not be submitted again."""
    queued = queued_jobs() if site.reaches_cluster else set()
    begun: dict[str, list[Stored]] = {}
    for run in unfinished_runs(results):
        begun.setdefault(run.name, []).append(run)
    living: dict[str, str] = {}
    for job in due:
        runs = begun.get(name := f"{job.order['stage']} {job.order['label']}", [])
        # Snakemake knows a job's id only until it starts.
        if ids := queued & set(job.job_ids).union(*(run.job_ids for run in runs)):
            living.setdefault(f"SLURM job {min(ids)}", name)
        elif job.study != "sources" and any(run.state == "running" for run in runs):
            living.setdefault("A process", name)
    if living:
        lines = [f"{holder} is computing {name}" for holder, name in living.items()]
        advice = "Nothing was started. Wait for that to end, or cancel it, and start again."
        raise SnakelmError("\n".join([*lines, advice]))


def check_jobs(settings: Settings, site: Site, due: Sequence[Planned]) -> None:
    for job in due:
        _check_job(settings, site, job)
    site.require_cluster({job.resources["slurm_partition"] for job in due if job.submitted_as})
    if settings.collab and any(job.order["settings"].get("sandbox") for job in due):
        require_sandbox(settings.collab.sandbox)
    _require_sources_intact(due)
    _require_no_living_job(settings.results, site, due)
    require_disk(settings.results, due)
