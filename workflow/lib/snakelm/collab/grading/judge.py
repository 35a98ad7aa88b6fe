"""What the judge is asked. In mathematics it never sees the gold answer."""

import asyncio
from dataclasses import replace
from typing import Literal

from pebble import ProcessPool

from snakelm.collab.grading.grade import Grade
from snakelm.collab.grading.latex import repair
from snakelm.collab.grading.math_compare import is_mathematics
from snakelm.collab.grading.math_grader import grade_answer, in_worker
from snakelm.collab.inputs.sample import Problem
from snakelm.collab.sessions.calls import Calls, Form


class Verdict(Form):
    reasoning: str
    accuracy: Literal[0, 1]


class Extraction(Form):
    quote: str
    final_answer: str


def _letters(text: str) -> str:
    return "".join(filter(str.isalnum, repair(text))).casefold()


async def judge(
    calls: Calls, problem: Problem, draft: str, pool: ProcessPool, seconds: float
) -> Grade:
    shown = {"problem": problem.text, "draft": repair(draft)}
    if problem.kind != "math" or not is_mathematics(problem.reference):
        prompt = calls.single("judge_answer", reference=problem.reference, **shown)
        verdict = await calls.fill("judge", Verdict, prompt)
        return Grade("correct" if verdict.accuracy else "wrong", "judge", None, verdict.reasoning)
    found = await calls.fill("judge", Extraction, calls.single("judge_extract", **shown))
    if not found.final_answer.strip():
        return Grade("wrong", "judge", None, "commits to no answer")
    # A judge may solve the problem, and give its own answer as the draft's.
    if _letters(found.quote or found.final_answer) not in _letters(draft):
        return Grade("wrong", "judge", found.final_answer, "the draft does not say this")
    texts = problem.reference, found.final_answer, problem.text
    grade = await asyncio.to_thread(in_worker, pool, seconds, grade_answer, *texts)
    return replace(grade, grader="judge")
