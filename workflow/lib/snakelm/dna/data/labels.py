"""What a task's labels are: classes, measurements, or several labels a row."""

import math
import re
import unicodedata
from collections import Counter
from collections.abc import Callable
from typing import Any

import numpy as np

from snakelm.dna.data.table import Table
from snakelm.dna.settings import Kind
from snakelm.errors import InputError

MAX_CLASSES = 10_000
# Up to this many different numbers could be classes, whatever they are.
FEW_VALUES = 20
# Below this share of ones, AUROC looks good for a model that finds few of them.
RARE = 0.1
# What R, pandas, databases and spreadsheets write for a value that is not there.
_MISSING = re.compile(r"<?n/?a>?|[-+]?(nan|inf(inity)?)|null|\\n|\?*|#[a-z/0_]+[!?]|#n/a|err:\d+")
# These are classes in some tasks, but not among numbers.
_MISSING_AMONG_NUMBERS = ("none", "nil", "-", "--", "missing", "unknown", "nd")
_DECIMAL_COMMA = re.compile(r"(-?)\d+,(\d+)(?:e[-+]?\d+)?", re.IGNORECASE)
_FLAGS = {"0": 0, "0.0": 0, "false": 0, "no": 0, "1": 1, "1.0": 1, "true": 1, "yes": 1}
Facts = dict[str, Any]


def meaning(label: str) -> tuple[float, str]:
    """Sorts numbers by value, and is equal for two spellings of one label."""
    if not (label.isascii() and label.isprintable()):
        label = "".join(filter(str.isprintable, unicodedata.normalize("NFKC", label)))
    label = label.rstrip(". ")
    try:
        number = float(label.replace("−", "-"))
    except ValueError:
        number = math.nan
    return (number, "") if math.isfinite(number) else (math.inf, label.casefold())


def _is_number(label: str) -> bool:
    return math.isfinite(meaning(label)[0])


def _parts(label: str) -> list[str]:
    parts = re.split(r"\s*[;,|]\s*|(?<=[\d.])\s+(?=[-\d])", label.strip("[](){} "))
    return [part.strip("'\"") for part in parts]


def _flags(label: str) -> list[int] | None:
    parts = [part.lower().rstrip(".") for part in _parts(label)]
    return [_FLAGS[part] for part in parts] if _FLAGS.keys() >= set(parts) else None


def _require_present(table: Table, labels: Counter[str]) -> None:
    words = {label: meaning(label)[1] for label in labels if not _is_number(label)}
    has_numbers = len(labels) - len(words) > 1
    for label, word in words.items():
        if _MISSING.fullmatch(word) or (has_numbers and word in _MISSING_AMONG_NUMBERS):
            cause = "marks a missing value; remove the row, or if this is a class, rename it"
            raise table.fault(label, cause)


def _has_decimal_commas(labels: Counter[str]) -> bool:
    """Only where it cannot be a list of classes, or a number of thousands."""
    matches = [_DECIMAL_COMMA.fullmatch(label) for label in labels if not _is_number(label)]
    fractions = {match[2] for match in matches if match}
    is_no_list = len(fractions) > 100 or any(
        m and (m[1] or re.match(r"0\d", m[2])) for m in matches
    )
    is_no_count = any(len(part) != 3 for part in fractions) or any(
        m and m[0].startswith("0,") for m in matches
    )
    return all(matches) and is_no_list and is_no_count


def _kind_of(table: Table, labels: Counter[str]) -> Kind:
    def doubt(label: str, cause: str) -> InputError:
        advice = "Correct it, or set dna.kind to classification, regression or multilabel"
        return table.fault(label, f"{cause}. {advice}")

    if all(len(_flags(label) or ()) > 1 for label in labels):
        return "multilabel"
    if len(table.label_names) > 1:
        if table.header.guessed:
            cause = f"could have its labels in {', '.join(table.label_names)}; set dna.label_column"
            raise InputError(table.path, cause)
        return "regression"
    values = {label: meaning(label)[0] for label in labels}
    fractional = next((label for label, n in values.items() if n < math.inf and n % 1), None)
    is_measured = fractional or _has_decimal_commas(labels)
    if is_measured and len(labels) > FEW_VALUES:
        return "regression"
    if fractional:
        raise doubt(fractional, "is a measurement, but the labels are few enough to be classes")
    words = {meaning(label)[1] for label in labels}
    for label in labels:
        parts = [part.casefold() for part in _parts(label)]
        if len(parts) > 1 and (all(map(_is_number, parts)) or words.intersection(parts)):
            raise doubt(label, "is several labels, a measurement or the name of one class")
    single = [label for label, count in labels.items() if count == 1]
    if len(single) > max(10, len(labels) / 4):
        cause = (
            f"and {len(single) - 1:,} more stand on one row each; they look like counts or names"
        )
        raise doubt(single[0], cause)
    if (
        len(labels) > FEW_VALUES
        and len(labels) <= max(values.values()) - min(values.values()) < math.inf
    ):
        raise doubt(max(values, key=values.__getitem__), "could be a class or a count")
    return "classification"


