"""Check a task's tables once, and store them with numbered labels."""

from collections.abc import Iterator, Mapping
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from snakelm.dna.data.labels import class_names, meaning
from snakelm.dna.data.layout import SPLITS, locate_task, split_files
from snakelm.dna.data.table import Table, read_table
from snakelm.dna.settings import TaskRun
from snakelm.errors import InputError
from snakelm.runtime.files import write_json
from snakelm.runtime.job import Summary

DEV_SHARE = 0.1
BATCH_ROWS = 8192
FACTS = "task.json"


def _numbered(table: Table, classes: list[str]) -> pa.Table:
    known = {meaning(name): number for number, name in enumerate(classes)}
    numbers = {}
    for label in dict.fromkeys(table.labels):
        if meaning(label) not in known:
            cause = (
                f"label {label!r} is not in the train table, which has {', '.join(classes[:20])}"
            )
            raise InputError(table.path, cause, table.lines[table.labels.index(label)])
        numbers[label] = known[meaning(label)]
    columns = {
        f"sequence{n}": pa.array(c, pa.large_string()) for n, c in enumerate(table.sequences)
    }
    return pa.table(columns | {"label": [numbers[label] for label in table.labels]})


def stored_batches(folder: Path, split: str) -> Iterator[tuple[list[list[str]], list[int]]]:
    """A stored split, a few thousand rows at a time: its sequence columns, and its labels."""
    for batch in pq.ParquetFile(folder / f"{split}.parquet").iter_batches(BATCH_ROWS):
        *sequences, labels = batch.to_pydict().values()
        yield sequences, labels


def store_task(files: Mapping[str, Path], settings: TaskRun, folder: Path) -> Summary:
    """`files` are the splits' tables, or as `data`, a download that holds the task."""
    if "data" in files:
        files = split_files(locate_task(files["data"], settings.task))
    task = Path(settings.task).name
    train = read_table(files["train"], settings, task=task)
    classes = class_names(train)
    tables = {"train": _numbered(train, classes)}
    del train
    for split in files.keys() - {"train"}:
        tables[split] = _numbered(read_table(files[split], settings, task=task), classes)
        if tables[split].num_columns != tables["train"].num_columns:
            raise InputError(files[split], "and the train table must both hold pairs, or neither")
    if "dev" not in tables:
        order = np.random.RandomState(42).permutation(len(tables["train"]))
        parts = np.split(order, [max(1, int(DEV_SHARE * len(order)))])
        tables["dev"], tables["train"] = (tables["train"].take(np.sort(part)) for part in parts)
    for split in SPLITS:
        pq.write_table(tables[split], folder / f"{split}.parquet", BATCH_ROWS, use_dictionary=False)
    facts: Summary = {"classes": classes, "dev_cut_from_train": "dev" not in files}
    facts["sequences_per_row"] = tables["train"].num_columns - 1
    write_json(folder / FACTS, facts)
    return facts
