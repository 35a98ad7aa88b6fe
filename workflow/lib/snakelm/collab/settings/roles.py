"""The model behind each role, how it is reached, and how it samples."""

from typing import Annotated, Any, Self
from urllib.parse import urlsplit

from pydantic import (
    Field,
    NonNegativeFloat,
    PositiveInt,
    StrictBool,
    field_validator,
    model_validator,
)

from snakelm.runtime.settings import ADDED, INCIDENTAL, Section, Source

ROLES = ("user", "agent", "reflection", "extractor", "teacher", "judge")
DEFAULT_AGENT = "default"
OWN_FIELDS = {
    "model",
    "messages",
    "stream",
    "n",
    "max_tokens",
    "max_completion_tokens",
    "response_format",
}
# What says which model a role has, and how that is reached.
MODEL_KEYS = {"model", "url", "api_key_env", "tensor_parallel", "price"}
MODEL_KEYS |= {"thinking", "reasoning_parser", "extra_body"}


class Price(Section):
    input: NonNegativeFloat
    """Per million tokens read."""
    output: NonNegativeFloat
    """Per million tokens written, thinking included."""

    def of(self, read: float, written: float) -> float:
        return (read * self.input + written * self.output) / 1e6


class Role(Section):
    model: Source | None = None
    """Unset: `collab.model`. With `url`, the name that the server knows the model by."""
    url: Annotated[str | None, INCIDENTAL] = None
    """An OpenAI-compatible server to use, in place of serving the model."""
    api_key_env: Annotated[str | None, INCIDENTAL] = None
    """The environment variable that holds that server's key. Unset: no key is sent."""
    tensor_parallel: Annotated[PositiveInt, INCIDENTAL] = 1
    """GPUs per replica."""
    temperature: NonNegativeFloat = 1.0
    """Sampling temperature."""
    top_p: float = Field(default=1.0, gt=0, le=1)
    """Nucleus size."""
    max_tokens: PositiveInt = 1024
    """New tokens per reply."""
    max_retry_tokens: Annotated[PositiveInt | None, ADDED] = None
    """A reply that is cut off is asked for again with twice the room, up to this many tokens.
    Unset: eight times `max_tokens`."""
    thinking: Annotated[StrictBool | PositiveInt | None, ADDED] = None
    """`false`, `true`, or a budget in tokens on top of `max_tokens`. Unset: the model's way."""
    reasoning_parser: Annotated[str | None, ADDED] = None
    """vLLM's name for this model's way of marking its thinking. Unset: read from its template."""
    extra_body: Annotated[dict[str, Any] | None, ADDED] = None
    """Added to each of this role's requests."""
    price: Annotated[Price | None, INCIDENTAL] = None

    @property
    def room_to_reply(self) -> int:
        return self.max_tokens + (0 if isinstance(self.thinking, bool) else self.thinking or 0)

    @field_validator("thinking", mode="before")
    @classmethod
    def _as_typed(cls, given: Any) -> Any:
        words = {"on": True, "true": True, "off": False, "false": False, "0": False}
        return words.get(str(given).lower(), given)

    @field_validator("extra_body")
    @classmethod
    def _only_adds(cls, body: dict[str, Any] | None) -> dict[str, Any] | None:
        for name in OWN_FIELDS.intersection(body or ()):
            raise ValueError(f"must not hold `{name}`, which snakelm sets")
        return body or None

    @model_validator(mode="after")
    def _url_is_usable(self) -> Self:
        if self.api_key_env and not (
            self.api_key_env.isidentifier() and self.api_key_env.isupper()
        ):
            raise ValueError("api_key_env is the name of a variable, such as MY_KEY, not the key")
        if self.url is not None:
            parts = urlsplit(self.url)
            if parts.scheme not in ("http", "https") or not parts.hostname:
                raise ValueError("url must start with http:// or https://")
            if parts.username or parts.password or parts.query:
                raise ValueError("url is stored with results, so it takes no key; use api_key_env")
            if not self.model:
                raise ValueError("with `url`, `model` must name the served model")
        return self


class Agent(Role):
    temperature: NonNegativeFloat = 0.7
    """Sampling temperature."""
    top_p: float = Field(default=0.9, gt=0, le=1)
    """Nucleus size."""
    max_tokens: PositiveInt = 512
    """New tokens per reply."""


class Judge(Role):
    temperature: NonNegativeFloat = 0.0
    """Sampling temperature."""


class Extractor(Judge):
    max_tokens: PositiveInt = 512
    """New tokens per reply."""
