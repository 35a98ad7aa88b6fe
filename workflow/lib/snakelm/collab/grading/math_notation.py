"""Rewrite an answer as LaTeX, and tell whether the parser reads all of it."""

import re

_SYMBOLS = str.maketrans(
    {"−": "-", "–": "-", "×": "*", "·": "*", "÷": "/", "π": " pi ", "∞": " infty ", "√": " sqrt "}
    | {"≤": "<=", "≥": ">=", "±": r" \pm ", "∪": r" \cup ", "°": r"^\circ", "θ": " theta "}
    | {"½": " 1/2", "⅓": " 1/3", "⅔": " 2/3", "¼": " 1/4", "¾": " 3/4", "\xa0": " "}
)
_RAISED = str.maketrans("⁰¹²³⁴⁵⁶⁷⁸⁹⁻", "0123456789-")
_WORDS = "sqrt|pi|theta|sin|cos|tan|sec|csc|cot|ln|infty"
_UNIT = re.compile(
    r"(?:(?P<percent>\\?%)|(?P<degrees>\^\s*\{?\\circ\}?)"
    r"|\\(?:text|mbox|mathrm)\s*\{(?P<name>[A-Za-z ./]{2,})\}(?P<power>\^\{?[23]\}?)?)$"
)
# The parser drops or guesses at much else: words, units, bases, ratios, bars, repeated digits.
_READ_WHOLE = re.compile(
    rf"(?:\\(?:{_WORDS}|frac|binom|cdot|times|pm|cup|leq?|geq?|alpha|beta|lambda)(?![A-Za-z])"
    r"|\\(?:begin|end)\{[pb]matrix\}|\\[\\{}]"
    r"|[A-Za-z]{1,3}(?![A-Za-z])|(?:\d+(?:\.\d+)?|\.\d+)(?!\s*[\d.])"
    r"|[-+/^()\[\]{},&<>=\s]|!(?!!))*+"
)
COMMAND = re.compile(r"\\(?:begin|end)\{\w+\}|\\[A-Za-z]+")


def _matrix(match: re.Match[str]) -> str:
    rows = re.split(r"\]\s*,\s*\[", match[1])
    return r"\begin{pmatrix}" + r"\\".join(row.replace(",", "&") for row in rows) + r"\end{pmatrix}"


def to_latex(text: str) -> str:
    text = re.sub(r"[⁰¹²³⁴⁵⁶⁷⁸⁹⁻]+", lambda raised: f"^{{{raised[0].translate(_RAISED)}}}", text)
    text = text.translate(_SYMBOLS).replace(r"\\", r"\\ ")
    text = re.sub(r"\\?\$|(?<!\\)\\[()\[\]]|\\left|\\right|\\!\s*|\\displaystyle", "", text)
    text = re.sub(r"(?<!\\)\\[,;: ]", " ", re.sub(r"\\[dt]frac", r"\\frac", text))
    text = re.sub(r"(?<!\.)\.$", "", text.replace("{,}", ",").strip()).strip()
    if re.fullmatch(r"-?[1-9]\d{0,2}(,\d{3})+(\.\d+)?", text):
        text = text.replace(",", "")
    text = re.sub(r"^(-?[\d.]+)[eE]([-+]?\d+)$", r"\1*10^{\2}", text)
    text = re.sub(r"^\[\s*\[(.*)\]\s*\]$", _matrix, text)
    text = re.sub(r"^(-?\d+) +(\d+)/(\d+)$", r"\1\\frac{\2}{\3}", text)
    text = re.sub(r"\\frac\s*(\d|\{[^{}]*\})\s*(\d)", r"\\frac{\1}{\2}", text)
    text = re.sub(r"\\frac\s*(\d)", r"\\frac{\1}", text).replace("{{", "{ {")
    text = text.replace("**", "^").replace("<=", r"\le ").replace(">=", r"\ge ")
    text = re.sub(rf"(?<![\\A-Za-z])({_WORDS})(?![A-Za-z])", r"\\\1", text)
    text = re.sub(r"(\^|\\sqrt)\s*(-?\d+(?:\.\d+)?)", r"\1{\2}", text)
    for _ in range(3):
        text = re.sub(r"(\\sqrt|\^)\s*\(([^()]*)\)", r"\1{\2}", text)
    # The parser adds a whole number to a number in brackets, as it does to a fraction.
    return re.sub(r"(?<=[\d)])\s*\(", "*(", text).replace("*", r"\cdot ")


def split_unit(text: str) -> tuple[str, str]:
    """An answer's value as LaTeX, and the unit that follows it, if any."""
    latex = to_latex(text)
    if not (unit := _UNIT.search(latex)) or not unit.start():
        return latex, ""
    name = unit["name"].strip().lower() + (unit["power"] or "").strip("^{}") if unit["name"] else ""
    return to_latex(latex[: unit.start()]), name or str(unit.lastgroup)


def is_read_whole(latex: str) -> bool:
    return bool(latex and _READ_WHOLE.fullmatch(latex)) and latex.count("=") < 2
