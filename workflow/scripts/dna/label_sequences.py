"""Label new sequences, or score variants, with the model that was selected for a task."""

from statistics import median_low

import numpy as np

from snakelm.dna.data.tasks import stored_batches
from snakelm.dna.data.unlabelled import read_unlabelled
from snakelm.dna.models.objective import Objective
from snakelm.dna.models.predictor import Predictor
from snakelm.dna.settings import LabelRun
from snakelm.errors import InputError
from snakelm.report.tables import Row, write_csv
from snakelm.runtime.job import Job, Summary, run_stage
from snakelm.train.ranks import join_ranks


def _named(prefix: str, objective: Objective, values: np.ndarray) -> Row:
    return {f"{prefix}_{name}": float(v) for name, v in zip(objective.classes, values, strict=True)}


def _cells(objective: Objective, said: np.ndarray, changed: np.ndarray | None = None) -> Row:
    if changed is not None:
        parts = {"ref": said, "alt": changed, "effect": changed - said}
        return {k: v for part in parts for k, v in _named(part, objective, parts[part]).items()}
    if objective.kind == "regression":
        return _named("predicted", objective, said)
    chosen = np.flatnonzero(said > 0.5) if objective.kind == "multilabel" else [said.argmax()]
    return {"label": ";".join(objective.classes[n] for n in chosen)} | _named("p", objective, said)


def label_sequences(job: Job) -> Summary:
    run, file = job.settings(LabelRun), job.inputs["file"]
    (trained_on, *_), _ = next(stored_batches(job.inputs["task"], "train"))
    new = read_unlabelled(file, run, job.inputs.get("genome"), median_low(map(len, trained_on)))
    sides = [[column] for column in new.columns] if new.are_variants else [new.columns]
    with join_ranks(job.device) as ranks:
        model = Predictor(job.inputs["model"], ranks)
        if len(sides[0]) != (wanted := model.task["sequences_per_row"]):
            raise InputError(file, f"must have {wanted} sequence(s) a row, as {run.task} has")
        outputs, shortened = zip(*map(model.outputs, sides), strict=True)
    cut = list(map(any, zip(*shortened, strict=True)))
    blank = [any(not part.strip("N") for part in row) for row in zip(*new.columns, strict=True)]
    rows, predictions = [], map(model.objective.predictions, outputs)
    for name, was_cut, all_n, *said in zip(new.names, cut, blank, *predictions, strict=True):
        cells = _cells(model.objective, *said)
        # A row with no known base would get the label that the model leans to.
        rows.append(
            name
            | (dict.fromkeys(cells) if all_n else cells)
            | {"cut_short": was_cut, "all_n": all_n}
        )
    write_csv(job.output("table"), rows)
    job.say(
        f"{len(rows):,} rows labelled by {model.origin}; {sum(cut):,} were cut to "
        f"dna.max_tokens, and {sum(blank):,} are all N and have no label"
    )
    return {"rows": len(rows), "truncated": sum(cut), "all_n": sum(blank), "model": model.origin}


if __name__ == "__main__":
    run_stage(label_sequences)
