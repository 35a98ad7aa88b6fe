"""Stored episodes, for the report to show."""

from pathlib import Path
from typing import Any

from snakelm.report.examples import Conversations, Example
from snakelm.runtime.files import read_jsonl


def succeeded(episode: dict[str, Any], rule: str) -> bool:
    return episode["score"][rule] >= 1


def _example(when: str, episode: dict[str, Any], rule: str) -> Example:
    turns = [
        part
        for turn in episode["turns"]
        for part in (("Shop", turn["prompt"]), ("Agent", turn["reply"]))
    ]
    beside = {
        "Goal": episode["goal"],
        "Missed": "; ".join(episode.get("missed", ())),
        "Wanted": episode["wanted"],
        "Bought": episode["bought"] or "nothing",
        "Options chosen": ", ".join(
            f"{name}: {value}" for name, value in episode["options"].items()
        ),
        "Score": f"{episode['score'][rule]:.2f} of 1",
    }
    won = succeeded(episode, rule)
    title = f"{when}, {'succeeded' if won else 'failed'}: {episode['goal']}"
    return Example(title, won, turns, list(beside.items()))


def conversations(folder: Path, test: Path | None, rule: str) -> Conversations:
    """The test, or else the last validation; and the validation before training."""
    validations = sorted(folder.glob("episodes/validation-*.jsonl"))
    files = {"After training": test or validations[-1], "Before training": validations[0]}

    def episodes() -> Any:
        return ((when, one) for when, file in files.items() for one in read_jsonl(file))

    return Conversations(
        [(when, succeeded(one, rule)) for when, one in episodes()],
        lambda wanted: {
            n: _example(when, one, rule) for n, (when, one) in enumerate(episodes()) if n in wanted
        },
    )
