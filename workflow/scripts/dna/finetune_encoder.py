"""Fine-tune one model on one task. The tested weights are chosen on dev; test is scored once."""

import math
import shutil
import time

import numpy as np
import torch
from torch.nn.functional import cross_entropy

from snakelm.dna.data.layout import SPLITS
from snakelm.dna.data.rows import Rows
from snakelm.dna.models.bert import FastBert
from snakelm.dna.models.classifier import load_classifier, log_probabilities
from snakelm.dna.models.metrics import classification_scores
from snakelm.dna.settings import FinetuneRun
from snakelm.runtime.files import atomic, read_json, write_json
from snakelm.runtime.job import Job, Summary, run_stage
from snakelm.runtime.paths import slug
from snakelm.train.batching import Epochs
from snakelm.train.captured import CapturedUpdates
from snakelm.train.loop import StepMetrics, Trainer
from snakelm.train.ranks import Ranks, join_ranks

LOG_EVERY = 10


def _scores(rows: Rows, logprobs: np.ndarray) -> dict[str, float]:
    loss = -float(logprobs[np.arange(len(rows)), rows.labels].mean())
    return classification_scores(rows.labels, logprobs.argmax(1)) | {"loss": loss}


def _merit(rule: str, scores: dict[str, float], epoch: int) -> float:
    by_rule = {"best_mcc": scores["mcc"], "best_f1": scores["f1"], "lowest_loss": -scores["loss"]}
    return by_rule.get(rule, epoch)


def _write_predictions(job: Job, split: str, rows: Rows, logprobs: np.ndarray) -> None:
    classes = logprobs.shape[1]
    np.savetxt(
        job.folder / f"predictions-{split}.csv",
        np.column_stack([rows.labels, logprobs.argmax(1), np.exp(logprobs)]),
        fmt=["%d", "%d", *["%.6f"] * classes],
        delimiter=",",
        header=",".join(["label", "predicted", *(f"p{number}" for number in range(classes))]),
        comments="",
    )


def _write_eval_results(
    job: Job, run: FinetuneRun, test: dict[str, float], rows: int, seconds: float
) -> None:
    """The original script's one output: test scores, under its names."""
    named = {f"eval_{name}": value for name, value in test.items()}
    named["eval_matthews_correlation"] = named.pop("eval_mcc")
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
    task = read_json(job.inputs["tokens"] / "encoding.json")
    train, dev, test = (Rows.load(job.inputs["tokens"] / f"{split}.npz") for split in SPLITS)
    # Before the model exists, because its new head is random too.
    torch.manual_seed(run.seed)
    model = load_classifier(
        job.inputs["model"], task["classes"], task["pad_id"], run.trust_remote_code
    )
    model.to(ranks.device).train()
    epochs = Epochs(len(train), run.batch_size, run.seed)
    steps = run.epochs * epochs.steps_per_epoch
    if run.warmup_ratio is not None:
        run = run.model_copy(update={"warmup_steps": math.ceil(run.warmup_ratio * steps)})
    trainer = Trainer(model, run, ranks, run.learning_rate, decay_until=steps)

    def loss_of(labels: torch.Tensor, *batch: torch.Tensor) -> torch.Tensor:
        with ranks.autocast():
            return cross_entropy(model.logits(*batch), labels)

    # transformers' own models wait for the device as they build their masks.
    capture = job.device == "cuda" and job.execution.fast_paths and isinstance(model, FastBert)
    updates = CapturedUpdates(trainer, loss_of, capture)

    def take_step(step: int) -> StepMetrics:
        batch = train.take(epochs.batch(step))
        measured = updates.update([batch.labels, *model.arrays(batch)])
        metrics = {f"train/{name}": value for name, value in measured.items()}
        epoch, into_next = divmod(step, epochs.steps_per_epoch)
        if into_next:
            return {} if step % LOG_EVERY else metrics
        scores = _scores(dev, log_probabilities(model, dev, ranks))
        if trainer.keep_if_best(_merit(run.tested_epoch, scores, epoch)):
            trainer.progress["best_epoch"] = epoch
        metrics |= {"epoch": epoch, "timing_s/attempt": time.perf_counter() - began}
        return metrics | {f"dev/{name}": value for name, value in scores.items()}

    trainer.resume(job)
    began = time.perf_counter()
    trainer.run(job, steps, run.seed, take_step)
    trainer.restore_best()
    summary = {"tested_epoch": trainer.progress["best_epoch"]}
    for split, rows in (("dev", dev), ("test", test)):
        started = time.perf_counter()
        logprobs = log_probabilities(model, rows, ranks)
        seconds, scores = time.perf_counter() - started, _scores(rows, logprobs)
        summary |= {f"{split}_{name}": value for name, value in scores.items()}
        _write_predictions(job, split, rows, logprobs)
    _write_eval_results(job, run, scores, len(test), seconds)
    write_json(job.folder / "labels.json", task["classes"])
    if run.keep_models:
        with atomic(job.folder / "model") as scratch:
            shutil.copytree(
                job.inputs["tokens"] / "tokenizer", scratch, copy_function=shutil.copyfile
            )
            model.save(scratch)
    job.say(f"dev MCC {summary['dev_mcc']:.3f} at epoch {summary['tested_epoch']}")
    return summary | {"predicts_one_class": len(set(logprobs.argmax(1))) == 1, "task_check": task}


def finetune_encoder(job: Job) -> Summary:
    with join_ranks(job.device) as ranks:
        return _finetune(job, job.settings(FinetuneRun), ranks)


if __name__ == "__main__":
    run_stage(finetune_encoder)
