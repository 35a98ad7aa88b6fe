"""Settle which code tasks can be graded here, before any session is paid for."""

from collections import Counter
from concurrent.futures import ThreadPoolExecutor

from snakelm.collab.grading.code_grader import canonical_program
from snakelm.collab.grading.sandbox import require_sandbox, run_tests
from snakelm.collab.inputs.sample import Sample
from snakelm.collab.settings import CodeCheckRun
from snakelm.errors import SnakelmError
from snakelm.runtime.files import write_json
from snakelm.runtime.job import Job, Summary, run_stage


def check_code_tasks(job: Job) -> Summary:
    """A task whose own solution fails is left out of every method's score."""
    limits = job.settings(CodeCheckRun).sandbox
    tasks = [task for task in Sample.load(job.inputs["sample"]).problems if task.kind == "code"]
    require_sandbox(limits)
    with ThreadPoolExecutor(job.threads) as threads:
        outcomes = threads.map(lambda task: run_tests(canonical_program(task), limits), tasks)
        pairs = zip(tasks, outcomes, strict=True)
        excluded = {task.id: found.reason for task, found in pairs if found.status != "passed"}
    verdict = f"{len(excluded)} of {len(tasks)} code tasks fail with their own solution"
    # One is let pass, so that a small sample does not stop on a single odd task.
    most = job.execution.max_ungradable
    if len(excluded) > max(1, most * len(tasks)):
        causes = "; ".join(f"{n} x {why}" for why, n in Counter(excluded.values()).most_common(5))
        raise SnakelmError(
            f"{verdict}, which is past max_ungradable = {most:g}: {causes}. "
            "`snakelm bigcodebench` makes an environment for collab.sandbox.python."
        )
    job.say(verdict)
    write_json(job.output("excluded"), excluded)
    return {"tasks": len(tasks), "excluded": len(excluded)}


if __name__ == "__main__":
    run_stage(check_code_tasks)
