"""Refuse a model or an environment that cannot be trained with, before any job is queued."""

import asyncio

from snakelm.errors import InputError
from snakelm.llm.models import check_policy
from snakelm.rl.settings import FIRST_SEEDS, EnvironmentCheck
from snakelm.rl.user_environment import UserEnvironment, load_class
from snakelm.runtime.job import Job, Summary, run_stage

SEEDS = range(FIRST_SEEDS["train"], FIRST_SEEDS["train"] + 3)
REPLY = "I do not know."


async def _opening(environment: UserEnvironment, seed: int) -> str:
    try:
        observation, _ = await environment.reset(seed=seed, options={"split": "train"})
        await environment.step(REPLY)
        return observation
    finally:
        await environment.close()


def check_environment(job: Job) -> Summary:
    run, file = job.settings(EnvironmentCheck), job.inputs["environment"]
    check_policy(job.inputs["model"], run.context, run.engine)
    make = load_class(file, run)
    for seed in SEEDS:
        fresh = (UserEnvironment(file, make, run.call_seconds) for _ in range(2))
        first, second = (asyncio.run(_opening(environment, seed)) for environment in fresh)
        if first != second:
            cause = f"reset(seed={seed}) gave {first!r:.60} and then {second!r:.60}"
            raise InputError(file, f"{cause}; a group is compared on one task, so use the seed")
    return {}


if __name__ == "__main__":
    run_stage(check_environment)
