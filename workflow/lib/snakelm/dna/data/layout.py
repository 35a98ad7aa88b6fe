"""Find tasks and their tables. The planner uses this, so it imports nothing heavy."""

import os
import re
from itertools import islice
from pathlib import Path

from snakelm.dna.data.header import HEADER_WITHIN_LINES, Wanted
from snakelm.dna.settings import Columns
from snakelm.errors import InputError
from snakelm.runtime.files import open_text

SPLITS = ("train", "dev", "test")
FASTA_SUFFIXES = {".fa", ".fasta", ".fna", ".fas"}
_SPELLINGS = {name: name for name in SPLITS} | dict.fromkeys(("val", "valid", "validation"), "dev")
_TABLE = re.compile(r"([^.~].*?)\.(parquet|(csv|tsv|txt|bed)(\.gz)?)", re.IGNORECASE)


def split_named(name: str) -> str | None:
    return _SPELLINGS.get(name.lower())


def _split_of(file_name: str) -> str | None:
    match = _TABLE.fullmatch(file_name)
    return match and split_named(match[1])


def is_bed(file: Path) -> bool:
    return file.name.lower().endswith((".bed", ".bed.gz"))


def task_files(task: Path) -> dict[str, Path]:
    """A folder's table for each split; or a file, as the one `table`."""
    if task.is_file():
        return {"table": task}
    files: dict[str, Path] = {}
    for file in sorted(task.iterdir()):
        if split := _split_of(file.name):
            if split in files:
                raise InputError(task, f"has two {split} tables: {files[split].name}, {file.name}")
            files[split] = file
    for split in SPLITS:
        # The Nucleotide Transformer tasks are published as parquet with no dev split.
        cut_from_train = split == "dev" and files["train"].suffix == ".parquet"
        if split not in files and not cut_from_train:
            raise InputError(task, f"has no {split}.csv (or .tsv, .csv.gz, .parquet)")
    return files


def find_tasks(root: Path) -> dict[str, Path]:
    """Name -> each folder of split tables, and each table outside such a folder.

    The name is the path below `root`, less a final `split` or a table's ending.
    """
    tasks: dict[str, Path] = {}
    tables = [root] * root.is_file()
    for place, subfolders, names in os.walk(root, followlinks=True):
        subfolders[:] = sorted(
            name for name in subfolders if not name.startswith((".", "__MACOSX"))
        )
        if any(map(_split_of, names)):
            name = Path(place).relative_to(root).as_posix().removesuffix("/split")
            tasks[root.resolve().name if name in (".", "split") else name] = Path(place)
        else:
            tables += [Path(place, name) for name in sorted(names)]
    for file in tables:
        if match := _TABLE.fullmatch(file.name):
            below = file.relative_to(root.parent if file == root else root)
            name = below.with_name(match[1]).as_posix()
            # Where two would have one name, the later keeps its ending.
            tasks[below.as_posix() if name in tasks else name] = file
    if not tasks:
        raise InputError(root, "has no table, and no folder with train, dev and test tables")
    return tasks


def looks_labelled(file: Path, columns: Columns) -> bool:
    if is_bed(file) or file.suffix.lower() == ".parquet":
        return True
    try:
        with open_text(file) as stream:
            top = list(islice(stream, HEADER_WITHIN_LINES))
        return bool(Wanted(file, columns).in_text(top))
    except InputError as error:
        return "no header" not in str(error)


def locate_task(root: Path, task: str) -> Path:
    """`task` in downloaded data, whose archive may add folders above it."""
    tasks = find_tasks(root)
    found = [folder for name, folder in tasks.items() if f"/{name}".endswith(f"/{task}")]
    if task not in tasks and len(found) != 1:
        raise InputError(root, f"has {len(found)} tasks named {task}; it has {', '.join(tasks)}")
    return tasks.get(task) or found[0]
