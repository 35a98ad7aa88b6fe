"""Play an environment's test seeds with the weights that validated best."""

from functools import partial

from snakelm.rl.evaluation import play_test
from snakelm.rl.settings import AgentTest
from snakelm.rl.user_environment import user_task
from snakelm.runtime.job import Job, Summary, run_stage


def test_agent(job: Job) -> Summary:
    run = job.settings(AgentTest)
    return play_test(job, run, partial(user_task, job, run))


if __name__ == "__main__":
    run_stage(test_agent)
