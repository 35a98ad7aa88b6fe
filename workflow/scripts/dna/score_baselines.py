"""Two models that a language model should beat: k-mer counts, and sequence length alone."""

from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
from sklearn.tree import DecisionTreeRegressor
from threadpoolctl import threadpool_limits

from snakelm.dna.data.layout import SPLITS
from snakelm.dna.data.tasks import FACTS, stored_batches
from snakelm.dna.models.kmers import kmer_counts
from snakelm.dna.models.linear import fit_linear
from snakelm.dna.models.objective import Objective
from snakelm.runtime.files import read_json
from snakelm.runtime.job import Job, Summary, run_stage

KS, STRENGTHS = (3, 4, 5, 6), (1, 10, 100)
MAX_ROWS = 50_000
HELD_OUT = ("dev", "test")


def _sample(folder: Path, split: str) -> tuple[list[str], np.ndarray]:
    rows = pq.read_metadata(folder / f"{split}.parquet").num_rows
    kept = iter(np.random.default_rng(0).permutation(rows) < MAX_ROWS)
    found = [
        ("N".join(parts), label)
        for columns, labels in stored_batches(folder, split)
        for *parts, label in zip(*columns, labels, strict=True)
        if next(kept)
    ]
    return [sequence for sequence, _ in found], np.array([label for _, label in found])


def score_baselines(job: Job) -> Summary:
    objective = Objective.of(read_json(job.inputs["task"] / FACTS))
    rows, labels = {}, {}
    for split in SPLITS:
        rows[split], labels[split] = _sample(job.inputs["task"], split)
    lengths = {split: np.array([[len(row)] for row in own]) for split, own in rows.items()}
    # On one column for each class, squared error is the Gini impurity.
    train = labels["train"]
    columns = train[:, None] == np.arange(len(objective.classes)) if train.ndim == 1 else train
    tree = DecisionTreeRegressor(max_depth=4, random_state=0).fit(lengths["train"], columns)
    said = {split: tree.predict(lengths[split]).reshape(len(rows[split]), -1) for split in HELD_OUT}
    by_length, tried = [objective.score(labels[split], said[split]) for split in HELD_OUT], []
    with threadpool_limits(1):
        for k in KS:
            counts = {split: kmer_counts(own, k) for split, own in rows.items()}
            for strength in STRENGTHS:
                model = fit_linear(objective, counts["train"], train, 1 / strength)
                scores = (objective.score(labels[s], model(counts[s])) for s in HELD_OUT)
                tried.append((*scores, k, strength))
    best, metric = max(tried, key=lambda trial: trial[0]), objective.metric
    kmer, length = (
        [f"{name}_{split}_{metric}" for split in HELD_OUT] for name in ("kmer", "length")
    )
    names = *kmer, "kmer_k", "kmer_c", *length
    return {"task": job.spec["label"]} | dict(zip(names, (*best, *by_length), strict=True))


if __name__ == "__main__":
    run_stage(score_baselines)
