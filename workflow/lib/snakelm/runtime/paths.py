"""Where the workflow's own files are."""

import os
import re
from collections.abc import Mapping
from functools import cache
from pathlib import Path

LIBRARY = Path(__file__).resolve().parents[2]
PROJECT = LIBRARY.parents[1]
DEFAULT_CONFIG = PROJECT / "config" / "config.yaml"
PROMPTS = PROJECT / "config" / "prompts"


@cache
def script_of(stage: str) -> Path:
    (script,) = LIBRARY.parent.glob(f"scripts/*/{stage}.py")
    return script


def searching_first(
    folder: object, variable: str = "PYTHONPATH", environment: Mapping[str, str] = os.environ
) -> dict[str, str]:
    """The rest of the search path stays: a cluster's modules put their libraries there."""
    folders = filter(None, [str(folder), environment.get(variable)])
    return {**environment, variable: os.pathsep.join(folders)}


def slug(text: str) -> str:
    """`text` as one harmless path component."""
    return re.sub(r"[^A-Za-z0-9_.+-]+", "_", text).lstrip(".-")[:120] or "_"
