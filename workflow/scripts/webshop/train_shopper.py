"""Train a shopping agent by GRPO, under one variant, filter and seed."""

from functools import partial

from snakelm.rl.loop import train
from snakelm.runtime.job import Job, Summary, run_stage
from snakelm.webshop.results.runner_files import runner_files
from snakelm.webshop.settings import ShopRun
from snakelm.webshop.shop.catalogue import Shop
from snakelm.webshop.shopper.rollouts import shopping


def train_shopper(job: Job) -> Summary:
    run = job.settings(ShopRun)
    with runner_files(job, run) as summary:
        summary |= train(job, run, partial(shopping, Shop(job.inputs["shop"]), run.prompts, run))
    return summary


if __name__ == "__main__":
    run_stage(train_shopper)
