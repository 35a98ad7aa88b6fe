"""Digests of values, files and folders."""

from contextlib import suppress
from pathlib import Path
from typing import Any

import orjson
import xxhash

from snakelm.errors import InputError
from snakelm.runtime.files import file_digest, read_json, write_json

# Smaller files are read every time, so an edit that keeps size and times still shows.
CACHED_FROM_BYTES = 1 << 20


def canonical(value: Any) -> str:
    return orjson.dumps(value, option=orjson.OPT_SORT_KEYS).decode()


def fingerprint(value: Any) -> str:
    return xxhash.xxh3_64_hexdigest(canonical(value).encode())


class InputDigests:
    """Digests of large files are kept, each in a file of its own, since many jobs write them."""

    def __init__(self, results: str) -> None:
        self._cache = Path(results, ".digests")

    def of(self, path: Path) -> str:
        try:
            return self._of(path)
        except OSError as error:
            raise InputError(error.filename, str(error.strerror)) from None

    def _of(self, path: Path) -> str:
        if path.is_dir():
            entries = (
                entry for entry in path.iterdir() if not entry.name.startswith((".", "__pycache__"))
            )
            return fingerprint({entry.name: self._of(entry) for entry in entries})
        status = path.stat()
        if status.st_size < CACHED_FROM_BYTES:
            return file_digest(path)
        # The change time, unlike the modification time, cannot be set back by a copy.
        stamp = [status.st_size, status.st_mtime_ns, status.st_ctime_ns]
        entry = self._cache / fingerprint(str(path.resolve()))
        with suppress(InputError):
            if (known := read_json(entry))[:-1] == stamp:
                return known[-1]
        write_json(entry, [*stamp, digest := file_digest(path)])
        return digest
