"""Store a task's three splits, with labels as numbers."""

from snakelm.dna.data.tasks import store_task
from snakelm.dna.settings import TaskRun
from snakelm.runtime.job import Job, Summary, run_stage


def read_task(job: Job) -> Summary:
    return store_task(job.inputs, job.settings(TaskRun), job.product("tables"))


if __name__ == "__main__":
    run_stage(read_task)
