"""Measure a policy on held-out cases."""

import asyncio
import time
from collections.abc import Callable
from typing import Any

from snakelm.llm.chat_format import ChatFormat
from snakelm.llm.engine import Sampling, until
from snakelm.llm.models import load_tokenizer
from snakelm.llm.seeds import derive_seed
from snakelm.llm.serving import Wanted, serve
from snakelm.rl.settings import TestRun, TrainingRun
from snakelm.rl.task import Groups, Task, episode_means
from snakelm.runtime.files import write_jsonl
from snakelm.runtime.job import Job, Summary

SAVED_VALIDATION_EPISODES = 32
TaskFor = Callable[[ChatFormat], Task]


def _play_once(
    job: Job, run: TestRun | TrainingRun, task_for: TaskFor, split: str, count: int
) -> tuple[Task, Groups]:
    model = job.inputs["model"]
    task = task_for(ChatFormat(load_tokenizer(model)))
    seed = derive_seed(run.seed, split, 0)
    how = Sampling(run.max_reply_tokens, run.validation_temperature, seed)

    async def play() -> Groups:
        async with serve(job, {"policy": Wanted(model)}, run.context) as engines:
            episodes = task.play(engines["policy"], split, range(count), 1, how)
            return await until(lambda: bool(job.stop), episodes)

    return task, asyncio.run(play())


def _rates(task: Task, groups: Groups) -> dict[str, Any]:
    means = episode_means(groups, "")
    return {name: means.get(f"/{name}") for name in task.rates}


def play_test(job: Job, run: TestRun, task_for: TaskFor) -> Summary:
    task, groups = _play_once(job, run, task_for, "test", run.test_episodes)
    write_jsonl(job.output("episodes"), (episode.record for (episode,) in groups))
    rates = {f"test_{name}": rate for name, rate in _rates(task, groups).items()}
    return {"test_episodes": len(groups)} | rates


def record_validation(
    job: Job, task: Task, groups: Groups, step: int, progress: dict[str, Any]
) -> dict[str, float]:
    """Save some episodes and add the rates to `progress`; return the metrics."""
    if job.is_main:
        records = (group[0].record for group in groups[:SAVED_VALIDATION_EPISODES])
        write_jsonl(job.folder / f"episodes/validation-{step:05d}.jsonl", records)
    progress["validations"].append({"step": step} | _rates(task, groups))
    return episode_means(groups, f"val-env/{task.name}")


def summarise(task: Task, steps: int, progress: dict[str, Any]) -> Summary:
    first, last = progress["validations"][0], progress["validations"][-1]
    kept = ("updates", "stop_reason", "train_seconds", "eval_seconds")
    return (
        {"steps_done": steps, "val_success_start": first["success"]}
        | {f"val_{name}": last[name] for name in task.rates}
        | {"val_success_best": progress["best_score"], "best_step": progress["best_step"]}
        | {key: progress[key] for key in kept}
        | {"total_seconds": progress["train_seconds"] + progress["eval_seconds"]}
    )


def validate_only(job: Job, run: TrainingRun, task_for: TaskFor) -> Summary:
    """A run of no steps. It loads no trainer, so the model only has to fit the engine."""
    if not job.is_main:
        return {}
    started, progress = time.perf_counter(), dict[str, Any](validations=[])
    task, groups = _play_once(job, run, task_for, "validation", run.validation_episodes)
    job.metrics.rewind(-1)
    job.log_metrics(0, record_validation(job, task, groups, 0, progress))
    progress |= {"best_score": progress["validations"][0]["success"], "best_step": 0, "updates": 0}
    progress |= {"stop_reason": None, "train_seconds": 0}
    progress["eval_seconds"] = time.perf_counter() - started - job.engine_start_seconds
    job.keep_input("model", job.folder / "model")
    return summarise(task, 0, progress)
