"""Grade a mathematical draft. Rules read no prose: a judge first takes the answer out of that."""

import re
from collections.abc import Callable

from pebble import ProcessExpired, ProcessPool

from snakelm.collab.grading.grade import Grade
from snakelm.collab.grading.latex import box_spans, repair
from snakelm.collab.grading.math_compare import equal, is_mathematics
from snakelm.collab.grading.math_notation import COMMAND, is_read_whole, to_latex

MAX_CHARACTERS = 2000


def unboxed(text: str) -> str:
    """What is in the box, if the text is one box and no more."""
    text = repair(text).strip()
    if len(found := box_spans(text)) != 1:
        return text
    start, end, content = found[0]
    return text if to_latex(text[:start] + text[end:]) else content


def grade_answer(gold: str, answer: str, problem: str = "") -> Grade:
    """`answer` is all that the draft commits to."""
    same = len(answer) <= MAX_CHARACTERS and equal(gold, unboxed(answer), problem)
    return Grade("correct" if same else "wrong", "math", answer[:200], "" if same else "differs")


def grade_math(gold: str, draft: str) -> Grade:
    """Decided only if the whole draft is one expression, bare or in a box."""
    answer = unboxed(draft) if len(draft) <= MAX_CHARACTERS else ""
    if answer and answer.strip("$") == gold:
        return Grade("correct", "math", answer[:200])
    latex = to_latex(answer)
    # Two letters may be a word, an equation may be a step, and a list may be a hedge.
    in_doubt = re.search(r"[A-Za-z]\s*[A-Za-z]|\d\s+[A-Za-z]|[=<>!]", COMMAND.sub("+", latex))
    if is_read_whole(latex) and not in_doubt and is_mathematics(gold):
        grade = grade_answer(gold, answer)
        # A judge, which reads the problem, may know `0.4` for 40 per cent.
        if grade.status == "correct" or "%" not in gold:
            return grade
    return Grade("undecided", "math", None, "not a lone expression")


def in_worker(pool: ProcessPool, seconds: float, grade: Callable[..., Grade], *texts: str) -> Grade:
    """A comparison can run for ever inside one C call, where only a kill ends it."""
    try:
        return pool.schedule(grade, texts, timeout=seconds).result()
    except (TimeoutError, ProcessExpired):
        return Grade("timeout", "math", None, f"the comparison took over {seconds:g} s")
