"""When this SLURM job has to save, by the clock.

A warning signal would not do: where SLURM tracks jobs by cgroup, it reaches only the wrappers.
"""

import math
import os
import subprocess
import time
from contextlib import suppress
from functools import cache

# The time kept for ending a step and saving; in a short job, a third of its limit.
MARGIN_SECONDS = 600
# Preemption moves the end forward, and on Delta leaves five minutes.
ASK_EVERY_SECONDS = 60


def slurm_seconds(text: str) -> float:
    """Of `[[DAYS-]HOURS:]MINUTES:SECONDS`, as squeue prints it. A word means no known limit."""
    days, _, clock = text.rpartition("-")
    if not clock[:1].isdecimal():
        return math.inf
    parts = enumerate(reversed(clock.split(":")))
    return int(days or 0) * 86_400 + sum(int(part) * 60**place for place, part in parts)


class Deadline:
    def __init__(self, job_id: str | None) -> None:
        self._job_id = job_id
        self._save_at, self._ask_at = math.inf, -math.inf if job_id else math.inf

    def _ask(self) -> None:
        now = time.monotonic()
        self._ask_at = now + ASK_EVERY_SECONDS
        # The end, and not the time left (%L), which squeue counts from the limit even in a
        # preemption. And not of a job that is being cancelled, which must not requeue itself.
        query = ["squeue", "-h", f"--jobs={self._job_id}", "--states=RUNNING", "--format=%e %l"]
        in_seconds = os.environ | {"SLURM_TIME_FORMAT": "%s"}
        # While the controller does not answer, the last known end stands.
        with suppress(OSError, subprocess.SubprocessError, ValueError):
            end, allowed = subprocess.check_output(
                query, text=True, env=in_seconds, timeout=20
            ).split()
            left, limit = int(end) - time.time(), slurm_seconds(allowed)
            margin = min(MARGIN_SECONDS, limit / 3)
            self._save_at = now + left - margin
            self._ask_at = now + min(ASK_EVERY_SECONDS, margin / 4)

    def is_near(self, ask_again: bool = False) -> bool:
        if time.monotonic() >= self._ask_at or (ask_again and self._job_id):
            self._ask()
        return time.monotonic() >= self._save_at


@cache
def job_deadline() -> Deadline:
    """One for a process and its forks, so that the runs of a pack do not each ask."""
    return Deadline(os.environ.get("SLURM_JOB_ID"))
