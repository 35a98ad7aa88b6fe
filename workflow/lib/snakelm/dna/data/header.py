"""Which columns of a table hold what. The planner uses this, so it imports nothing heavy."""

import csv
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product
from pathlib import Path

from snakelm.dna.settings import Columns
from snakelm.errors import InputError

HEADER_WITHIN_LINES = 20
Choices = Sequence[Sequence[str]]
SEQUENCE_NAMES = [
    *(["enhancer", "promoter"], ["sequence1", "sequence2"], ["seq1", "seq2"], ["text1", "text2"]),
    *(["sequence"], ["sequences"], ["seq"], ["text"], ["dna"]),
]
LABEL_NAMES = [["label"], ["labels"], ["class"], ["target"]]
# Of several, the first is taken.
GROUP_NAMES = ("group", "chromosome", "chrom", "chr")
NOT_LABELS = {*GROUP_NAMES, *"id name index start end pos strand length split task".split(), ""}


@dataclass(frozen=True)
class Header:
    """The cells of the header, and places among them."""

    cells: list[str]
    sequences: list[int]
    labels: list[int]
    # No label column was named or has a usual name, so these are the ones left over.
    guessed: bool
    group: int | None
    split: int | None


def plain_names(cells: Sequence[str]) -> list[str]:
    return [cell.strip().lstrip("#").strip().lower() for cell in cells]


@dataclass(frozen=True)
class Wanted:
    path: Path
    columns: Columns
    labelled: bool = True

    def _choices(self, setting: str) -> Choices:
        usual = SEQUENCE_NAMES if setting == "sequence_columns" else LABEL_NAMES
        given = getattr(self.columns, setting)
        return [[given] if isinstance(given, str) else given] if given else usual

    def _find(self, setting: str, cells: Sequence[str], line: int | None) -> list[int]:
        names, choices = plain_names(cells), map(plain_names, self._choices(setting))
        found = [choice for choice in choices if set(choice) <= set(names)]
        if len(found) > 1 or any(names.count(name) > 1 for choice in found for name in choice):
            cause = f"several columns could be meant by dna.{setting}; set it, or rename one"
            raise InputError(self.path, f"{cause}: {', '.join(cells)}", line)
        return [names.index(name) for choice in found for name in choice]

    def header(self, cells: Sequence[str], line: int | None, guess: bool) -> Header | None:
        """None if `cells` is not the header."""
        names, sequences = plain_names(cells), self._find("sequence_columns", cells, line)
        if not sequences:
            return None
        own = self.columns.group_column
        groups = [name for name in ([own.lower()] if own else GROUP_NAMES) if name in names]
        group = names.index(groups[0]) if groups else None
        labels = self._find("label_column", cells, line) if self.labelled else []
        guessed = self.labelled and guess and not (labels or self.columns.label_column)
        if guessed:
            taken = {*sequences, group}
            labels = [
                n for n, name in enumerate(names) if name not in NOT_LABELS and n not in taken
            ]
        if self.labelled and not labels:
            return None
        split = names.index("split") if "split" in names else None
        return Header([cell.strip() for cell in cells], sequences, labels, guessed, group, split)

    def in_text(self, top: Sequence[str]) -> tuple[Header, int, str]:
        """The header among a file's first lines, with its line number and its separator."""
        for guess, (number, line), separator in product((False, True), enumerate(top, 1), ",\t;|"):
            rows = csv.reader([line[:100_000]], delimiter=separator, skipinitialspace=True)
            if header := self.header(next(rows, []), number, guess):
                return header, number, separator
        raise self.missing("".join(top[:1]))

    def missing(self, first_line: str) -> InputError:
        wanted = "; ".join(
            f"dna.{setting} ({', '.join('+'.join(choice) for choice in self._choices(setting))})"
            for setting in ("sequence_columns", "label_column")[: 1 + self.labelled]
        )
        return InputError(
            self.path, f"has no header naming {wanted}. It starts: {first_line[:80]!r}"
        )
