"""Shopping as a task for the RL loop."""

from collections.abc import Mapping

from snakelm.llm.chat_format import ChatFormat
from snakelm.rl.environment import Speaker
from snakelm.rl.task import Task
from snakelm.train.episodes import Episode
from snakelm.webshop.settings import Episodes
from snakelm.webshop.shop.browser import Browser
from snakelm.webshop.shop.catalogue import Shop
from snakelm.webshop.shop.score import RULES
from snakelm.webshop.shopper.agent import Agent

# RAGEN's first episode seed in each split; a seed names a goal.
FIRST_SEEDS = {"train": 10_000, "validation": 123, "test": 0}
RATES = ("success", *(f"success_{rule}" for rule in RULES), "episodic_return")


def shopping(shop: Shop, prompts: Mapping[str, str], settings: Episodes, chat: ChatFormat) -> Task:
    agent = Agent(chat, prompts, settings)

    async def episode(split: str, seed: int, speak: Speaker) -> Episode:
        return await agent.play(Browser(shop, shop.goal(split, seed)), speak, split, seed)

    return Task("WebShop", RATES, FIRST_SEEDS, episode)