def _one_spelling_each(table: Table, labels: Counter[str]) -> list[str]:
    names = dict[tuple[float, str], str]()
    for label in labels:
        if (other := names.setdefault(meaning(label), label)) != label:
            raise table.fault(label, f"is also spelt {other!r}")
    return [names[key] for key in sorted(names)]


def describe_labels(train: Table, kind: Kind | None) -> Facts:
    """`classes` names the model's outputs. A task of single classes has no other fact."""
    labels, names = Counter(train.labels), train.label_names
    _require_present(train, labels)
    kind = kind or _kind_of(train, labels)
    if kind == "regression":
        return {"classes": names, "kind": kind, "metric": "spearman"}
    facts: Facts = {}
    if kind == "classification":
        names = _one_spelling_each(train, labels)
    else:
        widths = {len(_flags(label) or ()) for label in labels}
        facts = {"kind": kind, "by_name": len(names) == 1 and (len(widths) > 1 or 0 in widths)}
        if facts["by_name"]:
            parts = {meaning(part): part for label in labels for part in _parts(label)}
            names = [parts[key] for key in sorted(parts) if key[1] not in ("none", "-")]
        elif len(names) == 1:
            names = [f"{names[0]}{number}" for number in range(widths.pop())]
    if not 2 <= len(names) <= MAX_CLASSES:
        raise InputError(train.path, f"has {len(names):,} label(s); allowed: 2 to {MAX_CLASSES:,}")
    return {"classes": names} | facts


def _reader(facts: Facts) -> tuple[Callable[[str], Any], str]:
    """From a label to its value, or None; and what is wrong with a label that gives None."""
    names, kind = facts["classes"], facts.get("kind")
    known = {meaning(name): number for number, name in enumerate(names)}

    def measurements(label: str) -> list[float] | None:
        values = [meaning(part.replace(",", "."))[0] for part in label.split(";")]
        return values if len(values) == len(names) and max(values) < math.inf else None

    def named(label: str) -> list[bool] | None:
        own = {meaning(part) for part in _parts(label) if part.lower() not in ("none", "-")}
        return [key in own for key in known] if own <= known.keys() else None

    def flags(label: str) -> list[int] | None:
        return own if len(own := _flags(label) or []) == len(names) else None

    unseen = f"is not in the train table, which has {', '.join(names[:20])}"
    if kind == "regression":
        return measurements, f"is not a number for {', '.join(names[:20])}"
    if kind == "multilabel":
        return (
            (named, unseen) if facts["by_name"] else (flags, f"is not {len(names)} zeros or ones")
        )
    return lambda label: known.get(meaning(label)), unseen


def label_values(table: Table, facts: Facts) -> np.ndarray:
    """For each row, its class's number; or a value for each output."""
    read, cause = _reader(facts)
    numbers = {label: number for number, label in enumerate(dict.fromkeys(table.labels))}
    if None in (values := list(map(read, numbers))):
        raise table.fault(list(numbers)[values.index(None)], cause)
    kind = {"regression": np.float64, "multilabel": np.int8}.get(facts.get("kind", ""), np.int64)
    return np.array(values, kind)[[numbers[label] for label in table.labels]]


def facts_of_values(train: Table, values: np.ndarray, facts: Facts) -> Facts:
    """What only the training rows may decide."""
    if "kind" not in facts:
        return {}
    if not values.std(0).any():
        raise InputError(train.path, "has the same label on every training row")
    if facts["kind"] == "multilabel":
        return {"metric": "auprc" if values.mean() < RARE else "auroc"}
    spread = values.std(0)
    return {"centre": values.mean(0).tolist(), "scale": np.where(spread, spread, 1).tolist()}
