"""Reading users' files, and writing ours so that a reader never sees half of one."""

import errno
import gzip
import io
import os
import shutil
import traceback
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TextIO

import orjson
import xxhash

from snakelm.errors import InputError, SnakelmError


def remove(path: Path) -> None:
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)


@contextmanager
def atomic(path: Path) -> Iterator[Path]:
    """Yield a scratch path for a file or folder, which becomes `path` if the block succeeds."""
    path.parent.mkdir(parents=True, exist_ok=True)
    scratch = path.with_name(f".partial-{os.getpid()}-{path.name}")
    try:
        yield scratch
        if path.is_dir():
            remove(path)
        scratch.replace(path)
    finally:
        remove(scratch)


@contextmanager
def naming_a_full_disk(folder: Path) -> Iterator[None]:
    """Libraries wrap the system's error in their own, and keep only its words."""
    try:
        yield
    except Exception as error:
        told = "".join(traceback.format_exception(error, limit=0))
        for words in map(os.strerror, (errno.ENOSPC, errno.EDQUOT)):
            if words in told:
                place = getattr(error, "filename", None) or folder
                raise SnakelmError(
                    f"A disk is full ({words}) while writing {place}. "
                    "Free some space and start again: the run goes on from its last save."
                ) from None
        raise


def write_text(path: Path, text: str) -> None:
    with atomic(path) as scratch:
        scratch.write_text(text, encoding="utf-8")


def write_json(path: Path, value: Any) -> None:
    write_text(path, orjson.dumps(value, option=orjson.OPT_INDENT_2).decode() + "\n")


def json_line(value: Any) -> bytes:
    return orjson.dumps(value, option=orjson.OPT_APPEND_NEWLINE)


def write_jsonl(path: Path, rows: Iterable[Any]) -> None:
    with atomic(path) as scratch, scratch.open("wb") as stream:
        stream.writelines(map(json_line, rows))


@contextmanager
def open_text(path: Path) -> Iterator[TextIO]:
    """Open UTF-8 text, with or without a BOM; a name ending in .gz is decompressed."""
    try:
        binary = gzip.GzipFile(path) if path.suffix == ".gz" else path.open("rb")
        with io.TextIOWrapper(binary, encoding="utf-8-sig") as stream:
            yield stream
    except UnicodeDecodeError:
        raise InputError(path, "is not UTF-8 text; save it as UTF-8") from None
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise InputError(path, f"is not a whole gzip file ({error})") from None
    except (FileNotFoundError, IsADirectoryError) as error:
        raise InputError(error.filename, str(error.strerror)) from None


def _parse_json(path: Path, text: str, first_line: int) -> Any:
    try:
        return orjson.loads(text)
    except orjson.JSONDecodeError as error:
        line = first_line + error.lineno - 1
        raise InputError(path, f"not valid JSON ({error.msg})", line) from None


def read_json(path: Path) -> Any:
    with open_text(path) as stream:
        return _parse_json(path, stream.read(), 1)


def numbered_jsonl(path: Path) -> Iterator[tuple[int, Any]]:
    with open_text(path) as stream:
        for number, line in enumerate(stream, 1):
            if line.strip():
                yield number, _parse_json(path, line.rstrip(), number)


def read_jsonl(path: Path) -> Iterator[Any]:
    return (row for _, row in numbered_jsonl(path))


def file_digest(path: Path) -> str:
    digest = xxhash.xxh3_128()
    with path.open("rb") as stream:
        while block := stream.read(1 << 22):
            digest.update(block)
    return digest.hexdigest()
