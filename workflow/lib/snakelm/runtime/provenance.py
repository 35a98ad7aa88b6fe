"""Where and with what a run was computed."""

import os
import platform
import resource
import shutil
import subprocess
import sys
from datetime import UTC, datetime
from functools import cache
from importlib import metadata
from typing import Any

from snakelm.runtime.devices import GPU_SHARE, installed_gpus, visible_gpus
from snakelm.runtime.paths import PROJECT

LIBRARIES = ("torch", "transformers", "tokenizers", "numpy")


@cache
def _commit() -> str | None:
    if not shutil.which("git"):
        return None
    describe = ["git", "describe", "--always", "--dirty", "--abbrev=40", "--exclude=*"]
    described = subprocess.run(describe, cwd=PROJECT, capture_output=True, text=True)
    return described.stdout.strip() or None


def describe_attempt(device: str) -> dict[str, Any]:
    on_gpu = device == "cuda"
    return {
        "started": datetime.now(UTC).isoformat(timespec="seconds"),
        "commit": _commit(),
        "versions": {"python": platform.python_version()}
        | {name: metadata.version(name) for name in LIBRARIES},
        "job_id": os.environ.get("SLURM_JOB_ID"),
        "node": os.environ.get("SLURMD_NODENAME", platform.node()),
        "visible_devices": os.environ.get("CUDA_VISIBLE_DEVICES"),
        "gpus": len(visible_gpus()) if on_gpu else 0,
        # The runs of a pack share its GPU.
        "gpu_share": float(os.environ.get(GPU_SHARE, 1)),
        "gpu_type": ", ".join(sorted(set(installed_gpus().values()))) if on_gpu else None,
    }


def describe_usage() -> dict[str, float]:
    """What this process and its finished children have used."""
    own, children = map(resource.getrusage, (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))
    unit = 2**20 if sys.platform == "darwin" else 2**10
    usage = {
        "cpu_seconds": round(sum(used.ru_utime + used.ru_stime for used in (own, children)), 2),
        "peak_memory_mb": max(own.ru_maxrss, children.ru_maxrss) // unit,
    }
    if (torch := sys.modules.get("torch")) and torch.cuda.is_initialized():
        usage["peak_gpu_memory_mb"] = torch.cuda.max_memory_allocated() >> 20
    return usage
