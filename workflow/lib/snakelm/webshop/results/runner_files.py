"""The `.log` and `.result` files that users of RAGEN's release runner know."""

import logging
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from snakelm.runtime.devices import installed_gpus, visible_gpus
from snakelm.runtime.files import atomic, write_text
from snakelm.runtime.job import Job, Summary
from snakelm.runtime.paths import slug
from snakelm.webshop.settings import ShopRun

LOGS = Path("logs", "webshop_release_combos")
LOG, RESULT_LINE = "train.log", "train.result"


def link_runner_files(results: Path, folder: Path, title: str) -> None:
    for name in (LOG, RESULT_LINE):
        link = results / LOGS / f"{slug(title)}{Path(name).suffix}"
        with atomic(link) as scratch:
            scratch.symlink_to(os.path.relpath(folder / name, link.parent))


def result_line(run: ShopRun, summary: Summary, wall_seconds: float, gpu: str) -> str:
    def seconds(key: str) -> str:
        return f"{summary[key]:.2f}s" if key in summary else "N/As"

    outcome = "early_stopped" if summary.get("stop_reason") else "success"
    fields = {
        "task": "webshop-release",
        "algo": "GRPO",
        "filter": run.filter_name,
        "model": run.model_name,
        "steps": run.steps,
        "filter_rule": f"{run.filter.strategy}:{run.filter.value}",
        "prob_mode": run.filter.prob_mode,
        "include_zero": run.filter.include_zero,
        "train_time": seconds("train_seconds"),
        "eval_time": seconds("eval_seconds"),
        "total_time": seconds("total_seconds"),
        "wall_time": f"{wall_seconds:.0f}s",
        "gpu": gpu,
        "status": outcome if summary else "fail",
    } | {key: summary.get(key, "N/A") for key in ("steps_done", "val_success")}
    return " | ".join(f"{key}={value}" for key, value in fields.items())


@contextmanager
def runner_files(job: Job, run: ShopRun) -> Iterator[Summary]:
    """Yield the summary to fill in. Left empty, the run is recorded as failed."""
    summary: Summary = {}
    if not job.is_main:
        yield summary
        return
    started, handler = time.monotonic(), logging.FileHandler(job.folder / LOG, encoding="utf-8")
    handler.setFormatter(logging.Formatter("%(asctime)s %(message)s"))
    logger = logging.getLogger("snakelm")
    logger.addHandler(handler)
    link_runner_files(Path(job.spec["results"]), job.folder, job.spec["title"])
    try:
        yield summary
    except Exception as error:
        logger.error("stopped: %s", error)
        raise
    finally:
        logger.removeHandler(handler)
        handler.close()
        gpu = "cpu"
        if job.device == "cuda":
            product = next(iter(installed_gpus().values())).removeprefix("NVIDIA ")
            gpu = f"{len(visible_gpus())}x{product}"
        earlier = sum(attempt["seconds"] for attempt in job.attempts)
        line = result_line(run, summary, earlier + time.monotonic() - started, gpu)
        write_text(job.folder / RESULT_LINE, f"{line}\n")
