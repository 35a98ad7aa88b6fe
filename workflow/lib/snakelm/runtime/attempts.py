"""What each attempt at a run used and logged, kept also when it is killed."""

import os
import time
from pathlib import Path
from typing import Any

from snakelm.runtime.fast_paths import take_outcomes
from snakelm.runtime.files import atomic, read_json, remove, write_json
from snakelm.runtime.journal import Journal
from snakelm.runtime.provenance import describe_attempt, describe_usage

STAGE_LOG = "stage.log"
STANDARD_ERROR = 2


def keep_log(folder: Path | None, declared: Path) -> None:
    """Send standard error to the rule's log, which for a stored run is a link into its `folder`.

    Snakemake deletes a rule's log before each attempt.
    """
    with (folder / STAGE_LOG if folder else declared).open("a") as stream:
        os.dup2(stream.fileno(), STANDARD_ERROR)
    if folder:
        with atomic(declared) as link:
            link.symlink_to(os.path.relpath(folder.resolve() / STAGE_LOG, link.parent.resolve()))


class Attempt:
    def __init__(self, folder: Path, journal: Journal, device: str) -> None:
        self._so_far, self._journal = folder / "attempt-so-far.json", journal
        if self._so_far.exists():
            journal.append(read_json(self._so_far) | {"killed": True})
        self._facts, self._started = describe_attempt(device), time.monotonic()
        self.note(engine_start_seconds=0)

    def _record(self, engine_start_seconds: float) -> dict[str, Any]:
        return (
            self._facts
            | {"seconds": round(time.monotonic() - self._started, 2)}
            | {"engine_start_seconds": round(engine_start_seconds, 2)}
            | describe_usage()
        )

    def note(self, engine_start_seconds: float) -> None:
        """Leave the record that will count if this process is killed."""
        write_json(self._so_far, self._record(engine_start_seconds))

    def end(self, engine_start_seconds: float) -> None:
        self._journal.append(self._record(engine_start_seconds) | {"fast_paths": take_outcomes()})
        remove(self._so_far)
