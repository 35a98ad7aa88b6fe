"""Read a user's file of records: JSONL, one JSON array, or parquet; or a folder of these."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from snakelm.errors import InputError
from snakelm.runtime.files import numbered_jsonl, open_text, read_json

MAX_FILE_BYTES = 1 << 30
SUFFIXES = (".jsonl", ".json", ".jsonl.gz", ".json.gz", ".parquet")


@dataclass(frozen=True)
class Record:
    path: Path
    # A line of a JSONL file; elsewhere a place among the records.
    number: int
    is_line: bool
    fields: dict[str, Any]

    def error(self, cause: str) -> InputError:
        if self.is_line:
            return InputError(self.path, cause, self.number)
        return InputError(self.path, f"record {self.number}: {cause}")

    def text(self, *names: str) -> str:
        """The first of the fields `names` that is there."""
        for name in names:
            value = self.fields.get(name)
            if isinstance(value, str | int | float) and str(value).strip():
                return str(value)
        raise self.error(f"needs text in `{'` or `'.join(names)}`; it has {', '.join(self.fields)}")


def _rows(path: Path) -> tuple[bool, Iterator[tuple[int, Any]]]:
    if path.stat().st_size > MAX_FILE_BYTES:
        raise InputError(path, f"is larger than {MAX_FILE_BYTES >> 30} GiB")
    if path.suffix == ".parquet":
        import pyarrow as pa
        import pyarrow.parquet as pq

        try:
            return False, enumerate(pq.read_table(path).to_pylist(), 1)
        except pa.ArrowException as error:
            raise InputError(path, f"is not a parquet file ({error})") from None
    with open_text(path) as stream:
        is_array = stream.read(4096).lstrip().startswith("[")
    return not is_array, enumerate(read_json(path), 1) if is_array else numbered_jsonl(path)


def _is_given(value: Any) -> bool:
    """Tables of mixed records fill the fields that a record lacks."""
    return value not in (None, "", [], {}) and value == value


def _plain(value: Any) -> Any:
    """A column with a gap holds its whole numbers as floats."""
    return (
        int(value)
        if isinstance(value, float) and value.is_integer() and abs(value) < 2**53
        else value
    )


def read_records(source: Path) -> Iterator[Record]:
    files = [source]
    if source.is_dir():
        files = sorted(file for file in source.iterdir() if file.name.lower().endswith(SUFFIXES))
    for path in files:
        is_line, rows = _rows(path)
        for number, row in rows:
            fields = (
                {name.strip().lower(): _plain(v) for name, v in row.items() if _is_given(v)}
                if isinstance(row, dict)
                else {}
            )
            record = Record(path, number, is_line, fields)
            if not fields:
                raise record.error("must be a JSON object with fields")
            yield record
