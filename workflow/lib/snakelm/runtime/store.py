"""The store keeps each costly run in a folder named by its recipe and its inputs' bytes.

Snakemake deletes a rule's outputs before and after an attempt, and knows nothing of this folder.
So a run resumes here, and a rule's outputs are only copies of, or hard links to, what is here.
"""

import os
import shutil
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from snakelm.errors import InputError, SnakelmError
from snakelm.runtime.digests import canonical, fingerprint
from snakelm.runtime.files import atomic, read_json, write_json
from snakelm.runtime.paths import slug

FORMAT = 2
FORMAT_FILE = "store/format.json"
SPEC, RESULT = "spec.json", "result.json"
LOCK, PROGRESS, ERROR = ".lock", "progress.txt", "error.txt"
KEPT_AFTER = "kept-after.jsonl"
# In the name of a run that forcing has replaced. No label holds a tilde.
SET_ASIDE = "~replaced-"


class Order(dict[str, Any]):
    """One job, as a rule hands it to the launcher. In a command that will run, it is JSON."""

    def __str__(self) -> str:
        return canonical(self) if self["invocation"] else "ORDER"


def read_versioned(path: Path) -> dict[str, Any]:
    record = read_json(path)
    if record["format"] > FORMAT:
        raise InputError(path, f"has format {record['format']}; upgrade snakelm to open it")
    return record


def read_result(folder: Path) -> dict[str, Any]:
    return read_versioned(folder / RESULT)


def needs_upgrade(results: str) -> bool:
    if Path(results, FORMAT_FILE).exists():
        return read_versioned(Path(results, FORMAT_FILE))["format"] < FORMAT
    return any(Path(results).glob(f"store/*/*/{SPEC}"))


def require_current_format(results: str) -> None:
    if needs_upgrade(results):
        raise SnakelmError(
            f"{results} holds runs of snakelm 0.1 (format 1). To upgrade it and keep them all, "
            "run `snakelm keep --reason upgrade` with this command's --configfile and --config."
        )


def run_folder(results: str, recipe: Mapping[str, Any], digests: Mapping[str, str]) -> Path:
    """Where a source came from does not count, since its bytes are in `digests`."""
    key = fingerprint({**recipe, "sources": digests})
    return Path(results, "store", recipe["stage"], f"{slug(recipe['label'])}-{key}")


def link_or_copy(source: str | Path, target: str | Path) -> None:
    try:
        os.link(source, target)
    except OSError:
        # Another disk, or a file system with no hard links.
        shutil.copyfile(source, target)


def _link_read_only(source: str, target: str) -> None:
    if (mode := Path(source).stat().st_mode) & 0o222:
        Path(source).chmod(mode & ~0o222)
    link_or_copy(source, target)


def link_folder(source: Path, target: Path) -> None:
    """The files are read-only, because an edit of one link would change the others."""
    with atomic(target) as scratch:
        hidden = shutil.ignore_patterns(".*")
        shutil.copytree(source, scratch, copy_function=_link_read_only, ignore=hidden)
        os.utime(scratch)


def _result_beside(path: str) -> Path:
    return Path(path).with_name(RESULT)


def publish(folder: Path, order: Order) -> None:
    """Give the rule its outputs. Each is the file or folder of the same name in `folder`."""
    for name, output in order["outputs"].items():
        stored = folder / Path(output).name
        if stored.is_dir():
            link_folder(stored, Path(output))
        elif name != "result":
            # Not linked: Snakemake will not replace a read-only file.
            with atomic(Path(output)) as scratch:
                shutil.copyfile(stored, scratch)
    results = order["results"]
    lists = (paths if isinstance(paths, list) else [paths] for paths in order["declared"].values())
    earlier = dict.fromkeys(_result_beside(path) for paths in lists for path in paths)
    links = {
        "recipe": order["recipe"],
        "stored": os.path.relpath(folder, results) if order["stored"] else None,
        "outputs": [os.path.relpath(output, results) for output in order["outputs"].values()],
        "made_from": [
            str(file.relative_to(results))
            for file in earlier
            if file.is_relative_to(results) and file.exists()
        ],
    }
    write_json(Path(order["outputs"]["result"]), read_result(folder) | links)
