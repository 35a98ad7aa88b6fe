"""Take a program from a draft, and join it to its task's tests as BigCodeBench does."""

import ast
import re
import textwrap
import warnings

from snakelm.collab.grading.grade import Grade
from snakelm.collab.grading.sandbox import run_tests
from snakelm.collab.inputs.sample import Problem
from snakelm.collab.settings import Sandbox

_FENCED = re.compile(r"```[^\n`]*\n(.*?)(?:```|\Z)", re.DOTALL)
_CODE_START = re.compile(r"^(?:import |from \S+ import |def |class |@\w)", re.MULTILINE)


def _parses(code: str) -> bool:
    try:
        with warnings.catch_warnings(action="ignore"):
            ast.parse(code)
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return False
    return True


def _without_prose(text: str) -> str:
    if _parses(text) or not (start := _CODE_START.search(text)):
        return text
    code = text[start.start() :]
    # Prose after the code starts a paragraph at the margin.
    ends = [len(code), *reversed([found.start() for found in re.finditer(r"\n(?=\S)", code)])]
    return next((code[:end] for end in ends if _parses(code[:end])), code)


def extract_code(draft: str, entry_point: str) -> str | None:
    """The last version of the function, after the blocks that define what it may use."""
    blocks = [_without_prose(textwrap.dedent(block)) for block in _FENCED.findall(draft) or [draft]]
    defines = re.compile(rf"^def {re.escape(entry_point)}\b", re.MULTILINE)
    versions = [block for block in blocks if defines.search(block)]
    if not versions:
        return None
    helpers = [b for b in blocks if _CODE_START.match(b) and entry_point not in b and _parses(b)]
    return "\n".join([*helpers, versions[-1]])


def without_examples(code: str, entry_point: str) -> str:
    """Only the tests call the function. What else runs at the top level may fail, and is let."""
    if not _parses(code):
        return code
    with warnings.catch_warnings(action="ignore"):
        statements = ast.parse(code).body
    kept = []
    for statement in statements:
        text = ast.unparse(statement)
        names = [name for name in ast.walk(statement) if getattr(name, "id", None) == entry_point]
        if isinstance(statement, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef):
            kept.append(text)
        elif not text.startswith("from __future__") and (
            not names or text.startswith(f"{entry_point} =")
        ):
            kept.append(f"try:\n    exec({text!r})\nexcept BaseException:\n    pass")
    return "\n".join(kept)


def with_tests(problem: Problem, code: str) -> str:
    # The stub supplies the imports that the instruction said were there.
    return f"{problem.details['code_prompt']}\n    pass\n{code}\n{problem.details['test']}"


def canonical_program(problem: Problem) -> str:
    return with_tests(
        problem, problem.details["code_prompt"] + problem.details["canonical_solution"]
    )


def grade_code(problem: Problem, draft: str, limits: Sandbox) -> Grade:
    code = extract_code(draft, problem.details["entry_point"])
    if code is None:
        return Grade("wrong", "tests", None, f"defines no {problem.details['entry_point']}")
    program = with_tests(problem, without_examples(code, problem.details["entry_point"]))
    outcome = run_tests(program, limits)
    status = {"passed": "correct", "error": "error"}.get(outcome.status, "wrong")
    return Grade(status, "tests", None, outcome.reason)
