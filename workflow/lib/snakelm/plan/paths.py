"""Where the workflow's own files are."""

from pathlib import Path

LIBRARY = Path(__file__).resolve().parents[2]
PROJECT = LIBRARY.parents[1]
DEFAULT_CONFIG = PROJECT / "config" / "config.yaml"
PROMPTS = PROJECT / "config" / "prompts"


def script_of(stage: str) -> Path:
    return LIBRARY.parent / "scripts" / f"{stage}.py"
