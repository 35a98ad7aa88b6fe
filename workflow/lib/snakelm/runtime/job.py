"""Run one stage in its run folder: take the lock, compute, record the result."""

import argparse
import atexit
import gc
import logging
import os
import shutil
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cached_property
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout
from pydantic import BaseModel

from snakelm.errors import Interrupted, SnakelmError
from snakelm.runtime.attempts import Attempt
from snakelm.runtime.checkpoints import Checkpoints
from snakelm.runtime.execution import Execution
from snakelm.runtime.files import atomic, naming_a_full_disk, remove, write_json, write_text
from snakelm.runtime.journal import Journal
from snakelm.runtime.metrics import Metrics
from snakelm.runtime.signals import StopRequest, requeue
from snakelm.runtime.store import (
    ERROR,
    FORMAT,
    KEPT_AFTER,
    LOCK,
    PROGRESS,
    RESULT,
    SPEC,
    link_or_copy,
    read_versioned,
)

log = logging.getLogger(__name__)
PROGRESS_SECONDS = 10
# `snakelm status` holds a lock for an instant, and a job that was just killed for a few.
LOCK_SECONDS = 2
# The parts of a spec that do not describe this machine.
RESULT_KEYS = ("stage", "label", "title", "settings", "recipe", "inputs", "device", "engine")
Summary = dict[str, Any]


class Job:
    """One attempt at a planned run."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.spec = read_versioned(folder / SPEC)
        paths = self.spec["paths"].items()
        self.inputs = {name: Path(path) for name, path in paths if isinstance(path, str)}
        self.execution = Execution.model_validate(self.spec["execution"])
        self.device: str = self.spec["device"]
        # Under torchrun every rank runs the stage, and only the first writes.
        self.is_main = os.environ.get("RANK", "0") == "0"
        self.advanced = False
        # A stage that a longer run can continue sets this.
        self.keeps_checkpoint = False
        self.engine_start_seconds = 0.0
        self.attempt: Attempt | None = None
        self.threads = int(os.environ.get("OMP_NUM_THREADS", 1))
        self._last_progress = time.monotonic()

    def settings[Model: BaseModel](self, model: type[Model]) -> Model:
        return model.model_validate(self.spec["settings"])

    def named(self, kind: str) -> dict[str, Path]:
        """The inputs that are called `kind:NAME`, by that name."""
        paths, prefix = self.inputs.items(), f"{kind}:"
        return {name.removeprefix(prefix): path for name, path in paths if name.startswith(prefix)}

    def folders(self, name: str) -> list[Path]:
        """The folder of each file in the input list `name`."""
        return [Path(file).parent for file in self.spec["paths"].get(name, ())]

    def output(self, name: str) -> Path:
        """Where to write the rule's output `name`."""
        return self.folder / Path(self.spec["outputs"][name]).name

    def product(self, name: str) -> Path:
        """An empty folder for an output of that name."""
        remove(self.folder / name)
        (self.folder / name).mkdir()
        return self.folder / name

    def keep_input(self, name: str, target: Path) -> None:
        """Put the folder of an input among the results."""
        # Results are made read-only, which a link would do to the user's own files too.
        copy = shutil.copyfile if name in self.spec["outside"] else link_or_copy
        with atomic(target) as scratch:
            others = shutil.ignore_patterns(".*", "checkpoint-*", "__pycache__")
            shutil.copytree(self.inputs[name], scratch, ignore=others, copy_function=copy)

    def within_results(self, path: Path | str) -> str:
        """`path` as tables give it, so that the results can be moved."""
        return os.path.relpath(path, self.spec["results"])

    @cached_property
    def metrics(self) -> Metrics:
        return Metrics(self.folder, self.spec, self.execution.wandb)

    def log_metrics(self, step: int, values: dict[str, Any]) -> None:
        if self.is_main and values:
            self.metrics.log(step, values)

    @cached_property
    def attempts(self) -> Journal:
        """Where and for how long each earlier attempt ran."""
        return Journal(self.folder / "attempts.jsonl")

    @cached_property
    def stop(self) -> StopRequest:
        return StopRequest()

    def say(self, text: str) -> None:
        """Write a line to the terminal and to the log."""
        if self.is_main:
            log.info(text)
            # Losing the terminal must not lose the run.
            with suppress(OSError):
                print(f"[{self.spec['stage']} {self.spec['label']}] {text}", flush=True)

    def progress(self, text: str) -> None:
        """Note that a piece of work is done; now and then, say so."""
        self.advanced = True
        if time.monotonic() - self._last_progress >= PROGRESS_SECONDS:
            self._last_progress = time.monotonic()
            self.say(text)
            write_text(self.folder / PROGRESS, text)
            if self.attempt:
                self.attempt.note(self.engine_start_seconds)


