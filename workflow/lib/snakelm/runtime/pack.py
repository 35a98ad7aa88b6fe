"""Run several planned runs in one job. Each keeps its own folder, lock and result."""

import multiprocessing
import os
import signal
import sys
from collections.abc import Callable
from multiprocessing.connection import wait
from multiprocessing.process import BaseProcess
from pathlib import Path

from snakelm.errors import EngineDown, Interrupted, SnakelmError
from snakelm.runtime.attempts import keep_log
from snakelm.runtime.checkpoints import Checkpoints
from snakelm.runtime.job import Job, Summary, execute
from snakelm.runtime.provenance import GPU_SHARE
from snakelm.runtime.store import DONE

Stage = Callable[[Job], Summary]


def _member(folder: Path, stage: Stage, slots: int) -> None:
    os.environ[GPU_SHARE] = str(1 / slots)
    job = Job(folder)
    keep_log(folder, Path(job.spec["results"], "logs", job.spec["stage"], f"{folder.name}.log"))
    try:
        execute(job, stage)
    except SnakelmError as error:
        job.say(f"error: {error}")
        sys.exit(1)


def _unfinished(folders: list[Path]) -> list[Path]:
    return [folder for folder in folders if not (folder / DONE).exists()]


def _saved(folders: list[Path]) -> list[object]:
    return [(folder, sorted(Checkpoints(folder).root.glob("*"))) for folder in _unfinished(folders)]


def _run(job: Job, stage: Stage, folders: list[Path], slots: int) -> None:
    waiting, running = list(folders), list[BaseProcess]()
    told = False
    while running or (waiting and not job.stop):
        if waiting and len(running) < slots and not job.stop:
            running.append(
                multiprocessing.get_context("fork").Process(
                    target=_member, args=(waiting.pop(0), stage, slots)
                )
            )
            running[-1].start()
            continue
        wait([process.sentinel for process in running], timeout=0.5)
        running = [process for process in running if process.is_alive()]
        if job.stop and not told:
            told = True
            for process in running:
                os.kill(process.pid or os.getpid(), signal.SIGTERM)


def _outcome(job: Job, members: list[Path]) -> Summary:
    if left := _unfinished(members):
        if job.stop:
            raise Interrupted(
                f"Told to stop, with {len(left)} runs left; a retry goes on with them."
            )
        raise SnakelmError(
            f"These runs failed, and the others are stored: {', '.join(f.name for f in left)}"
        )
    return {"runs": len(members)}


def run_pack(job: Job, stage: Stage) -> Summary:
    """Side by side in forks of this process, which share the imports and the GPU."""
    members = list(job.inputs.values())
    before, slots = _saved(members), min(job.threads, len(members))
    _run(job, stage, _unfinished(members), slots)
    if slots > 1:
        # What failed in company may only have lacked memory.
        _run(job, stage, _unfinished(members), 1)
    job.advanced = _saved(members) != before
    return _outcome(job, members)


def run_in_turn(job: Job, stage: Stage) -> Summary:
    """One after another in this process, for members that share a served model."""
    members = list(job.inputs.values())
    for member in map(Job, _unfinished(members)):
        if job.stop:
            break
        member.stop = job.stop
        try:
            execute(member, stage)
        except EngineDown:
            raise
        except SnakelmError as error:
            member.say(f"error: {error}")
        job.advanced |= member.advanced
    return _outcome(job, members)
