"""Train by GRPO in a user's environment, under one variant, filter and seed."""

from functools import partial

from snakelm.rl.loop import train
from snakelm.rl.settings import AgentRun
from snakelm.rl.user_environment import user_task
from snakelm.runtime.job import Job, Summary, run_stage


def train_agent(job: Job) -> Summary:
    run = job.settings(AgentRun)
    return train(job, run, partial(user_task, job, run))


if __name__ == "__main__":
    run_stage(train_agent)
