"""Grade a multiple-choice draft by its label or its option's text. Anything else is the judge's."""

import re

from snakelm.collab.grading.grade import Grade
from snakelm.collab.grading.latex import boxes, repair
from snakelm.collab.inputs.sample import Problem

_LEAD_IN = re.compile(
    r"^(?:(?:the|my) )?(?:(?:final|correct|best) )?(?:answer|option|choice)(?: is)?:? "
)


def _plain(text: str) -> str:
    text = re.sub(r"\\text\w*|[*`${}\"]", "", text)
    return " ".join(text.casefold().split()).rstrip(".")


def grade_choice(problem: Problem, draft: str) -> Grade:
    boxed = boxes(repair(draft))
    said = _LEAD_IN.sub("", _LEAD_IN.sub("", _plain(boxed[0] if len(boxed) == 1 else draft)))
    options = problem.details or {"": problem.reference}
    named = set()
    for label, option in options.items():
        text, mark = re.escape(_plain(option)), rf"\(?{re.escape(label.casefold())}[).:]?"
        if re.fullmatch(rf"{text}|{mark}|{mark}[ -]*{text}" if label else text, said):
            named.add(option)
    # MMLU's labels are numbers, and so may be its options.
    if len(named) != 1:
        return Grade("undecided", "choice", said[:200], "names no single option")
    option = named.pop()
    return Grade("correct" if option == problem.reference else "wrong", "choice", option)
