"""Find task folders and their tables. The planner uses this, so it imports nothing heavy."""

import os
import re
from pathlib import Path

from snakelm.errors import InputError

SPLITS = ("train", "dev", "test")
_TABLE = re.compile(r"(train|dev|val|valid|validation|test)\.(parquet|(csv|tsv|txt)(\.gz)?)", re.I)


def _split_of(name: str) -> str | None:
    match = _TABLE.fullmatch(name)
    return match and (match[1].lower() if match[1].lower() in SPLITS else "dev")


def split_files(folder: Path) -> dict[str, Path]:
    files: dict[str, Path] = {}
    for file in sorted(folder.iterdir()):
        if split := _split_of(file.name):
            if split in files:
                raise InputError(
                    folder, f"has two {split} tables: {files[split].name}, {file.name}"
                )
            files[split] = file
    for split in SPLITS:
        # The Nucleotide Transformer tasks are published as parquet with no dev split.
        cut_from_train = split == "dev" and files["train"].suffix == ".parquet"
        if split not in files and not cut_from_train:
            raise InputError(folder, f"has no {split}.csv (or .tsv, .csv.gz, .parquet)")
    return files


def find_tasks(root: Path) -> dict[str, Path]:
    """Task name -> folder. The name is the path below `root`, less a final `split`."""
    tasks = {}
    for place, subfolders, names in os.walk(root, followlinks=True):
        subfolders[:] = sorted(
            name for name in subfolders if not name.startswith((".", "__MACOSX"))
        )
        if any(map(_split_of, names)):
            name = Path(place).relative_to(root).as_posix().removesuffix("/split")
            tasks[root.resolve().name if name in (".", "split") else name] = Path(place)
    if not tasks:
        raise InputError(root, "has no folder with train, dev and test tables")
    return tasks


def locate_task(root: Path, task: str) -> Path:
    """The folder of `task` in downloaded data, whose archive may add folders above it."""
    tasks = find_tasks(root)
    found = [folder for name, folder in tasks.items() if f"/{name}".endswith(f"/{task}")]
    if task not in tasks and len(found) != 1:
        raise InputError(root, f"has {len(found)} tasks named {task}; it has {', '.join(tasks)}")
    return tasks.get(task) or found[0]
