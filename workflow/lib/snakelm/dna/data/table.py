"""Read a table of sequences: text, parquet, or the intervals of a BED file."""

import csv
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import chain, islice
from pathlib import Path
from sys import intern
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from snakelm.dna.data.genome import clean_sequence
from snakelm.dna.data.header import HEADER_WITHIN_LINES, Header, Wanted
from snakelm.dna.data.intervals import bed_rows
from snakelm.dna.data.layout import is_bed
from snakelm.dna.settings import Columns
from snakelm.errors import InputError
from snakelm.runtime.files import open_text

MAX_ROWS = 20_000_000
MAX_BASES = 1_000_000
# Each with its line number.
Rows = Iterator[tuple[int, Sequence[Any]]]


@dataclass
class Table:
    path: Path
    header: Header
    # One list, or two for pairs.
    sequences: list[list[str]]
    # The cells of several label columns are joined by semicolons.
    labels: list[str] = field(default_factory=list)
    lines: list[int] = field(default_factory=list)
    groups: list[str] = field(default_factory=list)
    splits: list[str] = field(default_factory=list)

    @property
    def label_names(self) -> list[str]:
        return [self.header.cells[place] for place in self.header.labels]

    def fault(self, label: str, cause: str) -> InputError:
        return InputError(
            self.path, f"label {label!r:.60} {cause}", self.lines[self.labels.index(label)]
        )


def text_rows(path: Path, names: Sequence[str], start: int, separator: str) -> Rows:
    """The rows below the header, which is line `start`."""
    csv.field_size_limit(MAX_BASES)
    width = max(place for place, name in enumerate(names) if name.strip()) + 1
    with open_text(path) as stream:
        reader = csv.reader(islice(stream, start, None), delimiter=separator, skipinitialspace=True)
        try:
            for cells in reader:
                if not "".join(cells).strip():
                    continue
                if len(cells) < width or "".join(cells[width:]).strip():
                    cause = f"has {len(cells)} cells, and the header has {width}"
                    raise InputError(path, cause, start + reader.line_num)
                yield start + reader.line_num, cells
        except csv.Error as error:
            raise InputError(path, str(error), start + reader.line_num) from None


def _parquet(path: Path, task: str | None) -> tuple[list[str], Rows]:
    try:
        table = pq.read_table(path)
    except pa.ArrowException as error:
        raise InputError(path, f"is not a parquet file ({error})") from None
    batches = ([column.to_pylist() for column in part] for part in table.to_batches(8192))
    rows = enumerate(chain.from_iterable(zip(*part, strict=True) for part in batches), 1)
    tasks = table["task"].to_pylist() if task and "task" in table.column_names else []
    if len(set(tasks)) <= 1:
        return table.column_names, rows
    if task not in tasks:
        raise InputError(path, f"mixes several tasks, none named {task} as its folder is")
    return table.column_names, (row for row, name in zip(rows, tasks, strict=True) if name == task)


def _open(wanted: Wanted, task: str | None, genome: Path | None) -> tuple[Header, Rows]:
    path = wanted.path
    rows: Rows
    if is_bed(path):
        names, rows = bed_rows(path, genome, MAX_BASES)
        named = {"sequence_columns": None}
        wanted = Wanted(path, wanted.columns.model_copy(update=named), wanted.labelled)
    elif path.suffix.lower() == ".parquet":
        names, rows = _parquet(path, task)
    else:
        with open_text(path) as stream:
            found, start, separator = wanted.in_text(list(islice(stream, HEADER_WITHIN_LINES)))
        return found, text_rows(path, found.cells, start, separator)
    if not (header := wanted.header(names, None, guess=True)):
        raise wanted.missing(",".join(names))
    return header, rows


def _text(cell: Any) -> str:
    return "" if cell is None else str(cell).strip()


def read_table(
    path: Path,
    columns: Columns,
    labelled: bool = True,
    task: str | None = None,
    genome: Path | None = None,
) -> Table:
    header, rows = _open(Wanted(path, columns, labelled), task, genome)
    table, count = Table(path, header, [[] for _ in header.sequences]), len(header.sequences)
    read = [*header.sequences, *header.labels]
    others = (header.group, table.groups), (header.split, table.splits)
    for line, cells in rows:
        if not all(texts := [_text(cells[place]) for place in read]):
            raise InputError(path, "has an empty sequence or label", line)
        if labelled:
            table.labels.append(intern(";".join(texts[count:])))
        try:
            for column, text in zip(table.sequences, texts, strict=False):
                column.append(clean_sequence(text))
        except ValueError as error:
            raise InputError(path, f"the sequence column is not DNA: {error}", line) from None
        for place, column in others:
            if place is not None:
                column.append(intern(_text(cells[place])))
        table.lines.append(line)
        if len(table.lines) > MAX_ROWS:
            raise InputError(path, f"has more than {MAX_ROWS:,} rows")
    if not table.lines:
        raise InputError(path, "has no rows")
    return table
