"""The command of every rule: find the run in the store, compute it if need be, give the outputs.

The order comes on standard input. Devices and thread counts are set here, before torch loads.
"""

import argparse
import gc
import os
import runpy
import sys
import tempfile
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import orjson

from snakelm.errors import InputError, SnakelmError
from snakelm.runtime.attempts import keep_log
from snakelm.runtime.code_digest import code_digest
from snakelm.runtime.devices import claim_gpus
from snakelm.runtime.digests import InputDigests
from snakelm.runtime.files import naming_a_full_disk, write_json, write_text
from snakelm.runtime.invocation import admit
from snakelm.runtime.job import sole_writer
from snakelm.runtime.paths import script_of
from snakelm.runtime.store import (
    FORMAT,
    FORMAT_FILE,
    RESULT,
    SET_ASIDE,
    SPEC,
    Order,
    publish,
    run_folder,
)

# Names the invocation of Snakemake that began a run.
BEGUN_BY = ".begun-by"


def locate(order: Order) -> tuple[Path, dict[str, str]]:
    """The run's folder in the store, and its inputs' digests."""
    advice = "changed after this run was planned; start snakemake again"
    if code_digest(order["stage"]) != order["code"]:
        raise SnakelmError(f"The code {advice}.")
    known = InputDigests(order["results"])
    digests = {name: known.of(Path(path)) for name, path in order["paths"].items()}
    for name in order["outside"]:
        if digests[name] != order["recipe"]["sources"][name]:
            raise InputError(order["paths"][name], advice)
    return run_folder(order["results"], order["recipe"], digests), digests


def open_run(order: Order, scratch: ExitStack, forced: bool = False) -> Path:
    """The folder to compute in. If the run is `forced`, an earlier one is set aside."""
    results, invocation = Path(order["results"]), Path(order["invocation"] or "").stem
    if not (results / FORMAT_FILE).exists():
        write_json(results / FORMAT_FILE, {"format": FORMAT})
    digests: dict[str, str] = {}
    if order["stored"]:
        folder, digests = locate(order)
    else:
        folder = Path(scratch.enter_context(tempfile.TemporaryDirectory("", ".partial-", results)))
    begun = folder / BEGUN_BY
    if (
        forced
        and (folder / SPEC).exists()
        and not (begun.exists() and begun.read_text() == invocation)
    ):
        with sole_writer(folder, order["device"]):
            folder.rename(f"{folder}{SET_ASIDE}{invocation[:8]}")
    if not (folder / RESULT).exists():
        if not begun.exists():
            write_text(begun, invocation)
        attempt = {"forced": forced, "job_id": os.environ.get("SLURM_JOB_ID")}
        write_json(folder / SPEC, {"format": FORMAT, "inputs": digests} | attempt | order)
    return folder


def _compute(folder: Path, order: Order, arguments: Any) -> None:
    with ExitStack() as held:
        gpus: list[str] = []
        if order["device"] == "cuda":
            gpus = held.enter_context(claim_gpus(arguments.gpus, order["runs_per_gpu"]))
            # nvidia-smi numbers devices by bus; CUDA's own order is fastest first.
            os.environ.update(CUDA_DEVICE_ORDER="PCI_BUS_ID", CUDA_VISIBLE_DEVICES=",".join(gpus))
        ranks = max(len(gpus), 1) if arguments.sharded else 1
        threads = str(max(arguments.threads // ranks, 1))
        os.environ.update(
            OMP_NUM_THREADS=threads, MKL_NUM_THREADS=threads, RAYON_NUM_THREADS=threads
        )
        # By default idle threads spin for long, which on a busy machine slows small steps tenfold.
        os.environ.setdefault("GOMP_SPINCOUNT", "3000")
        os.environ.update(HF_HUB_DISABLE_PROGRESS_BARS="1", HF_HUB_DISABLE_TELEMETRY="1")
        if not arguments.online:
            os.environ["HF_HUB_OFFLINE"] = "1"
        command = [str(script_of(order["stage"])), str(folder)]
        if ranks > 1:
            from torch.distributed import run as torchrun

            torchrun.main(["--standalone", f"--nproc-per-node={ranks}", *command])
            return
        sys.argv = command
        # Collecting while torch loads takes a fifth of the time. `run_stage` turns it on again.
        gc.disable()
        runpy.run_path(command[0], run_name="__main__")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--log", type=Path, required=True)
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument(
        "--gpus", type=int, default=0, help="0: a share of one, if the run needs it"
    )
    parser.add_argument("--sharded", action="store_true", help="one process per GPU, by torchrun")
    parser.add_argument("--online", action="store_true", help="let the stage reach the hub")
    arguments, order = parser.parse_args(), orjson.loads(sys.stdin.buffer.read())
    try:
        with naming_a_full_disk(Path(order["results"])), ExitStack() as scratch:
            folder = open_run(order, scratch, admit(order))
            keep_log(folder if order["stored"] else None, arguments.log)
            if not (folder / RESULT).exists():
                _compute(folder, order, arguments)
            publish(folder, order)
    except SnakelmError as error:
        print(f"[{order['stage']} {order['label']}] error: {error}", flush=True)
        sys.exit(1)


if __name__ == "__main__":
    main()
