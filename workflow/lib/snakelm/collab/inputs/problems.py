"""Problems of every dataset in one form. A record's fields say what kind it is."""

import re
from collections.abc import Iterable, Iterator
from itertools import count
from pathlib import Path
from string import ascii_uppercase
from typing import Any

import numpy as np

from snakelm.collab.grading.latex import boxes
from snakelm.collab.inputs.records import Record, read_records
from snakelm.collab.inputs.sample import Problem

CHOICE_DATASETS = ("logiqa", "mmlu", "medqa")
ID_FIELDS = ("task_id", "unique_id", "problem_id", "question_id", "id", "uid", "idx")
ANSWER_FIELDS = ("answer", "answerkey", "gold", "answer_idx", "answer_index", "label")
_LETTER = re.compile(r"\(?([A-Za-z])[).]?")
CODE_FIELDS = ("code_prompt", "canonical_solution", "test", "entry_point")


def _listed(question: str, options: dict[str, str]) -> str:
    return "\n".join([question, *(f"{label}. {option}" for label, option in options.items())])


def _options(record: Record, answer: Any) -> dict[str, str]:
    """Label -> option. A plain list gets letters if the answer is one, and else numbers from 0."""
    given = record.fields.get("choices") or record.fields["options"]
    pairs: Iterable[tuple[Any, Any]]
    if isinstance(given, dict):
        pairs = (
            zip(given["label"], given["text"], strict=True) if "text" in given else given.items()
        )
    elif not isinstance(given, list):
        raise record.error("its options must be a list, or an object of labels")
    elif isinstance(given[0], dict):
        pairs = ((option["label"], option["text"]) for option in given)
    elif "gold" in record.fields:
        pairs = zip(ascii_uppercase, (re.sub(r"^\([A-Z]\)", "", o) for o in given), strict=False)
    else:
        lettered = isinstance(answer, str) and _LETTER.fullmatch(answer.strip())
        pairs = zip(ascii_uppercase if lettered else count(), given, strict=False)
    return {str(label): str(option).strip() for label, option in pairs}


def _choice(record: Record) -> tuple[str, str, dict[str, str]]:
    answer = next((record.fields[name] for name in ANSWER_FIELDS if name in record.fields), None)
    answer = answer[0] if isinstance(answer, list) and len(answer) == 1 else answer
    try:
        options = _options(record, answer)
    except (LookupError, TypeError, ValueError):
        raise record.error("its options need a `text` and a `label` each") from None
    said = str(answer).strip()
    letter = _LETTER.fullmatch(said)
    by_label = options.get(said) or (letter and options.get(letter[1].upper()))
    # A number is a label or an index, even where an option is that number.
    if type(answer) is int and not by_label and 0 <= answer < len(options) and "1" not in options:
        by_label = list(options.values())[answer]
    is_option = isinstance(answer, str | float | bool) and said in options.values()
    if is_option and letter and by_label not in (None, said):
        raise record.error(f"its answer {said} is one option's label and another's text")
    if not (reference := said if is_option else by_label):
        raise record.error(f"its answer {said!r} is not one of its options: {', '.join(options)}")
    if "query" in record.fields and "gold" in record.fields:
        return record.text("query"), reference, options
    return _listed(record.text("question", "problem"), options), reference, options


def _final_answer(worked: str) -> str:
    """Of a solution in GSM8K's form or MATH's. Several boxes are its parts, such as two roots."""
    marked = re.search(r"(?:^|\s)####[ \t]*([^\n#]+)\s*\Z", worked)
    return marked[1].strip() if marked else ", ".join(dict.fromkeys(boxes(worked)))


def _problem(dataset: str, number: int, record: Record) -> Problem:
    fields = record.fields
    name = next((str(fields[key]) for key in ID_FIELDS if key in fields), f"{dataset}/{number}")
    if "instruct_prompt" in fields:
        code = {key: record.text(key) for key in CODE_FIELDS}
        return Problem(dataset, name, "code", record.text("instruct_prompt"), "", code)
    if "choices" in fields or "options" in fields:
        return Problem(dataset, name, "choice", *_choice(record))
    text, reference = record.text("problem", "question"), record.text("answer", "solution")
    final = _final_answer(reference)
    usual = "math" if final or "answer" in fields else "open"
    kind = str(fields.get("kind", "choice" if dataset in CHOICE_DATASETS else usual)).lower()
    if kind not in ("math", "choice", "open"):
        raise record.error(f"unknown kind {kind}; allowed: math, choice, open")
    return Problem(dataset, name, kind, text, final if final and kind == "math" else reference)


def read_problems(dataset: str, source: Path) -> Iterator[Problem]:
    code_ids = set()
    for number, record in enumerate(read_records(source)):
        problem = _problem(dataset, number, record)
        # A code task that cannot be graded is left out by its id.
        if problem.kind == "code" and problem.id in code_ids:
            raise record.error(f"repeats the id {problem.id}")
        code_ids.add(problem.id)
        yield problem


def _wording(problem: Problem) -> str:
    return "".join(problem.text.split()).casefold()


def choose_problems(problems: list[Problem], count: int, taken: Iterable[Problem]) -> list[Problem]:
    """The first `count` in MultiSessionCollab's order, less any whose text is `taken`."""
    seen, chosen = set(map(_wording, taken)), list[Problem]()
    for index in np.random.default_rng(42).permutation(len(problems)):
        if len(chosen) < count and (wording := _wording(problems[index])) not in seen:
            seen.add(wording)
            chosen.append(problems[index])
    return chosen
