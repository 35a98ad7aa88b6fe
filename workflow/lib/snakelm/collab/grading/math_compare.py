"""Whether two answers are equal. math-verify compares, but only what it has read whole.

It rounds, ignores letter case, and lets a list pass for a pair; each of those is ruled out first.
"""

import logging
import re
from dataclasses import replace
from typing import Any

import sympy
from math_verify import LatexExtractionConfig, parse, verify

from snakelm.collab.grading.math_notation import COMMAND, is_read_whole, split_unit

# It warns that its own time-outs are off. The worker that runs this is killed instead.
logging.getLogger("math_verify").setLevel(logging.ERROR)
DIGITS = 40
# By default a last letter such as m, g or s is dropped as a unit.
_AS_WRITTEN = LatexExtractionConfig(
    normalization_config=replace(LatexExtractionConfig().normalization_config, units=False)
)


def _parsed(latex: str) -> Any:
    boxed = rf"$\boxed{{{latex}}}$"
    (found,) = parse(boxed, [_AS_WRITTEN], fallback_mode="no_fallback", parsing_timeout=None)
    exact = {one: sympy.Rational(str(one)) for one in found.atoms(sympy.Float)}
    return found.xreplace(exact | {one: sympy.I for one in found.free_symbols if one.name == "i"})


def _value(parsed: Any) -> Any:
    """What `x = 3` says, which is 3; and `x > 3`, which is an interval."""
    if isinstance(parsed, sympy.Eq):
        return parsed.rhs if parsed.lhs.is_Symbol and not parsed.rhs.free_symbols else parsed
    is_range = isinstance(parsed, sympy.And | sympy.Rel) and len(parsed.free_symbols) == 1
    return parsed.as_set() if is_range else parsed


def _entries(parsed: Any) -> tuple[object, list[Any]] | None:
    """The form of an answer that has ordered parts, and those parts."""
    if isinstance(parsed, sympy.Interval):
        return (bool(parsed.left_open), bool(parsed.right_open)), [parsed.left, parsed.right]
    if isinstance(parsed, sympy.Tuple):
        return (True, True), list(parsed)
    return (parsed.shape, list(parsed)) if isinstance(parsed, sympy.MatrixBase) else None


def _same(gold: Any, given: Any) -> bool:
    first, second = _entries(gold), _entries(given)
    if first and second:
        alike = first[0] == second[0] and len(first[1]) == len(second[1])
        return alike and all(map(_same, first[1], second[1]))
    unordered = [isinstance(side, sympy.FiniteSet | sympy.Union) for side in (gold, given)]
    if all(unordered):
        return all(
            any(_same(one, other) for other in others.args)
            for own, others in ((gold, given), (given, gold))
            for one in own.args
        )
    if first or second or any(unordered) or gold.is_Relational != given.is_Relational:
        return False
    if not gold.is_Relational and (gap := (gold - given).doit()).is_number and gap.is_finite:
        # Only surds and the like, which may not cancel by themselves, are compared by digits.
        slack = 0 if gap.is_Rational else abs(gold.n(DIGITS)) * 10 ** (5 - DIGITS)
        return abs(gap.n(DIGITS)) <= slack
    return verify(
        gold, given, float_rounding=DIGITS, numeric_precision=DIGITS, timeout_seconds=None
    )


def _capitals(latex: str) -> set[str]:
    return set(re.findall("[A-Z]", COMMAND.sub("", latex)))


def is_mathematics(gold: str) -> bool:
    """False for an answer in words, or in a notation that only a judge can compare."""
    latex = split_unit(gold)[0]
    return is_read_whole(latex) and not re.search("[A-Za-z]{3}", COMMAND.sub(" ", latex))


def equal(gold: str, given: str, problem: str = "") -> bool:
    (gold, gold_unit), (given, unit) = split_unit(gold), split_unit(given)
    if unit == "percent" and not gold_unit and not re.search("%|percent", problem):
        given = rf"\frac{{{given}}}{{100}}"
    elif unit not in ("", gold_unit) and (gold_unit or unit not in ("percent", "degrees")):
        return False
    if not (is_read_whole(gold) and is_read_whole(given)) or _capitals(gold) != _capitals(given):
        return False
    if gold.split() == given.split():
        return True
    ends = [{side[0], side[-1]} for side in (gold, given) if re.fullmatch(r"[(\[].*,.*[)\]]", side)]
    if len(ends) == 2 and ends[0] != ends[1] and "cup" not in gold:
        return False
    try:
        first, second = _parsed(gold), _parsed(given)
        if isinstance(first, sympy.Eq) and isinstance(second, sympy.Eq):
            return first.free_symbols == second.free_symbols and _same(first, second)
        return bool(_same(_value(first), _value(second)))
    except Exception:  # sympy and the parser raise almost anything on odd input
        return False
