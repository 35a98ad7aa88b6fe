"""Label new sequences with the model that was selected for a task."""

import numpy as np

from snakelm.dna.data.rows import Rows
from snakelm.dna.data.tasks import BATCH_ROWS
from snakelm.dna.data.unlabelled import read_unlabelled
from snakelm.dna.models.classifier import load_classifier, log_probabilities
from snakelm.dna.settings import FinetuneRun, LabelRun, Reading
from snakelm.dna.tokens.tokenizer import DnaTokenizer
from snakelm.errors import InputError
from snakelm.report.tables import write_csv
from snakelm.runtime.job import Job, Summary, run_stage
from snakelm.runtime.settings import pick
from snakelm.runtime.store import read_result
from snakelm.train.ranks import join_ranks


def label_sequences(job: Job) -> Summary:
    run = job.settings(LabelRun)
    key, names, columns = read_unlabelled(job.inputs["file"], run)
    folder = job.inputs["model"].parent
    result = read_result(folder)["summary"]["chosen"]
    task = result["summary"]["task_check"]
    reading = pick(Reading, FinetuneRun(**result["settings"]))
    if len(columns) != task["sequences_per_row"]:
        raise InputError(
            job.inputs["file"],
            f"must have {task['sequences_per_row']} sequence(s) a row, as {run.task} has",
        )
    tokenizer, classes, parts, cut = (
        DnaTokenizer(folder / "model", reading),
        task["classes"],
        [],
        [],
    )
    with join_ranks(job.device) as ranks:
        model = load_classifier(
            folder / "model", classes, task["pad_id"], reading.trust_remote_code
        ).to(ranks.device)
        for at in range(0, len(names), BATCH_ROWS):
            ids, shortened = tokenizer.encode(
                [column[at : at + BATCH_ROWS] for column in columns], run.max_tokens
            )
            parts.append(np.exp(log_probabilities(model, Rows.of(ids, [0] * len(ids)), ranks)))
            cut += shortened
    blank = [any(not part.strip("N") for part in row) for row in zip(*columns, strict=True)]
    # A row with no known base would get the label that the model leans to.
    rows = [
        {key: name, "label": None if all_n else classes[int(chances.argmax())]}
        | {f"p_{c}": None if all_n else float(p) for c, p in zip(classes, chances, strict=True)}
        | {"cut_short": was_cut, "all_n": all_n}
        for name, chances, was_cut, all_n in zip(
            names, np.concatenate(parts), cut, blank, strict=True
        )
    ]
    write_csv(job.output("table"), rows)
    job.say(
        f"{len(rows):,} rows labelled by {result['label']}; {sum(cut):,} were cut to "
        f"dna.max_tokens, and {sum(blank):,} are all N and have no label"
    )
    return {"rows": len(rows), "truncated": sum(cut), "all_n": sum(blank), "model": result["label"]}


if __name__ == "__main__":
    run_stage(label_sequences)
