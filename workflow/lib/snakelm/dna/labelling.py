"""Label new sequences with the model that was selected for a task."""

from pathlib import Path

import numpy as np

from snakelm.dna.classifier import load_classifier, log_probabilities
from snakelm.dna.genome import read_fasta
from snakelm.dna.rows import Rows
from snakelm.dna.selection import best, run_row, summarise
from snakelm.dna.table import read_table
from snakelm.dna.tasks import BATCH_ROWS
from snakelm.dna.tokenizer import DnaTokenizer
from snakelm.errors import InputError
from snakelm.plan.settings.base import pick
from snakelm.plan.settings.dna import FinetuneRun, LabelRun, Reading
from snakelm.report.tables import write_csv
from snakelm.runtime.job import Job, Summary
from snakelm.runtime.store import read_result
from snakelm.train.ranks import join_ranks

FASTA_SUFFIXES = {".fa", ".fasta", ".fna", ".fas"}


def _read(file: Path, run: LabelRun) -> tuple[str, list[object], list[list[str]]]:
    """What names a row, each row's name, and the sequence columns."""
    if FASTA_SUFFIXES.intersection(Path(file.name.lower()).suffixes):
        names, sequences = zip(*read_fasta(file), strict=True)
        return "record", list(names), [list(sequences)]
    table = read_table(file, run, labelled=False)
    return "line", list(table.lines), table.sequences


def label_sequences(job: Job) -> Summary:
    run = job.settings(LabelRun)
    key, names, columns = _read(job.inputs["file"], run)
    folders = [folder for name, folder in job.inputs.items() if name != "file"]
    runs = [run_row(read_result(one)) | {"folder": one} for one in folders]
    folder = best(summarise(runs))["best_run"]
    result = read_result(folder)
    task = result["summary"]["task_check"]
    reading = pick(Reading, FinetuneRun(**result["settings"]))
    if len(columns) != task["sequences_per_row"]:
        raise InputError(
            job.inputs["file"],
            f"must have {task['sequences_per_row']} sequence(s) a row, as {task['task']} has",
        )
    tokenizer, classes, parts, cut = DnaTokenizer(folder / "model", reading), task["classes"], [], 0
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
    rows = [
        {key: name, "label": classes[int(chances.argmax())]}
        | {f"p_{label}": float(chance) for label, chance in zip(classes, chances, strict=True)}
        for name, chances in zip(names, np.concatenate(parts), strict=True)
    ]
    write_csv(job.folder / "labelled.csv", rows)
    job.say(f"{len(rows):,} rows labelled by {result['label']}; {cut:,} were cut to dna.max_tokens")
    return {"rows": len(rows), "truncated": cut, "model": result["label"]}
