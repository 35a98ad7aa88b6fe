"""What one start of Snakemake tells its jobs, which may begin days later on another machine."""

import os
import time
import uuid
from contextlib import suppress
from pathlib import Path
from typing import Any

import orjson
from filelock import FileLock, Timeout

from snakelm.errors import SnakelmError
from snakelm.runtime.digests import fingerprint
from snakelm.runtime.files import read_jsonl, write_text
from snakelm.runtime.journal import Journal
from snakelm.runtime.paths import script_of
from snakelm.runtime.store import Order

FOLDER = Path(".snakemake", "snakelm")
# Newer than any result, so that a job reruns if this is among its inputs and not `ancient`.
CLOCK = str(FOLDER / "now")
# The folders of scripts whose outputs only one Snakemake at a time may write.
STUDIES = ("dna", "collab", "webshop", "rl")


def wind_clock() -> None:
    """Before the graph is built: Snakemake caches folder listings."""
    write_text(Path(CLOCK), str(time.time_ns()))


def shows(result: str, recipe: dict[str, Any]) -> bool:
    """Snakemake forgets a job's params with its metadata. A result remembers its recipe."""
    with suppress(OSError, orjson.JSONDecodeError):
        return orjson.loads(Path(result).read_bytes()).get("recipe") == recipe
    return False


def lock_study(results: str, study: str) -> FileLock:
    """Snakemake's own lock does not reach past its working directory."""
    lock = FileLock(Path(results, ".locks", study), thread_local=False)
    try:
        lock.acquire(blocking=False)
    except Timeout:
        raise SnakelmError(
            f"Another Snakemake is running the {study} study in {results}. "
            "Let it end, or give this config a `results` folder of its own."
        ) from None
    return lock


class Invocation:
    """A file: first the config and what is forced, then a digest of each job's recipe."""

    def __init__(self, results: str, config: dict[str, Any], forced: list[str]) -> None:
        self.file = (FOLDER / f"{uuid.uuid4()}.jsonl").absolute()
        self._results, self._journal = results, Journal(self.file)
        self._journal.append({"config": config, "forced": forced})
        self._locks: dict[str, FileLock] = {}
        self._stages: set[str] = set()

    def expect(self, recipe: dict[str, Any]) -> None:
        if recipe["stage"] not in self._stages:
            self._stages.add(recipe["stage"])
            study = script_of(recipe["stage"]).parent.name
            if study in STUDIES and study not in self._locks:
                self._locks[study] = lock_study(self._results, study)
        self._journal.append(fingerprint(recipe))


def config_of(file: str) -> dict[str, Any]:
    """As it was at the start: a job reads the Snakefile anew, and the file may have been edited."""
    return next(read_jsonl(Path(file)))["config"]


def admit(order: Order) -> bool:
    """Refuse a job that Snakemake did not plan as it is now. Returns whether it is forced."""
    start, *recipes = read_jsonl(Path(order["invocation"]))
    if fingerprint(order["recipe"]) not in recipes:
        raise SnakelmError(
            "The code, a prompt or an input changed while this job waited; start snakemake again."
        )
    names = {"*", order["stage"], *map(os.path.abspath, order["outputs"].values())}
    return not names.isdisjoint(start["forced"])
