"""An append-only JSONL file that survives its writer being killed."""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from snakelm.runtime.files import json_line, read_jsonl


class Journal:
    def __init__(self, path: Path) -> None:
        self.path = path
        path.parent.mkdir(parents=True, exist_ok=True)
        path.touch()
        with path.open("rb") as stream:
            whole = sum(len(line) for line in stream if line.endswith(b"\n"))
        # A kill or a full disk can tear the last record.
        os.truncate(path, whole)

    def __iter__(self) -> Iterator[Any]:
        return read_jsonl(self.path)

    def append(self, record: Any) -> None:
        with self.path.open("ab") as stream:
            stream.write(json_line(record))
