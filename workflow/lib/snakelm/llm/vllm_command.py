"""Programs outside this environment that some runs need."""

import os
import shutil
import sys
from pathlib import Path

from snakelm.errors import SnakelmError
from snakelm.runtime.execution import Vllm


def vllm_command(settings: Vllm) -> str:
    if settings.command:
        found = shutil.which(Path(settings.command).expanduser())
        if not found:
            raise SnakelmError(f"vllm.command: {settings.command} is not a program")
    elif not (
        found := shutil.which(Path(sys.executable).with_name("vllm")) or shutil.which("vllm")
    ):
        raise SnakelmError(
            "vLLM is not installed. In a checkout, run `make vllm`. Elsewhere, install snakelm "
            "with its `vllm` extra, or set vllm.command to a `vllm` program."
        )
    return os.path.abspath(found)  # noqa: PTH100 - resolving a link would leave its environment
