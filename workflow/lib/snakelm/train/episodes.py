"""What a task hands to the trainer: token ids, which of them were sampled, and a reward."""

from dataclasses import dataclass, field
from typing import Any

from snakelm.llm.engine import Generation


@dataclass
class Segment:
    """One unbroken context. `trained` holds the positions of the tokens that the policy chose."""

    tokens: list[int]
    trained: list[int] = field(default_factory=list)
    logprobs: list[float] = field(default_factory=list)
    # What each trained token adds to its episode's advantage. Empty for nothing.
    credit: list[float] = field(default_factory=list)

    def add_reply(self, reply: Generation) -> None:
        self.trained += range(len(self.tokens), len(self.tokens) + len(reply.tokens))
        self.tokens += reply.tokens
        self.logprobs += reply.logprobs


@dataclass(frozen=True)
class Move:
    """One turn. States are digests; `reached` is None if the turn ended the task."""

    state: str
    reached: str | None
    reward: float
    tokens: int


@dataclass
class Episode:
    """An episode starts a new segment whenever old turns are dropped from its context."""

    segments: list[Segment]
    # None if it could not be scored; such an episode is left out, not counted as zero.
    reward: float | None = None
    metrics: dict[str, float] = field(default_factory=dict)
    record: dict[str, Any] = field(default_factory=dict)
    moves: list[Move] = field(default_factory=list)

    @property
    def error(self) -> str | None:
        return self.record["error"] if self.reward is None else None

    @property
    def trained_tokens(self) -> int:
        return sum(len(segment.trained) for segment in self.segments)


def given_reply(tokens: list[int]) -> Generation:
    """A reply to imitate, which was not sampled and so has no log-probabilities of its own."""
    return Generation(tokens, [0.0] * len(tokens))
