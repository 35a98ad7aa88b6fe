"""In-silico mutagenesis: how far the selected model's output falls when each base is replaced."""

import numpy as np

from snakelm.dna.data.tasks import stored_batches
from snakelm.dna.models.objective import Objective
from snakelm.dna.models.predictor import Predictor
from snakelm.dna.settings import Explaining
from snakelm.report.tables import Row, write_csv
from snakelm.runtime.job import Job, Summary, run_stage
from snakelm.train.ranks import join_ranks

CANDIDATES = 256
MAX_BASES = 1000
BASES = "ACGT"


def _evidence(objective: Objective, outputs: np.ndarray) -> np.ndarray:
    """Log-odds, which do not saturate as probabilities do; or the measurements."""
    if objective.kind != "classification":
        return outputs
    chances = objective.predictions(outputs).clip(1e-15, 1 - 1e-15)
    return np.log(chances / (1 - chances))


def _clearest(
    objective: Objective, evidence: np.ndarray, labels: np.ndarray, count: int
) -> list[tuple[int, int]]:
    """Rows with the most evidence for an output that they have, and that output, in turns."""
    outputs = np.arange(evidence.shape[1])
    if objective.kind != "regression":
        has = labels[:, None] == outputs if labels.ndim == 1 else labels > 0
        evidence = np.where(has, evidence, -np.inf)
    # The first of two classes is the absence of something.
    wanted = outputs[1:] if objective.kind == "classification" and len(outputs) == 2 else outputs
    ranked = (-evidence).argsort(0, kind="stable")[:count]
    pairs = ((int(rows[output]), int(output)) for rows in ranked for output in wanted)
    return [pair for pair in pairs if evidence[pair] > -np.inf][:count] or [(0, int(wanted[0]))]


def _mutate(model: Predictor, row: list[str], output: int) -> list[Row]:
    """Of a pair, the first sequence is mutated."""
    first, *others = row
    places = range(min(len(first), MAX_BASES))
    mutants = [first[:at] + base + first[at + 1 :] for at in places for base in BASES]
    distinct = list(dict.fromkeys([first, *mutants]))
    outputs, _ = model.outputs([distinct, *([other] * len(distinct) for other in others)])
    evidence = dict(zip(distinct, _evidence(model.objective, outputs)[:, output], strict=True))
    changes = np.reshape([evidence[one] - evidence[first] for one in mutants], (-1, len(BASES)))
    return [
        {
            "position": at + 1,
            "base": first[at],
            "score": -float(own.sum()) / len(set(BASES) - {first[at]}),
        }
        | {f"to_{base}": float(change) for base, change in zip(BASES, own, strict=True)}
        for at, own in zip(places, changes, strict=True)
    ]


def explain_model(job: Job) -> Summary:
    columns, labels = next(stored_batches(job.inputs["task"], "test"))
    columns, labels, table = [column[:CANDIDATES] for column in columns], labels[:CANDIDATES], []
    with join_ranks(job.device) as ranks:
        objective = (model := Predictor(job.inputs["model"], ranks)).objective
        evidence = _evidence(objective, model.outputs(columns)[0])
        for row, output in _clearest(
            objective, evidence, labels, job.settings(Explaining).mutagenesis
        ):
            named = {
                "task": job.spec["label"],
                "test_row": row + 1,
                "output": objective.classes[output],
            }
            table += [named | cells for cells in _mutate(model, [c[row] for c in columns], output)]
    write_csv(job.output("table"), table)
    return {"bases": len(table)}


if __name__ == "__main__":
    run_stage(explain_model)
