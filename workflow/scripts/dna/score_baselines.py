"""Two models that a language model should beat: k-mer counts, and sequence length alone."""

import warnings
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression
from sklearn.tree import DecisionTreeClassifier
from threadpoolctl import threadpool_limits

from snakelm.dna.data.layout import SPLITS
from snakelm.dna.data.tasks import stored_batches
from snakelm.dna.models.kmers import kmer_counts
from snakelm.dna.models.metrics import classification_scores
from snakelm.runtime.job import Job, Summary, run_stage

KS, STRENGTHS = (3, 4, 5, 6), (1, 10, 100)
MAX_ROWS = 50_000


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
    data = {split: _sample(job.inputs["task"], split) for split in SPLITS}

    def scores(
        model: LogisticRegression | DecisionTreeClassifier, features: dict[str, np.ndarray]
    ) -> list[float]:
        model.fit(features["train"], data["train"][1])
        return [
            classification_scores(data[s][1], model.predict(features[s]))["mcc"]
            for s in ("dev", "test")
        ]

    lengths = {split: np.array([[len(row)] for row in rows]) for split, (rows, _) in data.items()}
    by_length, tried = scores(DecisionTreeClassifier(max_depth=4, random_state=0), lengths), []
    with (
        warnings.catch_warnings(action="ignore", category=ConvergenceWarning),
        threadpool_limits(1),
    ):
        for k in KS:
            counts = {split: kmer_counts(rows, k) for split, (rows, _) in data.items()}
            tried += [
                (*scores(LogisticRegression(alpha=1 / c, max_iter=300), counts), k, c)
                for c in STRENGTHS
            ]
    best = max(tried, key=lambda trial: trial[0])
    names = "kmer_dev_mcc", "kmer_test_mcc", "kmer_k", "kmer_c", "length_dev_mcc", "length_test_mcc"
    return {"task": job.spec["label"]} | dict(zip(names, (*best, *by_length), strict=True))


if __name__ == "__main__":
    run_stage(score_baselines)
