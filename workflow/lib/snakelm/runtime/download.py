"""Which files of a repository to fetch, and their checksums."""

import hashlib
from fnmatch import fnmatch
from pathlib import Path

from snakelm.runtime.sources import HubSource

MODEL_SUFFIXES = {".json", ".txt", ".model", ".jinja", ".py", ".safetensors"}


def wanted_files(source: HubSource, names: list[str]) -> list[str]:
    prefix = f"{source.path}/" if source.path else ""
    below = [name for name in names if name == source.path or name.startswith(prefix)]
    if source.repo_type == "dataset" or source.path in names:
        return below
    # Model repositories often hold the same weights in several formats.
    top = [name for name in below if "/" not in name.removeprefix(prefix)]
    files = [name for name in top if Path(name).suffix in MODEL_SUFFIXES]
    files += [name for name in below if name == f"{prefix}1_Pooling/config.json"]
    if not any(name.endswith(".safetensors") for name in files):
        files += [name for name in top if fnmatch(Path(name).name, "pytorch_model*.bin")]
    return files


def sha256(file: Path) -> str:
    with file.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()
