"""Write the current tables."""

import csv
import re
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from snakelm.runtime.files import atomic, remove
from snakelm.runtime.job import Job, Summary

FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")
Row = dict[str, Any]


def _cell(value: Any) -> Any:
    if isinstance(value, float):
        return f"{value:.6g}"
    if isinstance(value, list):
        value = " ".join(map(str, value))
    # A spreadsheet would run a label or a task name that starts like a formula.
    return (
        f"'{value}"
        if isinstance(value, str)
        and value.startswith(FORMULA_STARTS)
        and not re.fullmatch(r"-[\d.]+", value)
        else value
    )


def write_csv(path: Path, rows: Sequence[Mapping[str, Any]]) -> None:
    columns = list(dict.fromkeys(name for row in rows for name in row))
    with atomic(path) as scratch, scratch.open("w", encoding="utf-8", newline="") as stream:
        writer = csv.writer(stream, lineterminator="\n")
        writer.writerow(map(_cell, columns))
        writer.writerows([_cell(row.get(name)) for name in columns] for row in rows)


def write_tables(
    results: Path,
    study: str,
    tables: Mapping[str, Sequence[Row]],
    captions: Mapping[str, str],
    notes: Iterable[str],
) -> Summary:
    """Write a study's tables. The report shows the notes, and the tables that have a caption."""
    files = {name: f"{study}/{name}.csv" for name, rows in tables.items() if rows}
    for name in {*tables, *captions} - files.keys():
        remove(results / study / f"{name}.csv")
    for name, file in files.items():
        write_csv(results / file, tables[name])
    return {
        "files": list(files.values()),
        "tables": {files[name]: caption for name, caption in captions.items() if name in files},
        "notes": list(dict.fromkeys(notes)),
    }


def take_over(job: Job) -> Path:
    """The results folder, once no other set of runs counts as the one that its tables show."""
    for other in job.folder.parent.iterdir():
        if other.name != job.folder.name:
            remove(other)
    return Path(job.spec["results"])


def group_by(rows: Iterable[Row], *columns: str) -> dict[tuple[Any, ...], list[Row]]:
    groups: dict[tuple[Any, ...], list[Row]] = {}
    for row in rows:
        groups.setdefault(tuple(row[column] for column in columns), []).append(row)
    return groups
