"""A scripted shopper, which knows the wanted product."""

import random

from snakelm.llm.engine import Generation
from snakelm.train.episodes import Episode, given_reply
from snakelm.webshop.shop.browser import BUY, Browser
from snakelm.webshop.shop.products import option_value
from snakelm.webshop.shopper.agent import Agent

_BLANK_MARKUP = dict.fromkeys(b"[]|\n", " ")


def scripted_move(browser: Browser, careless: bool = False) -> tuple[str, str]:
    """A thought and an action. A `careless` shopper buys with options still unchosen."""
    goal, clickables = browser.goal, browser.clickables()
    if browser.page == "search":
        # Only words of the instruction: a policy cannot know the product's title.
        words = goal.text.partition(", and price lower")[0]
        if goal.options and (group := goal.options[0][0]):
            words = words.rpartition(f" with {group}: ")[0]
        return "Search first.", f"search[{words.translate(_BLANK_MARKUP)}]"
    if browser.page == "results":
        asins = clickables[2:] or clickables
        wanted = goal.product.asin.lower()
        return "Open the best match.", f"click[{wanted if wanted in asins else asins[0]}]"
    for _, value in goal.options:
        value = option_value(value)
        if value in clickables and value not in browser.chosen.values() and not careless:
            return "Choose an option.", f"click[{value}]"
    return "Buy it.", f"click[{BUY}]"


async def demonstrate(agent: Agent, browser: Browser, mistake_rate: float, seed: int) -> Episode:
    draws = random.Random(seed)

    async def speak(_context: list[int], _turn: int) -> Generation:
        thought, action = scripted_move(browser, careless=draws.random() < mistake_rate)
        tokens = agent.chat.encode(f"{thought}</think><answer>{action}</answer>")
        return given_reply([*tokens, agent.chat.end_of_turn])

    return await agent.play(browser, speak)
