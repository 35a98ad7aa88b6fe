"""The profiles and problems of a study. Every method gets the same, in the same order."""

from dataclasses import dataclass, field
from pathlib import Path

from snakelm.runtime.files import read_jsonl


@dataclass(frozen=True)
class Profile:
    id: str
    persona: str
    preferences: list[str]

    def numbered(self) -> str:
        return "\n".join(f"{number}. {rule}" for number, rule in enumerate(self.preferences, 1))


@dataclass(frozen=True)
class Problem:
    dataset: str
    id: str
    kind: str
    text: str
    reference: str
    # For a choice: label -> option. For code: CODE_FIELDS.
    details: dict[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Sample:
    profiles: list[Profile]
    # In session order.
    problems: list[Problem]

    @classmethod
    def load(cls, folder: Path) -> "Sample":
        profiles = [Profile(**row) for row in read_jsonl(folder / "profiles.jsonl")]
        return cls(profiles, [Problem(**row) for row in read_jsonl(folder / "problems.jsonl")])
