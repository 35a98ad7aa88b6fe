"""Turn WebShop's files into a shop that opens at once."""

from snakelm.runtime.job import Job, Summary, run_stage
from snakelm.webshop.settings import Catalogue
from snakelm.webshop.shop.build import write_shop


def build_shop(job: Job) -> Summary:
    return write_shop(job.product("index"), job.inputs, job.settings(Catalogue), job.progress)


if __name__ == "__main__":
    run_stage(build_shop)
