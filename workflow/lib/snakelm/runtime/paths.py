"""Where the workflow's own files are."""

import re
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


def slug(text: str) -> str:
    """`text` as one harmless path component."""
    return re.sub(r"[^A-Za-z0-9_.+-]+", "_", text).lstrip(".-")[:120] or "_"
