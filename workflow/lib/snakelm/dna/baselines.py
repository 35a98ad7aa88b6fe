"""Two models that a language model should beat: k-mer counts, and sequence length alone."""

import warnings
from pathlib import Path

import numpy as np
from scipy import sparse
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import normalize
from sklearn.tree import DecisionTreeClassifier
from threadpoolctl import threadpool_limits

from snakelm.dna.layout import SPLITS
from snakelm.dna.metrics import classification_scores
from snakelm.dna.tasks import stored_batches
from snakelm.runtime.job import Job, Summary
from snakelm.runtime.store import read_result

KS, STRENGTHS = (3, 4, 5, 6), (1, 10, 100)
MAX_ROWS = 50_000
ROWS_AT_ONCE = 2000
_CODES = np.full(256, -1)
_CODES[list(b"ACGT")] = range(4)


def _counts(sequences: list[str], k: int) -> sparse.csr_matrix:
    codes = _CODES[np.frombuffer(("N".join(sequences) + "N" * k).encode(), np.uint8)]
    windows = np.lib.stride_tricks.sliding_window_view(codes, k)
    known = windows.min(1) >= 0
    rows = np.arange(len(sequences)).repeat([len(sequence) + 1 for sequence in sequences])
    places = rows[known], (windows @ 4 ** np.arange(k))[known]
    return sparse.csr_matrix((np.ones(known.sum(), np.float32), places), (len(sequences), 4**k))


def kmer_counts(sequences: list[str], k: int) -> sparse.csr_matrix:
    starts = range(0, len(sequences), ROWS_AT_ONCE)
    return normalize(
        sparse.vstack([_counts(sequences[at : at + ROWS_AT_ONCE], k) for at in starts])
    )


def _sample(folder: Path, split: str, rows: int) -> tuple[list[str], np.ndarray]:
    kept = iter(np.random.default_rng(0).permutation(rows) < MAX_ROWS)
    found = [
        ("N".join(parts), label)
        for columns, labels in stored_batches(folder, split)
        for *parts, label in zip(*columns, labels, strict=True)
        if next(kept)
    ]
    return [sequence for sequence, _ in found], np.array([label for _, label in found])


def score_baselines(job: Job) -> Summary:
    check = read_result(job.inputs["task"])["summary"]
    data = {split: _sample(job.inputs["task"], split, check[f"{split}_rows"]) for split in SPLITS}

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
    return {"task": check["task"]} | dict(zip(names, (*best, *by_length), strict=True))
