"""An OpenAI-compatible server: requests to it, with bounded retries."""

import asyncio
import re
import time
from typing import Any

import aiohttp
import orjson

from snakelm.errors import EngineDown
from snakelm.llm.api_key import api_key
from snakelm.llm.engine import ContextOverflow, RequestFailed
from snakelm.runtime.execution import Execution

RETRY_DELAYS = (0.05, 0.5, 2.0, 8.0, 20.0)
_OVERFLOW = re.compile(
    rb"context (length|size|window)|maximum model length|context_length_exceeded"
)


class Endpoint:
    def __init__(self, name: str, execution: Execution) -> None:
        self.name = name
        self.context: int | None = None
        self._execution = execution
        self._http: aiohttp.ClientSession | None = None
        self._base = self._key = ""
        self._slots = asyncio.Semaphore(execution.max_requests)

    def _connect(self, base: str, connector: type[aiohttp.BaseConnector], **where: Any) -> None:
        self._base = base
        authorised = {"Authorization": f"Bearer {self._key}"} if self._key else {}
        self._http = aiohttp.ClientSession(
            # The server closes idle connections after 5 s; reusing one just then fails a request.
            connector=connector(limit=0, keepalive_timeout=2, **where),
            timeout=aiohttp.ClientTimeout(total=self._execution.request_minutes * 60),
            headers={"Content-Type": "application/json"} | authorised,
            cookie_jar=aiohttp.DummyCookieJar(),
        )

    async def request(self, method: str, path: str, body: Any = None) -> tuple[int, bytes]:
        assert self._http is not None
        data = None if body is None else orjson.dumps(body)
        async with (
            self._slots,
            self._http.request(
                method, self._base + path, data=data, allow_redirects=False
            ) as reply,
        ):
            return reply.status, await reply.read()

    def check_alive(self) -> None:
        """Raise EngineDown if the server is known to be gone."""

    def failure(self, what: str) -> EngineDown:
        return EngineDown(f"The server of {self.name} at {self._base} {what}.")

    def _require_model(self, listing: Any) -> None:
        served = {model["id"]: model for model in listing["data"]}
        if self.name not in served:
            raise self.failure(f"serves {', '.join(list(served)[:20])} instead")
        self.context = served[self.name].get("max_model_len")

    async def call(
        self, path: str, body: Any = None, method: str = "POST", repeatable: bool = True
    ) -> Any:
        delays = list(RETRY_DELAYS) if repeatable else []
        patience = self._execution.server_wait_minutes * 60
        unreachable_since = None
        while True:
            try:
                status, answer = await self.request(method, path, body)
                if status == 200:
                    return orjson.loads(answer) if answer else None
            except aiohttp.ClientConnectorError:
                # Perhaps it is restarting. That is no fault of this request, so it costs no try.
                self.check_alive()
                unreachable_since = unreachable_since or time.monotonic()
                if time.monotonic() - unreachable_since > patience:
                    raise self.failure("cannot be reached") from None
                await asyncio.sleep(0.5)
                continue
            except (aiohttp.ClientError, TimeoutError, orjson.JSONDecodeError) as error:
                status, problem = 500, type(error).__name__
                # A dying server closes its connections before its process is seen to end.
                await asyncio.sleep(0 if delays else 2)
            else:
                # Some servers quote the key that they refuse.
                text = answer.replace(self._key.encode(), b"<key>") if self._key else answer
                problem = f"HTTP {status} {text[:500].decode(errors='replace')}"
                if status in (401, 403):
                    raise self.failure(f"answers HTTP {status}; check the role's `api_key_env`")
                if status == 400 and _OVERFLOW.search(answer):
                    raise ContextOverflow(problem)
            self.check_alive()
            if not delays or (status < 500 and status not in (408, 429)):
                raise RequestFailed(f"{self.name}, {path}: {problem}")
            await asyncio.sleep(delays.pop(0))

    async def stop(self) -> None:
        if self._http:
            await self._http.close()
        self._http = None


class RemoteServer(Endpoint):
    def __init__(self, name: str, url: str, key_variable: str | None, execution: Execution) -> None:
        super().__init__(name, execution)
        self._url = url.rstrip("/").removesuffix("/v1")
        self._key = api_key(key_variable) if key_variable else ""

    async def start(self) -> None:
        self._connect(self._url, aiohttp.TCPConnector)
        try:
            self._require_model(await self.call("/v1/models", method="GET"))
        except (KeyError, TypeError):
            raise self.failure("does not list its models as OpenAI's API does") from None
