"""The judge decides the drafts that rules left open, and grades a few others for comparison."""

import asyncio
from collections import Counter
from collections.abc import Mapping
from typing import Any

from pebble import ProcessPool

from snakelm.collab.grading.grade import GRADES, Grade
from snakelm.collab.grading.judge import judge
from snakelm.collab.inputs.sample import Sample
from snakelm.collab.sessions.calls import Calls, wanted_models
from snakelm.collab.sessions.meter import Meter
from snakelm.collab.settings import JudgeRun
from snakelm.llm.engine import Engine, RequestFailed, gather, until
from snakelm.llm.failures import FailureLimit
from snakelm.llm.seeds import derive_seed
from snakelm.llm.serving import serve
from snakelm.runtime.files import read_jsonl, write_jsonl
from snakelm.runtime.job import Job, Summary, run_stage
from snakelm.runtime.journal import Journal

Row = dict[str, Any]


def _is_audited(row: Row, share: float) -> bool:
    by_rule = row["grader"] in ("math", "choice") and row["status"] in ("correct", "wrong")
    return by_rule and derive_seed("audit", row["profile"], row["index"]) < share * 2**31


async def _ask_all(
    job: Job,
    engines: Mapping[str, Engine],
    due: dict[int, Row],
    planned: int,
    journal: Journal,
    meter: Meter,
) -> None:
    run, problems = job.settings(JudgeRun), Sample.load(job.inputs["sample"]).problems
    failures = FailureLimit("grades", planned, job.execution.max_failure_rate)

    async def ask(number: int, row: Row) -> None:
        problem, calls = problems[row["index"]], Calls(run, engines, number, row["index"], meter)
        try:
            grade = await judge(calls, problem, row["draft"], pool, run.math_seconds)
        except RequestFailed as error:
            grade = Grade("error", "judge", None, str(error))
        journal.append((number, grade))
        failures.count(grade.reason if grade.status == "error" else None)
        job.progress(f"judging {len(due)} drafts")

    with ProcessPool(job.threads) as pool:
        await until(lambda: bool(job.stop), gather(ask(*item) for item in due.items()))


def _conclude(job: Job, rows: list[Row], journal: Journal) -> Summary:
    agreed = []
    for number, grade in dict(journal).items():
        row = rows[number]
        if row["status"] == "undecided":
            row.update(grade, rule_reason=row["reason"])
        elif grade["status"] in ("correct", "wrong"):
            agreed.append(grade["status"] == row["status"])
    write_jsonl(job.folder / GRADES, rows)
    counts = Counter(row["status"] for row in rows)
    job.log_metrics(0, counts)
    return {"statuses": counts, "audited": len(agreed), "audit_agreed": sum(agreed)}


def judge_sessions(job: Job) -> Summary:
    run, journal = job.settings(JudgeRun), Journal(job.folder / "verdicts.jsonl")
    rows = list(read_jsonl(job.inputs["grades"]))
    settled = {number for number, grade in journal if grade["status"] != "error"}
    due = {
        number: row
        for number, row in enumerate(rows)
        if number not in settled
        and (row["status"] == "undecided" or _is_audited(row, run.audit_share))
    }

    async def serve_and_ask() -> None:
        async with serve(job, wanted_models(job, run), run.context) as engines:
            await _ask_all(job, engines, due, len(rows), journal, meter)

    with Meter(job, run) as meter:
        if due:
            asyncio.run(serve_and_ask())
    return _conclude(job, rows, journal) | meter.summary()


if __name__ == "__main__":
    run_stage(judge_sessions)
