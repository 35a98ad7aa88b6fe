"""Ask a role's model, within its context and with a reply of the right form."""

import json
import re
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache
from string import Template
from typing import Any

import orjson
from pydantic import BaseModel, ConfigDict, ValidationError

from snakelm.collab.sessions.meter import Meter
from snakelm.collab.settings import Cast
from snakelm.collab.settings.roles import Role
from snakelm.errors import SnakelmError
from snakelm.llm.engine import ContextOverflow, Engine, Message, Reply, RequestFailed, Sampling
from snakelm.llm.seeds import derive_seed
from snakelm.llm.serving import Remote, Wanted
from snakelm.llm.thinking import parser_for, thinking_in, without_thinking
from snakelm.runtime.job import Job

_LENIENT = json.JSONDecoder(
    strict=False,
    object_hook=lambda fields: {
        name: without_thinking(value) if isinstance(value, str) else value
        for name, value in fields.items()
    },
)
# A model that no schema binds puts its JSON in a code block.
_FENCE = re.compile(r"\A\s*```(?:json)?|```\s*\Z")
ASKS = 4
# The kinds of reply that are no completed turn.
BAD_REPLIES = ("null_replies", "empty_replies", "cut_off_replies", "malformed_replies")
DROPPED_AT_ONCE = 3
USUAL_CHARACTERS_PER_TOKEN = 4.0
# Rough output tokens per session, by which spare GPUs are shared between models.
DEMAND = {"user": 4.0, "agent": 5.0, "extractor": 1.0, "reflection": 0.5}
Prompt = Callable[[Sequence[Message]], list[Message]]


class Form(BaseModel):
    """A JSON reply. Types are strict: the text "true" is not true."""

    model_config = ConfigDict(strict=True)


@cache
def schema_of(form: type[Form], max_characters: int | None) -> dict[str, Any]:
    def tightened(node: Any) -> Any:
        if not isinstance(node, dict):
            return node
        node = {
            key: tightened(value)
            for key, value in node.items()
            if key not in ("title", "description")
        }
        if node.get("type") == "object":
            node["additionalProperties"] = False
        if node.get("type") == "string" and max_characters:
            node["maxLength"] = min(node.get("maxLength", max_characters), max_characters)
        return node

    return tightened(form.model_json_schema())


def sampling_of(role: Role, max_tokens: int, seed: int, route: int = 0) -> Sampling:
    return Sampling(
        max_tokens, role.temperature, seed, role.top_p, route, role.thinking, role.extra_body
    )


def _apart(reply: Reply, is_form: bool) -> Reply:
    """With the thinking out of the text, and counted by its share if the server did not."""
    text, thought = reply.text, reply.thinking
    # A JSON reply may quote the tags.
    if text and not (is_form and text.lstrip().startswith("{")):
        thought = thought or (thinking_in(text) if "<" in text else "")
        text = without_thinking(text)
    if not thought and text == reply.text:
        return reply
    share = len(thought) / max(1, len(thought) + len(text or ""))
    counted = reply.thinking_tokens or round((reply.output_tokens or 0) * share)
    return replace(reply, text=text, thinking=thought, thinking_tokens=counted)


def _engine_name(role: Role) -> str:
    return f"{role.url} {role.model} {role.api_key_env}" if role.url else str(role.model)


def wanted_models(job: Job, cast: Cast) -> dict[str, Wanted | Remote]:
    wanted: dict[str, Wanted | Remote] = {}
    for role in cast.roles.values():
        name = _engine_name(role)
        sharing = {key: other for key, other in cast.roles.items() if _engine_name(other) == name}
        if role.url:
            wanted[name] = Remote(str(role.model), role.url, role.api_key_env)
        else:
            width = max(other.tensor_parallel for other in sharing.values())
            model, demand = job.inputs[f"model:{name}"], sum(DEMAND.get(key, 1) for key in sharing)
            parser = next(
                filter(None, (other.reasoning_parser for other in sharing.values())), None
            )
            if not parser and any(other.thinking for other in sharing.values()):
                parser = parser_for(model)
            wanted[name] = Wanted(model, width, demand, parser)
    return wanted


def with_ending(messages: list[Message], ending: str) -> list[Message]:
    """Text that changes each turn goes last, where it costs the prefix cache nothing."""
    if not ending:
        return messages
    if messages[-1]["role"] != "user":
        return [*messages, {"role": "user", "content": ending}]
    return [*messages[:-1], {"role": "user", "content": f"{messages[-1]['content']}\n\n{ending}"}]


@dataclass
class _Fit:
    """What one conversation has shown about one role's prompts."""

    dropped: int = 0
    characters_per_token: float = USUAL_CHARACTERS_PER_TOKEN


