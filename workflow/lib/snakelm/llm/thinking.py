"""A model's thinking is its own: no other model, note or grader gets it."""

import re
from pathlib import Path

from snakelm.errors import InputError

OPENING, CLOSING = "<think>", "</think>"
_THOUGHT = re.compile(r"<(think(?:ing)?)>.*?(?:</\1>|\Z)", re.DOTALL | re.IGNORECASE)
# Where the chat template opens the tag, a reply holds only its end.
_OPENED_BEFORE = re.compile(r"\A.*</think(?:ing)?>", re.DOTALL | re.IGNORECASE)


def without_thinking(text: str) -> str:
    public = _OPENED_BEFORE.sub("", _THOUGHT.sub("", text))
    return text if public == text else public.strip()


def thinking_in(text: str) -> str:
    """What `without_thinking` takes away, less its tags."""
    rest = _THOUGHT.sub("", text)
    thoughts = [*_OPENED_BEFORE.findall(rest), *(found[0] for found in _THOUGHT.finditer(text))]
    return re.sub(r"(?i)</?think(?:ing)?>", "", "\n".join(thoughts)).strip()


def parser_for(model: Path) -> str:
    """The name of vLLM's reasoning parser, from the model's chat template."""
    files = filter(Path.is_file, (model / "chat_template.jinja", model / "tokenizer_config.json"))
    template = next(files, model / "config.json").read_text(encoding="utf-8")
    if OPENING not in template:
        cause = (
            f"has no {OPENING} in its chat template; unset `thinking`, or set `reasoning_parser`"
        )
        raise InputError(model, cause)
    return "qwen3" if "enable_thinking" in template else "deepseek_r1"
