"""Supervised fine-tuning: raise the mean log-probability of the episodes' trained tokens."""

import time
from collections.abc import Sequence

from snakelm.runtime.job import Job, Summary
from snakelm.train.batching import Epochs
from snakelm.train.episodes import Episode
from snakelm.train.loop import StepMetrics, Trainer
from snakelm.train.policy import Policy
from snakelm.train.settings import Sft
from snakelm.train.speed import update_speed


def fit(job: Job, policy: Policy, examples: Sequence[Episode], sft: Sft, seed: int) -> Summary:
    """Train `policy` and write it to the run's `model` folder."""
    epochs = Epochs(len(examples), sft.batch_size, seed)
    steps = sft.epochs * epochs.steps_per_epoch
    trainer = Trainer(policy, sft, policy.ranks, sft.learning_rate, decay_until=steps)

    def take_step(step: int) -> StepMetrics:
        started, batch = time.perf_counter(), [examples[index] for index in epochs.batch(step)]
        tokens = sum(example.trained_tokens for example in batch)
        metrics = trainer.update(
            -policy(pack)[0].sum() * (counts / tokens) for pack, counts in policy.packs(batch)
        )
        trainer.progress["loss"] = metrics["loss"]
        speed = update_speed(policy, [batch], started)
        return {f"train/{name}": value for name, value in metrics.items()} | speed

    trainer.resume(job)
    trainer.run(job, steps, seed, take_step)
    policy.export(job.folder / "model")
    return {"examples": len(examples), "steps": steps, "last_loss": trainer.progress["loss"]}