@contextmanager
def sole_writer(folder: Path, device: str) -> Iterator[None]:
    """Two rules may ask for one run, as two models for one corpus. Only a CPU job waits."""
    try:
        lock = FileLock(folder / LOCK).acquire(timeout=-1 if device == "cpu" else LOCK_SECONDS)
    except Timeout:
        raise SnakelmError(f"Another job is writing {folder}; let it end first.") from None
    with lock:
        for leftover in folder.glob(".partial-*"):
            remove(leftover)
        yield


def _compute(job: Job, stage: Callable[[Job], Summary]) -> None:
    job.attempt, summary = Attempt(job.folder, job.attempts, job.device), None
    remove(job.folder / ERROR)
    try:
        with naming_a_full_disk(job.folder):
            summary = stage(job)
    except Interrupted:
        raise
    except Exception as error:
        with suppress(OSError):
            write_text(job.folder / ERROR, str(error) or repr(error))
        raise
    finally:
        if "metrics" in vars(job):
            job.metrics.close(summary)
        job.attempt.end(job.engine_start_seconds)
    planned = {key: job.spec[key] for key in RESULT_KEYS}
    result = {"format": FORMAT, "summary": summary} | planned | {"attempts": list(job.attempts)}
    if (job.folder / KEPT_AFTER).exists():
        result["kept_after"] = list(Journal(job.folder / KEPT_AFTER))
    write_json(job.folder / RESULT, result)
    Checkpoints(job.folder).trim(keep=int(job.keeps_checkpoint))


def execute(job: Job, stage: Callable[[Job], Summary]) -> None:
    """Compute the run, unless it is finished."""
    logging.getLogger("snakelm").setLevel(logging.INFO)
    if not job.is_main:
        # If this rank failed, torchrun would kill the first before it had requeued the job.
        with suppress(Interrupted):
            if not (job.folder / RESULT).exists():
                stage(job)
        return
    with naming_a_full_disk(job.folder), sole_writer(job.folder, job.device):
        if not (job.folder / RESULT).exists():
            _compute(job, stage)


def run_stage(stage: Callable[[Job], Summary]) -> None:
    """The command line of every script."""
    parser = argparse.ArgumentParser(description=sys.modules["__main__"].__doc__)
    parser.add_argument("run", type=Path, help=f"a run folder holding {SPEC}")
    folder = parser.parse_args().run
    logging.basicConfig(format="%(asctime)s %(message)s")
    # Frozen objects are left out of later collections, the slow one at exit too.
    gc.freeze()
    gc.enable()
    atexit.register(gc.freeze)
    job = None
    try:
        job = Job(folder)
        execute(job, stage)
    except SnakelmError as error:
        # A rule sends standard error to its log, where nobody is looking yet.
        if job and not sys.stderr.isatty():
            job.say(f"error: {error}")
            # A run that got somewhere before its time ran out goes on without using up a retry.
            if isinstance(error, Interrupted) and job.stop.out_of_time and job.advanced:
                requeue()
            sys.exit(1)
        sys.exit(f"error: {error}")
