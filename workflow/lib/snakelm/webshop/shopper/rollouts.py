"""Play many episodes at once. None waits for another between turns."""

from collections.abc import Sequence
from dataclasses import replace

from snakelm.llm.engine import Engine, Generation, Sampling, gather
from snakelm.llm.seeds import derive_seed
from snakelm.rl.task import Groups
from snakelm.train.episodes import Episode
from snakelm.webshop.shop.browser import Browser
from snakelm.webshop.shop.catalogue import Shop
from snakelm.webshop.shop.goals import Goal
from snakelm.webshop.shop.score import RULES
from snakelm.webshop.shopper.agent import Agent

# RAGEN's first episode seed in each split; a seed names a goal.
FIRST_SEEDS = {"train": 10_000, "validation": 123, "test": 0}


def goals_of(shop: Shop, split: str, count: int, skip: int = 0) -> list[Goal]:
    return [shop.goal(split, FIRST_SEEDS[split] + skip + number) for number in range(count)]


class Shopping:
    name = "WebShop"
    rates: Sequence[str] = ("success", *(f"success_{rule}" for rule in RULES), "episodic_return")

    def __init__(self, shop: Shop, agent: Agent) -> None:
        self._shop, self._agent = shop, agent

    async def play(
        self, engine: Engine, split: str, cases: range, samples: int, how: Sampling
    ) -> Groups:
        goals = goals_of(self._shop, split, len(cases), cases.start)

        async def episode(group: int, sample: int) -> Episode:
            async def speak(context: list[int], turn: int) -> Generation:
                seed = derive_seed(how.seed, group, sample, turn)
                return await engine.generate(context, replace(how, seed=seed, route=group))

            return await self._agent.play(Browser(self._shop, goals[group]), speak)

        return await gather(
            gather(episode(group, sample) for sample in range(samples))
            for group in range(len(goals))
        )
