"""Fine-tune one model on one task. The tested weights are chosen on dev; test is scored once."""

import math
import time
from collections.abc import Callable, Iterator

import numpy as np
import torch
from torch.nn import functional

from snakelm.dna.data.layout import SPLITS
from snakelm.dna.data.rows import Rows
from snakelm.dna.models.bert import FastBert
from snakelm.dna.models.classifier import load_classifier, outputs_of
from snakelm.dna.models.objective import METRIC_NAMES, Objective
from snakelm.dna.models.run_files import model_folder, record_predictions
from snakelm.dna.settings import FinetuneRun
from snakelm.runtime.files import read_json, write_json
from snakelm.runtime.job import Job, Summary, run_stage
from snakelm.runtime.paths import slug
from snakelm.train.adapters import add_adapters
from snakelm.train.batching import Epochs
from snakelm.train.captured import CapturedUpdates
from snakelm.train.loop import StepMetrics, Trainer
from snakelm.train.ranks import Ranks, join_ranks

LOG_EVERY = 10
LOSSES: dict[str, Callable[..., torch.Tensor]] = {
    "classification": functional.cross_entropy,
    "regression": functional.mse_loss,
    "multilabel": functional.binary_cross_entropy_with_logits,
}


def _merit(rule: str, metric: str, scores: dict[str, float], epoch: int) -> float:
    by_rule = {"best_f1": scores.get("f1"), "lowest_loss": -scores["loss"], "last": epoch}
    return scores[metric] if (merit := by_rule.get(rule)) is None else merit


def _write_eval_results(
    job: Job, run: FinetuneRun, summary: Summary, rows: int, seconds: float
) -> None:
    """The original script's one output: test scores, under its names."""
    named = {
        name.replace("test_", "eval_").replace("mcc", "matthews_correlation"): value
        for name, value in summary.items()
        if name.startswith("test_")
    }
    speed = {
        "eval_runtime": seconds,
        "eval_samples_per_second": rows / seconds,
        "eval_steps_per_second": math.ceil(rows / run.batch_size) / seconds,
        "epoch": float(run.epochs),
    }
    write_json(
        job.folder / "results" / slug(job.spec["title"]) / "eval_results.json", named | speed
    )


def _finetune(job: Job, run: FinetuneRun, ranks: Ranks) -> Summary:
    objective = Objective.of(task := read_json(job.inputs["tokens"] / "encoding.json"))
    train, dev, test = (Rows.load(job.inputs["tokens"] / f"{split}.npz") for split in SPLITS)
    # Before the model exists, because its new head is random too.
    torch.manual_seed(run.seed)
    model = load_classifier(job.inputs["model"], task, run.trust_remote_code)
    adapters = run.lora and add_adapters(model.body, run.lora, run.seed, trained="pooler")
    model.to(ranks.device).train()
    epochs = Epochs(len(train), run.batch_size, run.seed)
    steps = run.epochs * epochs.steps_per_epoch
    if run.warmup_ratio is not None:
        run = run.model_copy(update={"warmup_steps": math.ceil(run.warmup_ratio * steps)})
    trainer = Trainer(model, run, ranks, run.learning_rate, decay_until=steps)

    def loss_of(targets: torch.Tensor, *batch: torch.Tensor) -> torch.Tensor:
        with ranks.autocast():
            return LOSSES[objective.kind](model.logits(*batch).float(), targets)

    def losses_by_part(batch: Rows) -> Iterator[torch.Tensor]:
        """Rows with many views go a few at a time, so that a step needs no more memory."""
        parts = min(len(batch), math.ceil(len(batch.lengths) / run.batch_size))
        for part in map(batch.take, np.array_split(np.arange(len(batch)), parts)):
            targets = torch.from_numpy(objective.targets(part.labels)).to(ranks.device)
            with ranks.autocast():
                loss = LOSSES[objective.kind](model(part).float(), targets)
            yield loss * len(part) / len(batch)

    def predict(rows: Rows) -> np.ndarray:
        return objective.predictions(objective.in_own_units(outputs_of(model, rows, ranks)))

    # transformers' own models wait for the device as they build their masks.
    capture = job.device == "cuda" and job.execution.fast_paths and isinstance(model, FastBert)
    updates = CapturedUpdates(trainer, loss_of, capture)

    def take_step(step: int) -> StepMetrics:
        batch = train.take(epochs.batch(step))
        if batch.views is None:
            measured = updates.update([objective.targets(batch.labels), *model.arrays(batch)])
        else:
            measured = trainer.update(losses_by_part(batch))
        metrics = {f"train/{name}": value for name, value in measured.items()}
        epoch, into_next = divmod(step, epochs.steps_per_epoch)
        if into_next:
            return {} if step % LOG_EVERY else metrics
        scores = objective.scores(dev.labels, predict(dev))
        if trainer.keep_if_best(_merit(run.tested_epoch, objective.metric, scores, epoch)):
            trainer.progress["best_epoch"] = epoch
        metrics |= {"epoch": epoch, "timing_s/attempt": time.perf_counter() - began}
        return metrics | {f"dev/{name}": value for name, value in scores.items()}

    trainer.resume(job)
    began = time.perf_counter()
    trainer.run(job, steps, run.seed, take_step)
    trainer.restore_best()
    if adapters:
        adapters.merge_and_unload()
    found, started = {"dev": (dev.labels, predict(dev))}, time.perf_counter()
    found["test"] = test.labels, predict(test)
    seconds, epoch = time.perf_counter() - started, trainer.progress["best_epoch"]
    summary = {"tested_epoch": epoch} | record_predictions(job, task, found)
    _write_eval_results(job, run, summary, len(test), seconds)
    if objective.kind == "regression":
        scale, centre = (
            torch.tensor(v, device=ranks.device) for v in (objective.scale, objective.centre)
        )
        model.head.weight.data.mul_(scale[:, None])
        model.head.bias.data.mul_(scale).add_(centre)
    if run.keep_models:
        with model_folder(job) as folder:
            model.save(folder)
    score = summary[f"dev_{objective.metric}"]
    job.say(f"dev {METRIC_NAMES[objective.metric]} {score:.3f} at epoch {epoch}")
    return summary


def finetune_encoder(job: Job) -> Summary:
    with join_ranks(job.device) as ranks:
        return _finetune(job, job.settings(FinetuneRun), ranks)


if __name__ == "__main__":
    run_stage(finetune_encoder)
