"""Programs outside this environment that some runs need."""

import os
import shutil
from pathlib import Path

from snakelm.errors import SnakelmError
from snakelm.plan.paths import VLLM_FROM_MAKE
from snakelm.plan.settings.execution import Vllm


def vllm_command(settings: Vllm) -> str:
    if settings.command:
        found = shutil.which(Path(settings.command).expanduser())
        if not found:
            raise SnakelmError(f"vllm.command: {settings.command} is not a program")
    elif not (found := shutil.which(VLLM_FROM_MAKE) or shutil.which("vllm")):
        raise SnakelmError(
            "vLLM is not installed. In a checkout, run `make vllm`. Elsewhere, install it in an "
            "environment of its own, and set vllm.command to that environment's `vllm`."
        )
    return os.path.abspath(found)  # noqa: PTH100 - resolving a link would leave its environment
