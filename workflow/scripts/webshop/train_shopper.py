"""Train a shopping agent by GRPO, under one filter and seed."""

from snakelm.rl.continuation import continue_shorter_run
from snakelm.rl.grpo import GrpoLearner
from snakelm.rl.loop import Training
from snakelm.rl.sampler import Sampler
from snakelm.runtime.job import Job, Summary, run_stage
from snakelm.train.ranks import join_ranks
from snakelm.webshop.results.runner_files import runner_files
from snakelm.webshop.settings import ShopRun
from snakelm.webshop.shop.catalogue import Shop
from snakelm.webshop.shopper.agent import Agent
from snakelm.webshop.shopper.rollouts import Shopping


def train_shopper(job: Job) -> Summary:
    run, job.keeps_checkpoint = job.settings(ShopRun), True
    with runner_files(job, run) as summary, join_ranks(job.device) as ranks:
        if job.is_main:
            continue_shorter_run(job)
        learner = GrpoLearner.load(job.inputs["model"], run, ranks, job.execution)
        task = Shopping(Shop(job.inputs["shop"]), Agent(learner.policy.format, run.prompts, run))
        with Sampler(job, learner.policy, run.context) as sampler:
            summary |= Training(job, run, task, learner, sampler).complete()
    return summary


if __name__ == "__main__":
    run_stage(train_shopper)
