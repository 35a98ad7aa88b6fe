"""Metrics go to `metrics.jsonl`, and to W&B for as long as W&B works."""

import logging
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from snakelm.runtime.execution import Wandb
from snakelm.runtime.files import write_jsonl, write_text
from snakelm.runtime.journal import Journal

log = logging.getLogger(__name__)
WANDB_TIMEOUT_SECONDS = 60
WANDB_ID = "wandb-id.txt"


def _wandb_id(folder: Path) -> str:
    """The same for every attempt at a run, and a new one when the run is forced."""
    if not (folder / WANDB_ID).exists():
        write_text(folder / WANDB_ID, uuid.uuid4().hex[:16])
    return (folder / WANDB_ID).read_text()


class Metrics:
    def __init__(self, folder: Path, spec: dict[str, Any], settings: Wandb) -> None:
        self._journal = Journal(folder / "metrics.jsonl")
        self._sent = Journal(folder / "wandb-steps.jsonl")
        self._sent_before = max(self._sent, default=-1)
        self._run: Any = None
        if settings.mode == "disabled":
            return
        with self._tolerating_failure():
            import wandb

            self._run = wandb.init(
                mode=settings.mode,
                entity=settings.entity,
                project=settings.project or spec["project"],
                name=spec["title"],
                id=_wandb_id(folder),
                resume="allow",
                config=spec["settings"],
                dir=folder,
                settings=wandb.Settings(
                    init_timeout=WANDB_TIMEOUT_SECONDS,
                    finish_timeout=WANDB_TIMEOUT_SECONDS,
                    console="off",
                    silent=True,
                    disable_git=True,
                ),
            )

    @contextmanager
    def _tolerating_failure(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            log.warning("W&B failed (%s); metrics still go to %s", error, self._journal.path)
            self._run = None

    def rewind(self, step: int) -> None:
        """Forget local rows after `step`: a resumed run is about to compute them again."""
        write_jsonl(self._journal.path, [row for row in self._journal if row["step"] <= step])

    def log(self, step: int, values: dict[str, Any]) -> None:
        self._journal.append({"step": step, **values})
        # W&B cannot forget a step, so one that an earlier attempt sent is not sent again.
        if self._run is not None and step > self._sent_before:
            self._sent.append(step)
            with self._tolerating_failure():
                self._run.log(values, step=step)

    def close(self, summary: dict[str, Any] | None) -> None:
        """End the W&B run; as failed if there is no summary."""
        if self._run is not None:
            with self._tolerating_failure():
                self._run.summary.update(summary or {})
                self._run.finish(exit_code=int(summary is None))
