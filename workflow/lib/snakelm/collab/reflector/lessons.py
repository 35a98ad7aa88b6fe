"""The teacher's reflections, as examples to train the reflection model on."""

from dataclasses import dataclass
from math import ceil
from pathlib import Path

import orjson

from snakelm.collab.sessions.session_log import read_sessions
from snakelm.errors import SnakelmError
from snakelm.llm.chat_format import ChatFormat
from snakelm.llm.engine import Message


@dataclass(frozen=True)
class Lesson:
    messages: list[Message]
    prompt: list[int]
    reply: str
    notes: str
    # The user's messages that enforced a preference.
    corrections: list[str]


@dataclass(frozen=True)
class Lessons:
    train: list[Lesson]
    held_out: list[Lesson]
    too_long: int


def read_lessons(file: Path, chat: ChatFormat, held_out: float, max_prompt_tokens: int) -> Lessons:
    """The last profiles are held out, whole."""
    by_profile: dict[str, list[Lesson]] = {}
    too_long = 0
    for session in read_sessions(file):
        lessons = by_profile.setdefault(session.profile, [])
        if not session.learnt:
            continue
        prompt, reply = chat.prompt(session.learnt["prompt"]), session.learnt["reply"]
        if len(prompt) > max_prompt_tokens:
            too_long += 1
            continue
        said = zip(session.messages[1::2], session.enforced, strict=True)
        corrections = [message["content"] for message, enforced in said if enforced]
        lessons.append(
            Lesson(
                session.learnt["prompt"],
                prompt,
                orjson.dumps(reply).decode(),
                reply["agent_notes"],
                corrections,
            )
        )
    groups = list(by_profile.values())
    kept = max(1, len(groups) - ceil(held_out * len(groups)))
    train, rest = (
        [lesson for group in part for lesson in group] for part in (groups[:kept], groups[kept:])
    )
    if not train:
        raise SnakelmError(f"{file} has no reflection to learn from; {too_long} were too long.")
    return Lessons(train, rest, too_long)
