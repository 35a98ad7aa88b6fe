"""One episode in an environment of Gymnasium's convention, as a conversation of token ids.

`reset`'s info may hold `system`, `history` (messages that precede the first observation) and
`reply_start`; `step`'s may hold `success`; both may hold `state`.
"""

import math
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Any, Protocol

from snakelm.errors import SnakelmError
from snakelm.llm.chat_format import ChatFormat
from snakelm.llm.engine import Generation
from snakelm.llm.thinking import OPENING
from snakelm.rl.settings import Conversation
from snakelm.runtime.digests import fingerprint
from snakelm.train.episodes import Episode, Move, Segment

Info = dict[str, Any]
# Given the context so far and the turn number, the policy's next reply.
Speaker = Callable[[list[int], int], Awaitable[Generation]]


class Environment(Protocol):
    async def reset(self, *, seed: int, options: Info) -> tuple[str, Info]: ...

    async def step(self, action: str) -> tuple[str, float, bool, bool, Info]: ...


class EpisodeFailed(SnakelmError):
    """The environment could not go on, so the episode has no reward."""


@dataclass(frozen=True)
class _Turn:
    prompt: str
    reply: list[int]


class _Transcript:
    """The tokens of an episode. A new segment begins whenever old turns have to be dropped."""

    def __init__(self, chat: ChatFormat, limits: Conversation, info: Info) -> None:
        self._chat, self._limits = chat, limits
        system = [{"role": "system", "content": info["system"]}] if info.get("system") else []
        self._opening = [*system, *info.get("history", ())]
        opened, start = OPENING * chat.opens_thinking, info.get("reply_start", "")
        self._prefill = chat.encode(start.removeprefix(opened))
        self._reply_start = opened + start.removeprefix(opened)
        self._turns: list[_Turn] = []
        self.segments: list[Segment] = []

    def _fits(self, tokens: int) -> bool:
        return tokens + self._limits.max_reply_tokens <= self._limits.context

    def _after(self, turn: _Turn, prompt: str) -> list[int]:
        return self._chat.next_turn(turn.reply, prompt) + self._prefill

    def ask(self, prompt: str) -> list[int] | None:
        """The system message, as many of the latest whole turns as fit, and `prompt`."""
        turns = self._turns
        if turns:
            more = self._after(turns[-1], prompt)
            if self._fits(len(self.segments[-1].tokens) + len(more)):
                self.segments[-1].tokens += more
                return list(self.segments[-1].tokens)
        for first in range(len(turns) + 1):
            opening, *later = [*(turn.prompt for turn in turns[first:]), prompt]
            messages = [*self._opening, {"role": "user", "content": opening}]
            tokens = self._chat.prompt(messages) + self._prefill
            for turn, text in zip(turns[first:], later, strict=True):
                tokens += turn.reply + self._after(turn, text)
            if self._fits(len(tokens)):
                self.segments.append(Segment(tokens))
                return list(tokens)
        return None

    def answer(self, prompt: str, reply: Generation) -> str:
        """The whole reply, as text."""
        self.segments[-1].add_reply(reply)
        self._turns.append(_Turn(prompt, reply.tokens))
        return self._reply_start + self._chat.decode(reply.tokens)


@dataclass(frozen=True)
class Player:
    chat: ChatFormat
    limits: Conversation

    async def play(
        self, environment: Environment, split: str, seed: int, speak: Speaker
    ) -> Episode:
        turns: list[Info] = []
        try:
            episode = await self._play(environment, split, seed, speak, turns)
        except EpisodeFailed as error:
            episode = Episode([], None, {"success": 0.0}, {"error": str(error)})
        episode.metrics["failed"] = float(episode.reward is None)
        outcome = {"success": bool(episode.metrics["success"]), "return": episode.reward}
        episode.record |= {"seed": seed} | outcome | {"turns": turns}
        return episode

    async def _play(
        self, environment: Environment, split: str, seed: int, speak: Speaker, turns: list[Info]
    ) -> Episode:
        prompt, info = await environment.reset(seed=seed, options={"split": split})
        transcript, moves = _Transcript(self.chat, self.limits, info), list[Move]()
        state, ended = fingerprint(info.get("state", prompt)), False
        while not ended and len(moves) < self.limits.max_turns:
            if (context := transcript.ask(prompt)) is None:
                break
            reply = await speak(context, len(moves))
            turns.append({"prompt": prompt, "reply": (text := transcript.answer(prompt, reply))})
            prompt, reward, terminated, truncated, info = await environment.step(text)
            turns[-1]["reward"] = reward
            reached = fingerprint(info.get("state", prompt))
            moves.append(Move(state, None if terminated else reached, reward, len(reply.tokens)))
            state, ended = reached, terminated or truncated
        if not moves:
            raise SnakelmError(
                f"context = {self.limits.context} cannot hold the first prompt of seed {seed} and "
                f"a reply of max_reply_tokens = {self.limits.max_reply_tokens}."
            )
        total = math.fsum(move.reward for move in moves)
        metrics = {
            "success": float(bool(info.get("success", total > 0))),
            "episodic_return": total,
            "num_actions": len(moves),
            "context_trims": len(transcript.segments) - 1,
            "page_too_long": float(not ended and len(moves) < self.limits.max_turns),
        }
        return Episode(transcript.segments, total, metrics, moves=moves)
