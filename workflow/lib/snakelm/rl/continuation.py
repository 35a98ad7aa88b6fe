"""Let a run start from the checkpoint of one that differs only in having fewer steps.

That is sound because no step depends on how many there are, as it would under a decaying rate.
"""

import shutil
from typing import Any

from snakelm.runtime.checkpoints import Checkpoints
from snakelm.runtime.files import atomic
from snakelm.runtime.inventory import Stored
from snakelm.runtime.job import Job
from snakelm.runtime.store import SPEC, link_or_copy


def is_shorter(recipe: dict[str, Any], than: dict[str, Any]) -> bool:
    steps = than["settings"].get("steps", 0)
    lengthened = recipe | {"settings": recipe["settings"] | {"steps": steps}}
    same = lengthened | {"sources": None} == than | {"sources": None}
    return same and recipe["settings"].get("steps", steps) < steps


def continue_shorter_run(job: Job) -> None:
    own, spec = Checkpoints(job.folder), job.spec
    if own.root.exists() or spec["forced"]:
        return
    shorter = [
        run
        for run in (Stored(file.parent) for file in job.folder.parent.glob(f"*/{SPEC}"))
        if not run.is_set_aside
        and run.spec["inputs"] == spec["inputs"]
        and is_shorter(run.spec["recipe"], spec["recipe"])
    ]
    for run in sorted(shorter, key=lambda run: -run.spec["settings"]["steps"]):
        if newest := Checkpoints(run.folder).newest():
            job.say(f"continuing {run.folder.name}")
            shutil.copyfile(run.folder / "metrics.jsonl", job.folder / "metrics.jsonl")
            episodes = run.folder / "episodes", job.product("episodes")
            shutil.copytree(*episodes, copy_function=shutil.copyfile, dirs_exist_ok=True)
            # A sealed checkpoint is never written again.
            with atomic(own.root) as scratch:
                shutil.copytree(newest[0], scratch / newest[0].name, copy_function=link_or_copy)
            return
