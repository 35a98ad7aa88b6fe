"""Grade a mathematical draft against the gold.

A draft is accepted only if its answer is plain and equal. It is rejected only if its answer is
plain and differs, or if nothing in it could be the gold. All else is left to the judge.
"""

import re

from snakelm.collab.grade import Grade
from snakelm.collab.latex import box_spans, repair
from snakelm.collab.math_compare import equal, squeezed
from snakelm.collab.math_notation import plain_symbols, without_units, words_to_digits
from snakelm.collab.math_prose import committed, has_value, is_disowned, may_be_withdrawn, mentions

MAX_CHARACTERS = 20_000
UNIT_FACTORS = ("12", "60", "100", "1000", r"\frac{180}{\pi}")
_UNREAD_NUMBER = re.compile(r"\b(?:no|none|half|hundred|dozen|thousand|million)\b", re.IGNORECASE)


def _verdict(same: bool | None, answer: str) -> Grade:
    status = {True: "correct", False: "wrong", None: "undecided"}[same]
    return Grade(
        status,
        "math",
        answer.strip()[:200],
        "" if same else "differs" if same is False else "notation",
    )


def _grade_boxed(gold: str, text: str, found: list[tuple[int, int, str]]) -> Grade:
    answers = list({squeezed(content): content for *_, content in found}.values())
    after = text[found[-1][1] :]
    hedged = re.match(r"[\s$,\\)\]]*or\b[^.]*\d", after) and not re.match(
        r"[^.]*(equivalent|about|approx)", after
    )
    disowned = is_disowned(text[: found[-1][0]])
    if hedged or disowned or may_be_withdrawn(answers[-1], after[:200], boxed=True):
        return Grade("undecided", "math", answers[-1][:200], "may be withdrawn")
    if len(answers) == 1:
        return _verdict(equal(gold, plain_symbols(answers[0])), answers[0])
    if all(equal(gold, answer) for answer in answers):
        return _verdict(True, answers[-1])
    # Several boxes may be parts of one answer, or guesses, or a correction.
    return _verdict(equal(gold, ", ".join(answers)) or None, ", ".join(answers))


def _grade_words(gold: str, text: str) -> Grade:
    word = re.escape(gold.strip("()"))
    lead = r"(?:(?:the )?(?:final )?answer(?: is|:)|it(?:'s| is| will be)(?: an?)?)"
    plain = re.fullmatch(rf"(?:{lead} )?\(?{word}\)?\.?", text.strip(), re.IGNORECASE)
    return _verdict(True if plain else None, text)


def grade_math(gold: str, draft: str) -> Grade:
    if len(draft) > MAX_CHARACTERS:
        return Grade("undecided", "math", None, "too long")
    text = repair(draft).strip()
    if squeezed(text.strip("$")) == squeezed(gold):
        return _verdict(True, text)
    if found := box_spans(text):
        return _grade_boxed(gold, text, found)
    if words := re.fullmatch(r"\\text\{([A-Za-z() ]+)\}", gold.strip()):
        return _grade_words(words[1], text)
    text = words_to_digits(plain_symbols(re.sub(r"(?<![\w)])\*\*|\*\*(?![\w(])", "", text)))
    if (answer := committed(text, gold)) is not None:
        same = equal(gold, answer)
        # Another number in the main clause may be the answer, if this reading of it is wrong.
        if same is False and mentions(text, gold):
            same = None
        if same is False and text != without_units(text):
            in_other_units = (f"({answer}) {by} {factor}" for by in "*/" for factor in UNIT_FACTORS)
            same = None if any(equal(gold, value) for value in in_other_units) else False
        return _verdict(same, answer)
    if not has_value(text) and re.search(r"\d", gold) and not _UNREAD_NUMBER.search(text):
        return Grade("wrong", "math", None, "gives no value")
    return Grade("undecided", "math", None, "no single answer")
