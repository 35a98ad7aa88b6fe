"""Start a planned run's script on its own devices: `python -m snakelm.launch RUN_FOLDER`.

It comes first because devices and thread counts must be set before torch loads.
"""

import argparse
import gc
import os
import runpy
import sys
from pathlib import Path

from snakelm.errors import SnakelmError
from snakelm.plan.paths import script_of
from snakelm.runtime.attempts import keep_log
from snakelm.runtime.devices import claim_gpus
from snakelm.runtime.store import DONE, SPEC, read_versioned


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run", type=Path, help=f"a run folder, or its `{DONE}` file")
    parser.add_argument("--gpus", type=int, default=0)
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--sharded", action="store_true", help="one process per GPU, by torchrun")
    parser.add_argument("--online", action="store_true", help="let the stage reach the hub")
    parser.add_argument("--log", type=Path, help="becomes a link to the log of all attempts")
    arguments = parser.parse_args()
    folder = arguments.run.parent if arguments.run.name == DONE else arguments.run
    if arguments.log:
        keep_log(folder, arguments.log)

    try:
        spec = read_versioned(folder / SPEC)
        gpus = claim_gpus(max(arguments.gpus, 1)) if spec["device"] == "cuda" else []
    except SnakelmError as error:
        sys.exit(f"error: {error}")
    ranks = max(len(gpus), 1) if arguments.sharded else 1
    threads = str(max(arguments.threads // ranks, 1))
    os.environ.update(OMP_NUM_THREADS=threads, MKL_NUM_THREADS=threads, RAYON_NUM_THREADS=threads)
    # By default idle threads spin for long, which on a busy machine slows small steps tenfold.
    os.environ.setdefault("GOMP_SPINCOUNT", "3000")
    os.environ.update(HF_HUB_DISABLE_PROGRESS_BARS="1", HF_HUB_DISABLE_TELEMETRY="1")
    if gpus:
        # nvidia-smi numbers devices by bus; CUDA's own order is fastest first.
        os.environ.update(CUDA_DEVICE_ORDER="PCI_BUS_ID", CUDA_VISIBLE_DEVICES=",".join(gpus))
    if not arguments.online:
        os.environ["HF_HUB_OFFLINE"] = "1"

    sys.argv = [str(script_of(spec["stage"])), str(folder)]
    if ranks > 1:
        torchrun = ["-m", "torch.distributed.run", "--standalone", f"--nproc-per-node={ranks}"]
        os.execv(sys.executable, [sys.executable, "-P", *torchrun, *sys.argv])
    # Collecting while torch loads takes a fifth of the time. `run_stage` turns it on again.
    gc.disable()
    runpy.run_path(sys.argv[0], run_name="__main__")


if __name__ == "__main__":
    main()
