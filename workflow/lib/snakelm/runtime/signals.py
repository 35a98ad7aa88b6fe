"""Turn a signal, or the job's nearing end, into a flag that stages check where they can save."""

import os
import signal
import subprocess
import time
from types import FrameType

from snakelm.runtime.deadline import job_deadline

# SIGURG says that time is up, as the clock does. It is the one that a job's wrappers ignore.
STOP_SIGNALS = (signal.SIGURG, signal.SIGTERM, signal.SIGINT)
# Set in jobs that Snakemake submitted, as opposed to an allocation that Snakemake runs in.
SUBMITTED = "SNAKELM_SUBMITTED"


class StopRequest:
    """True once a stop signal has arrived, or the job is about to end."""

    def __init__(self) -> None:
        self.name = ""
        for number in STOP_SIGNALS:
            signal.signal(number, self._note)

    def _note(self, number: int, _frame: FrameType | None) -> None:
        if number == signal.SIGINT and self.name == "SIGINT":
            raise KeyboardInterrupt
        self.name = signal.Signals(number).name

    @property
    def out_of_time(self) -> bool:
        # Preemption begins with a SIGTERM, and moves the job's end forward.
        return self.name == "SIGURG" or job_deadline().is_near(ask_again=self.name == "SIGTERM")

    def __bool__(self) -> bool:
        return bool(self.name) or self.out_of_time


def requeue() -> None:
    """Put this SLURM job back in the queue under its own id, which Snakemake takes as waiting."""
    job_id = os.environ.get("SLURM_JOB_ID")
    if (
        job_id
        and os.environ.get(SUBMITTED)
        and not subprocess.call(["scontrol", "requeue", job_id])
    ):
        # SLURM now ends the job. Exiting first would report a failure.
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
        time.sleep(60)
