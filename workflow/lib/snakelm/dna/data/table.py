"""Read a table of sequences, finding its separator and columns from its header."""

import csv
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import chain, islice, product
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from snakelm.dna.data.genome import clean_sequence
from snakelm.dna.settings import Columns
from snakelm.errors import InputError
from snakelm.runtime.files import open_text

MAX_ROWS = 20_000_000
MAX_BASES = 1_000_000
HEADER_WITHIN_LINES = 20
SEQUENCE_NAMES = [
    *(["enhancer", "promoter"], ["sequence1", "sequence2"], ["seq1", "seq2"], ["text1", "text2"]),
    *(["sequence"], ["sequences"], ["seq"], ["text"], ["dna"]),
]
LABEL_NAMES = [["label"], ["labels"], ["class"], ["target"]]
Rows = Iterator[tuple[int, Sequence[Any]]]


@dataclass
class Table:
    path: Path
    # One list, or two for pairs.
    sequences: list[list[str]]
    labels: list[str] = field(default_factory=list)
    lines: list[int] = field(default_factory=list)


class _Header:
    def __init__(self, path: Path, columns: Columns, labelled: bool) -> None:
        self._path = path
        self._wanted = {
            "sequence_columns": [columns.sequence_columns]
            if columns.sequence_columns
            else SEQUENCE_NAMES
        }
        if labelled:
            self._wanted["label_column"] = (
                [[columns.label_column]] if columns.label_column else LABEL_NAMES
            )

    def places(self, cells: Sequence[str], line: int | None) -> list[int] | None:
        """Where the sequences and then the label are; None if `cells` is not the header."""
        names, places = [cell.strip().lower() for cell in cells], []
        for setting, choices in self._wanted.items():
            found = [c for c in choices if all(name.lower() in names for name in c)]
            if not found:
                return None
            if len(found) > 1 or any(names.count(name.lower()) > 1 for name in found[0]):
                cause = f"several columns could be meant by dna.{setting}; set it, or rename one"
                raise InputError(self._path, f"{cause}: {', '.join(cells)}", line)
            places += [names.index(name.lower()) for name in found[0]]
        return places

    def missing(self, first_line: str) -> InputError:
        wanted = "; ".join(
            f"dna.{setting} ({', '.join('+'.join(choice) for choice in choices)})"
            for setting, choices in self._wanted.items()
        )
        return InputError(
            self._path, f"has no header naming {wanted}. It starts: {first_line[:80]!r}"
        )


def _text_rows(path: Path, header: _Header) -> Rows:
    csv.field_size_limit(MAX_BASES)
    with open_text(path) as stream:
        top = list(islice(stream, HEADER_WITHIN_LINES))
        for (start, line), separator in product(enumerate(top, 1), ",\t;|"):
            names = next(
                csv.reader([line[:10_000]], delimiter=separator, skipinitialspace=True), []
            )
            if places := header.places(names, start):
                break
        else:
            raise header.missing("".join(top[:1]))
        while not names[-1].strip():
            names.pop()
        reader = csv.reader(chain(top[start:], stream), delimiter=separator, skipinitialspace=True)
        try:
            for cells in reader:
                if not "".join(cells).strip():
                    continue
                if len(cells) < len(names) or "".join(cells[len(names) :]).strip():
                    cause = f"has {len(cells)} cells, and the header has {len(names)}"
                    raise InputError(path, cause, start + reader.line_num)
                yield start + reader.line_num, [cells[place] for place in places]
        except csv.Error as error:
            raise InputError(path, str(error), start + reader.line_num) from None


def _parquet_rows(path: Path, header: _Header, task: str | None) -> Rows:
    try:
        table = pq.read_table(path)
    except pa.ArrowException as error:
        raise InputError(path, f"is not a parquet file ({error})") from None
    places = header.places(table.column_names, None)
    if not places:
        raise header.missing(",".join(table.column_names))
    rows = enumerate(zip(*(table.column(place).to_pylist() for place in places), strict=True), 1)
    tasks = table["task"].to_pylist() if task and "task" in table.column_names else []
    if len(set(tasks)) <= 1:
        return rows
    if task not in tasks:
        raise InputError(path, f"mixes several tasks, none named {task} as its folder is")
    return (row for row, name in zip(rows, tasks, strict=True) if name == task)


def read_table(
    path: Path, columns: Columns, labelled: bool = True, task: str | None = None
) -> Table:
    header, table = _Header(path, columns, labelled), Table(path, [])
    rows = (
        _parquet_rows(path, header, task) if path.suffix == ".parquet" else _text_rows(path, header)
    )
    for line, cells in rows:
        texts = ["" if cell is None else str(cell).strip() for cell in cells]
        if not all(texts):
            raise InputError(path, "has an empty sequence or label", line)
        if labelled:
            table.labels.append(texts.pop())
        table.sequences = table.sequences or [[] for _ in texts]
        try:
            for column, text in zip(table.sequences, texts, strict=True):
                column.append(clean_sequence(text))
        except ValueError as error:
            raise InputError(path, f"the sequence column is not DNA: {error}", line) from None
        table.lines.append(line)
        if len(table.lines) > MAX_ROWS:
            raise InputError(path, f"has more than {MAX_ROWS:,} rows")
    if not table.lines:
        raise InputError(path, "has no rows")
    return table
