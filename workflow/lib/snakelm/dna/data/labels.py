"""Which classes a task has. Labels that are something other than classes are refused."""

import math
import re
import unicodedata
from collections import Counter

from snakelm.dna.data.table import Table
from snakelm.errors import InputError

MAX_CLASSES = 10_000
# What R, pandas, databases and spreadsheets write for a value that is not there.
_MISSING = re.compile(r"<?n/?a>?|[-+]?(nan|inf(inity)?)|null|\\n|\?*|#[a-z/0_]+[!?]|#n/a|err:\d+")
# These are classes in some tasks, but not among numbers.
_MISSING_AMONG_NUMBERS = ("none", "nil", "-", "--", "missing", "unknown", "nd")


def meaning(label: str) -> tuple[float, str]:
    """Sorts numbers by value, and is equal for two spellings of one label."""
    label = "".join(filter(str.isprintable, unicodedata.normalize("NFKC", label))).rstrip(". ")
    try:
        number = float(label)
    except ValueError:
        number = math.nan
    return (number, "") if math.isfinite(number) else (math.inf, label.casefold())


def _fault(label: str, words: set[str], has_numbers: bool) -> str | None:
    """`words` are the meanings of all labels that are not numbers."""
    number, word = meaning(label)
    if math.isfinite(number):
        return "is a measurement, not a class" if number % 1 else None
    if _MISSING.fullmatch(word) or (has_numbers and word in _MISSING_AMONG_NUMBERS):
        return "marks a missing value; remove the row, or if this is a class, rename it"
    parts = re.split(r"\s*[;,|]\s*|(?<=\d)\s+(?=\d)", word.strip("[](){} "))
    if len(parts) > 1 and all(math.isfinite(meaning(part)[0]) for part in parts):
        return "is several labels or a measurement, and a row takes one class"
    if len(parts) > 1 and words.intersection(part.strip("'\"") for part in parts):
        return "is several labels, and a row takes one class"
    return None


def class_names(train: Table) -> list[str]:
    counts, names = Counter(train.labels), dict[tuple[float, str], str]()
    words = {meaning(label)[1] for label in counts}
    has_numbers = sum(math.isfinite(meaning(label)[0]) for label in counts) > 1
    for label in counts:
        other = names.setdefault(meaning(label), label)
        fault = f"is also spelt {other!r}" if other != label else _fault(label, words, has_numbers)
        if fault:
            line = train.lines[train.labels.index(label)]
            raise InputError(train.path, f"label {label!r} {fault}", line)
    if not 2 <= len(names) <= MAX_CLASSES:
        raise InputError(train.path, f"has {len(names):,} label(s); allowed: 2 to {MAX_CLASSES:,}")
    single = [label for label, count in counts.items() if count == 1]
    if len(single) > max(10, len(counts) / 4):
        cause = f"{len(single):,} labels, such as {single[0]!r}, stand on one row each"
        line = train.lines[train.labels.index(single[0])]
        raise InputError(train.path, f"{cause}; they look like counts or names, not classes", line)
    return [names[key] for key in sorted(names)]
