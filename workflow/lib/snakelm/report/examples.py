"""Conversations for the report to show, within a size that keeps the page quick to open."""

import html
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from snakelm.runtime.files import json_line, write_json

EXAMPLES = "examples.json"
# Per study, as escaped for the page.
MAX_BYTES = 6_000_000
MAX_CHARACTERS = 3000


@dataclass(frozen=True)
class Example:
    title: str
    # (speaker, text), and (heading, text) to stand beside them.
    turns: list[tuple[str, str]]
    beside: list[tuple[str, str]]


def _shortened(parts: list[tuple[str, str]]) -> list[tuple[str, str]]:
    return [
        (name, text[:MAX_CHARACTERS] + " […]" * (len(text) > MAX_CHARACTERS))
        for name, text in parts
    ]


def save_examples(folder: Path, runs: dict[str, Iterable[Example]], totals: dict[str, int]) -> None:
    """Keep each run's first examples, as many as fit its share."""
    kept = []
    for name, examples in runs.items():
        room, own = MAX_BYTES // len(runs), []
        for example in examples:
            short = Example(example.title, _shortened(example.turns), _shortened(example.beside))
            room -= len(html.escape(json_line(short).decode()).encode())
            if room < 0:
                break
            own.append(short)
        kept.append({"name": name, "total": totals[name], "examples": own})
    write_json(folder / EXAMPLES, kept)
