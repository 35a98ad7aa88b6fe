"""Find bad tables and unfit tokenizers before any job is queued, and describe every task."""

import tempfile
from pathlib import Path

from snakelm.dna.data.description import describe_task
from snakelm.dna.data.tasks import store_task
from snakelm.dna.data.unlabelled import read_unlabelled
from snakelm.dna.settings import CheckRun, TaskRun
from snakelm.dna.tokens.tokenizer import fitting_tokenizer
from snakelm.report.tables import write_csv
from snakelm.runtime.job import Job, Summary, run_stage
from snakelm.runtime.settings import pick


def check_tasks(job: Job) -> Summary:
    run, rows = job.settings(CheckRun), []
    for name, encoding in run.models.items():
        files = job.named(f"model-{name}")
        fitting_tokenizer(files["model"], files["tokenizer"], encoding)
    for file in job.named("unlabelled").values():
        read_unlabelled(file, run)
    for number, task in enumerate(run.tasks):
        with tempfile.TemporaryDirectory(prefix=".partial-", dir=job.folder) as scratch:
            store_task(job.named(f"task{number}"), pick(TaskRun, run, task=task), Path(scratch))
            rows.append({"task": task} | describe_task(Path(scratch)))
        job.progress(f"{len(rows)} of {len(run.tasks)} tasks")
    write_csv(job.output("table"), rows)
    return {"tasks": rows}


if __name__ == "__main__":
    run_stage(check_tasks)
