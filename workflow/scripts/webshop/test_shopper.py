"""Play the test goals with the weights that validated best."""

import asyncio

from snakelm.llm.chat_format import ChatFormat
from snakelm.llm.engine import Sampling, until
from snakelm.llm.models import load_tokenizer
from snakelm.llm.seeds import derive_seed
from snakelm.llm.serving import Wanted, serve
from snakelm.rl.task import Groups, episode_means
from snakelm.runtime.files import write_jsonl
from snakelm.runtime.job import Job, Summary, run_stage
from snakelm.webshop.settings import TestRun
from snakelm.webshop.shop.catalogue import Shop
from snakelm.webshop.shopper.agent import Agent
from snakelm.webshop.shopper.rollouts import Shopping


def test_shopper(job: Job) -> Summary:
    run, model = job.settings(TestRun), job.inputs["model"]
    agent = Agent(ChatFormat(load_tokenizer(model)), run.prompts, run)
    task = Shopping(Shop(job.inputs["shop"]), agent)
    seed = derive_seed(run.seed, "test", 0)
    how = Sampling(run.max_reply_tokens, run.validation_temperature, seed)

    async def play() -> Groups:
        async with serve(job, {"policy": Wanted(model)}, run.context) as engines:
            episodes = task.play(engines["policy"], "test", range(run.test_episodes), 1, how)
            return await until(lambda: bool(job.stop), episodes)

    groups = asyncio.run(play())
    write_jsonl(job.output("episodes"), (episode.record for (episode,) in groups))
    means = episode_means(groups, "test")
    return {"test_episodes": len(groups)} | {f"test_{n}": means[f"test/{n}"] for n in task.rates}


if __name__ == "__main__":
    run_stage(test_shopper)
