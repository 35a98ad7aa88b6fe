"""The judge decides the drafts that rules left open, and grades a few others for comparison."""

import asyncio
from collections import Counter
from collections.abc import Mapping
from contextlib import AsyncExitStack
from typing import Any, Literal, Self

from snakelm.collab.calls import Calls, Form, wanted_models
from snakelm.collab.failures import FailureLimit
from snakelm.collab.grade import GRADES
from snakelm.collab.latex import repair
from snakelm.collab.sample import Sample
from snakelm.llm.engine import Engine, RequestFailed, gather, until
from snakelm.llm.serving import serve
from snakelm.plan.settings.collab import JudgeRun
from snakelm.runtime.files import read_jsonl, write_jsonl
from snakelm.runtime.job import Job, Summary
from snakelm.runtime.journal import Journal
from snakelm.runtime.seeds import derive_seed
from snakelm.runtime.store import read_result

Row = dict[str, Any]


class Verdict(Form):
    reasoning: str
    accuracy: Literal[0, 1]


def _is_audited(row: Row, share: float) -> bool:
    by_rule = row["grader"] in ("math", "choice") and row["status"] in ("correct", "wrong")
    return by_rule and derive_seed("audit", row["profile"], row["index"]) < share * 2**31


async def _ask_all(
    job: Job, engines: Mapping[str, Engine], due: dict[int, Row], planned: int, journal: Journal
) -> None:
    run, problems = job.settings(JudgeRun), Sample.load(job.inputs["sample"]).problems
    failures = FailureLimit("grades", planned, job.execution.max_failure_rate)

    async def ask(number: int, row: Row) -> None:
        problem, calls = problems[row["index"]], Calls(run, engines, number, route=row["index"])
        prompt = calls.single(
            "judge_answer",
            problem=problem.text,
            reference=problem.reference,
            draft=repair(row["draft"]),
        )
        try:
            verdict = await calls.fill("judge", Verdict, prompt)
            status, reason = "correct" if verdict.accuracy else "wrong", verdict.reasoning
        except RequestFailed as error:
            status, reason = "error", str(error)
        journal.append((number, status, reason))
        failures.count(reason if status == "error" else None)
        job.progress(f"judging {len(due)} drafts")

    await until(lambda: bool(job.stop), gather(ask(*item) for item in due.items()))


def _conclude(job: Job, rows: list[Row], journal: Journal) -> Summary:
    agreed = []
    for number, (status, reason) in {number: verdict for number, *verdict in journal}.items():
        row = rows[number]
        if row["status"] == "undecided":
            row.update(status=status, grader="judge", reason=reason, rule_reason=row["reason"])
        elif status != "error":
            agreed.append(status == row["status"])
    write_jsonl(job.folder / GRADES, rows)
    sessions, grading = (read_result(job.inputs[name]) for name in ("sessions", "grades"))
    counts = Counter(row["status"] for row in rows)
    job.log_metrics(0, counts)
    return {
        "method": sessions["settings"]["method"],
        "models": {
            name: role["model"]
            for name, role in (
                sessions["settings"]["roles"] | job.spec["settings"]["roles"]
            ).items()
        },
        "tokenizer": grading["settings"]["tokenizer"],
        "sample": job.within_results(job.inputs["sample"]),
        "sessions": job.within_results(job.inputs["sessions"]),
        "statuses": counts,
        "excluded_tasks": grading["summary"]["excluded_tasks"],
        "audited": len(agreed),
        "audit_agreed": sum(agreed),
    }


class Judge:
    """Starts the model when a run first needs it, and keeps it for the runs that follow."""

    def __init__(self) -> None:
        self._runner, self._resources = asyncio.Runner(), AsyncExitStack()
        self._engines: Mapping[str, Engine] = {}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        with self._runner:
            self._runner.run(self._resources.aclose())

    def settle(self, job: Job) -> Summary:
        run, journal = job.settings(JudgeRun), Journal(job.folder / "verdicts.jsonl")
        rows = list(read_jsonl(job.inputs["grades"] / GRADES))
        settled = {number for number, status, _ in journal if status != "error"}
        due = {
            number: row
            for number, row in enumerate(rows)
            if number not in settled
            and (row["status"] == "undecided" or _is_audited(row, run.audit_share))
        }
        if due and not self._engines:
            serving = serve(job, wanted_models(job, run), run.context)
            self._engines = self._runner.run(self._resources.enter_async_context(serving))
        if due:
            self._runner.run(_ask_all(job, self._engines, due, len(rows), journal))
        return _conclude(job, rows, journal)


def judge_sessions(job: Job) -> Summary:
    with Judge() as judge:
        return judge.settle(job)
