"""What an agent knows of one user beyond the current session. A method is a subclass of `Memory`.

A memory sees public messages only. It changes only in `absorb`, from what `reflect` returned,
which is stored with the session; so a resumed run rebuilds it without a model call.
"""

from collections import deque
from collections.abc import Sequence
from typing import Any

from snakelm.collab.sessions.calls import Calls, Form, Prompt, with_ending
from snakelm.collab.settings import SessionsRun
from snakelm.llm.engine import Message

# Memory may fill this share of the agent's prompt; the rest is kept for the conversation.
MEMORY_SHARE = 0.5
# Low, so that a budget in characters holds for mathematics and code too.
DENSE_CHARACTERS_PER_TOKEN = 3


def memory_budget(calls: Calls) -> int:
    """In characters."""
    return int(calls.room("agent") * MEMORY_SHARE * DENSE_CHARACTERS_PER_TOKEN)


def as_text(transcript: Sequence[Message]) -> str:
    speakers = {"user": "User", "assistant": "Assistant"}
    return "\n\n".join(
        f"{speakers[message['role']]}: {message['content']}" for message in transcript
    )


def as_the_agent(calls: Calls, briefing: str, ending: str) -> Prompt:
    """The conversation as the agent sees it. The server reads it once for all calls that use it."""
    system = {"role": "system", "content": f"{calls.prompt('agent')}\n\n{briefing}".strip()}
    # Without the greeting: some chat templates need the user to speak first.
    return lambda kept: with_ending([system, *kept[1:]], ending)


class Memory:
    """No memory: the `vanilla` method."""

    def __init__(self, settings: SessionsRun) -> None:
        self.settings = settings

    def briefing(self, calls: Calls) -> str:
        """Called as a session starts. The text joins the agent's system prompt."""
        return ""

    async def reminder(self, calls: Calls, transcript: Sequence[Message]) -> str:
        """Called before each reply of the agent. The text follows the user's latest message."""
        return ""

    async def reflect(self, calls: Calls, transcript: Sequence[Message]) -> Any:
        """Called as a session ends. Returns what was learnt, as JSON, or None."""
        return None

    def absorb(self, learnt: Any, transcript: Sequence[Message]) -> None:
        """Take in a finished session. `learnt` is None if `reflect` gave nothing or failed."""


class Oracle(Memory):
    def __init__(self, settings: SessionsRun, preferences: str) -> None:
        super().__init__(settings)
        self._preferences = preferences

    def briefing(self, calls: Calls) -> str:
        return calls.prompt("agent_notes", notes=self._preferences)


class Contextual(Memory):
    """The newest earlier transcripts that fit; of one that is too long, its end."""

    def __init__(self, settings: SessionsRun) -> None:
        super().__init__(settings)
        self._earlier: deque[str] = deque()

    def briefing(self, calls: Calls) -> str:
        budget = memory_budget(calls)
        while len(self._earlier) > 1 and sum(map(len, self._earlier)) > budget:
            self._earlier.popleft()
        transcripts = "\n\n---\n\n".join(text[-budget:] for text in self._earlier)
        return calls.prompt("agent_history", transcripts=transcripts) if transcripts else ""

    def absorb(self, learnt: Any, transcript: Sequence[Message]) -> None:
        self._earlier.append(as_text(transcript[1:]))


class Notes(Form):
    user_preferences_reasoning: str
    agent_notes: str


class Selection(Form):
    reasoning: str
    relevant_notes: str


class Reflection(Memory):
    """One running text of notes, rewritten after each session."""

    notes = ""

    def briefing(self, calls: Calls) -> str:
        return calls.prompt("agent_notes", notes=self.notes) if self.notes else ""

    async def reminder(self, calls: Calls, transcript: Sequence[Message]) -> str:
        if not (self.notes and self.settings.select_notes):
            return ""
        prompt = as_the_agent(calls, self.briefing(calls), calls.prompt("select_notes"))
        chosen = (await calls.fill("agent", Selection, prompt, transcript)).relevant_notes
        return calls.prompt("reminder", notes=chosen) if chosen.strip() else ""

    async def reflect(self, calls: Calls, transcript: Sequence[Message]) -> Any:
        task = calls.prompt("reflect", notes=self.notes or "(none yet)")
        prompt = as_the_agent(calls, self.briefing(calls), task)
        return (await calls.fill("reflection", Notes, prompt, transcript)).model_dump()

    def absorb(self, learnt: Any, transcript: Sequence[Message]) -> None:
        if learnt:
            self.notes = learnt["agent_notes"].strip()


class Teacher(Reflection):
    """Starts each session with no notes, and keeps the prompt for the reflection model to learn."""

    async def reflect(self, calls: Calls, transcript: Sequence[Message]) -> Any:
        return {"reply": await super().reflect(calls, transcript), "prompt": calls.last_messages}

    def absorb(self, learnt: Any, transcript: Sequence[Message]) -> None:
        pass
