"""A scripted server with the latency of an H200, and a clock that skips the waiting."""

import asyncio
import selectors

from scripted_server import Server

CHARACTERS_PER_TOKEN = 4
BLOCK_TOKENS = 16


class SimulatedGpu(Server):
    """Llama-3.1-8B in bfloat16 on one H200. These figures are assumed, not measured.

    It reads uncached prompts one at a time at 25,000 tokens/s. A decoding step reads 16 GB of
    weights and 131 kB per token of every running request at 3.4 TB/s, and takes 0.04 ms more per
    request; it slows by the share of time that prompts take. The prefix cache has no limit.
    """

    def __init__(self, script):
        super().__init__(script, context=12_000, record=False)
        self.hits = self.queries = 0
        self._reader, self._known = asyncio.Lock(), set()
        self._running = self._held_tokens = self._seconds_reading = 0

    def _cached_tokens(self, prompt):
        prefix, hits, block = 0, 0, BLOCK_TOKENS * CHARACTERS_PER_TOKEN
        for end in range(block, len(prompt) + 1, block):
            prefix = hash((prefix, prompt[end - block : end]))
            hits += BLOCK_TOKENS * (prefix in self._known)
            self._known.add(prefix)
        return hits

    async def think(self, request, text):
        prompt = "".join(message["content"] for message in request["messages"])
        size, hits = len(prompt) // CHARACTERS_PER_TOKEN, self._cached_tokens(prompt)
        self.hits += hits
        self.queries += size
        async with self._reader:
            self._seconds_reading += (size - hits) / 25_000
            await asyncio.sleep((size - hits) / 25_000)
        self._running += 1
        self._held_tokens += size
        read_before = self._seconds_reading
        step = (16e9 + 131e3 * self._held_tokens) / 3.4e12 + 4e-5 * self._running
        await asyncio.sleep(len(text) // CHARACTERS_PER_TOKEN * step)
        await asyncio.sleep(self._seconds_reading - read_before)
        self._running -= 1
        self._held_tokens -= size


class _SkipsWaiting(selectors.DefaultSelector):
    now = 0.0

    def select(self, timeout=None):
        # Client and servers share the loop, so with no socket ready only a timer can be next.
        if not (ready := super().select(0)):
            self.now += timeout or 0
        return ready


def simulated_clock_loop():
    selector = _SkipsWaiting()
    loop = asyncio.SelectorEventLoop(selector)
    loop.time = lambda: selector.now
    return loop
