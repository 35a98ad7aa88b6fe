"""The interface that both back ends implement."""

import asyncio
from collections.abc import Awaitable, Callable, Coroutine, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

from snakelm.errors import Interrupted, SnakelmError

Message = dict[str, str]


class RequestFailed(SnakelmError):
    """One request failed; others may still succeed."""


class RequestRefused(RequestFailed):
    """The server does not take a request of this form."""


class ContextOverflow(RequestFailed):
    """The prompt and the longest allowed reply do not fit the context."""


@dataclass(frozen=True)
class Sampling:
    max_tokens: int
    temperature: float
    seed: int
    top_p: float = 1.0
    # Requests with one route reach one replica, whose prefix cache then knows them.
    route: int = 0
    # Off, on or a budget in tokens. None leaves it to the model.
    thinking: bool | int | None = None
    extra_body: dict[str, Any] | None = None


@dataclass(frozen=True)
class Generation:
    tokens: list[int]
    # Under the distribution that was sampled, so with the temperature applied.
    logprobs: list[float]


@dataclass(frozen=True)
class Reply:
    # None if the server sent none, as it does when a model only thought.
    text: str | None
    prompt_tokens: int | None
    cut_off: bool
    # The thinking counts among them.
    output_tokens: int | None = None
    thinking: str = ""
    thinking_tokens: int = 0
    # How the request differed from what was asked for.
    notes: Sequence[str] = ()


class Engine(Protocol):
    # Tokens per request, prompt and reply together.
    context: int

    async def generate(self, prompt: list[int], sampling: Sampling) -> Generation:
        """Continue token ids. The end-of-turn token, if sampled, is the last one returned."""

    async def chat(
        self, messages: list[Message], sampling: Sampling, schema: dict[str, Any] | None = None
    ) -> Reply:
        """Answer a conversation; with a JSON `schema`, only text that fits it is sampled."""


def gather[Result](work: Iterable[Awaitable[Result]]) -> Coroutine[Any, Any, list[Result]]:
    """Like `asyncio.gather`, except that the first failure cancels the rest."""
    # Read now: later, a generator inside another would see only the outer one's last item.
    return _gather(list(work))


async def _gather[Result](work: list[Awaitable[Result]]) -> list[Result]:
    tasks = [asyncio.ensure_future(item) for item in work]
    try:
        return await asyncio.gather(*tasks)
    finally:
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)


async def until[Result](stopped: Callable[[], bool], work: Awaitable[Result]) -> Result:
    """Await `work`, giving it up soon after `stopped()` turns true."""
    task = asyncio.ensure_future(work)
    while not (await asyncio.wait([task], timeout=0.2))[0]:
        if stopped():
            task.cancel()
            await asyncio.gather(task, return_exceptions=True)
            raise Interrupted("Told to stop; finished work is saved, and a retry goes on from it.")
    return task.result()
