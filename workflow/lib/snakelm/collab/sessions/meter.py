"""Count each role's tokens and their cost, and keep all runs of a results folder within a limit."""

import asyncio
import time
from collections import Counter, defaultdict
from collections.abc import Awaitable, Callable
from typing import Any, Self

from snakelm.collab.settings import Cast
from snakelm.errors import SpendingLimit
from snakelm.llm.engine import Reply
from snakelm.runtime.files import read_json, write_json
from snakelm.runtime.job import Job

LEDGER = "tokens.json"
SYNC_SECONDS = 1
# Fewer than most text has, so that what is set aside for a request covers it.
CHARACTERS_PER_TOKEN = 3


class Meter:
    """It counts over all attempts, since the replies of a session that failed were paid for too."""

    def __init__(self, job: Job, cast: Cast) -> None:
        self._job, self._cast, self._file = job, cast, job.folder / LEDGER
        earlier = read_json(self._file) if self._file.exists() else {}
        self._roles = defaultdict[str, Counter[str]](Counter)
        self._roles.update({role: Counter(own) for role, own in earlier.get("roles", {}).items()})
        self._notes: dict[str, list[str]] = earlier.get("notes", {})
        self._spent, self._by_others, self._set_aside = earlier.get("spent", 0.0), 0.0, 0.0
        self._in_flight, self._synced = 0, 0.0

    def __enter__(self) -> Self:
        self._sync()
        return self

    def __exit__(self, *_: object) -> None:
        self._sync()

    def summary(self) -> dict[str, Any]:
        return {"tokens": dict(self._roles), "server_notes": self._notes}

    def _sync(self) -> None:
        self._synced = time.monotonic()
        if self._job.is_main:
            write_json(
                self._file, {"roles": self._roles, "notes": self._notes, "spent": self._spent}
            )
        if self._cast.max_spend is not None:
            others = set(self._job.folder.parents[1].glob(f"*/*/{LEDGER}")) - {self._file}
            self._by_others = sum(read_json(file)["spent"] for file in others)

    async def _wait_for_room(self, most: float) -> None:
        limit = self._cast.max_spend
        while (
            most
            and limit is not None
            and self._by_others + self._spent + self._set_aside + most > limit
        ):
            if not self._in_flight:
                raise SpendingLimit(
                    f"{self._by_others + self._spent:.4g} is spent; the next request could pass "
                    f"collab.max_spend = {limit:g}. Raise it, and the run goes on from here."
                )
            await asyncio.sleep(0.05)

    async def paid(
        self, role: str, characters: int, max_tokens: int, ask: Callable[[], Awaitable[Reply]]
    ) -> Reply:
        price = self._cast.roles[role].price
        most = price.of(characters / CHARACTERS_PER_TOKEN, max_tokens) if price else 0.0
        await self._wait_for_room(most)
        self._set_aside += most
        self._in_flight += bool(most)
        try:
            reply = await ask()
        finally:
            self._set_aside -= most
            self._in_flight -= bool(most)
        # A server that does not count must not look free.
        read = reply.prompt_tokens or characters // CHARACTERS_PER_TOKEN
        written = (
            reply.output_tokens or len((reply.text or "") + reply.thinking) // CHARACTERS_PER_TOKEN
        )
        own = self._roles[role]
        own["calls"] += 1
        own["input_tokens"] += read
        own["output_tokens"] += written
        own["thinking_tokens"] += reply.thinking_tokens
        self._spent += price.of(read, written) if price else 0.0
        if reply.notes and self._notes.get(role) != list(reply.notes):
            self._notes[role] = list(reply.notes)
            self._job.say(f"for the {role}'s server, {'; '.join(reply.notes)}")
        if time.monotonic() - self._synced > SYNC_SECONDS:
            self._sync()
        return reply
