"""Simulated users: read from a file in either published format, or generated."""

import random
from collections.abc import Iterator, Sequence
from itertools import combinations
from pathlib import Path
from statistics import fmean
from typing import Any

from snakelm.collab.inputs.records import Record, read_records
from snakelm.collab.inputs.rules import PERSONAS, RULES, when_then
from snakelm.collab.inputs.sample import Profile
from snakelm.llm.seeds import derive_seed

OVERLAP_PROFILES = 300


def _preference(record: Record, given: Any) -> str:
    if isinstance(given, str) and given.strip():
        return given
    if not isinstance(given, dict) or not all(
        isinstance(given.get(k), str) for k in ("condition", "action")
    ):
        raise record.error("each preference must be text, or have a `condition` and an `action`")
    rule = when_then(given["condition"], given["action"])
    if group := given.get("conflict_group"):
        cues = ", ".join(map(str, given.get("priority_context") or ()))
        rule += f" [competes within {group}{f'; wins on: {cues}' if cues else ''}]"
    return rule


def parse_profile(record: Record) -> Profile:
    preferences = record.fields.get("preferences")
    if not isinstance(preferences, list) or not preferences:
        raise record.error("needs a list of `preferences`")
    rules = [_preference(record, given) for given in preferences]
    return Profile(record.text("user_id", "i", "id"), record.text("persona"), rules)


def read_profiles(source: Path) -> Iterator[Profile]:
    seen = set()
    for record in read_records(source):
        profile = parse_profile(record)
        if profile.id in seen:
            raise record.error(f"repeats the id {profile.id}")
        seen.add(profile.id)
        yield profile


def generate_profile(number: int, size: int) -> dict[str, Any]:
    """A profile in the conditional format: `size` of the rules, each with one of its actions."""
    draws = random.Random(derive_seed("profile", number))
    preferences, groups = list[dict[str, Any]](), dict[str, list[str]]()
    for index in sorted(draws.sample(range(len(RULES)), size)):
        family, group, condition, *actions = RULES[index]
        name = f"{family}_{index + 1:03d}"
        preferences.append(
            {
                "id": name,
                "condition": condition,
                "action": draws.choice(actions),
                "conflict_group": group or None,
                "priority_context": [],
            }
        )
        if group:
            groups.setdefault(group, []).append(name)
    return {
        "user_id": f"user_{number:08x}",
        "persona": draws.choice(PERSONAS),
        "meta": {
            "total_preferences": size,
            "total_conflict_groups": len(groups),
            "generator": "schema_based",
        },
        "preferences": preferences,
        "conflict_groups": groups,
    }


def mean_overlap(profiles: Sequence[Profile]) -> float | None:
    """The mean Jaccard overlap of preferences, over pairs of the first few hundred profiles."""
    pairs = combinations([set(profile.preferences) for profile in profiles[:OVERLAP_PROFILES]], 2)
    overlaps = [len(first & second) / len(first | second) for first, second in pairs]
    return fmean(overlaps) if overlaps else None
