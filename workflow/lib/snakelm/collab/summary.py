"""The collab tables. The profile is the unit of every interval and test."""

from collections.abc import Iterable, Iterator
from itertools import combinations
from pathlib import Path
from statistics import fmean

from snakelm.collab.grade import GRADES
from snakelm.collab.measures import MEASURES, counts
from snakelm.collab.rules import when_then
from snakelm.collab.session_log import read_sessions
from snakelm.collab.vector_check import check_vectors
from snakelm.report.examples import Example, save_examples
from snakelm.report.statistics import holm, mean_interval, paired_t
from snakelm.report.tables import Row, group_by, take_over, write_tables
from snakelm.runtime.files import read_jsonl
from snakelm.runtime.job import Job, Summary
from snakelm.runtime.store import read_result

TESTED = ("success", "user_effort", "timeout", "user_tokens")
RESAMPLES = 2000
CAPTIONS = {
    "methods": "Each method over all datasets, with 95% intervals over profiles",
    "summary": "Each method and dataset",
    "comparisons": "Paired tests over profiles; Holm's correction is within a dataset",
    "user_vectors": "Whether users with like preferences get like vectors",
    "runs": "Where each run's transcripts and grades are",
}


def _by_profile(rows: list[Row], names: tuple[str, ...]) -> dict[str, dict[object, float]]:
    profiles = group_by(rows, "profile")
    return {
        name: {
            who: value
            for who, own in profiles.items()
            if (value := MEASURES[name](own)) is not None
        }
        for name in names
    }


def describe(
    rows: list[Row], columns: tuple[str, ...], intervals: tuple[str, ...] = tuple(MEASURES)
) -> list[Row]:
    table = []
    for key, group in group_by(rows, *columns).items():
        row: Row = dict(zip(columns, key, strict=True)) | counts(group)
        for name, profiles in _by_profile(group, tuple(MEASURES)).items():
            values = list(profiles.values())
            row[name] = fmean(values) if values else None
            if name in intervals:
                row[f"{name}_low"], row[f"{name}_high"] = mean_interval(values, RESAMPLES)
        table.append(row)
    return table


def compare(rows: list[Row], dataset: str) -> list[Row]:
    methods = {name: _by_profile(own, TESTED) for (name,), own in group_by(rows, "method").items()}
    table = []
    for first, second in combinations(methods, 2):
        for name in TESTED:
            before, after = methods[first][name], methods[second][name]
            gains = [after[who] - before[who] for who in before if who in after]
            low, high = mean_interval(gains, RESAMPLES)
            table.append(
                {
                    "dataset": dataset,
                    "method": second,
                    "against": first,
                    "metric": name,
                    "profiles": len(gains),
                }
                | {
                    "difference": fmean(gains) if gains else None,
                    "low": low,
                    "high": high,
                    "p": paired_t(gains),
                }
            )
    adjusted = holm([row["p"] for row in table])
    return [row | {"p_holm": p} for row, p in zip(table, adjusted, strict=True)]


def _notes(summary: Summary) -> list[str]:
    models, notes = summary["models"], []
    if shared := [role for role in ("user", "judge") if models[role] == models["agent"]]:
        notes.append(
            f"The agent's model, {models['agent']}, is also the {' and the '.join(shared)}."
        )
    return notes + [
        f"{task} is left out: its own solution fails here ({why})."
        for task, why in summary["excluded_tasks"].items()
    ]


def _examples(sessions: Path, grades: Path) -> Iterator[Example]:
    """Every few sessions of the first users, so that their notes can be seen to grow."""
    notes = dict[str, str]()
    for session, grade in zip(read_sessions(sessions), read_jsonl(grades), strict=True):
        before = notes.get(session.profile, "")
        if isinstance(learnt := session.learnt, dict):
            cards = "".join(f"{when_then(*card)}\n" for card in learnt.get("cards", ()))
            notes[session.profile] = str(learnt.get("agent_notes", cards + before))
        if session.index < 3 or session.index % 10 == 9:
            verdict = (
                f"{grade['status']} ({grade['grader']}) {grade['reason']}{session.error or ''}"
            )
            beside = {
                "Notes before": before,
                "Notes after": notes.get(session.profile, ""),
                "Draft": session.draft,
                "Grade": verdict,
            }
            yield Example(
                f"User {session.profile}, session {session.index + 1}: {grade['status']}",
                [
                    ("User" if m["role"] == "user" else "Agent", m["content"])
                    for m in session.messages
                ],
                [(heading, text) for heading, text in beside.items() if text],
            )


def tabulate(job: Job) -> Summary:
    results, rows, notes, runs, vectors = take_over(job), [], [], [], []
    examples, totals = dict[str, Iterable[Example]](), {}
    for folder in job.inputs.values():
        result = read_result(folder)
        summary = result["summary"]
        run = {"method": summary["method"], "seed": result["settings"]["seed"]}
        own = [row | run | {"draft": None} for row in read_jsonl(folder / GRADES)]
        sessions = 1 + max(row["index"] for row in own)
        rows += [row | {"late": 2 * row["index"] >= sessions} for row in own]
        notes += _notes(summary)
        examples[result["label"]] = _examples(results / summary["sessions"], folder / GRADES)
        totals[result["label"]] = len(own)
        shown = {key: summary[key] for key in ("tokenizer", "audited", "audit_agreed", "sessions")}
        runs.append(run | summary["models"] | shown | {"grades": job.within_results(folder)})
        if summary["method"] == "rag_vector":
            played = results / summary["sample"], results / summary["sessions"]
            vectors.append(run | check_vectors(*played))
    save_examples(job.folder, examples, totals)
    datasets = {"all": rows} | {name: own for (name,), own in group_by(rows, "dataset").items()}
    tables = {
        "methods": describe(rows, ("method",)),
        "summary": describe(rows, ("method", "dataset")),
        "sessions": describe(rows, ("method", "index", "dataset"), ("success", "user_effort")),
        "comparisons": [row for name, own in datasets.items() for row in compare(own, name)],
        "user_vectors": vectors,
        "runs": runs,
    }
    for row in tables["methods"]:
        job.say(
            f"{row['method']}: "
            + ", ".join(f"{row[k]} {k}" for k in ("planned", "completed", "failed", "ungraded"))
        )
    return write_tables(results, "collab", tables, CAPTIONS, notes)