class Calls:
    """The model calls of one session. Each is seeded by `place` and by how many came before."""

    def __init__(
        self,
        cast: Cast,
        engines: Mapping[str, Engine],
        place: object,
        route: int = 0,
        meter: Meter | None = None,
    ) -> None:
        self.cast, self._engines, self._place, self._route = cast, engines, place, route
        self._meter = meter
        self.thoughts: list[dict[str, Any]] = []
        self._fits: dict[str, _Fit] = {}
        self.count = 0
        self.bad_replies = Counter[str]()
        self.trims: list[dict[str, Any]] = []
        self.last_messages: list[Message] = []

    def prompt(self, name: str, **fields: object) -> str:
        return Template(self.cast.prompts[name]).substitute(fields)

    def room(self, role: str) -> int:
        """Tokens that a prompt to `role` may have."""
        settings = self.cast.roles[role]
        return self._engines[_engine_name(settings)].context - settings.room_to_reply

    async def _send(
        self,
        role: str,
        messages: list[Message],
        size: int,
        sampling: Sampling,
        schema: dict[str, Any] | None,
    ) -> Reply:
        async def ask() -> Reply:
            engine = self._engines[_engine_name(self.cast.roles[role])]
            return _apart(await engine.chat(messages, sampling, schema), bool(schema))

        return await (
            self._meter.paid(role, size, sampling.max_tokens, ask) if self._meter else ask()
        )

    async def _chat(
        self,
        role: str,
        purpose: str,
        prompt: Prompt,
        transcript: Sequence[Message],
        schema: dict[str, Any] | None,
        max_tokens: int,
    ) -> Reply:
        settings, fit = self.cast.roles[role], self._fits.setdefault(purpose, _Fit())
        self.count += 1
        seed = derive_seed(self.cast.seed, self._place, self.count)
        sampling = sampling_of(settings, max_tokens, seed, self._route)
        # The greeting, the user's first message and the newest exchange always stay.
        most = max(len(transcript) - 4, 0) // 2
        while True:
            messages = prompt([*transcript[:2], *transcript[2 + 2 * fit.dropped :]])
            size = sum(len(message["content"]) for message in messages)
            if fit.dropped == most or size <= self.room(role) * fit.characters_per_token:
                try:
                    reply = await self._send(role, messages, size, sampling, schema)
                except ContextOverflow:
                    if fit.dropped == most:
                        raise
                else:
                    fit.characters_per_token = (
                        size / reply.prompt_tokens
                        if reply.prompt_tokens
                        else fit.characters_per_token
                    )
                    self.last_messages = messages
                    return reply
            # Several at a time, because each trim spoils the server's prefix cache.
            fit.dropped = min(fit.dropped + DROPPED_AT_ONCE, most)
            self.trims.append(
                {"call": purpose, "messages": len(transcript), "dropped": 2 * fit.dropped}
            )

    async def _ask[Read](
        self,
        role: str,
        form: type[Form] | None,
        prompt: Prompt,
        transcript: Sequence[Message],
        read: Callable[[str], Read],
    ) -> Read:
        """A reply that is not whole is never repaired or passed on; the question is asked again."""
        settings, purpose = self.cast.roles[role], form.__name__ if form else role
        schema = schema_of(form, self.cast.max_field_chars) if form else None
        room = settings.room_to_reply
        most = settings.max_retry_tokens or room + 7 * settings.max_tokens
        for _ in range(ASKS):
            reply = await self._chat(role, purpose, prompt, transcript, schema, room)
            text = reply.text or ""
            if reply.thinking and settings.thinking is False and not reply.notes:
                raise SnakelmError(
                    f"The {role}'s model thinks although `thinking` is false; unset it."
                )
            if reply.cut_off:
                kind, problem = "cut_off", f"was cut off; raise collab.{role}.max_tokens"
                free = self.room(role) + settings.room_to_reply - (reply.prompt_tokens or 0)
                room = max(room, min(2 * room, most, free))
            elif not text.strip():
                kind = "null" if reply.text is None else "empty"
                problem = f"was {kind}"
            else:
                try:
                    found = read(text)
                except (ValueError, orjson.JSONEncodeError, RecursionError) as error:
                    detail = (
                        error.errors()[0]["msg"] if isinstance(error, ValidationError) else "JSON"
                    )
                    kind, problem = "malformed", f"was not in the form asked for ({detail})"
                else:
                    if reply.thinking:
                        place = {"role": role, "call": purpose, "before": len(transcript)}
                        self.thoughts.append(place | {"text": reply.thinking})
                    return found
            self.bad_replies[f"{kind}_replies"] += 1
        raise RequestFailed(f"{ASKS} times, the {role}'s reply {problem}")

    async def say(self, role: str, prompt: Prompt, transcript: Sequence[Message] = ()) -> str:
        """Free text. `prompt` gets as much of `transcript` as fits."""
        return await self._ask(role, None, prompt, transcript, str)

    async def fill[Filled: Form](
        self, role: str, form: type[Filled], prompt: Prompt, transcript: Sequence[Message] = ()
    ) -> Filled:
        """A reply in `form`."""
        # vLLM lets raw control characters into a text of limited length.
        return await self._ask(
            role,
            form,
            prompt,
            transcript,
            lambda text: form.model_validate_json(
                orjson.dumps(_LENIENT.decode(_FENCE.sub("", text)))
            ),
        )

    def single(self, name: str, **fields: object) -> Prompt:
        """The prompt `name` as the only message."""
        return lambda _: [{"role": "user", "content": self.prompt(name, **fields)}]
