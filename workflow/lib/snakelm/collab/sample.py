"""The profiles and problems of a study. Every method gets the same, in the same order."""

from collections.abc import Iterable
from dataclasses import dataclass
from itertools import chain, islice
from pathlib import Path

import numpy as np

from snakelm.collab.problems import Problem, read_problems
from snakelm.collab.profiles import (
    Profile,
    generate_profile,
    mean_overlap,
    parse_profile,
    read_profiles,
)
from snakelm.collab.records import read_records
from snakelm.errors import InputError
from snakelm.plan.settings.collab import SampleRun
from snakelm.runtime.files import read_jsonl, write_jsonl
from snakelm.runtime.job import Job, Summary


@dataclass(frozen=True)
class Sample:
    profiles: list[Profile]
    # In session order.
    problems: list[Problem]

    @classmethod
    def load(cls, folder: Path) -> "Sample":
        profiles = [Profile(**row) for row in read_jsonl(folder / "profiles.jsonl")]
        return cls(profiles, [Problem(**row) for row in read_jsonl(folder / "problems.jsonl")])


def _wording(problem: Problem) -> str:
    return "".join(problem.text.split()).casefold()


def choose_problems(problems: list[Problem], count: int, taken: Iterable[Problem]) -> list[Problem]:
    """The first `count` in MultiSessionCollab's order, less any whose text is `taken`."""
    seen, chosen = set(map(_wording, taken)), list[Problem]()
    for index in np.random.default_rng(42).permutation(len(problems)):
        if len(chosen) < count and (wording := _wording(problems[index])) not in seen:
            seen.add(wording)
            chosen.append(problems[index])
    return chosen


def _profiles(job: Job, run: SampleRun, skipped: int, key: str) -> list[Profile]:
    if "profiles" not in job.inputs:
        file = job.folder / "generated-profiles.jsonl"
        numbers = range(skipped, skipped + run.n_profiles)
        write_jsonl(file, (generate_profile(number, run.rules_per_profile) for number in numbers))
        return list(map(parse_profile, read_records(file)))
    profiles = list(read_profiles(job.inputs["profiles"]))
    if len(profiles) < skipped + run.n_profiles:
        after = f" after the evaluation's {skipped}" if skipped else ""
        cause = f"has {len(profiles)} profiles; {key}.n_profiles needs {run.n_profiles}{after}"
        raise InputError(job.inputs["profiles"], cause)
    return list(islice(profiles, skipped, skipped + run.n_profiles))


def draw_sample(job: Job) -> Summary:
    run, training = job.settings(SampleRun), "exclude" in job.inputs
    used = Sample.load(job.inputs["exclude"]) if training else Sample([], [])
    key, blocks = "collab.training" if training else "collab", list[list[Problem]]()
    for name in run.datasets:
        source = job.inputs[f"dataset:{name}"]
        chosen = choose_problems(
            list(read_problems(name, source)), run.n_sessions, chain(used.problems, *blocks)
        )
        if len(chosen) < run.n_sessions:
            cause = f"has {len(chosen)} unused problems; {key}.n_sessions needs {run.n_sessions}"
            raise InputError(source, cause)
        blocks.append(chosen)
    profiles = _profiles(job, run, len(used.profiles), key)
    write_jsonl(job.folder / "profiles.jsonl", profiles)
    write_jsonl(
        job.folder / "problems.jsonl",
        chain(*(blocks if run.order == "blocks" else zip(*blocks, strict=True))),
    )
    return {
        "profiles": len(profiles),
        "problems": sum(map(len, blocks)),
        "mean_overlap": mean_overlap(profiles),
    }
