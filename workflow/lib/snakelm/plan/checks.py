"""What the due jobs need of this machine or cluster, checked before the first one starts."""

import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from snakelm.collab.sandbox import require_sandbox
from snakelm.errors import SnakelmError
from snakelm.plan.disk import require_disk
from snakelm.plan.living_jobs import require_no_living_job
from snakelm.plan.runs import Plan, Run
from snakelm.plan.settings.dna import EncodeRun
from snakelm.plan.site import Site
from snakelm.plan.tools import vllm_command
from snakelm.runtime.devices import visible_gpus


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


def _check_tokenizers(runs: Iterable[Run]) -> None:
    """Of the models that are here already. The others are checked as soon as they arrive."""
    pairs = {
        (run.inputs["model"].path, run.inputs["tokenizer"].path): run
        for run in runs
        if run.spec["stage"] == "encode_task"
    }
    for (model, tokenizer), run in pairs.items():
        if run.inputs["model"].is_ready and run.inputs["tokenizer"].is_ready:
            from snakelm.dna.tokenizer import DnaTokenizer

            reading = EncodeRun(**run.spec["settings"])
            DnaTokenizer(Path(tokenizer), reading).require_fit(Path(model), reading)


def check_jobs(plan: Plan, site: Site, due: Mapping[Run, Mapping[str, Any]]) -> None:
    """`due` gives each job's resources."""
    unfinished = plan.to_compute(due)
    for run, job in unfinished.items():
        _check(plan, site, run, due[job].get("gpu", 0))
    site.require_cluster({resources.get("slurm_partition") for resources in due.values()} - {None})
    if plan.settings.collab and plan.sandboxed.intersection(unfinished):
        require_sandbox(plan.settings.collab.sandbox)
    _check_tokenizers(unfinished)
    require_no_living_job(plan, unfinished, site.reaches_cluster)
    require_disk(plan, unfinished)
