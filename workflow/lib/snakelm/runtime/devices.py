"""Find the GPUs that this process may use, and keep concurrent jobs on different ones."""

import os
import shutil
import subprocess
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import cache
from itertools import islice
from pathlib import Path

from filelock import FileLock, Timeout

from snakelm.errors import SnakelmError
from snakelm.runtime.paths import slug

GPU_SHARE = "SNAKELM_GPU_SHARE"


@cache
def installed_gpus() -> dict[str, str]:
    """Index -> product name, without loading CUDA into this process."""
    if not shutil.which("nvidia-smi"):
        return {}
    query = ["nvidia-smi", "--query-gpu=index,name", "--format=csv,noheader"]
    listing = subprocess.run(query, capture_output=True, text=True)
    lines = listing.stdout.splitlines() if listing.returncode == 0 else []
    return dict(line.split(", ", 1) for line in lines)


def visible_gpus() -> list[str]:
    if not installed_gpus():
        return []
    listed = os.environ.get("CUDA_VISIBLE_DEVICES", ",".join(installed_gpus()))
    return [device for device in listed.replace(" ", "").split(",") if device not in ("", "-1")]


def _take(locks: list[FileLock], held: ExitStack) -> bool:
    """All of `locks`, or none."""
    with suppress(Timeout), ExitStack() as taken:
        for lock in locks:
            taken.enter_context(lock.acquire(blocking=False))
        held.push(taken.pop_all())
        return True
    return False


@contextmanager
def claim_gpus(count: int, slots: int) -> Iterator[list[str]]:
    """Wait for `count` GPUs that no other job uses; for 0, for one of the `slots` of one GPU."""
    visible = visible_gpus()
    if len(visible) < max(count, 1):
        raise SnakelmError(
            f"This job asked for {max(count, 1)} GPU(s) and sees {len(visible)}. "
            "It computes on the CPU only under `device: cpu`."
        )
    os.environ[GPU_SHARE] = str(1 if count else 1 / slots)
    # Device numbers mean something only inside one allocation on one node.
    scope = f"snakelm-gpus-{os.getuid()}-{os.environ.get('SLURM_JOB_ID', 'local')}"
    folder = Path(tempfile.gettempdir(), scope)
    folder.mkdir(mode=0o700, exist_ok=True)
    locks = {
        device: [FileLock(folder / f"{slug(device)}-{slot}") for slot in range(slots)]
        for device in visible
    }
    shares = [(device, [own[slot]]) for slot in range(slots) for device, own in locks.items()]
    while True:
        # Holding some while waiting for the rest would deadlock two large jobs.
        with ExitStack() as held:
            free = (name for name, own in (locks.items() if count else shares) if _take(own, held))
            if len(taken := list(islice(free, max(count, 1)))) == max(count, 1):
                yield taken
                return
        time.sleep(1)
