"""Choose the profiles and problems. Every method gets the same, in the same order."""

from itertools import chain, islice

from snakelm.collab.inputs.problems import Problem, choose_problems, read_problems
from snakelm.collab.inputs.profiles import (
    Profile,
    generate_profile,
    mean_overlap,
    parse_profile,
    read_profiles,
)
from snakelm.collab.inputs.records import read_records
from snakelm.collab.inputs.sample import Sample
from snakelm.collab.settings import SampleRun
from snakelm.errors import InputError
from snakelm.runtime.files import write_jsonl
from snakelm.runtime.job import Job, Summary, run_stage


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
    folder = job.product("sample")
    write_jsonl(folder / "profiles.jsonl", profiles)
    write_jsonl(
        folder / "problems.jsonl",
        chain(*(blocks if run.order == "blocks" else zip(*blocks, strict=True))),
    )
    return {
        "profiles": len(profiles),
        "problems": sum(map(len, blocks)),
        "mean_overlap": mean_overlap(profiles),
    }


if __name__ == "__main__":
    run_stage(draw_sample)
