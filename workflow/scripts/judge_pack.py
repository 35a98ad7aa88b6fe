"""Judge the open drafts of several runs, with one start of the judge's model."""

from snakelm.collab.judging import Judge
from snakelm.runtime.job import Job, Summary, run_stage
from snakelm.runtime.pack import run_in_turn


def judge_pack(job: Job) -> Summary:
    with Judge() as judge:
        return run_in_turn(job, judge.settle)


if __name__ == "__main__":
    run_stage(judge_pack)
