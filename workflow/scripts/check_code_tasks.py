"""Run each code task's own solution against its tests."""

from snakelm.collab.code_tasks import check_code_tasks
from snakelm.runtime.job import run_stage

if __name__ == "__main__":
    run_stage(check_code_tasks)
