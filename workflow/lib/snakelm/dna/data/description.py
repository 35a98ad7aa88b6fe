"""What a reader should know of a stored task: its sizes, its balance and its leaks."""

from pathlib import Path

import numpy as np
import pyarrow.parquet as pq

from snakelm.dna.data.genome import either_strand
from snakelm.dna.data.layout import SPLITS
from snakelm.dna.data.tasks import FACTS, stored_batches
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
    for split in SPLITS:
        labels = pq.read_table(folder / f"{split}.parquet", columns=["label"])["label"]
        counts = np.bincount(labels, minlength=len(summary["classes"]))
        summary |= {f"{split}_rows": len(labels), f"{split}_class_counts": counts.tolist()}
    keys = {split: _row_keys(folder, split) for split in SPLITS}
    for split, other in (("dev", "train"), ("test", "train"), ("test", "dev")):
        summary[f"{split}_rows_in_{other}"] = int(np.isin(keys[split], keys[other]).sum())
    return summary
