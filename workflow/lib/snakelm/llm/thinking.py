"""A model's thinking is its own: no other model, note or grader gets it."""

import re

OPENING, CLOSING = "<think>", "</think>"
_THOUGHT = re.compile(r"<(think(?:ing)?)>.*?(?:</\1>|\Z)", re.DOTALL | re.IGNORECASE)
# Where the chat template opens the tag, a reply holds only its end.
_OPENED_BEFORE = re.compile(r"\A.*</think(?:ing)?>", re.DOTALL | re.IGNORECASE)


def without_thinking(text: str) -> str:
    public = _OPENED_BEFORE.sub("", _THOUGHT.sub("", text))
    return text if public == text else public.strip()
