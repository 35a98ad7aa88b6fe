"""Rewrite an answer typed in ASCII, Unicode or words as LaTeX."""

import re

_SYMBOLS = str.maketrans(
    {
        "−": "-",
        "–": "-",
        "×": "*",
        "·": "*",
        "÷": "/",
        "π": " pi ",
        "∞": " infinity ",
        "√": " sqrt ",
    }
    | {
        "≤": "<=",
        "≥": ">=",
        "±": r" \pm ",
        "∪": r" \cup ",
        "°": " degrees ",
        "’": "'",
        "θ": " theta ",
    }
    | {"½": " 1/2", "⅓": " 1/3", "⅔": " 2/3", "¼": " 1/4", "¾": " 3/4", "\xa0": " "}
)
_RAISED = str.maketrans("⁰¹²³⁴⁵⁶⁷⁸⁹⁻", "0123456789-")
_SMALL = (
    "zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen "
    "fifteen sixteen seventeen eighteen nineteen"
).split()
_TENS = "twenty thirty forty fifty sixty seventy eighty ninety".split()
_NUMBERS = {word: n for n, word in enumerate(_SMALL)} | {
    word: 20 + 10 * n for n, word in enumerate(_TENS)
}
_PARTS = {"half": 2, "halves": 2, "quarter": 4} | {
    word: n
    for n, word in enumerate("third fourth fifth sixth seventh eighth ninth tenth".split(), 3)
}
_IN_WORDS = re.compile(
    rf"\b(negative |minus )?({'|'.join(_NUMBERS)})(?:[- ]({'|'.join(_SMALL[1:10])}))?"
    rf"(?:[- ]({'|'.join(_PARTS)})s?)?\b",
    re.IGNORECASE,
)
MATH_WORDS = "sqrt|pi|theta|sin|cos|tan|sec|csc|cot|log|ln|infinity|inf"
_UNIT = (
    r"(?:(?:square|cubic|sq\.?) )?(?:units?|km/h|m/s|[cmk]?m|mph|ft|kg|inch(?:es)?|feet|miles?"
    r"|(?:centi|kilo)?met(?:er|re)s?|degrees?|radians?|percent|dollars?|cents?|hours?|minutes?"
    r"|seconds?|days?)"
)
# What may follow a value without changing it.
_UNITS = re.compile(
    rf"(?<=[\d}})\s])(?<!\\)\s*{_UNIT}\b(?<!\dm)(?:\^\{{?[23]\}}?)?|\\?%|\^\s*\{{?\\circ\}}?"
    r"|(?<=[\d}i])(?:\s|\\[,; ])*\\(?:text|mbox|mathrm)\s*\{"
    r"(?!\s*(?:and|or|to|million|billion|thousand)\b)"
    r"[A-Za-z ./]{2,}\}(?:\^\{?[23]\}?)?\s*$"
)


def plain_symbols(text: str) -> str:
    text = re.sub(r"[⁰¹²³⁴⁵⁶⁷⁸⁹⁻]+", lambda raised: f"^{{{raised[0].translate(_RAISED)}}}", text)
    return text.translate(_SYMBOLS)


def words_to_digits(text: str) -> str:
    def digits(match: re.Match[str]) -> str:
        minus, first, second, part = (word and word.lower() for word in match.groups())
        value = _NUMBERS[first] + _NUMBERS.get(second, 0)
        return f"{'-' if minus else ''}{value}{f'/{_PARTS[part]}' if part else ''}"

    return re.sub(r"\b(?:negative|minus) (?=\d)", "-", _IN_WORDS.sub(digits, text))


def without_units(text: str) -> str:
    return _UNITS.sub("", text)


def _matrix(match: re.Match[str]) -> str:
    rows = re.split(r"\]\s*,\s*\[", match[1])
    return r"\begin{pmatrix}" + r"\\".join(row.replace(",", "&") for row in rows) + r"\end{pmatrix}"


def to_latex(text: str) -> str:
    text = without_units(
        re.sub(
            r"\\?\$|\\[()\[\]]|\\left|\\right|\\!|\\displaystyle", "", text.replace(r"\\", r"\\ ")
        )
    )
    text = text.replace("{,}", ",").strip().rstrip(".,;").strip()
    if re.fullmatch(r"-?\d{1,3}(,\d{3})+(\.\d+)?", text):
        text = text.replace(",", "")
    text = re.sub(r"^(-?[\d.]+)[eE]([-+]?\d+)$", r"\1*10^{\2}", text)
    text = re.sub(r"^\[\s*\[(.*)\]\s*\]$", _matrix, text)
    text = re.sub(r"^(-?\d+) +(\d+)/(\d+)$", r"\1\\frac{\2}{\3}", text)
    text = text.replace("**", "^").replace("<=", r"\le ").replace(">=", r"\ge ")
    text = re.sub(r"(?<![\\A-Za-z])inf(?:inity)?\b", r"\\infty", text)
    text = re.sub(rf"(?<![\\A-Za-z])({MATH_WORDS})(?![A-Za-z])", r"\\\1", text)
    text = re.sub(r"(\^|\\sqrt(?= ))\s*(-?\d+(?:\.\d+)?)", r"\1{\2}", text)
    for _ in range(3):
        text = re.sub(r"(\\sqrt|\^)\s*\(([^()]*)\)", r"\1{\2}", text)
    return re.sub(r"\\sqrt\s*(\d|[a-z])", r"\\sqrt{\1}", text).replace("*", r"\cdot ")
