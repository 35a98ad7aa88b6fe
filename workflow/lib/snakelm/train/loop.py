"""The one optimiser loop: AdamW, a linear schedule, and checkpoints that resume exactly.

Random draws are seeded from the step number, so a checkpoint needs no random state, and the
step number is the position in the data.
"""

import math
import shutil
import time
import warnings
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from snakelm.errors import EngineDown, Interrupted, SnakelmError
from snakelm.llm.seeds import derive_seed
from snakelm.runtime.checkpoints import Checkpoints
from snakelm.runtime.job import Job
from snakelm.train.ranks import Ranks, whole
from snakelm.train.settings import Optimiser

MAX_SKIPPED_UPDATES = 5
StepMetrics = dict[str, float]


def rate_factor(update: int, warmup: int, decay_until: int | None) -> float:
    """The share of the peak rate for `update`, counted from 0, as in transformers' schedules."""
    if update < warmup:
        return update / warmup
    if decay_until is None:
        return 1.0
    return max(0.0, (decay_until - update) / max(1, decay_until - warmup))


class Trainer:
    def __init__(
        self,
        model: nn.Module,
        settings: Optimiser,
        ranks: Ranks,
        learning_rate: float,
        decay_until: int | None = None,
        best_as: dict[str, Any] | None = None,
    ) -> None:
        """`best_as` gives the best weights another device or dtype than the model's."""
        self.model, self.settings, self.ranks = model, settings, ranks
        self._peak_rate, self._decay_until = learning_rate, decay_until
        self._weights = {name: p for name, p in model.named_parameters() if p.requires_grad}
        matrices = [weight for weight in self._weights.values() if weight.ndim > 1]
        vectors = [weight for weight in self._weights.values() if weight.ndim <= 1]
        groups: list[dict[str, Any]] = [
            {"params": matrices},
            {"params": vectors, "weight_decay": 0.0},
        ]
        self.optimiser = torch.optim.AdamW(
            groups,
            betas=settings.betas,
            eps=settings.epsilon,
            weight_decay=settings.weight_decay,
            fused=True,
        )
        # AdamW makes its state at the first update; a checkpoint has to be read into it before.
        for weight in self._weights.values():
            self.optimiser.state[weight] = {
                "step": torch.zeros((), device=ranks.device),
                "exp_avg": torch.zeros_like(weight),
                "exp_avg_sq": torch.zeros_like(weight),
            }
        self._best: dict[str, Tensor] = {}
        self._best_as = best_as or {}
        self.step = 0
        # Saved with each checkpoint. A stage keeps here whatever it must remember, as JSON.
        self.progress: dict[str, Any] = {"updates": 0, "skipped": 0, "stop_reason": None}

    def gradient(self, losses: Iterable[Tensor]) -> Tensor:
        """Leave the clipped gradient in the weights; return this rank's loss, and the norm."""
        total = torch.zeros((), device=self.ranks.device)
        for loss in losses:
            # Sharded gradients are averaged over ranks, and the sum is wanted.
            (loss * self.ranks.size).backward()
            total += loss.detach()
        norm = nn.utils.clip_grad_norm_(self._weights.values(), self.settings.max_grad_norm)
        return torch.stack([total, whole(norm)])

    def _step(self, rate: float) -> None:
        for group in self.optimiser.param_groups:
            group["lr"] = rate
        self.optimiser.step()

    def update(self, losses: Iterable[Tensor]) -> StepMetrics:
        """One update, on the sum of `losses` over all ranks."""
        return self.apply(self.gradient(losses), self._step)

    def apply(self, measured: Tensor, step: Callable[[float], None]) -> StepMetrics:
        """Call `step` with the scheduled rate, unless what `gradient` measured forbids it."""
        own_loss, gradient_norm = measured.cpu()
        loss_value, norm = float(self.ranks.total(own_loss)), float(gradient_norm)
        if not math.isfinite(loss_value):
            raise SnakelmError(f"The loss is {loss_value} at step {self.step + 1}; stopping.")
        factor = rate_factor(
            self.progress["updates"], self.settings.warmup_steps, self._decay_until
        )
        if math.isfinite(norm):
            step(self._peak_rate * factor)
            self.progress["skipped"] = 0
        else:
            self.progress["skipped"] += 1
            if self.progress["skipped"] == MAX_SKIPPED_UPDATES:
                raise SnakelmError(f"{MAX_SKIPPED_UPDATES} gradients in a row were not finite.")
        self.optimiser.zero_grad()
        self.progress["updates"] += 1
        return {"loss": loss_value, "grad_norm": norm, "learning_rate": self._peak_rate * factor}

    def keep_if_best(self, score: float) -> bool:
        """Remember the weights if `score` beats every earlier one."""
        if self._best and score <= self.progress["best_score"]:
            return False
        self.progress["best_score"] = score
        self._best = self._best or self._room_for_best()
        for name, weight in self._weights.items():
            self._best[name].copy_(weight.detach())
        return True

    def _room_for_best(self) -> dict[str, Tensor]:
        return {
            name: torch.empty_like(weight, **self._best_as)
            for name, weight in self._weights.items()
        }

    @torch.no_grad()
    def restore_best(self) -> None:
        for name, weight in self._weights.items():
            weight.copy_(self._best[name])

    def _tensors(self) -> dict[str, Tensor]:
        tensors = {f"best/{name}": weight for name, weight in self._best.items()}
        for name, weight in self._weights.items():
            tensors[f"weights/{name}"] = weight.detach()
            tensors |= {f"{kind}/{name}": t for kind, t in self.optimiser.state[weight].items()}
        return tensors

    def _transfer(self, action: str, folder: Path) -> None:
        # Imported late: it takes a second, and most short runs never save.
        import torch.distributed.checkpoint as sharded

        with warnings.catch_warnings(action="ignore", category=UserWarning):
            try:
                transfer = getattr(sharded, action)
                transfer(self._tensors(), checkpoint_id=folder, process_group=self.ranks.host_group)
            except sharded.CheckpointException as error:
                cause = next(iter(error.failures.values()))[0]
                if action == "save":
                    shutil.rmtree(folder, ignore_errors=True)
                raise SnakelmError(f"Could not {action} {folder}: {cause}") from cause

    def save(self, job: Job) -> None:
        checkpoints = Checkpoints(job.folder)
        self._transfer("save", checkpoints.folder(self.step))
        if job.is_main:
            checkpoints.seal(self.step, self.progress)
        self.ranks.wait()

    def resume(self, job: Job) -> None:
        newest = self.ranks.share(Checkpoints(job.folder).newest() if job.is_main else None)
        if newest:
            folder, manifest = newest
            self.step, self.progress = manifest["step"], manifest["progress"]
            if "best_score" in self.progress:
                self._best = self._room_for_best()
            self._transfer("load", folder)
            job.say(f"resuming after step {self.step}")
        if job.is_main:
            job.metrics.rewind(self.step if newest else -1)

    def run(
        self,
        job: Job,
        steps: int,
        seed: int,
        take_step: Callable[[int], StepMetrics],
        save_every: int | None = None,
    ) -> None:
        """Call `take_step` for each step, from 1, that `resume` did not find done.

        With `save_every`, the last step is saved too.
        """
        stop, saved_step, saved_at = job.stop, self.step, time.monotonic()
        while self.step < steps and not self.progress["stop_reason"]:
            torch.manual_seed(derive_seed(seed, self.step, self.ranks.rank))
            before = repr(self.progress)
            try:
                metrics = take_step(self.step + 1)
            except (EngineDown, Interrupted):
                if self.step > saved_step and repr(self.progress) == before:
                    self.save(job)
                raise
            self.step += 1
            job.log_metrics(self.step, metrics)
            job.progress(f"step {self.step} of {steps}")
            last = self.step == steps or bool(self.progress["stop_reason"])
            stopping = self.ranks.any(bool(stop))
            overdue = time.monotonic() - saved_at >= job.execution.checkpoint_minutes * 60
            scheduled = save_every is not None and (last or self.step % save_every == 0)
            if stopping or scheduled or self.ranks.any(overdue):
                self.save(job)
                saved_step, saved_at = self.step, time.monotonic()
            if stopping:
                raise Interrupted(f"Told to stop; saved step {self.step}, where a retry goes on.")
