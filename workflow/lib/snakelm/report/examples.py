"""Conversations for the report to show, within a size that keeps the page quick to open."""

import html
import random
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import chain, zip_longest
from pathlib import Path

from snakelm.runtime.files import json_line, write_json

EXAMPLES = "examples.json"
# A turn whose speaker ends so is folded on the page.
FOLDED = "'s thinking"
# Per study, as escaped for the page.
MAX_BYTES = 6_000_000
MAX_CHARACTERS = 3000
MAX_PER_RUN = 60


@dataclass(frozen=True)
class Example:
    title: str
    succeeded: bool
    # (speaker, text), and (heading, text) to stand beside them.
    turns: list[tuple[str, str]]
    beside: list[tuple[str, str]]


@dataclass(frozen=True)
class Conversations:
    # The outcome of each. Every kind is sampled, however rare.
    kinds: Sequence[object]
    read: Callable[[set[int]], Mapping[int, Example]]


def _shortened(parts: list[tuple[str, str]]) -> list[tuple[str, str]]:
    return [
        (name, text[:MAX_CHARACTERS] + " […]" * (len(text) > MAX_CHARACTERS))
        for name, text in parts
        if text
    ]


def _by_turns(kinds: Sequence[object]) -> list[int]:
    places: dict[object, list[int]] = {}
    for place in random.Random(0).sample(range(len(kinds)), len(kinds)):
        places.setdefault(kinds[place], []).append(place)
    return [place for place in chain(*zip_longest(*places.values())) if place is not None]


def save_examples(file: Path, runs: Mapping[str, Conversations]) -> None:
    kept = []
    for name, run in runs.items():
        room, own, chosen = MAX_BYTES // len(runs), {}, _by_turns(run.kinds)[:MAX_PER_RUN]
        found = run.read(set(chosen))
        for place in chosen:
            one = found[place]
            short = replace(one, turns=_shortened(one.turns), beside=_shortened(one.beside))
            if (room := room - len(html.escape(json_line(short).decode()).encode())) < 0:
                break
            own[place] = short
        kept.append(
            {"name": name, "total": len(run.kinds), "examples": [own[n] for n in sorted(own)]}
        )
    write_json(file, kept)
