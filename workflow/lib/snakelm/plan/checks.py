"""What the due jobs need of this machine or cluster, checked before the first one starts."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from snakelm.collab.sandbox import require_sandbox
from snakelm.errors import SnakelmError
from snakelm.plan.runs import Plan, Run
from snakelm.plan.site import Site
from snakelm.plan.tools import vllm_command
from snakelm.runtime.devices import visible_gpus
from snakelm.runtime.store import RESULT


def _check(plan: Plan, site: Site, run: Run, gpus: int) -> None:
    if run.spec["device"] == "cuda" and not site.is_cluster and not visible_gpus():
        raise SnakelmError(
            "This config needs a GPU, and this machine has none. Try `make demo` or "
            "`--configfile config/demo.yaml`, which run anywhere. On Delta, add `--profile "
            "profiles/delta`. To compute on the CPU all the same, set `device: cpu`."
        )
    if run.spec["engine"] == "vllm":
        vllm_command(plan.settings.vllm)
    roles = run.spec["settings"].get("roles", {})
    for name, role in roles.items():
        if role["api_key_env"] and not os.environ.get(role["api_key_env"]):
            raise SnakelmError(f"collab.{name}.api_key_env: {role['api_key_env']} is not set")
    needed = plan.least_gpus.get(run, 0) if run.spec["device"] == "cuda" else 0
    # On a workstation, models that each fit one GPU may share it.
    may_share = not site.is_cluster and all(role["tensor_parallel"] == 1 for role in roles.values())
    if needed > gpus and not may_share:
        raise SnakelmError(
            f"collab: the models of {run.spec['label']} need {needed} GPUs, and the rule "
            f"{run.spec['stage']} gets {gpus}. Lower `tensor_parallel`, let roles share a model, "
            "or raise the rule's `gpu` in the profile."
        )


def check_jobs(plan: Plan, site: Site, due: Mapping[Run, Mapping[str, Any]]) -> None:
    """`due` gives each job's resources."""
    unfinished = {
        run: resources.get("gpu", 0)
        for job, resources in due.items()
        for run in plan.members.get(job, [job])
        if not Path(run.folder, RESULT).exists()
    }
    for run, gpus in unfinished.items():
        _check(plan, site, run, gpus)
    site.require_cluster({resources.get("slurm_partition") for resources in due.values()} - {None})
    if plan.settings.collab and plan.sandboxed.intersection(unfinished):
        require_sandbox(plan.settings.collab.sandbox)
