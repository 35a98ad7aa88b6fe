"""The engine interface over the HTTP API of one model's replicas.

`chat` works with any OpenAI-compatible server; the rest needs vLLM.
"""

import asyncio
import base64
import math
import pickle
from collections.abc import Awaitable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from snakelm.llm.dialect import Dialect, find_dialect
from snakelm.llm.endpoint import RETRY_DELAYS, Endpoint
from snakelm.llm.engine import (
    ContextOverflow,
    Generation,
    Message,
    Reply,
    RequestFailed,
    RequestRefused,
    Sampling,
    gather,
)


@dataclass(frozen=True)
class SharedTensor:
    """A weight in the trainer's memory, with torch's handle to it for each GPU's UUID."""

    name: str
    dtype: str
    shape: list[int]
    handles: dict[str, Any]


class VllmEngine:
    def __init__(self, replicas: Sequence[Endpoint], context: int) -> None:
        self.replicas = replicas
        self.context = min(context, *(server.context or context for server in replicas))
        self._dialects: dict[object, asyncio.Future[Dialect]] = {}

    async def _sample(self, path: str, body: dict[str, Any], sampling: Sampling) -> Any:
        server = self.replicas[sampling.route % len(self.replicas)]
        body["model"] = server.name
        answer = await server.call(path, body)
        try:
            choice, usage = answer["choices"][0], answer.get("usage") or {}
            ending = choice["finish_reason"]
        except (LookupError, TypeError):
            raise RequestFailed("the server's answer is not a completion") from None
        if ending == "abort":
            raise RequestFailed(f"{server.name} gave the request up")
        # vLLM does not refuse a prompt that leaves too little room. It shortens the reply.
        written = usage.get("completion_tokens")
        if ending == "length" and server.is_vllm and (written or math.inf) < sampling.max_tokens:
            raise ContextOverflow(f"the context left room for a reply of only {written} tokens")
        return choice, usage

    async def generate(self, prompt: list[int], sampling: Sampling) -> Generation:
        body = {"prompt": prompt, "return_token_ids": True, "logprobs": 0}
        body |= {"max_tokens": sampling.max_tokens} | Dialect(is_vllm=True).optional(sampling)
        choice, _ = await self._sample("/v1/completions", body, sampling)
        return Generation(choice["token_ids"], choice["logprobs"]["token_logprobs"])

    async def _find_dialect(self, sampling: Sampling) -> Dialect:
        server = self.replicas[0]

        def send(body: dict[str, Any]) -> Awaitable[object]:
            return server.call("/v1/chat/completions", body | {"model": server.name})

        try:
            return await find_dialect(send, sampling, server.is_vllm)
        except RequestRefused as error:
            raise server.failure(f"refuses even the plainest request: {error}") from None

    async def dialect(self, sampling: Sampling) -> Dialect:
        """Found once for each way of sampling, since a server may take only some values."""
        if not self.replicas[0].is_foreign:
            return Dialect(is_vllm=True)
        way = sampling.temperature, sampling.top_p, repr((sampling.thinking, sampling.extra_body))
        if way not in self._dialects:
            self._dialects[way] = asyncio.ensure_future(self._find_dialect(sampling))
        return await self._dialects[way]

    async def chat(
        self, messages: list[Message], sampling: Sampling, schema: dict[str, Any] | None = None
    ) -> Reply:
        dialect = await self.dialect(sampling)
        body = dialect.body(messages, sampling, schema)
        choice, usage = await self._sample("/v1/chat/completions", body, sampling)
        try:
            text = (message := choice["message"]).get("content")
            if isinstance(text, list):
                text = "".join(part["text"] for part in text if part["type"] == "text")
            thought = str(message.get("reasoning") or message.get("reasoning_content") or "")
            counted = (usage.get("completion_tokens_details") or {}).get("reasoning_tokens")
        except (LookupError, TypeError, AttributeError):
            raise RequestFailed("the server's answer is not a chat completion") from None
        cut_off = choice["finish_reason"] in ("length", "content_filter")
        tokens = usage.get("prompt_tokens"), cut_off, usage.get("completion_tokens")
        return Reply(text, *tokens, thought, counted or 0, dialect.differences(sampling))

    async def _tell_all(self, path: str, body: Any = None) -> list[Any]:
        # Sent once: a second try at half a change would only hide the first one's error.
        return await gather(server.call(path, body, repeatable=False) for server in self.replicas)

    async def _forget_prefixes(self) -> None:
        """Cached keys and values came from the old weights, and nothing else drops them."""
        for delay in RETRY_DELAYS:
            # vLLM declines, with HTTP 200, while a request still holds a block.
            if all(answer["success"] for answer in await self._tell_all("/reset_prefix_cache")):
                return
            await asyncio.sleep(delay)
        raise self.replicas[0].failure("keeps the prefix cache of the old weights")

    async def load_weights(self, folder: Path) -> None:
        call = {"method": "reload_weights", "kwargs": {"weights_path": str(folder)}}
        await self._tell_all("/collective_rpc", call)
        await self._forget_prefixes()

    async def prepare_to_copy_weights(self) -> None:
        # The packed form differs between vLLM's releases.
        await self._tell_all("/init_weight_transfer_engine", {"init_info": {"packed": False}})

    async def copy_weights(self, weights: Sequence[SharedTensor]) -> None:
        handles = pickle.dumps([weight.handles for weight in weights])
        update = {
            "names": [weight.name for weight in weights],
            "dtype_names": [weight.dtype for weight in weights],
            "shapes": [weight.shape for weight in weights],
            "ipc_handles_pickled": base64.b64encode(handles).decode(),
        }
        await self._tell_all("/start_weight_update")
        await self._tell_all("/update_weights", {"update_info": update})
        await self._tell_all("/finish_weight_update")
        await self._forget_prefixes()

    async def checksums(self) -> dict[str, str]:
        """A digest of each tensor of each replica."""
        answers = await self._tell_all("/weight_checker", {"action": "checksum"})
        return {
            f"{name} of replica {number}": digest
            for number, answer in enumerate(answers)
            for name, digest in answer["checksums"].items()
        }

    async def zero_weights(self) -> None:
        await self._tell_all("/weight_checker", {"action": "reset"})

    async def sleep(self) -> None:
        """Free the GPU. The weights are dropped, not copied to the host."""
        await self._tell_all("/sleep?level=2")

    async def wake(self, part: Literal["weights", "kv_cache"]) -> None:
        await self._tell_all(f"/wake_up?tags={part}")
