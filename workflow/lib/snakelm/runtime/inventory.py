"""The state of each run folder, read without disturbing a job that is writing it."""

import fnmatch
import os
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import orjson
from filelock import FileLock, Timeout

from snakelm.runtime.digests import fingerprint
from snakelm.runtime.store import ERROR, LOCK, PROGRESS, RESULT, SET_ASIDE, SPEC, read_versioned

TAIL_BYTES = 1 << 16
HEADLINES = (
    "val-env/*/success",
    "dev/spearman",
    "dev/mcc",
    "train/reward",
    "train/loss",
    "completed",
)


def _is_locked(folder: Path) -> bool:
    if not (folder / LOCK).exists():
        return False
    with suppress(Timeout), FileLock(folder / LOCK, blocking=False):
        return False
    return True


def _text(file: Path) -> str:
    return file.read_text(encoding="utf-8", errors="replace") if file.exists() else ""


@dataclass(frozen=True)
class Stored:
    folder: Path

    @cached_property
    def spec(self) -> dict[str, Any]:
        return read_versioned(self.folder / SPEC)

    @property
    def name(self) -> str:
        return f"{self.spec['stage']} {self.spec['label']}"

    @property
    def is_set_aside(self) -> bool:
        return SET_ASIDE in self.folder.name

    @property
    def has_begun(self) -> bool:
        return any((self.folder / name).exists() for name in (LOCK, RESULT, "attempts.jsonl"))

    @property
    def job_ids(self) -> set[str]:
        """The SLURM jobs that have worked on it. A requeued one goes on under its id."""
        lines = _text(self.folder / "attempts.jsonl").split("\n")[:-1]
        return {
            one["job_id"] for one in (self.spec, *map(orjson.loads, lines)) if one.get("job_id")
        }

    @property
    def state(self) -> str:
        if (self.folder / RESULT).exists():
            return "finished"
        if _is_locked(self.folder):
            return "running"
        if (self.folder / ERROR).exists():
            return "failed"
        return "interrupted" if self.has_begun else "waiting"

    @property
    def detail(self) -> str:
        """How far it is, or why it failed."""
        file = {"finished": None, "failed": ERROR}.get(self.state, PROGRESS)
        return _text(self.folder / file).partition("\n")[0] if file else ""

    @property
    def size(self) -> int:
        total = 0
        for place, _, names in os.walk(self.folder):
            for name in names:
                # A running job renames its files.
                with suppress(FileNotFoundError):
                    total += Path(place, name).lstat().st_size
        return total

    @property
    def latest_metric(self) -> str:
        file = self.folder / "metrics.jsonl"
        if not file.exists():
            return ""
        with file.open("rb") as stream:
            start = stream.seek(max(file.stat().st_size - TAIL_BYTES, 0))
            rows = list(map(orjson.loads, stream.read().split(b"\n")[bool(start) : -1]))
        found = (
            f"{name} {row[name]:.4g}"
            for pattern in HEADLINES
            for row in reversed(rows)
            for name in fnmatch.filter(row, pattern)
            if row[name] is not None and "/non-zero/" not in name
        )
        return next(found, "")


def stored_runs(results: str) -> list[Stored]:
    """A link there is an earlier name of a run."""
    folders = (spec.parent for spec in sorted(Path(results).glob(f"store/*/*/{SPEC}")))
    return [Stored(folder) for folder in folders if not folder.is_symlink()]


def unfinished_runs(results: str) -> list[Stored]:
    return [run for run in stored_runs(results) if not (run.folder / RESULT).exists()]


def by_recipe(results: str) -> dict[str, list[Stored]]:
    """A recipe's fingerprint -> its runs, which differ in their inputs."""
    runs: dict[str, list[Stored]] = {}
    for run in stored_runs(results):
        if not run.is_set_aside:
            runs.setdefault(fingerprint(run.spec["recipe"]), []).append(run)
    return runs
