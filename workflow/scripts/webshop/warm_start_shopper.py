"""SFT on demonstrations by a scripted shopper, which knows the wanted product."""

import asyncio

from snakelm.errors import SnakelmError
from snakelm.llm.seeds import derive_seed
from snakelm.runtime.job import Job, Summary, run_stage
from snakelm.train.episodes import Episode
from snakelm.train.policy import Policy
from snakelm.train.ranks import join_ranks
from snakelm.train.sft import fit
from snakelm.webshop.settings import WarmStartRun
from snakelm.webshop.shop.browser import Browser
from snakelm.webshop.shop.catalogue import Shop
from snakelm.webshop.shopper.agent import Agent
from snakelm.webshop.shopper.scripted import demonstrate


async def _demonstrations(agent: Agent, shop: Shop, run: WarmStartRun) -> list[Episode]:
    episodes, settings = [], run.warm_start
    for number in range(settings.demonstrations):
        seed = derive_seed(run.seed, "demonstration", number)
        browser = Browser(shop, shop.goal("train", seed))
        episode = await demonstrate(agent, browser, settings.mistake_rate, seed)
        # Where the search missed the product, there is nothing worth imitating.
        if episode.record["bought"] == episode.record["wanted"]:
            episodes.append(episode)
    if not episodes:
        raise SnakelmError(
            "The scripted shopper bought no wanted product within webshop.max_turns."
        )
    return episodes


def warm_start_shopper(job: Job) -> Summary:
    run = job.settings(WarmStartRun)
    with join_ranks(job.device) as ranks:
        policy = Policy(job.inputs["model"], ranks, job.execution)
        agent = Agent(policy.format, run.prompts, run)
        episodes = asyncio.run(_demonstrations(agent, Shop(job.inputs["shop"]), run))
        return fit(job, policy, episodes, run.warm_start, run.seed)


if __name__ == "__main__":
    run_stage(warm_start_shopper)
