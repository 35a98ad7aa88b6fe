"""A chat request in OpenAI's protocol, and which of its parts a server takes."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass, replace
from typing import Any

import orjson

from snakelm.llm.engine import Message, RequestFailed, RequestRefused, Sampling

Json = dict[str, Any]
# The largest budget that each effort stands for.
EFFORTS = {0: "none", 2048: "low", 8192: "medium"}
TRIAL_MESSAGES = [{"role": "user", "content": 'Reply with this JSON and no more: {"ready": true}'}]
TRIAL_SCHEMA = {
    "type": "object",
    "properties": {"ready": {"type": "boolean"}},
    "required": ["ready"],
    "additionalProperties": False,
}


def _thinking(wanted: bool | int | None, is_vllm: bool) -> Json:
    if wanted is None:
        return {}
    if is_vllm:
        budget = {} if isinstance(wanted, bool) else {"thinking_token_budget": wanted}
        return {"chat_template_kwargs": {"enable_thinking": bool(wanted)}} | budget
    efforts = (effort for most, effort in EFFORTS.items() if wanted <= most)
    return {"reasoning_effort": "medium" if wanted is True else next(efforts, "high")}


@dataclass(frozen=True)
class Dialect:
    is_vllm: bool
    length_key: str = "max_tokens"
    left_out: tuple[str, ...] = ()

    def optional(self, sampling: Sampling) -> Json:
        usual = {
            "temperature": sampling.temperature,
            "top_p": sampling.top_p,
            "seed": sampling.seed,
        }
        return usual | _thinking(sampling.thinking, self.is_vllm)

    def body(self, messages: list[Message], sampling: Sampling, schema: Json | None) -> Json:
        body = {"messages": messages, self.length_key: sampling.max_tokens} | self.optional(
            sampling
        )
        for name in self.left_out:
            body.pop(name, None)
        if schema and "json_schema" not in self.left_out:
            named = {"name": "reply", "schema": schema}
            body["response_format"] = {"type": "json_schema", "json_schema": named}
        elif schema:
            *earlier, last = messages
            ending = (
                f"\n\nReply with one JSON object of this schema: {orjson.dumps(schema).decode()}"
            )
            body["messages"] = [*earlier, last | {"content": last["content"] + ending}]
            if "json_object" not in self.left_out:
                body["response_format"] = {"type": "json_object"}
        for name, value in (sampling.extra_body or {}).items():
            both = isinstance(value, dict) and name == "chat_template_kwargs"
            body[name] = body.get(name, {}) | value if both else value
        return body

    def differences(self, sampling: Sampling) -> list[str]:
        """From what the config asks for, in words."""
        notes = [f"`{name}` is left out" for name in self.left_out if name != "json_object"]
        if "json_schema" in self.left_out:
            notes.append("the schema is given in the prompt")
        has_budget = not isinstance(sampling.thinking, bool | None)
        if has_budget and (effort := self.body([], sampling, None).get("reasoning_effort")):
            notes.append(f"the thinking budget is sent as `reasoning_effort: {effort}`")
        return notes


async def find_dialect(
    send: Callable[[Json], Awaitable[object]], sampling: Sampling, is_vllm: bool
) -> Dialect:
    """One request, if the server takes everything. Else the least, and then each part in turn.

    Servers word their refusals in many ways, so none is read.
    """

    async def refusal(dialect: Dialect) -> RequestRefused | None:
        try:
            await send(dialect.body(TRIAL_MESSAGES, sampling, TRIAL_SCHEMA))
        except RequestRefused as error:
            return error
        except RequestFailed:
            # Not about the request's form. The run will count such failures.
            pass
        return None

    if not await refusal(whole := Dialect(is_vllm)):
        return whole
    parts = (*whole.optional(sampling), "json_object", "json_schema")
    dialect = replace(whole, left_out=parts)
    if error := await refusal(dialect):
        dialect = replace(dialect, length_key="max_completion_tokens")
        if second := await refusal(dialect):
            raise second if "max_completion_tokens" in str(error) else error
    for part in parts:
        wider = replace(dialect, left_out=tuple(one for one in dialect.left_out if one != part))
        dialect = dialect if await refusal(wider) else wider
    return dialect
