"""An OpenAI-compatible server: requests to it, with bounded retries and within its rate limit."""

import asyncio
import re
import time
from collections.abc import Mapping
from contextlib import suppress
from email.utils import parsedate_to_datetime
from typing import Any
from urllib.parse import urlsplit

import aiohttp
import orjson

from snakelm.errors import EngineDown
from snakelm.llm.api_key import api_key, without_key
from snakelm.llm.engine import ContextOverflow, RequestFailed, RequestRefused
from snakelm.llm.throttle import Throttle
from snakelm.runtime.execution import Execution

RETRY_DELAYS = (0.05, 0.5, 2.0, 8.0, 20.0)
# Limits are commonly per minute, so a shorter patience would give up on all of them.
LEAST_PATIENCE_SECONDS = 90
_OVERFLOW = re.compile(
    r"context (length|size|window)|maximum model length|context_length_exceeded|prompt is too long"
)
_NO_CREDIT = re.compile(r"insufficient[ _](quota|credit|balance|funds)|credit balance", re.I)
HOPELESS = {
    401: "check the role's `api_key_env`",
    402: "its credit is spent",
    403: "check the role's `api_key_env`",
    404: "check the role's `url` and `model`",
}


class Unreachable(EngineDown):
    """No connection could be made."""


def seconds_to_wait(headers: Mapping[str, str]) -> float | None:
    """`Retry-After` is a number of seconds or a date."""
    asked = headers.get("Retry-After", "").strip()
    if re.fullmatch(r"\d+(\.\d*)?", asked):
        return float(asked)
    with suppress(ValueError):
        return max(0.0, parsedate_to_datetime(asked).timestamp() - time.time())
    return None


class Endpoint:
    # vLLM has options of its own, and shortens a reply where others refuse the request.
    is_vllm = True
    # What it takes has to be found out.
    is_foreign = False

    def __init__(self, name: str, execution: Execution) -> None:
        self.name = name
        self.context: int | None = None
        self._execution = execution
        self._http: aiohttp.ClientSession | None = None
        self._base = self._key = ""
        self._throttle = Throttle(execution.max_requests)
        # Since the first refusal that no answer has followed.
        self._limited_since: float | None = None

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

    def _address(self, path: str) -> str:
        return self._base + path

    async def request(self, method: str, path: str, body: Any = None) -> tuple[int, bytes]:
        """One try. If the server asks for a wait, the request keeps its slot for that long."""
        assert self._http is not None
        data = None if body is None else orjson.dumps(body)
        async with self._throttle as era:
            sending = self._http.request(
                method, self._address(path), data=data, allow_redirects=False
            )
            async with sending as reply:
                status, answer = reply.status, await reply.read()
            if status == 200:
                self._throttle.answered()
                self._limited_since = None
            elif status in (429, 503, 529) and not _NO_CREDIT.search(
                reason := self._reason(answer)
            ):
                self._throttle.refused(era)
                await self._wait(status, seconds_to_wait(reply.headers), reason)
        return status, answer

    async def _wait(self, status: int, asked: float | None, reason: str) -> None:
        self._limited_since = self._limited_since or time.monotonic()
        waited, minutes = (
            time.monotonic() - self._limited_since,
            self._execution.server_wait_minutes,
        )
        usual = min(max(waited, RETRY_DELAYS[1]), RETRY_DELAYS[-1]) * (status == 429)
        seconds = usual if asked is None else asked
        if waited + seconds > max(minutes * 60, LEAST_PATIENCE_SECONDS):
            raise self.failure(
                f"limits requests for longer than server_wait_minutes = {minutes:g}: {reason}"
            )
        await asyncio.sleep(seconds)

    def _reason(self, answer: bytes) -> str:
        return without_key(answer[:10_000].decode(errors="replace"), self._key)[:500]

    def check_alive(self) -> None:
        """Raise EngineDown if the server is known to be gone."""

    def failure(self, what: str) -> EngineDown:
        return EngineDown(f"The server of {self.name} at {self._base} {what}.")

    def _require_model(self, listing: Any) -> None:
        served = {model["id"]: model for model in listing["data"]}
        own = served.get(self.name, {})
        self.context = own.get("max_model_len")
        # Hosted APIs list a model under a prefix or a date, and answer to its short name too.
        listed = rf"(.+/)?{re.escape(self.name.removesuffix('-latest'))}(-[\d-]+)?"
        if not own and not any(re.fullmatch(listed, name) for name in served):
            raise self.failure(
                f"serves {without_key(', '.join(list(served)[:20]), self._key)} instead"
            )

    def _require_hope(self, status: int, reason: str) -> None:
        if self.is_foreign and (
            advice := HOPELESS.get(402 if _NO_CREDIT.search(reason) else status)
        ):
            raise self.failure(f"answers HTTP {status}; {advice}. It says: {reason}")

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
            except aiohttp.ClientConnectorError as error:
                # Perhaps it is restarting. That is no fault of this request, so it costs no try.
                self.check_alive()
                unreachable_since = unreachable_since or time.monotonic()
                if time.monotonic() - unreachable_since > patience:
                    raise Unreachable(
                        self.failure(f"cannot be reached ({error.os_error})")
                    ) from None
                await asyncio.sleep(0.5)
                continue
            except (aiohttp.ClientError, TimeoutError, orjson.JSONDecodeError) as error:
                status, problem = 500, type(error).__name__
                # A dying server closes its connections before its process is seen to end.
                await asyncio.sleep(0 if delays else 2)
            else:
                reason = self._reason(answer)
                if not (status in (403, 404) and method == "GET"):
                    self._require_hope(status, reason)
                problem = f"HTTP {status} {reason}"
                if status == 400 and _OVERFLOW.search(reason):
                    raise ContextOverflow(problem)
                if status == 429 and repeatable:
                    continue
            self.check_alive()
            if status < 500 and status != 408:
                raise RequestRefused(f"{self.name}, {path}: {problem}")
            if not delays:
                raise RequestFailed(f"{self.name}, {path}: {problem}")
            await asyncio.sleep(delays.pop(0))

    async def stop(self) -> None:
        if self._http:
            await self._http.close()
        self._http = None


class RemoteServer(Endpoint):
    is_foreign = True

    def __init__(self, name: str, url: str, key_variable: str | None, execution: Execution) -> None:
        super().__init__(name, execution)
        url = url.rstrip("/").removesuffix("/chat/completions")
        self._url = url if re.search(r"/v\d[^/]*(/openai)?$", urlsplit(url).path) else f"{url}/v1"
        self._key = api_key(key_variable) if key_variable else ""

    def _address(self, path: str) -> str:
        return self._base + path.removeprefix("/v1")

    async def start(self) -> None:
        self._connect(self._url, aiohttp.TCPConnector)
        # Without a list of models, the first request shows whether this one is served.
        with suppress(RequestFailed, KeyError, TypeError):
            self._require_model(await self.call("/v1/models", method="GET"))
        self.is_vllm = self.context is not None
