"""Whether two answers are equal: yes, no, or None where notation leaves a doubt."""

import logging
import re
from typing import Any

import sympy
from math_verify import LatexExtractionConfig, parse, verify

from snakelm.collab.math_notation import to_latex

# It warns that its own time-outs are off. The worker that runs this is killed instead.
logging.getLogger("math_verify").setLevel(logging.ERROR)
DIGITS = 40
# A decimal this near may be a rounding that the problem allows.
NEAR = 0.01
_DECIMAL = re.compile(r"\.\d")
_BASE = re.compile(r"(\w+?)_\{?(\d+)\}?")


def squeezed(latex: str) -> str:
    latex = re.sub(r"\\(?:text(?:bf|rm)?|mbox|mathrm)\s*\{([^{}]*)\}", r"\1", latex)
    return re.sub(r"\s|\\[,;: ]", "", re.sub(r"\\[dt]frac", r"\\frac", latex))


def _parsed(latex: str) -> Any:
    found = parse(
        rf"$\boxed{{{latex}}}$",
        [LatexExtractionConfig()],
        fallback_mode="no_fallback",
        parsing_timeout=None,
    )
    return found[0] if found else None


def _value(parsed: Any) -> Any:
    """What `x = 3` says, which is 3."""
    if isinstance(parsed, sympy.Eq) and parsed.lhs.is_Symbol and not parsed.rhs.free_symbols:
        return parsed.rhs
    return parsed


def _number(parsed: Any) -> Any:
    if not isinstance(parsed, sympy.Expr) or parsed.is_Matrix:
        return None
    exact = parsed.xreplace({f: sympy.Rational(str(f)) for f in parsed.atoms(sympy.Float)})
    exact = exact.xreplace({symbol: sympy.I for symbol in exact.free_symbols if symbol.name == "i"})
    return exact.doit() if exact.is_number else None


def _equal_numbers(gold: Any, given: Any, written: str, has_percent: bool) -> bool | None:
    if gold == given:
        return True
    gap, scale = abs(sympy.N(gold - given, DIGITS)), abs(sympy.N(gold, DIGITS))
    if gap <= scale * 10 ** (5 - DIGITS) and not (gold.is_Rational and given.is_Rational):
        return True
    rounded = bool(_DECIMAL.search(written)) and gap <= scale * NEAR
    return None if rounded or (has_percent and gold in (100 * given, given / 100)) else False


def _shape(parsed: Any) -> str:
    if getattr(parsed, "is_Matrix", False):
        return f"matrix {parsed.shape}"
    if isinstance(parsed, sympy.Interval | sympy.Tuple):
        return "brackets"
    return "expression" if isinstance(parsed, sympy.Expr) else type(parsed).__name__


def _equal(gold_text: str, given_text: str) -> bool | None:
    gold_latex, given_latex = to_latex(gold_text), to_latex(given_text)
    if squeezed(gold_latex) == squeezed(given_latex):
        return True
    # The parser drops a base, and takes words for products of letters.
    if (
        _BASE.fullmatch(gold_latex)
        or _BASE.fullmatch(given_latex)
        or re.search(r"\\(text|mbox)", gold_latex + given_latex)
    ):
        return None
    gold, given = _value(_parsed(gold_latex)), _value(_parsed(given_latex))
    if gold is None or given is None:
        return None
    return _equal_values(gold, given, gold_text, given_text)


def _parts(gold: Any, given: Any) -> list[tuple[Any, Any]]:
    """The entries of two matrices or tuples, which must agree in order."""
    ordered = all(isinstance(side, sympy.Tuple | sympy.MatrixBase) for side in (gold, given))
    return list(zip(gold, given, strict=True)) if ordered and len(gold) == len(given) else []


def _equal_values(gold: Any, given: Any, gold_text: str, given_text: str) -> bool | None:
    numbers = _number(gold), _number(given)
    if None not in numbers:
        has_percent = bool(re.search("%|percent", gold_text + given_text))
        return _equal_numbers(*numbers, gold_text + given_text, has_percent)
    if _shape(gold) == _shape(given) and (parts := _parts(gold, given)):
        same = [_equal_values(*pair, gold_text, given_text) for pair in parts]
        return False if False in same else None if None in same else True
    if _shape(gold) == _shape(given):
        if verify(gold, given, float_rounding=DIGITS, timeout_seconds=None):
            return True
        same_letters = gold.free_symbols == given.free_symbols
        return (
            False
            if same_letters and not _DECIMAL.search(given_text) and not gold.is_Relational
            else None
        )
    # One root of several, or several where there is one.
    if {_shape(gold), _shape(given)} == {"FiniteSet", "expression"}:
        listed = gold if isinstance(gold, sympy.FiniteSet) else given
        return (
            False
            if len(listed) > 1 and not re.search(r"\d,\d{3}", gold_text + given_text)
            else None
        )
    if isinstance(gold, sympy.Interval | sympy.Union) and isinstance(given, sympy.And | sympy.Rel):
        return True if len(given.free_symbols) == 1 and given.as_set() == gold else None
    return None


def equal(gold: str, given: str) -> bool | None:
    try:
        return _equal(gold, given)
    except Exception:  # sympy and the parser raise almost anything on odd input
        return None
