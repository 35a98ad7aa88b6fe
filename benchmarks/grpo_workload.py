"""A model with random weights, and a scripted shopper with 50-word thoughts."""

import asyncio
import random

import torch
from transformers import AutoModelForCausalLM, Qwen2Config

from snakelm.llm.chat_format import ChatFormat
from snakelm.llm.engine import Sampling, gather
from snakelm.llm.tiny_model import write_tiny_model
from snakelm.rl.settings import Grpo
from snakelm.runtime.prompts import read_prompts
from snakelm.train.episodes import given_reply
from snakelm.train.ranks import Ranks
from snakelm.webshop.settings import PROMPT_FIELDS, Episodes
from snakelm.webshop.shop.browser import Browser
from snakelm.webshop.shop.search import document
from snakelm.webshop.shopper.agent import Agent
from snakelm.webshop.shopper.rollouts import FIRST_SEEDS
from snakelm.webshop.shopper.scripted import scripted_move

# Layers, width, feed-forward width, heads, key heads, vocabulary. On a GPU, Qwen2.5-3B's.
SHAPES = {"cpu": (6, 128, 688, 2, 1, 4096), "cuda": (36, 2048, 11008, 16, 2, 151936)}
# At this rate every side meets the same weights, however often it has warmed up.
SETTINGS = Grpo(learning_rate=1e-12)
PROMPTS = read_prompts("webshop", None, PROMPT_FIELDS)


def write_model(folder, shop, device, shape):
    texts = [document(shop.product(number)) for number in range(len(shop.prices))]
    pages = [*PROMPTS.values(), "[SEP] click[b0]"] * 50
    write_tiny_model(folder, texts + pages, vocab_size=4096)
    layers, width, inner, heads, key_heads, vocabulary = shape or SHAPES[device]
    config = Qwen2Config(
        vocab_size=vocabulary,
        hidden_size=width,
        intermediate_size=inner,
        num_hidden_layers=layers,
        num_attention_heads=heads,
        num_key_value_heads=key_heads,
        tie_word_embeddings=True,
        eos_token_id=1,
    )
    torch.manual_seed(0)
    with torch.device(device):
        dtype = Ranks(torch.device(device)).compute_type
        AutoModelForCausalLM.from_config(config, dtype=dtype).save_pretrained(folder)


class _Dubbed(ChatFormat):
    """Reads a reply as the script's, whichever tokens were sampled for it."""

    script = ""

    def decode(self, tokens):
        return self.script


async def play(tokenizer, shop, groups, skip=0, engine=None, in_step=False):
    """Groups of episodes. An `engine` samples as many tokens as each scripted reply has.

    With `in_step`, no episode starts a turn before all have ended the one before.
    """
    goals = [shop.goal("train", FIRST_SEEDS["train"] + skip + number) for number in range(groups)]
    words = PROMPTS["system"].split()
    agent = Agent(_Dubbed(tokenizer), PROMPTS, Episodes())
    playing, arrived, turned = groups * SETTINGS.group_size, 0, asyncio.Condition()

    async def release():
        nonlocal arrived
        if arrived == playing:
            arrived = 0
            turned.notify_all()
            return True
        return False

    async def one(number):
        nonlocal playing
        browser, draws = (
            Browser(shop, goals[number // SETTINGS.group_size]),
            random.Random(skip * SETTINGS.group_size + number),
        )

        async def speak(context, turn):
            nonlocal arrived
            action = scripted_move(browser)[1]
            if browser.page != "search" and draws.random() < 0.3:
                action = f"click[{draws.choice(browser.clickables())}]"
            thought = " ".join(draws.choices(words, k=draws.randint(25, 75)))
            script = f"{thought}</think><answer>{action}</answer>"
            reply = given_reply([*agent.chat.encode(script), agent.chat.end_of_turn])
            if engine:
                reply = await engine.generate(
                    context, Sampling(len(reply.tokens), 1.0, seed=number * 100 + turn)
                )
            if in_step:
                async with turned:
                    arrived += 1
                    if not await release():
                        await turned.wait()
            agent.chat.script = script
            return reply

        episode = await agent.play(browser, speak)
        async with turned:
            playing -= 1
            await release()
        episode.reward += draws.random()
        return episode

    episodes = await gather(map(one, range(playing)))
    size = SETTINGS.group_size
    return [episodes[at : at + size] for at in range(0, len(episodes), size)]
