"""Find bad tables and unfit models before any job is queued, and describe every task."""

import tempfile
from pathlib import Path

from snakelm.dna.data.description import describe_task
from snakelm.dna.data.layout import SPLITS
from snakelm.dna.data.tasks import store_task
from snakelm.dna.data.unlabelled import read_unlabelled
from snakelm.dna.models.objective import METRIC_NAMES, Objective
from snakelm.dna.settings import CheckRun, EncodeRun
from snakelm.dna.tokens.tokenizer import fitting_tokenizer, is_plain_bert
from snakelm.report.tables import write_csv
from snakelm.runtime.job import Job, Summary, run_stage

SHOWN_LABELS = 6


def _check_model(files: dict[str, Path], run: EncodeRun, probed: bool) -> None:
    model, (tokenizer, _) = (
        files["model"],
        fitting_tokenizer(files["model"], files["tokenizer"], run),
    )
    if not is_plain_bert(model):
        # Imported only here, because it takes seconds.
        from snakelm.dna.models.classifier import try_model

        (ids,), _ = tokenizer.encode([["A" * (run.kmer or 1)]])
        for pooled in {False, probed}:
            try_model(
                model, ids[0], tokenizer.pad_id, run.max_tokens, run.trust_remote_code, pooled
            )


def check_tasks(job: Job) -> Summary:
    run, rows = job.settings(CheckRun), []
    for name, encoding in run.models.items():
        _check_model(job.named(f"model-{name}"), encoding, name in run.probed)
    for file in job.named("unlabelled").values():
        read_unlabelled(file, run, job.inputs.get("genome"), bases=1)
    for number, (name, task) in enumerate(run.tasks.items()):
        with tempfile.TemporaryDirectory(prefix=".partial-", dir=job.folder) as scratch:
            store_task(job.named(f"task{number}"), task, Path(scratch))
            rows.append(row := {"task": name} | describe_task(Path(scratch)))
        objective = Objective.of(row)
        labels = ", ".join(objective.classes[:SHOWN_LABELS]) + ", ..." * (
            len(objective.classes) > SHOWN_LABELS
        )
        job.say(
            f"{name}: {objective.kind} ({labels}), selected on {METRIC_NAMES[objective.metric]}; "
            f"rows: {', '.join(f'{row[f"{split}_rows"]:,} {split}' for split in SPLITS)}"
        )
    write_csv(job.output("table"), rows)
    return {"tasks": rows}


if __name__ == "__main__":
    run_stage(check_tasks)
