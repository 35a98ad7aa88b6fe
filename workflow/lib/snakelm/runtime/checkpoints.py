"""Numbered checkpoint folders. One counts only if its manifest matches its files."""

import logging
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from snakelm.errors import InputError
from snakelm.runtime.files import file_digest, read_json, remove, write_json
from snakelm.runtime.store import FORMAT, read_versioned

log = logging.getLogger(__name__)
MANIFEST = "manifest.json"
# Up to this size the checkpoint before is kept too, in case the newest is damaged.
SPARE_BYTES = 2e9


def _digests(folder: Path) -> dict[str, str]:
    return {file.name: file_digest(file) for file in folder.iterdir() if file.name != MANIFEST}


class Checkpoints:
    def __init__(self, run_folder: Path) -> None:
        self.root = run_folder / "checkpoints"

    def folder(self, step: int) -> Path:
        return self.root / f"step-{step:08d}"

    def _sealed_newest_first(self) -> Iterator[Path]:
        return (path.parent for path in sorted(self.root.glob(f"step-*/{MANIFEST}"), reverse=True))

    def seal(self, step: int, progress: dict[str, Any]) -> None:
        """Declare the files in `folder(step)` complete; only then drop older checkpoints."""
        folder = self.folder(step)
        manifest = {"format": FORMAT, "step": step, "progress": progress, "files": _digests(folder)}
        write_json(folder / MANIFEST, manifest)
        keep = 1 + (sum(file.stat().st_size for file in folder.iterdir()) <= SPARE_BYTES)
        kept = [other for other in self._sealed_newest_first() if other <= folder][:keep]
        for other in set(self.root.iterdir()) - set(kept):
            remove(other)

    def trim(self, keep: int) -> None:
        kept = list(self._sealed_newest_first())[:keep]
        for other in set(self.root.glob("*")) - set(kept):
            remove(other)

    def newest(self) -> tuple[Path, dict[str, Any]] | None:
        """The newest undamaged checkpoint and its manifest."""
        for folder in self._sealed_newest_first():
            try:
                intact = read_json(folder / MANIFEST)["files"] == _digests(folder)
            except InputError:
                intact = False
            if intact:
                return folder, read_versioned(folder / MANIFEST)
            log.warning("%s is damaged; trying the checkpoint before it", folder)
        return None
