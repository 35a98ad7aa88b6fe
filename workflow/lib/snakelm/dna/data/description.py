"""What a reader should know of a stored task: its sizes, its balance and its leaks."""

from pathlib import Path

import numpy as np

from snakelm.dna.data.genome import either_strand
from snakelm.dna.data.layout import SPLITS
from snakelm.dna.data.tasks import FACTS, stored_batches
from snakelm.dna.models.objective import Objective
from snakelm.runtime.files import read_json
from snakelm.runtime.job import Summary


def _row_keys(folder: Path, split: str) -> np.ndarray:
    batches = stored_batches(folder, split)
    rows = (
        tuple(map(either_strand, row))
        for sequences, _ in batches
        for row in zip(*sequences, strict=True)
    )
    return np.fromiter(map(hash, rows), np.int64)


def describe_task(folder: Path) -> Summary:
    summary = read_json(folder / FACTS)
    objective = Objective.of(summary)
    summary |= {"kind": objective.kind, "metric": objective.metric}
    for split in SPLITS:
        labels = np.concatenate([labels for _, labels in stored_batches(folder, split)])
        summary[f"{split}_rows"] = len(labels)
        if objective.kind == "classification":
            counts = np.bincount(labels, minlength=len(objective.classes))
            summary[f"{split}_class_counts"] = counts.tolist()
        elif objective.kind == "multilabel":
            summary[f"{split}_class_counts"] = labels.sum(0).tolist()
    keys = {split: _row_keys(folder, split) for split in SPLITS}
    for split, other in (("dev", "train"), ("test", "train"), ("test", "dev")):
        summary[f"{split}_rows_in_{other}"] = int(np.isin(keys[split], keys[other]).sum())
    return summary
