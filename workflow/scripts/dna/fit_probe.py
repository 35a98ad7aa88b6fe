"""A linear model on a frozen model's embeddings, with its penalty chosen on dev."""

import numpy as np

from snakelm.dna.data.layout import SPLITS
from snakelm.dna.models.linear import Linear, fit_linear
from snakelm.dna.models.objective import Objective
from snakelm.dna.models.pooled_folder import ENCODER, head_config, write_head
from snakelm.dna.models.run_files import model_folder, record_predictions
from snakelm.dna.settings import ProbeRun
from snakelm.runtime.files import read_json
from snakelm.runtime.job import Job, Summary, run_stage

PENALTIES = (1000, 100, 10, 1)


def fit_probe(job: Job) -> Summary:
    run, folder = job.settings(ProbeRun), job.inputs["embeddings"]
    objective = Objective.of(task := read_json(job.inputs["tokens"] / "encoding.json"))
    states, labels = (
        {s: np.load(folder / f"{s}{end}.npy") for s in SPLITS} for end in ("", "-labels")
    )
    centre, spread = states["train"].mean(0), states["train"].std(0) + 1e-6
    scaled = (states.pop("train") - centre) / spread

    def fitted(penalty: float) -> Linear:
        head = fit_linear(objective, scaled, labels["train"], penalty)
        weight = head.weight.astype(float) / spread
        return Linear(weight, head.bias - weight @ centre)

    def found(head: Linear, split: str) -> tuple[np.ndarray, np.ndarray]:
        return labels[split], objective.predictions(head(states[split]))

    heads = {penalty: fitted(penalty) for penalty in PENALTIES}
    penalty = max(heads, key=lambda penalty: objective.score(*found(heads[penalty], "dev")))
    head = heads[penalty]
    if run.keep_models:
        with model_folder(job) as model:
            job.keep_input("model", model / ENCODER)
            config = head_config(objective, task["pad_id"])
            write_head(model, config, run.trust_remote_code, **vars(head))
    return {"penalty": penalty} | record_predictions(job, task, {s: found(head, s) for s in states})


if __name__ == "__main__":
    run_stage(fit_probe)
