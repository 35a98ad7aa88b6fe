"""Check a task's tables once, and store them with labels as numbers."""

from collections.abc import Iterator, Mapping
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from snakelm.dna.data.labels import describe_labels, facts_of_values, label_values
from snakelm.dna.data.layout import locate_task, task_files
from snakelm.dna.data.splitting import split_rows
from snakelm.dna.data.table import Table, read_table
from snakelm.dna.settings import TaskRun
from snakelm.errors import InputError
from snakelm.runtime.files import write_json
from snakelm.runtime.job import Summary

DEV_SHARE = 0.1
BATCH_ROWS = 8192
FACTS = "task.json"


def _write(file: Path, table: Table, labels: np.ndarray, rows: np.ndarray) -> None:
    own = labels[rows]
    columns = {
        f"sequence{number}": pa.array([column[row] for row in rows.tolist()], pa.large_string())
        for number, column in enumerate(table.sequences)
    }
    columns["label"] = (
        own if own.ndim == 1 else pa.FixedSizeListArray.from_arrays(own.ravel(), own.shape[1])
    )
    pq.write_table(pa.table(columns), file, BATCH_ROWS, use_dictionary=False)


def stored_batches(folder: Path, split: str) -> Iterator[tuple[list[list[str]], np.ndarray]]:
    """A stored split, a few thousand rows at a time: its sequence columns, and its labels."""
    for batch in pq.ParquetFile(folder / f"{split}.parquet").iter_batches(BATCH_ROWS):
        *sequences, labels = batch.columns
        if pa.types.is_fixed_size_list(labels.type):
            labels = np.array(labels.flatten()).reshape(len(labels), -1)
        yield [column.to_pylist() for column in sequences], np.array(labels)


def store_task(files: Mapping[str, Path], settings: TaskRun, folder: Path) -> Summary:
    """`files` are the splits' tables, one `table` to split, or `data`: a download with either."""
    genome = files.get("genome")
    if "data" in files:
        files = task_files(locate_task(files["data"], settings.task))

    def read(name: str) -> Table:
        return read_table(files[name], settings, task=Path(settings.task).name, genome=genome)

    first = read("table" if "table" in files else "train")
    facts = describe_labels(first, settings.kind)
    labels, others = label_values(first, facts), [name for name in ("dev", "test") if name in files]
    if others and settings.folds:
        raise InputError(first.path.parent, "is split already, so dna.folds cannot apply to it")
    rows = {"train": np.arange(len(labels))} if others else split_rows(first, labels, settings)
    dropped = len(labels) - sum(map(len, rows.values()))
    if cut := "dev" not in (*rows, *others):
        order = rows["train"][np.random.RandomState(42).permutation(len(rows["train"]))]
        rows["dev"], rows["train"] = map(
            np.sort, np.split(order, [max(1, int(DEV_SHARE * len(order)))])
        )
    facts |= facts_of_values(first, labels[rows["train"]], facts)
    facts |= {"dev_cut_from_train": cut, "sequences_per_row": len(first.sequences)}
    facts |= {"repeats_dropped": dropped} if dropped else {}
    for split, own in rows.items():
        _write(folder / f"{split}.parquet", first, labels, own)
    names = [name.lower() for name in first.label_names]
    del first
    for split in others:
        table = read(split)
        if len(table.sequences) != facts["sequences_per_row"]:
            raise InputError(table.path, "and the train table must both hold pairs, or neither")
        if len(names) > 1 and [name.lower() for name in table.label_names] != names:
            raise InputError(table.path, f"must have train's labels, in order: {', '.join(names)}")
        labels = label_values(table, facts)
        _write(folder / f"{split}.parquet", table, labels, np.arange(len(labels)))
    write_json(folder / FACTS, facts)
    return facts
