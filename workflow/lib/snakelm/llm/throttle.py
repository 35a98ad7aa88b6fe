"""How many requests may be in flight to one server."""

import asyncio

# Requests regained with each answer. A rate limit halves them.
RECOVERY = 0.25


class Throttle:
    def __init__(self, most: int) -> None:
        self._most, self.limit = most, float(most)
        self._slots, self._issued = asyncio.Semaphore(most), most
        # Counts the halvings, so that a burst of refusals causes one.
        self._era = 0
        self._in_flight = 0

    async def __aenter__(self) -> int:
        while True:
            await self._slots.acquire()
            if self._issued <= int(self.limit):
                self._in_flight += 1
                return self._era
            self._issued -= 1

    async def __aexit__(self, *_: object) -> None:
        self._in_flight -= 1
        self._slots.release()

    def answered(self) -> None:
        self.limit = min(self._most, self.limit + RECOVERY)
        if self._issued < int(self.limit):
            self._issued += 1
            self._slots.release()

    def refused(self, era: int) -> None:
        if era == self._era:
            self._era += 1
            self.limit = max(1.0, min(self.limit, self._in_flight) / 2)
