"""The verdict on one session."""

from dataclasses import dataclass

GRADES = "grades.jsonl"


@dataclass(frozen=True)
class Grade:
    # correct or wrong; undecided until the judge has seen it; or not graded: failed (the
    # session), excluded (the task's own solution fails here), timeout or error (the grader's own).
    status: str
    grader: str
    answer: str | None = None
    reason: str = ""
