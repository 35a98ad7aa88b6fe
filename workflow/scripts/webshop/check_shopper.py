"""Refuse a model that cannot be trained, before any job for it is queued."""

from snakelm.llm.models import check_policy
from snakelm.rl.settings import PolicyCheck
from snakelm.runtime.job import Job, Summary, run_stage


def check_shopper(job: Job) -> Summary:
    run = job.settings(PolicyCheck)
    check_policy(job.inputs["model"], run.context, run.engine)
    return {}


if __name__ == "__main__":
    run_stage(check_shopper)
