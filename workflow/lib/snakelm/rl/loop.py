"""One RL run: GRPO steps and validations, ending with the weights that validated best."""

import logging
import random
import time
from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from snakelm.errors import SnakelmError
from snakelm.llm.engine import Engine, Sampling
from snakelm.llm.seeds import derive_seed
from snakelm.rl.continuation import continue_shorter_run
from snakelm.rl.early_stops import stop_reason, variance_collapsed
from snakelm.rl.evaluation import TaskFor, record_validation, summarise, validate_only
from snakelm.rl.filters import spread
from snakelm.rl.grpo import GrpoLearner, returns_of
from snakelm.rl.refilling import most_useful, play_enough
from snakelm.rl.sampler import POLICY, Sampler
from snakelm.rl.settings import TrainingRun
from snakelm.rl.task import Groups, Task, comparable, episode_means
from snakelm.runtime.job import Job, Summary
from snakelm.train.loop import StepMetrics
from snakelm.train.ranks import join_ranks

log = logging.getLogger(__name__)


def _shuffle_returns(groups: Groups, seed: int) -> Groups:
    shuffler = random.Random(seed)
    return [
        [
            replace(episode, reward=other.reward)
            for episode, other in zip(group, shuffler.sample(group, len(group)), strict=True)
        ]
        for group in groups
    ]


class Training:
    def __init__(
        self, job: Job, run: TrainingRun, task: Task, learner: GrpoLearner, sampler: Sampler
    ) -> None:
        self.job, self.run, self.task = job, run, task
        self.learner, self.trainer, self.sampler = learner, learner.trainer, sampler

    def _play(self, split: str, count: int, step: int, may_stop: bool = True) -> Groups:
        run, training, progress = self.run, split == "train", self.trainer.progress
        first = (step - 1) * count + progress.get("refilled", 0) if training else 0
        samples, spare = (run.group_size, run.refill_groups) if training else (1, 0)
        temperature = run.temperature if training else run.validation_temperature

        async def work(engines: Mapping[str, Engine]) -> Groups:
            async def play(numbers: range) -> Groups:
                seed = derive_seed(run.seed, split, step, *filter(None, [numbers.start]))
                how = Sampling(run.max_reply_tokens, temperature, seed)
                cases = range(first + numbers.start, first + numbers.stop)
                return await self.task.play(engines[POLICY], split, cases, samples, how)

            return await play_enough(play, count, spare)

        groups = self.sampler.play(work, progress["updates"], may_stop)
        if not comparable(groups):
            errors = (episode.error for group in groups for episode in group)
            raise SnakelmError(f"Every {split} group failed: {next(filter(None, errors))}")
        if not training:
            self.learner.inspect([group[0] for group in comparable(groups)[:2]], temperature)
        return groups

    def _validate(self, step: int, may_stop: bool = True) -> StepMetrics:
        started, progress = time.perf_counter(), self.trainer.progress
        groups = self._play("validation", self.run.validation_episodes, step, may_stop)
        metrics = record_validation(self.job, self.task, groups, step, progress)
        rates = progress["validations"][-1]
        if self.trainer.keep_if_best(rates["success"]):
            progress["best_step"] = step
        self.job.say(f"step {step} of {self.run.steps}: validation success {rates['success']:.3f}")
        seconds = time.perf_counter() - started
        progress["eval_seconds"] += seconds
        return metrics | {"timing_s/testing": seconds}

    def _step(self, step: int) -> StepMetrics:
        run, progress, started = self.run, self.trainer.progress, time.perf_counter()
        groups = self._play("train", run.groups, step)
        metrics = episode_means(groups, f"train/{self.task.name}") | self.sampler.seconds
        progress["refilled"] = progress.get("refilled", 0) + len(groups) - run.groups
        metrics["train/episodes"] = (step * run.groups + progress["refilled"]) * run.group_size
        groups = most_useful(comparable(groups), run.groups)
        if run.shuffle_rewards:
            groups = _shuffle_returns(groups, derive_seed(run.seed, "shuffle", step))
        spreads = [*progress["spreads"], float(np.mean([spread(g) for g in returns_of(groups)]))]
        collapsing = run.early_stops and variance_collapsed(spreads)
        metrics |= self.learner.learn(
            groups, derive_seed(run.seed, step), run.filter, not collapsing
        )
        if metrics["rollout/empty_after_filter"]:
            progress["empty_steps"] += 1
        else:
            progress.update(empty_steps=0, spreads=spreads)
        progress["train_seconds"] += time.perf_counter() - started
        if step % run.validate_every == 0:
            metrics |= self._validate(step, may_stop=False)
        successes = [validation["success"] for validation in progress["validations"]]
        reason = stop_reason(progress["empty_steps"], progress["spreads"], successes)
        if run.early_stops and reason:
            progress["stop_reason"], metrics[f"early_stopped/{reason}"] = reason, 1.0
            self.job.say(f"stopping early after step {step}: {reason}")
        metrics |= {
            "timing_s/step": time.perf_counter() - started,
            "timing_s/train_total": progress["train_seconds"],
            "timing_s/eval_total": progress["eval_seconds"],
            "timing_s/total": progress["train_seconds"] + progress["eval_seconds"],
        }
        log.info("step:%d - %s", step, " - ".join(f"{k}:{v:.3f}" for k, v in metrics.items()))
        return metrics

    def complete(self) -> Summary:
        job, run, trainer = self.job, self.run, self.trainer
        trainer.progress.update(
            validations=[], spreads=[], empty_steps=0, train_seconds=0, eval_seconds=0
        )
        trainer.resume(job)
        if not trainer.progress["validations"]:
            job.log_metrics(0, self._validate(0))
        trainer.run(job, run.steps, run.seed, self._step, run.save_every)
        progress = trainer.progress
        # After the last checkpoint, so that a longer run goes on as if it had never ended here.
        if progress["validations"][-1]["step"] != trainer.step:
            job.log_metrics(trainer.step, self._validate(trainer.step))
        trainer.restore_best()
        self.learner.policy.export(job.folder / "model")
        return summarise(self.task, trainer.step, progress)


def train(job: Job, run: TrainingRun, task_for: TaskFor) -> Summary:
    if not run.steps:
        return validate_only(job, run, task_for)
    job.keeps_checkpoint = True
    with join_ranks(job.device) as ranks:
        if job.is_main:
            continue_shorter_run(job)
        learner = GrpoLearner.load(job.inputs["model"], run, ranks, job.execution, run.seed)
        task = task_for(learner.policy.format)
        with Sampler(job, learner.policy, run.context) as sampler:
            return Training(job, run, task, learner, sampler).complete()
