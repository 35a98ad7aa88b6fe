"""Play the test goals with the weights that validated best."""

from functools import partial

from snakelm.rl.evaluation import play_test
from snakelm.runtime.job import Job, Summary, run_stage
from snakelm.webshop.settings import ShopTest
from snakelm.webshop.shop.catalogue import Shop
from snakelm.webshop.shopper.rollouts import shopping


def test_shopper(job: Job) -> Summary:
    run = job.settings(ShopTest)
    return play_test(job, run, partial(shopping, Shop(job.inputs["shop"]), run.prompts, run))


if __name__ == "__main__":
    run_stage(test_shopper)
