"""Grade every session that rules can grade, and reduce each to the figures that tables need."""

from collections import Counter
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict
from typing import Any

from pebble import ProcessPool
from tokenizers import Tokenizer

from snakelm.collab.grading.choice_grader import grade_choice
from snakelm.collab.grading.code_grader import grade_code
from snakelm.collab.grading.grade import GRADES, Grade
from snakelm.collab.grading.math_grader import grade_math, in_worker
from snakelm.collab.grading.sandbox import require_sandbox
from snakelm.collab.inputs.sample import Problem, Sample
from snakelm.collab.sessions.session import NO_DRAFT, Session
from snakelm.collab.sessions.session_log import read_sessions
from snakelm.collab.settings import GradeRun, Sandbox
from snakelm.errors import SnakelmError
from snakelm.llm.failures import FailureLimit
from snakelm.runtime.files import read_json, write_jsonl
from snakelm.runtime.job import Job, Summary, run_stage
from snakelm.runtime.journal import Journal

# A problem's place among the sessions, and a draft. Equal ones are graded once.
Key = tuple[int, str]


def _token_counter(job: Job) -> Callable[[list[str]], int]:
    if "tokenizer" not in job.inputs:
        return lambda texts: sum(len(text.split()) for text in texts)
    tokenizer = Tokenizer.from_file(str(job.inputs["tokenizer"] / "tokenizer.json"))
    return lambda texts: sum(map(len, tokenizer.encode_batch_fast(texts, add_special_tokens=False)))


def _figures(session: Session, count_tokens: Callable[[list[str]], int]) -> dict[str, Any]:
    kept = (
        "profile",
        "index",
        "dataset",
        "problem",
        "terminated",
        "enforced",
        "conflicts",
        "bad_replies",
        "draft",
    )
    turns = zip(session.violated, session.enforced, strict=True)
    return {name: getattr(session, name) for name in kept} | {
        "session_status": session.status,
        "messages": len(session.messages),
        "user_tokens": count_tokens([message["content"] for message in session.messages[1::2]]),
        "violated": sorted(
            {number for numbers, enforced in turns if enforced for number in numbers}
        ),
        "trims": len(session.trims),
        "reflection_failed": session.reflection_error is not None,
    }


def _excluded(job: Job, problems: list[Problem], limits: Sandbox | None) -> dict[str, str]:
    """The code tasks whose own solution fails, and why."""
    if limits:
        require_sandbox(limits)
        return read_json(job.inputs["excluded"])
    for task in problems:
        if task.kind == "code":
            raise SnakelmError(
                f"{task.dataset} holds code: name it bigcodebench, or save it as JSONL."
            )
    return {}


def grade_sessions(job: Job) -> Summary:
    run, problems = job.settings(GradeRun), Sample.load(job.inputs["sample"]).problems
    count_tokens, journal = _token_counter(job), Journal(job.folder / "drafts.jsonl")
    rows = [_figures(session, count_tokens) for session in read_sessions(job.inputs["sessions"])]
    grades = {
        (index, draft): Grade(**grade)
        for index, draft, grade in journal
        if grade["status"] != "error"
    }
    wanted = dict.fromkeys(
        (row["index"], row["draft"]) for row in rows if row["session_status"] == "completed"
    )
    failures = FailureLimit("grades", len(rows), job.execution.max_failure_rate)
    excluded = _excluded(job, problems, run.sandbox)
    with ProcessPool(job.threads) as workers, ThreadPoolExecutor(job.threads) as threads:

        def grade(key: Key) -> Grade:
            problem, draft = problems[key[0]], key[1]
            if problem.id in excluded:
                return Grade("excluded", "tests", None, excluded[problem.id])
            if draft == NO_DRAFT:
                return Grade("wrong", "rule", None, "no draft")
            if problem.kind == "math":
                return in_worker(workers, run.math_seconds, grade_math, problem.reference, draft)
            if problem.kind == "code":
                assert run.sandbox
                return grade_code(problem, draft, run.sandbox)
            return (
                grade_choice(problem, draft)
                if problem.kind == "choice"
                else Grade("undecided", "rule")
            )

        due = [key for key in wanted if key not in grades]
        for key, result in zip(due, threads.map(grade, due), strict=True):
            grades[key] = result
            journal.append((*key, result))
            failures.count(result.reason if result.status == "error" else None)
            job.progress(f"{len(grades)} of {len(wanted)} drafts")
    for row in rows:
        completed = row["session_status"] == "completed"
        row |= asdict(grades[row["index"], row["draft"]] if completed else Grade("failed", "rule"))
    write_jsonl(job.folder / GRADES, rows)
    return {"statuses": Counter(row["status"] for row in rows), "excluded_tasks": excluded}


if __name__ == "__main__":
    run_stage(grade_sessions)
