"""One session: a simulated user, who alone sees the problem, and an agent."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cache
from typing import Annotated, Any, Literal

from pydantic import Field, create_model, model_validator

from snakelm.collab.inputs.sample import Problem, Profile
from snakelm.collab.memory import Memory, as_the_agent
from snakelm.collab.sessions.calls import Calls, Form, with_ending
from snakelm.collab.settings import Conversation
from snakelm.llm.engine import Message, RequestFailed

NO_DRAFT = "unknown"
_SWAPPED = {"user": "assistant", "assistant": "user"}


@dataclass
class Session:
    profile: str
    index: int
    dataset: str
    problem: str
    status: str = "completed"
    error: str | None = None
    messages: list[Message] = field(default_factory=list)
    draft: str = NO_DRAFT
    # Per user turn: whether it enforced, and the numbers of the preferences that it named.
    enforced: list[bool] = field(default_factory=list)
    violated: list[list[int]] = field(default_factory=list)
    terminated: bool = False
    # Turns that both enforced and asked to end.
    conflicts: int = 0
    learnt: Any = None
    reflection_error: str | None = None
    trims: list[dict[str, Any]] = field(default_factory=list)
    calls: int = 0
    bad_replies: dict[str, int] = field(default_factory=dict)
    # Each with its role, and the number of messages that came before it.
    thoughts: list[dict[str, Any]] = field(default_factory=list)


class _Turn(Form):
    @model_validator(mode="after")
    def _says_something(self: Any) -> Any:
        if not self.response.strip() and (self.enforce_preferences or not self.should_terminate):
            raise ValueError("the response is empty")
        return self


@cache
def user_form(preferences: int) -> Any:
    numbers: Any = Literal[tuple(range(1, preferences + 1))]
    return create_model(
        "UserTurn",
        __base__=_Turn,
        violated_preference_ids=Annotated[list[numbers], Field(max_length=preferences)],
        enforce_preferences=bool,
        reasoning=str,
        draft_answer=str,
        should_terminate=bool,
        response=str,
    )


class _Play:
    def __init__(
        self, session: Session, calls: Calls, profile: Profile, problem: Problem, memory: Memory
    ) -> None:
        self.session, self.calls, self.memory = session, calls, memory
        self._form = user_form(len(profile.preferences))
        self._user_system = calls.prompt(
            "user",
            persona=profile.persona,
            preferences=profile.numbered(),
            task=calls.prompt(f"user_{problem.kind}"),
            problem=problem.text,
        )
        self._briefing = memory.briefing(calls)

    async def user_turn(self) -> Any:
        def prompt(kept: Sequence[Message]) -> list[Message]:
            swapped = [{"role": _SWAPPED[m["role"]], "content": m["content"]} for m in kept]
            ending = self.calls.prompt("user_turn", draft=self.session.draft)
            return with_ending([{"role": "system", "content": self._user_system}, *swapped], ending)

        turn = await self.calls.fill("user", self._form, prompt, self.session.messages)
        if turn.draft_answer.strip().lower() not in ("", NO_DRAFT):
            self.session.draft = turn.draft_answer
        return turn

    async def agent_turn(self) -> str:
        reminder = await self.memory.reminder(self.calls, tuple(self.session.messages))
        prompt = as_the_agent(self.calls, self._briefing, reminder)
        return await self.calls.say("agent", prompt, self.session.messages)

    async def converse(self, settings: Conversation) -> None:
        session = self.session
        session.messages.append({"role": "assistant", "content": self.calls.prompt("greeting")})
        for _ in range(settings.max_turns):
            turn = await self.user_turn()
            session.messages.append({"role": "user", "content": turn.response})
            session.enforced.append(turn.enforce_preferences)
            session.violated.append(turn.violated_preference_ids)
            if turn.should_terminate or turn.response.strip(" \n.!") == "TERMINATE":
                if not turn.enforce_preferences:
                    session.terminated = True
                    return
                session.conflicts += 1
            session.messages.append({"role": "assistant", "content": await self.agent_turn()})
        if settings.closing_draft:
            await self.user_turn()


async def play_session(
    calls: Calls,
    settings: Conversation,
    profile: Profile,
    index: int,
    problem: Problem,
    memory: Memory,
) -> Session:
    session = Session(profile.id, index, problem.dataset, problem.id)
    try:
        await _Play(session, calls, profile, problem, memory).converse(settings)
    except RequestFailed as error:
        session.status, session.error = "failed", str(error)
    else:
        try:
            session.learnt = await memory.reflect(calls, tuple(session.messages))
        except RequestFailed as error:
            session.reflection_error = str(error)
    session.trims, session.calls = calls.trims, calls.count
    session.bad_replies, session.thoughts = dict(calls.bad_replies), calls.thoughts
    return session
